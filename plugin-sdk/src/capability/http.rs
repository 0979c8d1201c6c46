//! HTTP and HTTPS requests, to the origins of the plugin's `http` grant.
//!
//! ```
//! # use thallo_sdk::{Context, Result};
//! fn price(ctx: &Context, item: u64) -> Result<f64> {
//!     let request = ctx.http().post("https://api.example.com/quote").json(&[item]);
//!     Ok(request.send()?.error_for_status()?.json()?)
//! }
//! ```

use std::borrow::Cow;
use std::marker::PhantomData;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::encode;
use crate::{Context, HostError, sys};

impl Context {
    /// Makes HTTP requests.
    pub fn http(&self) -> Client<'_> {
        Client(PhantomData)
    }
}

/// Starts requests. The node pools their connections.
#[derive(Clone, Copy, Debug)]
pub struct Client<'a>(PhantomData<&'a Context>);

impl<'a> Client<'a> {
    /// Starts a request with any method.
    pub fn request(self, method: impl Into<String>, url: impl Into<String>) -> RequestBuilder<'a> {
        let request =
            Request { method: method.into(), url: url.into(), headers: Vec::new(), body: Vec::new(), timeout: None };
        RequestBuilder { request, json: None, context: self.0 }
    }

    /// Starts a `GET`.
    pub fn get(self, url: impl Into<String>) -> RequestBuilder<'a> {
        self.request("GET", url)
    }

    /// Starts a `POST`.
    pub fn post(self, url: impl Into<String>) -> RequestBuilder<'a> {
        self.request("POST", url)
    }
}

/// A request that is being put together.
#[derive(Clone, Debug)]
#[must_use = "a request does nothing until `send`"]
pub struct RequestBuilder<'a> {
    request: Request,
    json: Option<Result<Vec<u8>, HostError>>,
    context: PhantomData<&'a Context>,
}

impl RequestBuilder<'_> {
    /// Adds a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.request.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        (self.request.body, self.json) = (body.into(), None);
        self
    }

    /// Sets the body to JSON, with `application/json` as its type unless a header gives another.
    pub fn json(self, body: &impl Serialize) -> Self {
        Self { json: Some(encode(body, format_args!("the request's body"))), ..self }
    }

    /// Gives up after this long.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.request.timeout = Some(timeout);
        self
    }

    /// Sends it, and follows redirects. Any status is a response.
    pub fn send(self) -> Result<Response, HostError> {
        let mut request = self.request;
        if let Some(json) = self.json {
            request.body = json?;
            if request.header("content-type").is_none() {
                request.headers.push(("content-type".into(), "application/json".into()));
            }
        }
        sys::http(request)
    }
}

/// A request as it is sent, which is what a test's fake server gets.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// Such as `GET`.
    pub method: String,
    /// In full.
    pub url: String,
    /// In the order they were added.
    pub headers: Vec<(String, String)>,
    /// Empty if there is none.
    pub body: Vec<u8>,
    /// If the handler set one.
    pub timeout: Option<Duration>,
}

impl Request {
    /// The first header with this name, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        find(&self.headers, name)
    }
}

/// A whole response.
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

    /// The first header with this name, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        find(&self.headers, name)
    }

    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Turns a status that is not 2xx into [`HostError::Failed`].
    pub fn error_for_status(self) -> Result<Self, HostError> {
        // The URL stays out of the job's error, since it may hold a token.
        if self.is_success() {
            Ok(self)
        } else {
            Err(HostError::Failed(format!("the server answered {}", self.status)))
        }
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
}

fn find<'a>(headers: &'a [(String, String)], wanted: &str) -> Option<&'a str> {
    headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| &**value)
}
