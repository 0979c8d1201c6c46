//! The certificate authorities that a plugin's TLS connections trust.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context as _;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use crate::crypto::{SYSTEM_ROOTS, client_builder};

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
    Ok(Trust { client: Arc::new(client_builder()?.with_root_certificates(roots.clone()).with_no_client_auth()), roots })
}

pub fn with_authorities(mut roots: RootCertStore, pem: &str) -> anyhow::Result<RootCertStore> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem.trim_start_matches('\u{feff}').as_bytes()).collect();
    anyhow::ensure!(!certificates.is_empty(), "it holds no PEM certificate");
    for certificate in certificates {
        roots.add(certificate?)?;
    }
    Ok(roots)
}
