//! Requests and responses, against a fake server.

use super::*;
use crate::Error;
use crate::testing::{TestJob, TestNode};

fn sent(build: impl FnOnce(Client<'_>) -> RequestBuilder<'_>) -> Result<Request, Error> {
    let mut node = TestNode::new().http(|_| Ok(Response::new(204, "")));
    let mut report = node.run(&mut TestJob::new(""), |ctx, ()| Ok(build(ctx.http()).send()?));
    report.result.map(|_| report.requests.remove(0))
}

#[test]
fn a_request_takes_a_query_a_form_and_credentials() {
    let request = sent(|http| {
        let request = http.patch("https://example.com/a?b=1#c").query(&[("d", "e&f")]).form(&[("g", "h i")]);
        request.basic_auth("ada", Some("secret")).header(header::CONTENT_LENGTH, 5)
    });
    let request = request.unwrap();
    assert_eq!((&*request.method, &*request.url), ("PATCH", "https://example.com/a?b=1&d=e%26f"));
    assert_eq!(request.body, b"g=h+i");
    assert_eq!(
        ["authorization", "content-length", "content-type"].map(|name| request.header(name).unwrap()),
        ["Basic YWRhOnNlY3JldA==", "5", "application/x-www-form-urlencoded"]
    );
}

#[test]
fn a_request_that_cannot_be_written_is_fatal_and_names_the_part() {
    let why = |outcome| if let Err(Error::Fatal(why)) = outcome { why } else { panic!("{outcome:?}") };
    assert!(why(sent(|http| http.get("https://example.com").query(&7))).contains("query does not encode"));
    let latin = HeaderValue::from_bytes(b"caf\xe9").unwrap();
    assert!(why(sent(|http| http.get("https://example.com").header("x-name", latin))).contains("x-name is not UTF-8"));
}

#[test]
fn execute_speaks_the_types_of_the_http_crate() {
    let mut node = TestNode::new()
        .http(|request| Ok(Response { headers: request.headers.clone(), ..Response::new(201, request.body.clone()) }));
    let report = node.run(&mut TestJob::new(""), |ctx, ()| {
        let request = ::http::Request::put("https://example.com/a").header("x-tag", "1").header("x-tag", "2");
        Ok(ctx.http().execute(request.body("hello")?)?)
    });
    let response = report.result.unwrap();
    assert_eq!((&*report.requests[0].method, &*report.requests[0].url), ("PUT", "https://example.com/a"));
    assert_eq!((response.status(), &response.body()[..]), (StatusCode::CREATED, &b"hello"[..]));
    assert_eq!(Vec::from_iter(response.headers().get_all("x-tag")), ["1", "2"]);
}

#[test]
fn a_status_error_names_the_host_and_the_start_of_the_body_but_no_secret_of_the_url() {
    let error = |body: &str| {
        let url = "https://ada:secret@api.example.com:8443/token?key=a@b".into();
        Response { url, ..Response::new(503, body) }.error_for_status().unwrap_err().to_string()
    };
    assert_eq!(error(""), "api.example.com:8443 answered 503");
    assert_eq!(error("{\n  \"error\": 1\n}"), "api.example.com:8443 answered 503: { \"error\": 1 }");
    assert_eq!(error(&"€".repeat(500)), format!("api.example.com:8443 answered 503: {}…", "€".repeat(66)));
}
