//! Servers that bend HTTP in ways that curl and browsers put up with.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};

use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use wasmtime_wasi_http::WasiHttpHooks;

use super::http::get;
use super::*;
use crate::capability::bindings::thallo::plugin::http::{Host, Request};

const OK: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";
/// The server reads the request, and closes the connection.
const NO_ANSWER: &[u8] = b"";

/// Serves one connection for each list of answers, and closes it after the last. Gives its port and its requests.
fn scripted<S: Read + Write>(
    connections: Vec<Vec<Vec<u8>>>,
    wrap: impl Fn(TcpStream) -> S + Send + 'static,
) -> (u16, Receiver<String>) {
    let (listener, (seen, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for answers in connections {
            let mut stream = BufReader::new(wrap(listener.accept().unwrap().0));
            for answer in answers {
                let mut request = String::new();
                let is_whole =
                    |text: &str| text.ends_with(if text.contains("chunked") { "\n0\r\n\r\n" } else { "\r\n\r\n" });
                while !is_whole(&request) && stream.read_line(&mut request).unwrap() > 0 {}
                let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                stream.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
                let _ = seen.send(request);
                stream.get_mut().write_all(&answer).unwrap();
            }
        }
    });
    (port, requests)
}

fn plain(connections: &[&[&[u8]]]) -> (Capabilities, String, Receiver<String>) {
    let connections = connections.iter().map(|answers| answers.iter().map(|answer| answer.to_vec()).collect());
    let (port, requests) = scripted(connections.collect(), |stream| stream);
    let url = format!("http://127.0.0.1:{port}");
    (job(&grants(&format!("http = ['{url}']"))), url, requests)
}

fn post(url: &str) -> Request {
    Request { method: "POST".into(), body: b"order".into(), ..get(url) }
}

#[tokio::test]
async fn a_request_on_a_connection_that_the_server_closes_is_sent_on_a_new_one() {
    let (mut job, url, requests) = plain(&[&[OK, NO_ANSWER], &[OK]]);
    job.send(get(&url)).await.unwrap();
    assert_eq!(job.send(post(&url)).await.unwrap().body, b"ok");
    let requests: Vec<_> = requests.try_iter().collect();
    assert!(requests.len() == 3 && requests[1] == requests[2] && requests[2].ends_with("order"), "{requests:?}");
}

#[tokio::test]
async fn a_streamed_body_is_sent_again_whole() {
    let (mut job, url, requests) = plain(&[&[OK, NO_ANSWER], &[OK]]);
    job.send(get(&url)).await.unwrap();
    let chunks = futures_util::stream::iter(["one", "two"].map(|chunk| Ok(Frame::data(chunk.into()))));
    let request = ::http::Request::post(url).body(StreamBody::new(chunks).boxed_unsync()).unwrap();
    let (response, _) = Box::into_pin(job.send_request(request, None, Box::new(async { Ok(()) }))).await.unwrap();
    assert_eq!(response.status(), 200);
    assert!(requests.try_iter().nth(2).unwrap().ends_with("3\r\none\r\n3\r\ntwo\r\n0\r\n\r\n"));
}

#[tokio::test]
async fn no_other_failure_sends_a_request_twice() {
    let (new_connection, cut_answer): (&[&[u8]], &[&[u8]]) = (&[NO_ANSWER], &[OK, b"HTTP/1.1 2"]);
    let (mut job, url, requests) = plain(&[new_connection, cut_answer, &[OK]]);
    assert_error(job.send(post(&url)).await, "Failed", "closed");
    job.send(get(&url)).await.unwrap();
    assert_error(job.send(post(&url)).await, "Failed", "closed");
    assert_eq!(requests.try_iter().count(), 3);
}

