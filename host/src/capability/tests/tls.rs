use std::process::Command;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::http::get;
use super::redis::{RedisServer, free_port};
use super::*;
use crate::capability::bindings::thallo::plugin::http::Host;

#[tokio::test]
async fn a_private_authority_is_trusted_only_when_it_is_granted() {
    let folder = tempfile::tempdir().unwrap();
    let [cert, key] = ["cert", "key"].map(|name| folder.path().join(name).display().to_string());
    let options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    database::output(Command::new("openssl").args(options.split(' ')).args(["-out", &cert, "-keyout", &key]));
    let (chain, secret) = (CertificateDer::from_pem_file(&cert).unwrap(), PrivateKeyDer::from_pem_file(&key).unwrap());
    #[allow(deprecated, reason = "the build has only one provider")]
    let tls = rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(vec![chain], secret).unwrap();
    let web = WebServer::start_with(Some(tls), |_| WebReply::new(200, "secure"));
    let port = free_port().to_string();
    let _redis = RedisServer::start(&[
        "--tls-port",
        &port,
        "--tls-cert-file",
        &cert,
        "--tls-key-file",
        &key,
        "--tls-auth-clients",
        "no",
    ]);

    let other_name = format!("https://localhost:{}", web.port());
    let table = format!("http = ['{}', '{other_name}']\nredis.r = 'rediss://127.0.0.1:{port}'\n", web.url());
    let mut load_trust = job(&grants(&format!("{table}ca = '{cert}'")));
    assert_eq!(load_trust.send(get(web.url())).await.unwrap().body, b"secure");
    assert_eq!(redis_commands::ask(&mut load_trust, "PING").await.unwrap(), "PONG");
    assert_error(load_trust.send(get(other_name)).await, "Failed", "not valid for name");

    for (ca, cause) in [(String::new(), "invalid peer certificate"), (format!("ca = '{key}'"), "no PEM certificate")] {
        let mut wary = job(&grants(&format!("{table}{ca}")));
        assert_error(wary.send(get(web.url())).await, "Failed", cause);
        assert_error(redis_commands::ask(&mut wary, "PING").await, "Failed", cause);
    }
}
