use super::*;
use crate::capability::bindings::thallo::plugin::http::{Host, Request};

pub fn get(url: impl Into<String>) -> Request {
    Request { method: "GET".into(), url: url.into(), headers: Vec::new(), body: Vec::new(), timeout_ms: None }
}

pub fn with_headers(request: Request, headers: &[(&str, &str)]) -> Request {
    Request { headers: headers.iter().map(|&(name, value)| (name.into(), value.into())).collect(), ..request }
}

/// Starts a server on which `/STATUS?LOCATION` redirects. Any path that is not listed below echoes the request's body.
pub fn server() -> WebServer {
    WebServer::start(|request| match request.path[1..].split_once('?') {
        Some((status, location)) => WebReply::new(status.parse().unwrap(), "").header("location", location),
        None if request.path == "/loop" => WebReply::new(302, "").header("location", "loop"),
        None if request.path == "/held" => WebReply::new(200, "late").held(),
        None if request.path == "/endless" => WebReply::new(200, vec![0; 1000]).endless(),
        None => WebReply::new(418, request.body.clone()).header("X-Kind", "teapot"),
    })
}

pub fn allowing(server: &WebServer, rest: &str) -> Arc<Grants> {
    grants(&format!("http = ['{}']\n{rest}", server.url()))
}

#[tokio::test]
async fn any_status_is_a_response_and_jobs_share_a_connection() {
    let server = server();
    let grants = allowing(&server, "");
    for body in [vec![0, 255, 10], Vec::new(), vec![7; 1 << 20]] {
        let request = Request { method: "post".into(), body: body.clone(), ..get(server.url() + "/a b#c") };
        let response = job(&grants).send(request).await.unwrap();
        assert_eq!((response.status, &response.body), (418, &body));
        assert!(response.headers.contains(&("x-kind".into(), "teapot".into())));
        let seen = server.requests().pop().unwrap();
        assert_eq!((&*seen.method, &*seen.path), ("POST", "/a%20b"));
        assert_eq!(seen.header("content-length").unwrap(), body.len().to_string());
    }
    assert_eq!(server.connections(), 1);
}

#[tokio::test]
async fn public_refuses_a_private_address_by_number_by_name_and_by_redirect() {
    let (named, private) = (server(), server());
    let mut job = job(&grants(&format!("http = ['public', '{}']", named.url())));
    for origin in [private.url(), format!("http://localhost:{}", private.port())] {
        let advice = format!("add \"{origin}\" to `plugin.p.http`");
        assert_error(job.send(get(format!("{origin}/hunter2"))).await, "Denied", &advice);
        assert_error(job.send(get(format!("{}/302?{origin}", named.url()))).await, "Denied", &advice);
    }
    assert_eq!((named.requests().len(), private.connections()), (2, 0));
}