#[tokio::test]
async fn a_last_attempt_sends_its_post_once_and_on_a_new_connection() {
    let web = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", web.local_addr().unwrap());
    let mut job = job_of(&grants(&format!("http = ['{url}']")), Call { max_attempts: 1, ..call("main", "") });
    // The first connection stays open, and would take the POST if that were sent on it.
    let server = std::thread::spawn(move || {
        [OK, NO_ANSWER].map(|answer| {
            let mut stream = web.accept().unwrap().0;
            let mut lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request = lines.next().unwrap();
            lines.find(String::is_empty);
            stream.write_all(answer).unwrap();
            if answer == NO_ANSWER {
                stream.shutdown(std::net::Shutdown::Write).unwrap();
            }
            (request, stream)
        })
    });
    job.send(get(&url)).await.unwrap();
    assert_error(job.send(post(&url)).await, "Failed", "closed");
    assert_eq!(server.join().unwrap().map(|(request, _)| request), ["GET / HTTP/1.1", "POST / HTTP/1.1"]);
}

#[tokio::test]
async fn an_answer_that_comes_before_the_body_is_read_counts() {
    let web = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", web.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in web.incoming().flatten() {
            stream.read_exact(&mut [0; 16]).unwrap();
            stream.write_all(b"HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").unwrap();
        }
    });
    let mut job = job(&grants(&format!("http = ['{url}']")));
    for _ in 0..20 {
        assert_eq!(job.send(Request { body: vec![0; 8 << 20], ..post(&url) }).await.unwrap().status, 413);
    }
}

#[tokio::test]
async fn a_long_or_untidy_head_is_read() {
    let many: String = (0..120).map(|n| format!("set-cookie: c{n}={}\r\n", "x".repeat(2000))).collect();
    let head = format!("HTTP/1.1 200 OK\r\n{many}x-spaced : a\r\nx-folded: b\r\n c\r\nbad name: d\r\n\r\nok");
    let (mut job, url, _) = plain(&[&[head.as_bytes()]]);
    let response = job.send(get(url)).await.unwrap();
    assert_eq!((response.headers.len(), &response.body[..]), (122, &b"ok"[..]));
}

#[tokio::test]
async fn a_redirect_keeps_the_bytes_of_its_location() {
    let moved = b"HTTP/1.1 302 Found\r\ncontent-length: 0\r\nlocation: /caf\xe9/caf\xc3\xa9%21?q=\xe9\r\n\r\n";
    let (mut job, url, requests) = plain(&[&[moved, OK]]);
    assert_eq!(job.send(get(url)).await.unwrap().body, b"ok");
    assert!(requests.try_iter().nth(1).unwrap().starts_with("GET /caf%E9/caf%C3%A9%21?q=%E9 "));
}

#[tokio::test]
async fn tls_may_end_with_no_close_notify_but_not_within_a_body_of_known_length() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name| folder.path().join(name);
    certificates::certify(folder.path(), "ca", None);
    certificates::certify(folder.path(), "server", Some("ca"));
    let (chain, key) =
        (CertificateDer::from_pem_file(file("server.crt")), PrivateKeyDer::from_pem_file(file("server.key")));
    #[allow(deprecated, reason = "the build has only one provider")]
    let tls =
        rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(vec![chain.unwrap()], key.unwrap());
    let tls = Arc::new(tls.unwrap());
    let answers = ["\r\nwhole", "content-length: 9\r\n\r\ncut", "transfer-encoding: chunked\r\n\r\n3\r\ncut\r\n"];
    let connections = answers.map(|rest| vec![format!("HTTP/1.1 200 OK\r\n{rest}").into_bytes()]);
    let (port, _) = scripted(connections.into(), move |stream| {
        rustls::StreamOwned::new(rustls::ServerConnection::new(tls.clone()).unwrap(), stream)
    });

    let url = format!("https://127.0.0.1:{port}");
    let mut job = job(&grants(&format!("http = ['{url}']\nca = {:?}", file("ca.crt"))));
    assert_eq!(job.send(get(&url)).await.unwrap().body, b"whole");
    assert_error(job.send(get(&url)).await, "Failed", "end of file");
    assert_error(job.send(get(&url)).await, "Failed", "EOF");
}
