//! What a server answered.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

use super::{HeaderMap, StatusCode, find};
use crate::HostError;

/// How many bytes of the body an error shows.
const EXCERPT: usize = 200;

/// A whole response. It converts into the `http` crate's with `into()`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Response {
    /// Such as 200.
    pub status: u16,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    /// Empty if there is none.
    pub body: Vec<u8>,
    /// Where it came from, after any redirects.
    pub url: String,
}

impl Response {
    /// A response with no headers, for a test's fake server.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into(), url: String::new() }
    }

    /// The status as the `http` crate's type. One that HTTP does not allow reads as 502.
    pub fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_GATEWAY)
    }

    /// The headers as the `http` crate's type, without any that HTTP does not allow.
    pub fn headers(&self) -> HeaderMap {
        let parse = |(name, value): &(String, String)| Some((name.parse().ok()?, value.parse().ok()?));
        self.headers.iter().filter_map(parse).collect()
    }

    /// The first header with this name, in any letter case.
    pub fn header(&self, name: impl AsRef<str>) -> Option<&str> {
        find(&self.headers, name.as_ref())
    }

    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Turns a status that is not 2xx into [`HostError::Failed`], which names the host and the start of the body.
    pub fn error_for_status(self) -> Result<Self, HostError> {
        if self.is_success() {
            return Ok(self);
        }
        let mut message = format!("{} answered {}", self.host(), self.status);
        let start = String::from_utf8_lossy(&self.body[..self.body.len().min(EXCERPT)]);
        let words = start.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        for (index, word) in words.enumerate() {
            message.extend([if index == 0 { ": " } else { " " }, word]);
        }
        if self.body.len() > EXCERPT {
            // The cut may have split a character.
            message = format!("{}…", message.trim_end_matches(char::REPLACEMENT_CHARACTER));
        }
        Err(HostError::Failed(message))
    }

    /// The body as UTF-8, with anything else replaced.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// The body as JSON. A body that does not fit is [`HostError::Failed`], since the next may.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, HostError> {
        crate::json::from_slice(&self.body)
            .map_err(|why| HostError::Failed(format!("the response does not decode: {why}")))
    }

    /// The host and port. The rest of the URL stays out of errors, since it may hold a token or a password.
    fn host(&self) -> &str {
        let authority = self.url.split_once("://").and_then(|(_, rest)| rest.split(['/', '?', '#']).next());
        authority.and_then(|authority| authority.rsplit('@').next()).unwrap_or("the server")
    }
}

impl From<Response> for ::http::Response<Vec<u8>> {
    fn from(response: Response) -> Self {
        let (status, headers) = (response.status(), response.headers());
        let mut converted = Self::new(response.body);
        (*converted.status_mut(), *converted.headers_mut()) = (status, headers);
        converted
    }
}
