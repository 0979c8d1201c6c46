//! `http.tls`

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::*;
use crate::harness::{certify, free_port};

/// Sends a request with the token `abc`, trusting only `authority`.
fn get(site: &Site, port: u16, authority: &str) -> std::io::Result<String> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(site.path(&format!("{authority}.crt"))).unwrap()).unwrap();
    #[allow(deprecated, reason = "the program uses ring too")]
    let config = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let connection = rustls::ClientConnection::new(config.into(), "127.0.0.1".try_into().unwrap()).unwrap();
    let (mut stream, mut answer) =
        (rustls::StreamOwned::new(connection, TcpStream::connect(("127.0.0.1", port))?), String::new());
    stream
        .write_all(b"GET /v1/status HTTP/1.1\r\nhost: a\r\nauthorization: Bearer abc\r\nconnection: close\r\n\r\n")?;
    stream.read_to_string(&mut answer).map(|_| answer)
}

#[test]
fn the_listener_speaks_only_tls_and_takes_a_new_certificate_on_sighup() {
    let (site, port) = (Site::new(Store::Sqlite), free_port());
    for (authority, server) in [("first", "node"), ("second", "next")] {
        certify(&site.path(""), authority, None);
        certify(&site.path(""), server, Some(authority));
    }
    site.configure("[http]\ntoken = 'abc'\ntls = { cert = 'node.crt', key = 'node.key' }");
    let mut node = site.node_with("a", &["--listen", &format!("127.0.0.1:{port}")]);
    node.await_log(&format!("https://127.0.0.1:{port}"));
    // A caller who never shakes hands holds up no other.
    let mut plain = TcpStream::connect(("127.0.0.1", port)).unwrap();
    assert!(get(&site, port, "first").unwrap().starts_with("HTTP/1.1 200"));
    plain.write_all(b"GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n").unwrap();
    let mut answer = Vec::new();
    let _ = plain.read_to_end(&mut answer);
    assert!(!answer.starts_with(b"HTTP"));

    // Half of a renewal changes nothing.
    fs::copy(site.path("next.crt"), site.path("node.crt")).unwrap();
    node.reload();
    assert!(node.log().contains("do not work together") && get(&site, port, "first").is_ok());
    fs::copy(site.path("next.key"), site.path("node.key")).unwrap();
    node.reload();
    assert!(get(&site, port, "second").unwrap().starts_with("HTTP/1.1 200") && get(&site, port, "first").is_err());
    assert!(!node.stop().stderr.contains("only a restart"));

    site.write("node.key", "hunter2");
    let ran = site.run(&["run", "--until-idle"]);
    assert_fails(&ran, 2, "holds no unencrypted private key");
    assert!(!ran.stderr.contains("hunter2"));
}
