//! Streams under the `http` grant.

use super::super::http::{allowing, server};
use super::*;

/// Sends `request` on a new stream, and gives all that comes back.
async fn exchange(job: &mut Capabilities, host: &str, port: u16, request: &str) -> Result<String, StreamError> {
    let id = open(job, host, port).await?;
    send_all(job, id, request).await?;
    job.shutdown(id);
    read_until(job, id, "").await
}

#[tokio::test]
async fn one_stream_carries_several_requests_with_any_kind_of_body() {
    let server = server();
    let mut job = job(&allowing(&server, ""));
    let id = open(&mut job, "127.0.0.1", server.port()).await.unwrap();
    assert!(!job.running().unwrap().has_reached_outside());

    let large = "x".repeat(3 << 20) + "end";
    let head = format!("PUT /./a/../b%2F HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n", large.len());
    send_all(&mut job, id, head).await.unwrap();
    assert_eq!(read_until(&mut job, id, "\r\n\r\n").await.unwrap(), "HTTP/1.1 100 Continue\r\n\r\n");
    send_all(&mut job, id, &large).await.unwrap();
    let response = read_until(&mut job, id, "end").await.unwrap();
    assert!(response.starts_with("HTTP/1.1 418") && response.contains("x-kind: teapot") && response.ends_with(&large));

    let chunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\nConnection: close, x-hop\r\nx-hop: 1\r\n\r\n\
        2\r\nab\r\n1\r\nc\r\n0\r\n\r\n";
    send_all(&mut job, id, chunked).await.unwrap();
    assert!(read_until(&mut job, id, "").await.unwrap().ends_with("\r\n\r\nabc"));

    let seen = server.requests();
    assert_eq!((&*seen[0].path, seen[0].header("expect"), seen[1].header("x-hop")), ("/./a/../b%2F", None, None));
    assert_eq!(seen[0].header("content-length").unwrap(), large.len().to_string());
    assert_eq!((seen[1].header("thallo-plugin"), server.connections()), (Some("p"), 1));
}

#[tokio::test]
async fn each_request_is_held_to_the_granted_scheme_and_path() {
    let server = server();
    let (mut job, port) = (job(&grants(&format!("http = ['{}/v1']", server.url()))), server.port());
    let id = open(&mut job, "127.0.0.1", port).await.unwrap();
    send_all(&mut job, id, "GET /admin/../v1/a HTTP/1.1\r\n\r\nGET /v1/../admin HTTP/1.1\r\n\r\n").await.unwrap();
    assert_fails(read_until(&mut job, id, "").await, ErrorKind::Denied, "`plugin.p.http`");
    assert!(logged(&job).contains("`plugin.p.http`"));

    let id = job.connect("127.0.0.1".into(), port).unwrap();
    encrypt(&mut job, id, verified()).await.unwrap();
    send_all(&mut job, id, "GET /v1/a HTTP/1.1\r\n\r\n").await.unwrap();
    assert_fails(read_until(&mut job, id, "").await, ErrorKind::Denied, "add \"https://127.0.0.1");
    assert_eq!(server.requests().iter().map(|request| &request.path).collect::<Vec<_>>(), ["/v1/a"]);
}

#[tokio::test]
async fn whatever_is_not_plain_http_needs_the_tcp_grant() {
    let server = server();
    let mut job = job(&allowing(&server, ""));
    for request in [
        "*1\r\n$4\r\nPING\r\n",
        "\0\0\0\x08\x04\x16",
        "CONNECT localhost:1 HTTP/1.1\r\n\r\n",
        "GET http://localhost:1/ HTTP/1.1\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: localhost:1\r\n\r\n",
        "GET / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
    ] {
        assert_fails(
            exchange(&mut job, "127.0.0.1", server.port(), request).await,
            ErrorKind::Denied,
            "`plugin.p.tcp`",
        );
    }
    let [plain, encrypted] = [(); 2].map(|()| job.connect("127.0.0.1".into(), server.port()).unwrap());
    encrypt(&mut job, encrypted, verified()).await.unwrap();
    job.wait(vec![readable(encrypted)], Some(0)).await;
    for id in [plain, encrypted] {
        assert_fails(read_until(&mut job, id, "").await, ErrorKind::Denied, "the server speaks first");
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn public_refuses_a_private_address_by_number_and_by_name() {
    let server = server();
    let mut job = job(&grants("http = ['public']"));
    for host in ["127.0.0.1", "2130706433", "::ffff:127.0.0.1", "localhost"] {
        let answer = exchange(&mut job, host, server.port(), "GET / HTTP/1.1\r\n\r\n").await;
        assert_fails(answer, ErrorKind::Denied, "`plugin.p.http`");
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn https_is_verified_whatever_the_guest_asks() {
    let certificates = Certificates::new();
    let server = WebServer::start_with(Some(certificates.server()), |_| WebReply::new(200, "secure"));
    for grant in [certificates.grant(), String::new()] {
        let mut job = job(&allowing(&server, &grant));
        let id = job.connect("127.0.0.1".into(), server.port()).unwrap();
        encrypt(&mut job, id, TlsOptions { verification: Verification::None, ..verified() }).await.unwrap();
        send_all(&mut job, id, "GET / HTTP/1.0\r\n\r\n").await.unwrap();
        match read_until(&mut job, id, "").await {
            answer if grant.is_empty() => assert_fails(answer, ErrorKind::Certificate, "`plugin.p.ca`"),
            answer => assert!(answer.unwrap().ends_with("secure")),
        }
    }
}

#[tokio::test]
async fn a_servers_failure_and_a_body_past_the_limit_come_from_read() {
    let (server, closed) = (server(), redis::free_port());
    let mut job =
        job(&grants(&format!("http = ['{}', 'http://127.0.0.1:{closed}']\nmax_reply = '1MiB'", server.url())));
    let request = "GET /endless HTTP/1.1\r\n\r\n";
    assert_fails(exchange(&mut job, "127.0.0.1", closed, request).await, ErrorKind::Refused, "HTTP to http://127");
    assert_fails(exchange(&mut job, "127.0.0.1", server.port(), request).await, ErrorKind::TooLarge, "max_reply");
    until("it hangs up", || server.open_connections() == 0).await;
}

#[tokio::test]
async fn requests_overlap_and_end_with_their_job() {
    let server = server();
    let mut job = job(&allowing(&server, ""));
    for _ in 0..100 {
        let id = open(&mut job, "127.0.0.1", server.port()).await.unwrap();
        send_all(&mut job, id, "GET /held HTTP/1.1\r\n\r\n").await.unwrap();
    }
    until("as many as may are under way", || server.requests().len() == 64).await;
    stays_pending(until("one more is", || server.requests().len() > 64)).await;
    job.end();
    until("it hangs up", || server.open_connections() == 0).await;
}
