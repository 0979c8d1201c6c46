//! Reads the files that a `tls` table names.

use std::path::PathBuf;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::Tls;
use crate::{Error, Result};

pub(crate) struct Pem {
    pub ca: Option<Vec<u8>>,
    /// The client's certificate, and its key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl Tls {
    pub(crate) fn read(&self) -> Result<Pem> {
        let read = |key: &str, path: &PathBuf| {
            std::fs::read(path).map_err(|error| Error::Config(format!("`tls.{key}`: {}: {error}", path.display())))
        };
        let identity = match (&self.cert, &self.key) {
            (Some(cert), Some(key)) => Some((read("cert", cert)?, read("key", key)?)),
            (None, None) => None,
            _ => return Err(Error::Config("give both `tls.cert` and `tls.key`, or neither".into())),
        };
        let ca = self.ca.as_ref().map(|ca| read("ca", ca)).transpose()?;
        if ca.as_ref().is_some_and(|pem| CertificateDer::from_pem_slice(pem).is_err()) {
            return Err(Error::Config("`tls.ca` holds no certificate in PEM".into()));
        }
        Ok(Pem { ca, identity })
    }
}

/// Makes ring the process's TLS provider, unless the program has installed another.
pub(crate) fn install_crypto_provider() {
    // This fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring builds with only a C compiler")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
