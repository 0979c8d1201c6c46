//! Puts a request together, and sends it.

use std::borrow::Cow;
use std::fmt::Display;
use std::marker::PhantomData;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Serialize;

use super::{HeaderMap, HeaderValue, Response, find};
use crate::capability::{call, encode};
use crate::sys::calls::{self, Reply};
use crate::{Async, Blocking, Call, Context, HostError, sys};

/// A request that is being put together. Whatever is wrong with it comes from `send`.
#[derive(Clone, Debug)]
#[must_use = "a request does nothing until `send`"]
pub struct RequestBuilder<'a, Mode = Blocking> {
    request: Request,
    /// What the body's encoding implies. A header overrides it.
    content_type: Option<&'static str>,
    error: Option<HostError>,
    context: PhantomData<(&'a Context, Mode)>,
}

impl<Mode> RequestBuilder<'_, Mode> {
    pub(super) fn new(method: String, url: String) -> Self {
        let request = Request { method, url, headers: Vec::new(), body: Vec::new(), timeout: None };
        Self { request, content_type: None, error: None, context: PhantomData }
    }

    /// Adds a header.
    pub fn header(mut self, name: impl AsRef<str>, value: impl IntoHeaderValue) -> Self {
        let name = name.as_ref();
        let Some(value) = value.into_text() else {
            return self.fail(HostError::Invalid(format!("the value of the header {name} is not UTF-8")));
        };
        self.request.headers.push((name.into(), value));
        self
    }

    /// Adds all of these headers.
    pub fn headers(self, headers: HeaderMap) -> Self {
        headers.iter().fold(self, |request, (name, value)| request.header(name, value))
    }

    /// Adds an `authorization` header with this token.
    pub fn bearer_auth(self, token: impl Display) -> Self {
        self.header("authorization", format!("Bearer {token}"))
    }

    /// Adds an `authorization` header with this user and password.
    pub fn basic_auth(self, user: impl Display, password: Option<impl Display>) -> Self {
        let password = password.map(|password| password.to_string()).unwrap_or_default();
        self.header("authorization", format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
    }

    /// Adds to the URL's query, from a struct, a map or a list of pairs.
    pub fn query(mut self, query: &(impl Serialize + ?Sized)) -> Self {
        let query = match url_encode(query, "query") {
            Ok(query) if query.is_empty() => return self,
            Ok(query) => query,
            Err(error) => return self.fail(error),
        };
        let url = &mut self.request.url;
        // A fragment is never sent, and the query must come before it.
        url.truncate(url.find('#').unwrap_or(url.len()));
        if !url.ends_with(['?', '&']) {
            url.push(if url.contains('?') { '&' } else { '?' });
        }
        url.push_str(&query);
        self
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        self.with_body(Ok(body.into()), None)
    }

    /// Sets the body to JSON, with `application/json` as its type unless a header gives another.
    pub fn json(self, body: &(impl Serialize + ?Sized)) -> Self {
        self.with_body(encode(body, format_args!("the request's body")), Some("application/json"))
    }

    /// Sets the body to a URL-encoded form, from a struct, a map or a list of pairs.
    pub fn form(self, form: &(impl Serialize + ?Sized)) -> Self {
        self.with_body(url_encode(form, "form").map(Into::into), Some("application/x-www-form-urlencoded"))
    }

    /// Gives up after this long.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.request.timeout = Some(timeout);
        self
    }

    fn with_body(self, body: Result<Vec<u8>, HostError>, content_type: Option<&'static str>) -> Self {
        match body {
            Ok(body) => Self { request: Request { body, ..self.request }, content_type, ..self },
            Err(error) => self.fail(error),
        }
    }

    fn fail(mut self, error: HostError) -> Self {
        self.error.get_or_insert(error);
        self
    }

    fn build(self) -> Result<Request, HostError> {
        let mut request = self.request;
        if let Some(content_type) = self.content_type.filter(|_| request.header("content-type").is_none()) {
            request.headers.push(("content-type".into(), content_type.into()));
        }
        self.error.map_or(Ok(request), Err)
    }
}

impl RequestBuilder<'_> {
    /// Sends it, and follows redirects. Any status is a response.
    pub fn send(self) -> Result<Response, HostError> {
        sys::http(self.build()?)
    }
}

impl<'a> RequestBuilder<'a, Async> {
    /// Sends it, and follows redirects. Any status is a response.
    pub fn send(self) -> Call<'a, Response> {
        Box::pin(async {
            let id = calls::start_http(self.build()?);
            call::finish(id, |reply| if let Reply::Http(response) = reply { Some(response) } else { None }).await
        })
    }
}

fn url_encode(pairs: impl Serialize, what: &str) -> Result<String, HostError> {
    serde_urlencoded::to_string(pairs)
        .map_err(|why| HostError::Invalid(format!("the request's {what} does not encode: {why}")))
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
    pub fn header(&self, name: impl AsRef<str>) -> Option<&str> {
        find(&self.headers, name.as_ref())
    }
}

/// The value of a header: text, a whole number or a [`HeaderValue`].
pub trait IntoHeaderValue {
    /// There is none unless it is UTF-8.
    fn into_text(self) -> Option<String>;
}

macro_rules! header_values {
    ($($type:ty),+) => {$(
        impl IntoHeaderValue for $type {
            fn into_text(self) -> Option<String> {
                Some(self.to_string())
            }
        }
    )+};
}

header_values!(&str, &mut str, String, Box<str>, Cow<'_, str>, char, u16, u32, u64, usize, i32, i64);

impl IntoHeaderValue for HeaderValue {
    fn into_text(self) -> Option<String> {
        String::from_utf8(self.as_bytes().into()).ok()
    }
}

impl<T: IntoHeaderValue + Clone> IntoHeaderValue for &T {
    fn into_text(self) -> Option<String> {
        T::clone(self).into_text()
    }
}

/// The body of a request of the `http` crate: bytes, text or `()`.
pub trait IntoBody {
    /// The whole body.
    fn into_body(self) -> Vec<u8>;
}

macro_rules! bodies {
    ($($type:ty),+) => {$(
        impl IntoBody for $type {
            fn into_body(self) -> Vec<u8> {
                self.into()
            }
        }
    )+};
}

bodies!(Vec<u8>, &[u8], Cow<'_, [u8]>, bytes::Bytes, String, &str);

impl IntoBody for () {
    fn into_body(self) -> Vec<u8> {
        Vec::new()
    }
}
