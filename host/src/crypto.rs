//! What all of the node's TLS shares: its cryptography, and the system's certificate authorities.

use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};

/// The first use blocks while it reads files.
pub static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    let found = rustls_native_certs::load_native_certs();
    if let Some(error) = found.errors.first() {
        tracing::warn!("some of the system's certificate authorities may not be trusted: {error}");
    }
    roots.add_parsable_certificates(found.certs);
    roots
});

pub fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring builds with only a C compiler")]
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn client_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()
}
