//! Certificates and keys, and how a refused certificate is explained.

use std::sync::{Arc, LazyLock};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::url::invalid;
use super::{Error, Result};

pub type Certificates = Vec<CertificateDer<'static>>;

/// The system's authorities. The first call reads files, so it blocks. An authority that cannot be read is left out; if
/// it was needed, the handshake fails and says so.
pub fn system_roots() -> Certificates {
    static ROOTS: LazyLock<Certificates> = LazyLock::new(|| {
        let mut roots = rustls_native_certs::load_native_certs().certs;
        roots.retain(|root| rustls::RootCertStore::empty().add(root.clone()).is_ok());
        roots
    });
    ROOTS.clone()
}

pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    #[allow(deprecated, reason = "ring builds with only a C compiler")]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Reads PEM text. `source` is the value of the parameter `name`: a file's path, or the text itself.
pub fn read(name: &str, source: &str) -> Result<Vec<u8>> {
    if source.contains("-----BEGIN") {
        return Ok(source.into());
    }
    let bytes = std::fs::read(source).map_err(|error| invalid(format!("`{name}`: cannot read {source}: {error}")))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
}

pub fn certificates(name: &str, source: &str) -> Result<Certificates> {
    let found = CertificateDer::pem_slice_iter(&read(name, source)?).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|all| !all.is_empty()).ok_or_else(|| invalid(format!("`{name}` holds no PEM certificate")))
}

pub fn private_key(name: &str, source: &str) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(&read(name, source)?)
        .map_err(|_| invalid(format!("`{name}` holds no PEM key without a passphrase; `openssl pkey` writes one")))
}

/// The TLS error inside an error of a socket.
pub fn cause(error: &std::io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

/// Turns a TLS error into one that says what to do. `roots` names the parameter for the authorities, and `chain_only`
/// the mode that does not check the host's name.
pub fn explain(error: &rustls::Error, roots: &str, chain_only: &str) -> Error {
    let rustls::Error::InvalidCertificate(cause) = error else {
        return Error::Unavailable(format!("TLS failed: {error}"));
    };
    let remedy = if is_wrong_name(error) {
        format!("connect by a name that it has, or use {chain_only}")
    } else if format!("{cause:?}").contains("UnsupportedCertVersion") {
        "it is of X.509 version 1; issue it again with a subjectAltName, which makes it version 3".into()
    } else {
        format!("`{roots}` must name the authority that signed it")
    };
    invalid(format!("the server's certificate is not trusted ({cause}): {remedy}"))
}

pub fn is_wrong_name(error: &rustls::Error) -> bool {
    use rustls::CertificateError::{NotValidForName, NotValidForNameContext};
    matches!(error, rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }))
}
