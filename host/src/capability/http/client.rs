//! Sends one request of a job, if it is granted. Errors name only the origin, since a path may hold a token.

use std::time::Duration;

use http::header::{HOST, HeaderValue, PROXY_AUTHORIZATION, USER_AGENT};
use http::{Method, Request, Response};
use hyper::body::Incoming;
use hyper_util::client::legacy;
use url::{Host, Url};
use wasmtime_wasi_http::WasiBody;

use super::address::{AddressScope, PrivateAddress};
use super::pool::PooledClient;
use super::proxy::Dialer;
use super::replay::Replayable;
use super::rules;
use super::secrets::SecretsInRequest;
use super::trace::{add_trace_headers, end_request_span, request_span};
use crate::capability::streams::StreamError;
use crate::capability::{Call, Error, Grants};

/// Names the plugin in each of its requests to this machine. A node with no token refuses such a request.
pub const PLUGIN_HEADER: &str = "thallo-plugin";
const DEFAULT_USER_AGENT: &str = concat!("thallo/", env!("CARGO_PKG_VERSION"));

/// A request's path and query as the guest wrote them. Parsing would resolve `./` and `../`, and so break the
/// signature of an S3 key that holds those.
#[derive(Clone)]
pub struct ExactTarget(pub http::uri::PathAndQuery);

/// Why [`send_on_new_connection`] got no response.
pub enum SendError {
    /// The server has seen nothing of the request.
    NoConnection(StreamError),
    Other(StreamError),
}

pub async fn send(
    grants: &Grants,
    call: &Call,
    url: &Url,
    mut request: Request<WasiBody>,
) -> Result<Response<Incoming>, StreamError> {
    let span = request_span(call, url, request.method());
    let sent = async {
        let client = prepare(grants, call, url, &mut request).await?;
        let secrets = SecretsInRequest::fill_in(&grants.placeholders, url, &mut request).await?;
        add_trace_headers(request.headers_mut(), call, span.as_ref());
        // A server that closes with no answer may have acted on the request first. On a job's last attempt nothing may
        // run twice, so only an idempotent request may be repeated then.
        let may_repeat = request.method().is_idempotent() || call.attempt() < call.max_attempts;
        let sent = client.send(request, may_repeat).await;
        secrets.check_body()?;
        let mut response = sent.map_err(|error| explain(grants, url, error))?;
        secrets.hide_in(response.headers_mut());
        Ok(response)
    };
    let sent: Result<_, StreamError> = sent.await;
    end_request_span(span, sent.as_ref());
    sent
}

/// Sends the request exactly once, and tells a failure to connect from any other.
pub async fn send_on_new_connection(
    grants: &Grants,
    call: &Call,
    url: &Url,
    mut request: Request<WasiBody>,
    connect_timeout: Duration,
) -> Result<Response<Incoming>, SendError> {
    let client = prepare(grants, call, url, &mut request).await.map_err(SendError::Other)?;
    let span = request_span(call, url, request.method());
    add_trace_headers(request.headers_mut(), call, span.as_ref());
    let sent = client.send_fresh(request.map(Replayable::new), connect_timeout).await.map_err(|error| {
        let kind = if error.is_connect() { SendError::NoConnection } else { SendError::Other };
        kind(explain(grants, url, error))
    });
    end_request_span(span, sent.as_ref().map_err(|(SendError::NoConnection(error) | SendError::Other(error))| error));
    sent
}

/// Checks the request against the grant, completes it, and gives the client that may send it.
async fn prepare<'a>(
    grants: &'a Grants,
    call: &Call,
    url: &Url,
    request: &mut Request<WasiBody>,
) -> Result<&'a PooledClient, StreamError> {
    let invalid = |why: &str| Err(Error::Invalid(why.into()).into());
    if !matches!(url.scheme(), "http" | "https") {
        return invalid("the URL starts with neither http:// nor https://");
    } else if !url.username().is_empty() || url.password().is_some() {
        return invalid("the URL holds credentials; send them in an `authorization` header");
    } else if request.method() == Method::CONNECT {
        return invalid("a plugin cannot open a tunnel with CONNECT");
    }
    let scope = rules::allowed_scope(&grants.config.http, url).ok_or_else(|| deny_url(grants, url))?;
    let pool = if scope == AddressScope::Public { &grants.http.public } else { &grants.http.anywhere };
    let client = pool.get_or_try_init(|| new_client(grants, scope)).await?;

    // Send the URL as it was parsed and checked. The guest's exact path is sent only if the grant allows every path.
    let allows_any_path =
        || url.join("/").is_ok_and(|root| rules::allowed_scope(&grants.config.http, &root) == Some(scope));
    let target = match request.extensions_mut().remove::<Option<ExactTarget>>().flatten() {
        Some(ExactTarget(path)) if allows_any_path() => format!("{}{path}", &url[..url::Position::BeforePath]).parse(),
        _ => url[..url::Position::AfterQuery].parse(),
    };
    *request.uri_mut() = target.map_err(|error| Error::Invalid(format!("the URL cannot be sent: {error}")))?;
    // hyper derives `Host` from the URL.
    request.headers_mut().remove(HOST);
    request.headers_mut().entry(USER_AGENT).or_insert(HeaderValue::from_static(DEFAULT_USER_AGENT));
    if is_loopback(url)
        && let Ok(plugin) = HeaderValue::from_str(&grants.plugin)
    {
        request.headers_mut().insert(PLUGIN_HEADER, plugin);
    }
    if let Some(credentials) = client.connector.dialer.authorization(request.uri()) {
        request.headers_mut().insert(PROXY_AUTHORIZATION, credentials);
    }
    call.reach_outside();
    Ok(client)
}

async fn new_client(grants: &Grants, scope: AddressScope) -> Result<PooledClient, Error> {
    let dialer = Dialer::new(grants.resolver.with_scope(scope), &grants.config);
    Ok(PooledClient::new(dialer, grants.connection_settings.tls().await?))
}

/// The error leaves out the path, which may hold a token. If the grant is narrowed to other paths, it must not advise to
/// grant the whole origin.
fn deny_url(grants: &Grants, url: &Url) -> Error {
    if !rules::names_origin(&grants.config.http, url) {
        return deny(grants, url, "");
    }
    grants.deny(&format!("HTTP to this path of {}", url.origin().ascii_serialization()), "http", "the path")
}

fn deny(grants: &Grants, url: &Url, note: &str) -> Error {
    let origin = url.origin().ascii_serialization();
    grants.deny(&format!("HTTP to {origin}{note}"), "http", &format!("{origin:?}"))
}

fn explain(grants: &Grants, url: &Url, error: legacy::Error) -> StreamError {
    let error = anyhow::Error::new(error);
    if error.root_cause().is::<PrivateAddress>() {
        return deny(grants, url, ", whose address is private,").into();
    }
    let mut error = failure(url, error);
    grants.connection_settings.suggest_ca(&mut error);
    error
}

pub fn failure(url: &Url, error: anyhow::Error) -> StreamError {
    StreamError::caused_by(&format!("HTTP to {}", url.origin().ascii_serialization()), error)
}

/// Whether the request could be for a node that has no token. Such a node answers only to these names in `Host`, and a
/// guest cannot set that header.
fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}
