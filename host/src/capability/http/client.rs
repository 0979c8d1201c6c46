//! Sends one request of a job, if it is granted. Errors name only the origin, since a path may hold a token.

use std::sync::Arc;
use std::time::Duration;

use http::header::{HOST, HeaderName, HeaderValue, USER_AGENT};
use http::{HeaderMap, Method, Request, Response};
use hyper::body::Incoming;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;
use tokio::sync::OnceCell;
use url::Url;
use wasmtime_wasi_http::WasiBody;

use super::address::{Private, Resolver};
use super::rules::{self, Reach};
use crate::capability::{Call, Error, Grants};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const KEEP_IDLE: Duration = Duration::from_secs(15);
/// For each connection. It bounds a response's headers too.
const READ_BUFFER: usize = 128 << 10;

type Pooled = Client<HttpsConnector<HttpConnector<Resolver>>, WasiBody>;

/// A pool for each reach, so that a connection to a named host never serves a request that `"public"` allowed.
#[derive(Default)]
pub struct Clients {
    anywhere: OnceCell<Pooled>,
    public: OnceCell<Pooled>,
}

pub async fn send(
    grants: &Grants,
    call: &Call,
    url: &Url,
    mut request: Request<WasiBody>,
) -> Result<Response<Incoming>, Error> {
    if !matches!(url.scheme(), "http" | "https") {
        return Err(Error::Invalid("the URL starts with neither http:// nor https://".into()));
    } else if !url.username().is_empty() || url.password().is_some() {
        return Err(Error::Invalid("the URL holds credentials; send them in an `authorization` header".into()));
    } else if request.method() == Method::CONNECT {
        return Err(Error::Invalid("a plugin cannot open a tunnel with CONNECT".into()));
    }
    let deny = |note| {
        let origin = url.origin().ascii_serialization();
        grants.deny(&format!("HTTP to {origin}{note}"), "http", &format!("{origin:?}"))
    };
    let reach = rules::reach(&grants.config.http, url).ok_or_else(|| deny(""))?;
    let pool = if reach == Reach::Public { &grants.http.public } else { &grants.http.anywhere };
    let client = pool.get_or_try_init(|| async { grants.tls().await.map(|tls| pooled(reach, tls)) }).await?;

    // What is sent is the URL as it was parsed and judged, not as the guest wrote it.
    let target = url[..url::Position::AfterQuery].parse();
    *request.uri_mut() = target.map_err(|error| Error::Invalid(format!("the URL cannot be sent: {error}")))?;
    complete(request.headers_mut(), call);
    client.request(request).await.map_err(|error| match anyhow::Error::new(error) {
        error if error.root_cause().is::<Private>() => deny(", whose address is private,"),
        error => failure(url, error),
    })
}

pub fn failure(url: &Url, error: anyhow::Error) -> Error {
    Error::Failed(format!("HTTP to {}: {}", url.origin().ascii_serialization(), error.root_cause()))
}

fn complete(headers: &mut HeaderMap, call: &Call) {
    headers.remove(HOST);
    headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(concat!("thallo/", env!("CARGO_PKG_VERSION"))));
    if headers.contains_key("traceparent") {
        return;
    }
    for (name, value) in call.trace() {
        if let Ok(value) = HeaderValue::from_str(value) {
            headers.entry(HeaderName::from_static(name)).or_insert(value);
        }
    }
}

fn pooled(reach: Reach, tls: Arc<ClientConfig>) -> Pooled {
    let mut tcp = HttpConnector::new_with_resolver(Resolver::new(reach));
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(KEEP_IDLE)
        .http1_max_buf_size(READ_BUFFER)
        .build(HttpsConnector::from((tcp, tls)))
}
