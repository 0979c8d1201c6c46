//! Sends a request that the guest gave whole, and follows its redirects.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{
    ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderName, HeaderValue, LOCATION, RANGE,
};
use http::{HeaderMap, Method};
use http_body_util::{BodyExt, Full};
use percent_encoding::{CONTROLS, percent_encode};
use thallo_core::job::TRACE_HEADERS;
use url::Url;
use wasmtime_wasi_http::DEFAULT_FORBIDDEN_HEADERS;

use super::secrets::has_placeholder;
use super::{MAX_HEADERS, ResponseBody, client};
use crate::capability::bindings::thallo::plugin::calls::Redirects;
use crate::capability::bindings::thallo::plugin::http::{Request, Response};
use crate::capability::{Call, Error, Grants, clip};

const MAX_REDIRECTS: usize = 10;
/// The headers that follow a redirect to another origin. Any other may be a credential, whatever its name.
const CROSS_ORIGIN_HEADERS: [&str; 7] =
    ["accept", "accept-encoding", "accept-language", "content-encoding", "content-type", "range", "user-agent"];

/// The response at the end of the redirects.
pub struct FinalResponse {
    /// The status, headers and URL. Its own `body` field is empty.
    pub head: Response,
    pub body: ResponseBody,
    pub redirected: bool,
}

pub async fn follow(
    grants: &Arc<Grants>,
    call: &Call,
    mut hop: Hop,
    redirects: Redirects,
) -> Result<FinalResponse, Error> {
    // A guest that sets `Accept-Encoding`, or asks for a range, wants the server's bytes as they are.
    let asks_for_gzip =
        hop.method != Method::HEAD && !hop.headers.contains_key(ACCEPT_ENCODING) && !hop.headers.contains_key(RANGE);
    if asks_for_gzip {
        hop.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
    }
    for followed in 0..=MAX_REDIRECTS {
        let (mut head, body) = client::send(grants, call, &hop.url, hop.request()).await?.into_parts();
        let status = head.status.as_u16();
        if hop.is_followed(status, redirects)
            && let Some(location) = head.headers.get(LOCATION)
        {
            // The location may be in any encoding. Percent-encode its bytes, so that the server gets the same ones
            // back.
            hop.redirect(status, &percent_encode(location.as_bytes(), CONTROLS).to_string())?;
            let kept = hop.headers.iter().filter(|(name, value)| !has_placeholder(&grants.placeholders, name, value));
            hop.headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
            continue;
        }
        let mut body = ResponseBody::new(grants.clone(), &hop.url, body)?;
        if asks_for_gzip && is_gzip(&head.headers) {
            body.decode_gzip();
            head.headers.remove(CONTENT_ENCODING);
            head.headers.remove(CONTENT_LENGTH);
        }
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let headers = head.headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect();
        let head = Response { status, headers, body: Vec::new(), url: hop.url.into() };
        return Ok(FinalResponse { head, body, redirected: followed > 0 });
    }
    Err(client::failure(&hop.url, anyhow::anyhow!("more than {MAX_REDIRECTS} redirects")).into())
}

fn is_gzip(headers: &HeaderMap) -> bool {
    let encodings: Vec<_> =
        headers.get_all(CONTENT_ENCODING).iter().map(|it| it.as_bytes().to_ascii_lowercase()).collect();
    encodings == [b"gzip"] || encodings == [b"x-gzip"]
}

/// The next request to send, which each redirect updates.
pub struct Hop {
    method: Method,
    pub url: Url,
    headers: HeaderMap,
    body: Bytes,
}

impl Hop {
    pub fn first(request: Request) -> Result<Self, Error> {
        let invalid = |why: String| Error::Invalid(clip(why, 512));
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

    fn is_followed(&self, status: u16, redirects: Redirects) -> bool {
        match (status, redirects) {
            (_, Redirects::Manual) => false,
            // A browser repeats such a POST as a GET. That is not done here, since the job would take the GET's
            // response for the POST's.
            (301 | 302, Redirects::Follow) => self.method != Method::POST,
            (status, _) => matches!(status, 301 | 302 | 303 | 307 | 308),
        }
    }

    fn redirect(&mut self, status: u16, location: &str) -> Result<(), Error> {
        let next = self.url.join(location).ok().filter(|next| matches!(next.scheme(), "http" | "https"));
        let next = next.ok_or_else(|| client::failure(&self.url, anyhow::anyhow!("it redirects to no HTTP URL")))?;
        if next.origin() != self.url.origin() {
            let is_kept = |name: &str| CROSS_ORIGIN_HEADERS.contains(&name) || TRACE_HEADERS.contains(&name);
            let kept = self.headers.iter().filter(|(name, _)| is_kept(name.as_str()));
            self.headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        }
        if (status == 303 && self.method != Method::HEAD)
            || (matches!(status, 301 | 302) && self.method == Method::POST)
        {
            (self.method, self.body) = (Method::GET, Bytes::new());
            self.headers.remove(CONTENT_TYPE);
            self.headers.remove(CONTENT_ENCODING);
        }
        self.url = next;
        Ok(())
    }
}
