//! `http.tls`: the listener's certificate.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::Deserialize;

use super::secret::read_secret_file;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListenerTls {
    /// A PEM file with the certificate, and then those of any intermediate authorities.
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl ListenerTls {
    /// Reads both files, and checks that they belong together.
    pub(super) fn load(&self) -> Result<Arc<ServerConfig>, String> {
        let (cert_pem, key_pem) = (read_secret_file(&self.cert)?, read_secret_file(&self.key)?);
        // The parser's errors are left out, since they can quote a line of the key.
        let chain = CertificateDer::pem_slice_iter(cert_pem.0.as_bytes()).collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain = chain.ok_or_else(|| format!("{} holds no certificate in PEM", self.cert.display()))?;
        let key = PrivateKeyDer::from_pem_slice(key_pem.0.as_bytes())
            .map_err(|_| format!("{} holds no unencrypted private key in PEM", self.key.display()))?;
        let config = ServerConfig::builder_with_provider(crate::crypto::provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        config.map(Arc::new).map_err(|error| {
            format!("{} and {} do not work together: {error}", self.cert.display(), self.key.display())
        })
    }
}
