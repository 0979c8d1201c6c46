//! The hooks behind `wasi:http`.

use futures_util::future::join_all;
use http_body_util::{BodyExt, Full};
use wasmtime_wasi_http::{Error as Code, RequestOptions, WasiBody, WasiHttpHooks};

use super::http::{allowing, server};
use super::*;

/// Runs the request and its download as wasmtime does.
fn fetch(
    job: &mut Capabilities,
    url: String,
    size: usize,
    options: Option<RequestOptions>,
) -> impl Future<Output = Result<WasiBody, Code>> + use<> {
    let body = Full::new(vec![1; size].into()).map_err(Into::into).boxed_unsync();
    let sent = job.send_request(::http::Request::put(url).body(body).unwrap(), options, Box::new(async { Ok(()) }));
    async {
        let (response, download) = Box::into_pin(sent).await?;
        tokio::spawn(Box::into_pin(download));
        Ok(response.into_body())
    }
}

#[tokio::test]
async fn a_guest_may_await_many_responses_before_it_reads_any() {
    let server = server();
    let mut job = job(&allowing(&server, ""));
    let bodies = join_all((0..150).map(|_| fetch(&mut job, server.url(), 200_000, None))).await;
    assert!(job.should_retire());
    for body in bodies {
        assert_eq!(body.unwrap().collect().await.unwrap().to_bytes().len(), 200_000);
    }
    assert!(!job.should_retire());
}

#[tokio::test]
async fn a_job_has_only_so_many_requests_under_way() {
    let server = server();
    let mut job = job(&allowing(&server, ""));
    let mut all = Box::pin(join_all((0..100).map(|_| fetch(&mut job, server.url() + "/held", 0, None))));
    cut_short(&mut all, || server.requests().len() >= 64).await;
    stays_pending(&mut all).await;
    assert_eq!(server.requests().len(), 64);
    server.release();
    assert!(all.await.iter().all(Result::is_ok));
}

#[tokio::test]
async fn bodies_are_capped_one_by_one_and_while_unread() {
    let server = server();
    for (limit, key) in [("max_reply = '1MiB'", "`plugin.p.max_reply`"), ("memory = '1MiB'", "`plugin.p.memory`")] {
        let mut job = job(&allowing(&server, limit));
        let body = fetch(&mut job, server.url() + "/endless", 0, None).await.unwrap();
        until("it hangs up", || server.open_connections() == 0).await;
        assert!(matches!(body.collect().await, Err(Code::HttpResponseBodySize(_))));
        assert!(logged(&job).contains(key));
    }
}

#[tokio::test]
async fn the_guests_own_timeout_is_obeyed() {
    let server = server();
    let options = RequestOptions { first_byte_timeout: Some(Duration::from_millis(50)), ..Default::default() };
    let fetched = fetch(&mut job(&allowing(&server, "")), server.url() + "/held", 0, Some(options)).await;
    assert!(matches!(fetched, Err(Code::ConnectionReadTimeout)));
}
