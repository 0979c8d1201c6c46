//! What `sslmode` and its files mean, and the handshake.

use std::ops::RangeInclusive;
use std::sync::Arc;

use ring::digest;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::TlsConnector;
use x509_cert::der::Decode;
use x509_cert::{Certificate, Version};

use super::socket::Socket;
use super::stream::Stream;
use crate::database::tls::{self, Certificates};
use crate::database::url::invalid;
use crate::database::{Error, Result};

const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];
const COMMON_NAME: &str = "2.5.4.3";
const SUBJECT_ALT_NAME: &str = "2.5.29.17";

/// From the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone)]
pub struct TlsOptions {
    pub mode: SslMode,
    pub roots: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
    pub sends_certificate: bool,
    pub sends_name: bool,
    /// Whether the handshake starts without asking the server first.
    pub is_direct: bool,
    /// 2 for TLS 1.2, and 3 for TLS 1.3.
    pub minor_versions: RangeInclusive<u8>,
}

impl TlsOptions {
    /// Builds the TLS settings. It reads the files each time, so a renewed certificate applies to the next connection.
    pub fn load(&self) -> Result<Arc<ClientConfig>> {
        let provider = tls::provider();
        let verifier = Verifier {
            roots: self.roots()?,
            checks_name: self.mode == SslMode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let versions = [(2, &rustls::version::TLS12), (3, &rustls::version::TLS13)].into_iter();
        let versions: Vec<_> =
            versions.filter(|(minor, _)| self.minor_versions.contains(minor)).map(|it| it.1).collect();
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions)
            .map_err(|error| invalid(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let certificate = self.certificate.clone().or_else(|| default_file("postgresql.crt"));
        let mut config = match certificate.filter(|_| self.sends_certificate) {
            None => builder.with_no_client_auth(),
            Some(certificate) => {
                let key = self.key.clone().or_else(|| default_file("postgresql.key"));
                let key = tls::private_key("sslkey", &key.ok_or_else(|| invalid("`sslcert` needs `sslkey`"))?)?;
                let chain = tls::certificates("sslcert", &certificate)?;
                // Unlike `with_client_auth_cert`, this takes a certificate of X.509 version 1.
                let key = builder.crypto_provider().key_provider.load_private_key(key);
                let key = key.map_err(|error| invalid(format!("`sslkey`: {error}")))?;
                let identity = rustls::sign::SingleCertAndKey::from(rustls::sign::CertifiedKey::new(chain, key));
                builder.with_client_cert_resolver(Arc::new(identity))
            }
        };
        config.enable_sni = self.sends_name;
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(Arc::new(config))
    }

    /// The authorities to trust, or None if any certificate will do. Where there is a file of authorities, every mode
    /// checks the chain.
    fn roots(&self) -> Result<Option<Certificates>> {
        match self.roots.clone().or_else(|| default_file("root.crt")).as_deref() {
            Some("system") => Ok(Some(tls::system_roots())),
            Some(source) => match tls::certificates("sslrootcert", source) {
                // These modes accept even plain text, so a file that cannot be read does not stop them.
                Err(_) if self.mode < SslMode::Require => Ok(None),
                roots => roots.map(Some),
            },
            None => Ok((self.mode >= SslMode::VerifyCa).then(tls::system_roots)),
        }
    }
}

fn default_file(name: &str) -> Option<String> {
    let path = std::env::home_dir()?.join(".postgresql").join(name);
    path.exists().then(|| path.to_string_lossy().into())
}

/// Whether the server agrees to TLS. If not, the socket can go on in plain text.
pub async fn request(socket: &mut Socket) -> Result<bool> {
    socket.write_all(&SSL_REQUEST).await?;
    match socket.read_u8().await? {
        b'S' => Ok(true),
        b'N' => Ok(false),
        _ => Err(Error::Unavailable("the server is not PostgreSQL, or cannot start a session".into())),
    }
}

pub async fn handshake(socket: Socket, config: Arc<ClientConfig>, name: ServerName<'static>) -> Result<Stream> {
    let socket = TlsConnector::from(config).connect(name, socket).await.map_err(|error| match tls::cause(&error) {
        Some(cause) => tls::explain(cause, "sslrootcert", "sslmode=verify-ca"),
        None => Error::Unavailable(format!("TLS failed: {error}")),
    })?;
    let hash = socket.get_ref().1.peer_certificates().and_then(<[_]>::first).and_then(certificate_hash);
    Ok(Stream::new(Box::new(socket), hash))
}

/// The channel binding `tls-server-end-point`: a hash by the algorithm of the certificate's own signature.
fn certificate_hash(certificate: &CertificateDer<'_>) -> Option<Vec<u8>> {
    let signed_with = Certificate::from_der(certificate).ok()?.signature_algorithm.oid.to_string();
    let algorithm =
        match (signed_with.strip_prefix("1.2.840.113549.1.1."), signed_with.strip_prefix("1.2.840.10045.4.")) {
            // The first of each pair is an RSA algorithm, and the second an ECDSA one. SHA-256 replaces MD5 and SHA-1.
            (Some("4" | "5" | "11"), _) | (_, Some("1" | "3.2")) => &digest::SHA256,
            (Some("12"), _) | (_, Some("3.3")) => &digest::SHA384,
            (Some("13"), _) | (_, Some("3.4")) => &digest::SHA512,
            _ => return None,
        };
    Some(digest::digest(algorithm, certificate).as_ref().into())
}

/// Checks a server's certificate as rustls does, but also accepts three kinds that libpq accepts and PostgreSQL's
/// manual teaches people to make: a certificate that is its own authority, one of X.509 version 1, and one that has the
/// host only as its common name.
#[derive(Debug)]
struct Verifier {
    roots: Option<Certificates>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn check_chain(
        &self,
        (der, certificate): (&CertificateDer<'_>, &Certificate),
        intermediates: &[CertificateDer<'_>],
        roots: &Certificates,
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        if roots.contains(der) || self.is_version_1_signed_by(certificate, roots) {
            let validity = certificate.tbs_certificate.validity;
            return match now.as_secs() {
                now if now < validity.not_before.to_unix_duration().as_secs() => {
                    Err(CertificateError::NotValidYet.into())
                }
                now if now > validity.not_after.to_unix_duration().as_secs() => Err(CertificateError::Expired.into()),
                _ => Ok(()),
            };
        }
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        let parsed = ParsedCertificate::try_from(der)?;
        verify_server_cert_signed_by_trust_anchor(&parsed, &store, intermediates, now, self.algorithms.all)
    }

    /// Whether the certificate is of version 1 and one of `roots` signed it. An authority with name constraints does
    /// not count, since such a certificate has no alternative names to check against them.
    fn is_version_1_signed_by(&self, certificate: &Certificate, roots: &Certificates) -> bool {
        use x509_cert::der::Encode;
        const NAME_CONSTRAINTS: &str = "2.5.29.30";
        let (signed, signature) = (&certificate.tbs_certificate, certificate.signature.raw_bytes());
        let (Version::V1, Ok(message)) = (signed.version, signed.to_der()) else { return false };
        roots.iter().filter_map(|root| Certificate::from_der(root).ok()).any(|root| {
            root.tbs_certificate.subject == signed.issuer
                && !has_extension(&root, NAME_CONSTRAINTS)
                && self
                    .algorithms
                    .all
                    .iter()
                    .any(|it| it.verify_signature(public_key(&root), &message, signature).is_ok())
        })
    }

    /// Checks a handshake's signature if the certificate is of version 1, which rustls does not parse. Gives None for
    /// any other.
    fn check_version_1_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Option<Result<HandshakeSignatureValid, rustls::Error>> {
        let certificate = Certificate::from_der(der).ok().filter(|it| it.tbs_certificate.version == Version::V1)?;
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let is_valid = of_scheme
            .flat_map(|(_, algorithms)| *algorithms)
            .any(|algorithm| algorithm.verify_signature(public_key(&certificate), message, signed.signature()).is_ok());
        Some(if is_valid {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        })
    }
}

fn public_key(certificate: &Certificate) -> &[u8] {
    certificate.tbs_certificate.subject_public_key_info.subject_public_key.raw_bytes()
}

fn has_extension(certificate: &Certificate, oid: &str) -> bool {
    certificate.tbs_certificate.extensions.iter().flatten().any(|extension| extension.extn_id.to_string() == oid)
}

/// Whether the certificate's common name matches the host. A `*` matches the first label of the host's name.
fn has_common_name(certificate: &Certificate, name: &ServerName<'_>) -> bool {
    let host = name.to_str();
    let wildcard =
        host.split_once('.').filter(|_| matches!(name, ServerName::DnsName(_))).map(|it| format!("*.{}", it.1));
    let mut attributes = certificate.tbs_certificate.subject.0.iter().flat_map(|names| names.0.iter());
    attributes.find(|attribute| attribute.oid.to_string() == COMMON_NAME).is_some_and(|common| {
        let is_named = |name: &str| common.value.value().eq_ignore_ascii_case(name.as_bytes());
        is_named(&host) || wildcard.as_deref().is_some_and(is_named)
    })
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let certificate = Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding)?;
        self.check_chain((der, &certificate), intermediates, roots, now)?;
        if self.checks_name && has_extension(&certificate, SUBJECT_ALT_NAME) {
            verify_server_name(&ParsedCertificate::try_from(der)?, name)?;
        } else if self.checks_name && !has_common_name(&certificate, name) {
            return Err(CertificateError::NotValidForName.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.check_version_1_signature(message, der, signed)
            .unwrap_or_else(|| verify_tls12_signature(message, der, signed, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.check_version_1_signature(message, der, signed)
            .unwrap_or_else(|| verify_tls13_signature(message, der, signed, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
