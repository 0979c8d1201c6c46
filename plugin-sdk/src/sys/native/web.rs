//! HTTP under test: checks a request and follows its redirects as a node does, and the test's function answers.

use ::http::{HeaderName, HeaderValue, Method};
use url::Url;

use super::{Result, denied, secrets, with};
use crate::HostError;
use crate::http::{Request, Response};
use crate::testing::rules::trace_headers;

const MAX_REDIRECTS: usize = 10;
const NODES_HEADERS: &str = "connection host http2-settings keep-alive proxy-authenticate proxy-authorization \
                             proxy-connection transfer-encoding upgrade";
const BODY_HEADERS: &str = "content-encoding content-type";
/// Any other header may be a credential, and does not follow a redirect to another origin.
const HARMLESS_HEADERS: &str = "accept accept-encoding accept-language content-encoding content-type range traceparent \
                                tracestate user-agent";

pub fn http(mut request: Request) -> Result<Response> {
    let mut url = check(&request).map_err(HostError::Invalid)?;
    let server = with(|run| run.node.http.clone()).ok_or_else(|| denied(&origin(&url), "http"))?;
    let trace = with(|run| trace_headers(&run.job.job.headers, request.headers.iter().map(|(name, _)| name)));
    request.headers.extend(trace);
    for _ in 0..=MAX_REDIRECTS {
        let sent = secrets::fill_in(request.clone())?;
        with(|run| run.did.requests.push(sent.clone()));
        let mut response = server.borrow_mut()(&sent)?;
        secrets::hide_in(&mut response, &request);
        let is_followed = matches!(response.status, 303 | 307 | 308)
            || (matches!(response.status, 301 | 302) && request.method != "POST");
        let Some(location) = response.header("location").filter(|_| is_followed) else {
            if response.url.is_empty() {
                response.url = request.url;
            }
            return Ok(response);
        };
        let next =
            url.join(location).ok().filter(is_http).ok_or_else(|| failed(&url, "it redirects to no HTTP URL"))?;
        request.headers.retain(|(_, value)| !secrets::is_in_header(value));
        if next.origin() != url.origin() {
            request.headers.retain(|(name, _)| is_among(name, HARMLESS_HEADERS));
        }
        if response.status == 303 && request.method != "HEAD" {
            (request.method, request.body) = ("GET".into(), Vec::new());
            request.headers.retain(|(name, _)| !is_among(name, BODY_HEADERS));
        }
        (request.url, url) = (next.to_string(), next);
    }
    Err(failed(&url, &format!("more than {MAX_REDIRECTS} redirects")))
}

fn check(request: &Request) -> std::result::Result<Url, String> {
    for (name, value) in &request.headers {
        name.parse::<HeaderName>().map_err(|_| format!("{name:?} is not a header's name"))?;
        value.parse::<HeaderValue>().map_err(|_| format!("the header `{name}` has a control character"))?;
        if is_among(name, NODES_HEADERS) {
            return Err(format!("the header `{name}` is the node's to set"));
        }
    }
    request.method.parse::<Method>().map_err(|_| format!("{:?} is not an HTTP method", request.method))?;
    let url = Url::parse(&request.url).map_err(|why| format!("the URL does not parse: {why}"))?;
    if !is_http(&url) {
        return Err("the URL starts with neither http:// nor https://".into());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("the URL holds credentials; send them in an `authorization` header".into());
    }
    Ok(url)
}

fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

fn is_among(header: &str, names: &str) -> bool {
    names.split(' ').any(|name| name.eq_ignore_ascii_case(header))
}

fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

fn failed(url: &Url, why: &str) -> HostError {
    HostError::Failed(format!("HTTP to {}: {why}", origin(url)))
}
