//! Streams, used as a guest's blocking socket would use them.

mod gateway;
mod tcp;

use super::*;
use crate::capability::bindings::thallo::plugin::poll::{Events, Host as _};
use crate::capability::bindings::thallo::plugin::streams::Host as _;
use crate::capability::bindings::thallo::plugin::streams::{ErrorKind, StreamError, TlsOptions, Verification};

pub fn readable(id: u32) -> Events {
    Events { id, readable: true, writable: false }
}

pub async fn wait(job: &mut Capabilities, wanted: Vec<Events>) -> Vec<u32> {
    let ready = job.wait(wanted, Some(TEST_TIMEOUT.as_nanos() as u64)).await;
    assert!(!ready.is_empty(), "waited in vain");
    ready.into_iter().map(|events| events.id).collect()
}

async fn connected(job: &mut Capabilities, id: u32) -> Result<u32, StreamError> {
    wait(job, vec![Events { id, readable: false, writable: true }]).await;
    assert!(job.is_connected(id)?);
    Ok(id)
}

async fn open(job: &mut Capabilities, host: &str, port: u16) -> Result<u32, StreamError> {
    let id = job.connect(host.into(), port)?;
    connected(job, id).await
}

fn verified() -> TlsOptions {
    TlsOptions { server_name: None, verification: Verification::Full, authorities: None, identity: None, alpn: vec![] }
}

async fn encrypt(job: &mut Capabilities, id: u32, options: TlsOptions) -> Result<u32, StreamError> {
    job.start_tls(id, options)?;
    connected(job, id).await
}

async fn send_all(job: &mut Capabilities, id: u32, bytes: impl AsRef<[u8]>) -> Result<(), StreamError> {
    let mut rest = bytes.as_ref();
    while !rest.is_empty() {
        wait(job, vec![Events { id, readable: false, writable: true }]).await;
        rest = &rest[job.write(id, rest[..rest.len().min(100_000)].into())? as usize..];
    }
    Ok(())
}

/// Reads until the text ends with `end`, or with an empty `end`, until the stream does.
pub async fn read_until(job: &mut Capabilities, id: u32, end: &str) -> Result<String, StreamError> {
    let mut text = String::new();
    while end.is_empty() || !text.ends_with(end) {
        wait(job, vec![readable(id)]).await;
        match job.read(id, 50_000)?.expect("it was said to be readable") {
            bytes if bytes.is_empty() => break,
            bytes => text += &String::from_utf8_lossy(&bytes),
        }
    }
    Ok(text)
}

#[track_caller]
pub fn assert_fails(result: Result<impl Debug, StreamError>, kind: ErrorKind, cause: &str) {
    let error = result.unwrap_err();
    assert!(error.kind == kind && error.message.contains(cause), "{error:?}");
}

/// An authority `ca`, and the certificates `server` and `client` that it signed for 127.0.0.1.
pub struct Certificates(tempfile::TempDir);

impl Certificates {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, issuer) in [("ca", None), ("server", Some("ca")), ("client", Some("ca"))] {
            certificates::certify(folder.path(), name, issuer);
        }
        Self(folder)
    }

    /// The line of a plugin's table that trusts the authority.
    pub fn grant(&self) -> String {
        format!("ca = '{}'", self.0.path().join("ca.crt").display())
    }

    fn pem(&self, file: &str) -> String {
        std::fs::read_to_string(self.0.path().join(file)).unwrap()
    }

    /// The server asks for a client's certificate, and accepts a client that has none.
    #[allow(deprecated, reason = "the build has only one provider")]
    pub fn server(&self) -> rustls::ServerConfig {
        use rustls::pki_types::pem::PemObject;
        let roots = crate::capability::tls::with_authorities(rustls::RootCertStore::empty(), &self.pem("ca.crt"));
        let clients = rustls::server::WebPkiClientVerifier::builder(roots.unwrap().into()).allow_unauthenticated();
        let chain = vec![PemObject::from_pem_slice(self.pem("server.crt").as_bytes()).unwrap()];
        let key = PemObject::from_pem_slice(self.pem("server.key").as_bytes()).unwrap();
        rustls::ServerConfig::builder()
            .with_client_cert_verifier(clients.build().unwrap())
            .with_single_cert(chain, key)
            .unwrap()
    }
}
