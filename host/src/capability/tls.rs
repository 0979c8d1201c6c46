//! The certificate authorities that a plugin's TLS connections trust.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::Context as _;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};

static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    let found = rustls_native_certs::load_native_certs();
    if let Some(error) = found.errors.first() {
        tracing::warn!("plugins may not trust some of the system's certificate authorities: {error}");
    }
    roots.add_parsable_certificates(found.certs);
    roots
});

pub struct Trust {
    pub roots: Arc<RootCertStore>,
    /// Verifies servers against `roots`.
    pub client: Arc<ClientConfig>,
}

/// Loads the system's authorities, and those in the PEM file `ca`. This blocks while it reads files.
pub fn load_trust(ca: Option<&Path>) -> anyhow::Result<Trust> {
    let mut roots = SYSTEM_ROOTS.clone();
    if let Some(ca) = ca {
        let add = || with_authorities(roots, &std::fs::read_to_string(ca)?);
        roots = add().with_context(|| ca.display().to_string())?;
    }
    let roots = Arc::new(roots);
    Ok(Trust { client: Arc::new(builder()?.with_root_certificates(roots.clone()).with_no_client_auth()), roots })
}

pub fn builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    ClientConfig::builder_with_provider(crate::crypto::provider()).with_safe_default_protocol_versions()
}

pub fn with_authorities(mut roots: RootCertStore, pem: &str) -> anyhow::Result<RootCertStore> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem.trim_start_matches('\u{feff}').as_bytes()).collect();
    anyhow::ensure!(!certificates.is_empty(), "it holds no PEM certificate");
    for certificate in certificates {
        roots.add(certificate?)?;
    }
    Ok(roots)
}
