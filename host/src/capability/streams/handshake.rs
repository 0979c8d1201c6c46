//! TLS for a stream under the `tcp` grant.
//!
//! The guest chooses how the server is verified, as a client library's options do. That gives it nothing new:
//! with a plain socket it could speak TLS itself.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, ProtocolVersion, RootCertStore, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::{ErrorKind, StreamError, TlsOptions, TlsSession};
use crate::capability::bindings::thallo::plugin::streams::Verification;
use crate::capability::{Grants, tls};
use crate::config::Endpoint;

pub async fn start(
    grants: &Grants,
    endpoint: &Endpoint,
    options: TlsOptions,
    socket: TcpStream,
    subject: &str,
) -> Result<(TlsStream<TcpStream>, TlsSession), StreamError> {
    let invalid = |why: anyhow::Error| StreamError::new(ErrorKind::Invalid, format!("{subject}: {why:#}"));
    let name = options.server_name.clone().unwrap_or_else(|| endpoint.host.to_string());
    let name = ServerName::try_from(name.trim_matches(['[', ']']).to_owned());
    let name = name.map_err(|_| invalid(anyhow::anyhow!("the server's name for TLS is not a host's name")))?;
    let config = configure(grants.connection_settings.trust().await?, &options).map_err(invalid)?;
    let stream = TlsConnector::from(Arc::new(config)).connect(name, socket).await.map_err(|error| {
        let mut error = StreamError::caused_by(subject, error);
        if options.authorities.is_none() {
            grants.connection_settings.suggest_ca(&mut error);
        }
        error
    })?;
    let session = describe(stream.get_ref().1);
    Ok((stream, session))
}

/// Builds a new configuration for each connection. They thus share no session cache, and a connection that must be
/// verified never resumes a session that was not.
fn configure(trust: &tls::Trust, options: &TlsOptions) -> anyhow::Result<ClientConfig> {
    let roots = match &options.authorities {
        Some(pem) => Arc::new(tls::with_authorities(RootCertStore::empty(), pem)?),
        None => trust.roots.clone(),
    };
    let builder = crate::crypto::client_builder()?;
    let algorithms = builder.crypto_provider().signature_verification_algorithms;
    let builder = match options.verification {
        Verification::Full => builder.with_root_certificates(roots),
        partial => {
            let roots = matches!(partial, Verification::Authority).then_some(roots);
            builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyNameVerifier { roots, algorithms }))
        }
    };
    let mut config = match &options.identity {
        None => builder.with_no_client_auth(),
        Some(pem) => {
            // The parser's own errors may quote the key.
            let unreadable = |_| anyhow::anyhow!("the client's certificate and key are not PEM without a passphrase");
            let chain = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().map_err(unreadable)?;
            builder.with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(unreadable)?)?
        }
    };
    anyhow::ensure!(
        options.alpn.len() <= 16 && options.alpn.iter().all(|name| (1..=255).contains(&name.len())),
        "ALPN takes up to 16 names, of 1 to 255 bytes each"
    );
    config.alpn_protocols = options.alpn.iter().map(|name| name.clone().into_bytes()).collect();
    Ok(config)
}

fn describe(connection: &ClientConnection) -> TlsSession {
    let is_older = connection.protocol_version() == Some(ProtocolVersion::TLSv1_2);
    let cipher = connection.negotiated_cipher_suite().and_then(|suite| suite.suite().as_str());
    TlsSession {
        version: if is_older { "TLSv1.2" } else { "TLSv1.3" }.into(),
        cipher: cipher.unwrap_or_default().into(),
        alpn: connection.alpn_protocol().map(|name| String::from_utf8_lossy(name).into_owned()),
        certificate: connection.peer_certificates().and_then(<[_]>::first).map_or_else(Vec::new, |der| der.to_vec()),
    }
}

/// Accepts a certificate for any name. It still checks that the server holds the certificate's key.
#[derive(Debug)]
struct AnyNameVerifier {
    /// The trusted authorities. With none, any signer is accepted too.
    roots: Option<Arc<RootCertStore>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyNameVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, self.algorithms.all)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
