//! Whom a plugin's HTTPS and `rediss://` connections trust.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

/// The system's authorities, and those in the PEM file `ca`. It reads files.
pub fn trusting(ca: Option<&Path>) -> anyhow::Result<Arc<ClientConfig>> {
    let mut roots = SYSTEM_ROOTS.clone();
    if let Some(ca) = ca {
        add(&mut roots, ca).map_err(|error| error.context(ca.display().to_string()))?;
    }
    #[allow(deprecated, reason = "ring builds with only a C compiler")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

fn add(roots: &mut RootCertStore, file: &Path) -> anyhow::Result<()> {
    let pem = std::fs::read_to_string(file)?;
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem.trim_start_matches('\u{feff}').as_bytes()).collect();
    anyhow::ensure!(!certificates.is_empty(), "it holds no PEM certificate");
    certificates.into_iter().try_for_each(|certificate| Ok(roots.add(certificate?)?))
}
