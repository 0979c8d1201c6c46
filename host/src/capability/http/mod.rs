//! `thallo:plugin/http`: a whole request in one call, with its redirects.

mod address;
mod client;
mod connection;
mod replay;
mod rules;
mod wasi;

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderName, HeaderValue, LOCATION};
use http::{HeaderMap, Method};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use percent_encoding::{CONTROLS, percent_encode};
use thallo_queue::time::Period;
use url::Url;
use wasmtime_wasi_http::DEFAULT_FORBIDDEN_HEADERS;

pub use self::client::Clients;
pub use self::wasi::Fetches;
use super::bindings::thallo::plugin::http::{Host, Request, Response};
use super::call::TRACE_HEADERS;
use super::{Call, Capabilities, Error, Grants};

const MAX_REDIRECTS: usize = 10;
/// For a request, and for a response.
const MAX_HEADERS: usize = 1000;
/// Any other header may be a credential, whatever its name, and so does not follow a redirect to another origin.
const HARMLESS_HEADERS: [&str; 7] =
    ["accept", "accept-encoding", "accept-language", "content-encoding", "content-type", "range", "user-agent"];

impl Host for Capabilities {
    async fn send(&mut self, request: Request) -> Result<Response, Error> {
        let (grants, call) = (&self.grants, self.running()?);
        let timeout = request.timeout_ms.map_or(Duration::MAX, Duration::from_millis);
        let hop = Hop::first(request)?;
        let url = hop.url.clone();
        tokio::select! {
            biased;
            response = call.gate.hold(follow(grants, &call, hop)) => response,
            () = call.gate.sleep(timeout) => {
                Err(client::failure(&url, anyhow::anyhow!("timed out after {}", Period(timeout))))
            }
        }
    }
}

async fn follow(grants: &Grants, call: &Call, mut hop: Hop) -> Result<Response, Error> {
    for _ in 0..=MAX_REDIRECTS {
        let (head, body) = client::send(grants, call, &hop.url, hop.request()).await?.into_parts();
        let status = head.status.as_u16();
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        // A browser would repeat such a POST as a GET, and the job would take that answer for its POST's.
        let is_followed =
            matches!(status, 303 | 307 | 308) || (matches!(status, 301 | 302) && hop.method != Method::POST);
        if is_followed && let Some(location) = head.headers.get(LOCATION) {
            // Its bytes may be in any encoding, and the server expects the same ones back.
            hop.redirect(status, &percent_encode(location.as_bytes(), CONTROLS).to_string())?;
            continue;
        }
        let headers = head.headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect();
        return Ok(Response { status, headers, body: read(grants, &hop.url, body).await?, url: hop.url.into() });
    }
    Err(client::failure(&hop.url, anyhow::anyhow!("more than {MAX_REDIRECTS} redirects")))
}

async fn read(grants: &Grants, url: &Url, mut body: Incoming) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    while let Some(chunk) = next_chunk(grants, url, &mut body, bytes.len()).await? {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// What follows the `received` bytes of a body. One that announces too great a length is refused unread.
async fn next_chunk(grants: &Grants, url: &Url, body: &mut Incoming, received: usize) -> Result<Option<Bytes>, Error> {
    let fits = |more: u64| match more.saturating_add(received as u64) > grants.config.max_reply as u64 {
        true => Err(grants.too_large(&format!("the response of {}", url.origin().ascii_serialization()))),
        false => Ok(()),
    };
    fits(body.size_hint().lower())?;
    let frame = body.frame().await.transpose().map_err(|error| client::failure(url, error.into()))?;
    let chunk = frame.and_then(|frame| frame.into_data().ok());
    fits(chunk.as_ref().map_or(0, Bytes::len) as u64).map(|()| chunk)
}

/// A request on its way along redirects.
struct Hop {
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Bytes,
}

impl Hop {
    fn first(request: Request) -> Result<Self, Error> {
        let invalid = |why: String| Error::Invalid(super::clip(why, 512));
        if request.headers.len() > MAX_HEADERS {
            return Err(Error::TooLarge(format!("a request has at most {MAX_HEADERS} headers")));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in request.headers {
            let name = HeaderName::try_from(&name).map_err(|_| invalid(format!("{name:?} is not a header's name")))?;
            if DEFAULT_FORBIDDEN_HEADERS.contains(&name) {
                return Err(invalid(format!("the header `{name}` is the node's to set")));
            }
            let value =
                value.try_into().map_err(|_| invalid(format!("the header `{name}` has a control character")))?;
            headers.append(name, value);
        }
        headers.remove(CONTENT_LENGTH);
        let method = request.method.to_ascii_uppercase();
        Ok(Self {
            method: method.parse().map_err(|_| invalid(format!("{method:?} is not an HTTP method")))?,
            url: request.url.parse().map_err(|error| invalid(format!("the URL does not parse: {error}")))?,
            headers,
            body: request.body.into(),
        })
    }

    fn request(&self) -> http::Request<wasmtime_wasi_http::WasiBody> {
        let mut request = http::Request::new(Full::new(self.body.clone()).map_err(Into::into).boxed_unsync());
        (*request.method_mut(), *request.headers_mut()) = (self.method.clone(), self.headers.clone());
        // hyper gives an empty body no length, and some servers answer that with 411.
        if [Method::POST, Method::PUT, Method::PATCH].contains(&self.method) {
            request.headers_mut().insert(CONTENT_LENGTH, self.body.len().into());
        }
        request
    }

    fn redirect(&mut self, status: u16, location: &str) -> Result<(), Error> {
        let next = self.url.join(location).ok().filter(|next| matches!(next.scheme(), "http" | "https"));
        let next = next.ok_or_else(|| client::failure(&self.url, anyhow::anyhow!("it redirects to no HTTP URL")))?;
        if next.origin() != self.url.origin() {
            let is_harmless = |name: &str| HARMLESS_HEADERS.contains(&name) || TRACE_HEADERS.contains(&name);
            let kept = self.headers.iter().filter(|(name, _)| is_harmless(name.as_str()));
            self.headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        }
        if status == 303 && self.method != Method::HEAD {
            (self.method, self.body) = (Method::GET, Bytes::new());
            self.headers.remove(CONTENT_TYPE);
        }
        self.url = next;
        Ok(())
    }
}
