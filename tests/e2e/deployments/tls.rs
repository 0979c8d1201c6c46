//! TLS, with certificates on both sides.

use super::servers::*;
use crate::cluster::helpers::*;
use crate::harness::{ANY_PORT, Site, certify};

#[test]
fn both_sides_are_verified() {
    let mut site = with_probe(Site::at("unset"), "");
    for (name, issuer) in [("ca", None), ("other", None), ("server", Some("ca")), ("client", Some("ca"))] {
        certify(&site.path(""), name, issuer);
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

    // The alert may be lost in a reset, and then the node tries again.
    site.configure(&[CREDENTIALS, &good.replace("client.", "other.")].concat());
    assert_refused(&site, &["run"], "does not accept `tls.cert`");

    site.configure(&[CREDENTIALS, good].concat());
    let _node = site.node("a");
    assert_eq!(served_by(&site, "default"), "a");
}
