//! Compressed responses.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::calls::download;
use super::http::{allowing, get, with_headers};
use super::streams::read_until;
use super::*;
use crate::capability::bindings::thallo::plugin::calls::Redirects;
use crate::capability::bindings::thallo::plugin::http::Host;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn serving(body: Vec<u8>) -> WebServer {
    WebServer::start(move |_| WebReply::new(200, body.clone()).header("content-encoding", "GZIP"))
}

#[tokio::test]
async fn a_body_is_decompressed_only_if_the_node_asked_for_that() {
    let text: String = (0..100_000).map(|number| format!("{number},")).collect();
    let packed = [gzip(&text.as_bytes()[..9]), gzip(&text.as_bytes()[9..])].concat();
    let server = serving(packed.clone());
    let mut job = job(&allowing(&server, ""));

    let response = job.send(get(server.url())).await.unwrap();
    assert!(response.body == text.as_bytes());
    assert!(!response.headers.iter().any(|(name, _)| name.starts_with("content-")), "{:?}", response.headers);
    let body = download(&mut job, get(server.url()), Redirects::Follow).await.body;
    assert!(read_until(&mut job, body, "").await.unwrap() == text);

    for header in [("Accept-Encoding", "br, gzip"), ("range", "bytes=0-")] {
        assert!(job.send(with_headers(get(server.url()), &[header])).await.unwrap().body == packed);
    }
    let asked: Vec<_> =
        server.requests().iter().map(|it| it.header("accept-encoding").unwrap_or("-").to_owned()).collect();
    assert_eq!(asked, ["gzip", "gzip", "br, gzip", "-"]);
}

#[tokio::test]
async fn a_body_that_expands_past_the_limit_or_is_damaged_is_an_error() {
    let whole = gzip(&[0; 1 << 20]);
    for (body, kind, cause) in [
        (gzip(&vec![0; (1 << 20) + 1]), "TooLarge", "`plugin.p.max_reply`"),
        (whole[..whole.len() - 1].to_vec(), "Failed", "not valid gzip"),
        (whole[..5].to_vec(), "Failed", "not valid gzip"),
        ([&whole[..], b"and then some plain text"].concat(), "Failed", "not valid gzip"),
        (b"this is only plain text".to_vec(), "Failed", "not valid gzip"),
    ] {
        let server = serving(body);
        assert_error(job(&allowing(&server, "max_reply = '1MiB'")).send(get(server.url())).await, kind, cause);
    }
    for (body, length) in [(whole, 1 << 20), (Vec::new(), 0)] {
        let server = serving(body);
        let response = job(&allowing(&server, "max_reply = '1MiB'")).send(get(server.url())).await;
        assert_eq!(response.unwrap().body.len(), length);
    }
}
