//! TLS, with certificates on both sides.

use std::process::Command;

use super::servers::*;
use crate::cluster::rig::*;
use crate::harness::{ANY_PORT, Process, Site};

/// Makes `NAME.crt` and `NAME.key`: an authority, or a certificate for 127.0.0.1 that `issuer` signs.
fn certify(site: &Site, name: &str, issuer: Option<&str>) {
    let mut arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out {name}.crt"
    );
    if let Some(issuer) = issuer {
        arguments += &format!(" -CA {issuer}.crt -CAkey {issuer}.key");
        arguments += " -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    }
    let ran = Process::start(Command::new("openssl").args(arguments.split(' ')).current_dir(site.path(""))).finish();
    assert_eq!(ran.code, Some(0), "{}", ran.stderr);
}

#[test]
fn both_sides_are_verified() {
    let mut site = equip(Site::at("unset"), "");
    for (name, issuer) in [("ca", None), ("other", None), ("server", Some("ca")), ("client", Some("ca"))] {
        certify(&site, name, issuer);
    }
    let [ca, cert, key] = ["ca.crt", "server.crt", "server.key"].map(|name| site.path(name).display().to_string());
    let redis =
        server(&["--tls-port", ANY_PORT, "--tls-ca-cert-file", &ca, "--tls-cert-file", &cert, "--tls-key-file", &key]);
    let port = setting(&redis, "tls-port");
    let good = "tls = { ca = 'ca.crt', cert = 'client.crt', key = 'client.key' }";

    for (host, tls, cause) in [
        ("127.0.0.1", &*good.replace("ca.crt", "other.crt"), "UnknownIssuer"),
        ("127.0.0.1", "", "UnknownIssuer"),
        ("localhost", good, "not valid for name"),
        ("127.0.0.1", "tls = { ca = 'ca.crt' }", "tls.cert"),
        ("127.0.0.1", &good.replace("client.key", "absent.key"), "absent.key"),
        ("127.0.0.1", &good.replace("ca.crt", "ca.key"), "tls.ca"),
    ] {
        site.url = format!("rediss://{host}:{port}");
        site.configure(&[CREDENTIALS, tls].concat());
        assert_refused(&site, &["status"], cause);
    }

    site.configure(&[CREDENTIALS, good].concat());
    let _node = site.node("a");
    assert_eq!(served_by(&site, "default"), "a");
}