#[tokio::test]
async fn a_connection_to_a_named_path_does_not_serve_public() {
    let server = server();
    let origin = format!("http://localhost:{}", server.port());
    let mut job = job(&grants(&format!("http = ['public', '{origin}/open']")));
    job.send(get(format!("{origin}/open/a"))).await.unwrap();
    assert_error(job.send(get(format!("{origin}/open/../admin"))).await, "Denied", "private");
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn credentials_follow_a_redirect_only_within_their_origin() {
    let (first, second) = (server(), server());
    let mut job = job(&grants(&format!("http = ['{}', '{}']", first.url(), second.url())));
    let headers = [("Authorization", "a"), ("cookie", "b"), ("x-api-key", "c"), ("accept", "d")];
    let url = format!("{}/307?/307?{}/end", first.url(), second.url());
    assert_eq!(job.send(with_headers(get(url), &headers)).await.unwrap().url, second.url() + "/end");
    let seen =
        |request: &web::WebRequest| headers.iter().filter_map(|(name, _)| request.header(name)).collect::<String>();
    assert_eq!((seen(&first.requests()[1]), seen(&second.requests()[0])), ("abcd".into(), "d".into()));
}

#[tokio::test]
async fn only_see_other_turns_a_request_into_a_get() {
    let server = server();
    let mut job = job(&allowing(&server, ""));
    for (status, method, then) in [(302, "PUT", "PUT"), (303, "POST", "GET"), (308, "POST", "POST")] {
        let request =
            Request { method: method.into(), body: "x".into(), ..get(format!("{}/{status}?/", server.url())) };
        assert_eq!(job.send(request).await.unwrap().body.is_empty(), then == "GET");
        assert_eq!(server.requests().pop().unwrap().method, then);
    }
    let moved = job.send(Request { method: "POST".into(), ..get(server.url() + "/301?/") }).await;
    assert_eq!(moved.unwrap().status, 301);
    assert_error(job.send(get(server.url() + "/loop")).await, "Failed", "more than 10 redirects");
    assert_error(job.send(get(server.url() + "/302?mailto:a")).await, "Failed", "no HTTP URL");
}

#[tokio::test]
async fn a_bad_request_is_invalid_and_never_sent() {
    let server = server();
    let (mut job, good) = (job(&allowing(&server, "")), || get(server.url()));
    for (request, cause) in [
        (get("/relative"), "does not parse"),
        (get("data:,a"), "neither http://"),
        (get(server.url().replace("//", "//u:hunter2@")), "authorization"),
        (Request { method: "GET /".into(), ..good() }, "not an HTTP method"),
        (Request { method: "CONNECT".into(), ..good() }, "tunnel"),
        (with_headers(good(), &[("a", "hunter2\r\nb: c")]), "control character"),
        (with_headers(good(), &[("a b", "")]), "not a header's name"),
        (with_headers(good(), &[("Host", "other")]), "the node's to set"),
    ] {
        assert_error(job.send(request).await, "Invalid", cause);
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn a_body_is_refused_as_soon_as_it_passes_the_limit() {
    let server = server();
    let mut job = job(&allowing(&server, "max_reply = '64KiB'"));
    let echo = |size| Request { method: "PUT".into(), body: vec![0; size], ..get(server.url()) };
    assert_eq!(job.send(echo(64 << 10)).await.unwrap().body.len(), 64 << 10);
    assert_error(job.send(echo((64 << 10) + 1)).await, "TooLarge", "`plugin.p.max_reply`");
    assert_error(job.send(get(server.url() + "/endless")).await, "TooLarge", "64.0 KiB");
    until("it hangs up", || server.open_connections() == 0).await;
}

#[tokio::test]
async fn a_request_that_times_out_or_is_cut_short_hangs_up() {
    let server = server();
    let (mut job, held) = (job(&allowing(&server, "")), || get(server.url() + "/held"));
    cut_short(job.send(held()), || server.requests().len() == 1).await;
    until("it hangs up", || server.open_connections() == 0).await;
    assert_error(job.send(Request { timeout_ms: Some(50), ..held() }).await, "Failed", "timed out after 50ms");
}

#[tokio::test]
async fn a_suspended_job_follows_no_redirect() {
    let server = WebServer::start(|request| match &*request.path {
        "/" => WebReply::new(302, "").header("location", "/next").held(),
        _ => WebReply::new(200, ""),
    });
    let mut job = job(&allowing(&server, ""));
    let gate = job.running().unwrap().gate.clone();
    let mut sent = Box::pin(job.send(get(server.url())));
    cut_short(&mut sent, || server.requests().len() == 1).await;
    gate.open_until(Duration::ZERO);
    server.release();
    stays_pending(&mut sent).await;
    assert_eq!(server.requests().len(), 1);
    gate.open_until(Duration::MAX);
    assert_eq!(sent.await.unwrap().status, 200);
}

#[tokio::test]
async fn a_jobs_trace_passes_on_unless_the_guest_sets_its_own() {
    let (server, mut call) = (server(), call("main", ""));
    call.spec.options.headers = [("Traceparent", "job"), ("tracestate", "s"), ("x-own", "o")]
        .into_iter()
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    let mut job = job_of(&allowing(&server, ""), call);
    job.send(get(server.url())).await.unwrap();
    job.send(with_headers(get(server.url()), &[("traceparent", "guest")])).await.unwrap();
    let seen = server.requests();
    let of = |index: usize| ["traceparent", "tracestate", "x-own"].map(|name| seen[index].header(name));
    assert_eq!([of(0), of(1)], [[Some("job"), Some("s"), None], [Some("guest"), None, None]]);
}
