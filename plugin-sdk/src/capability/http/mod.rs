//! HTTP and HTTPS requests, to the origins of the plugin's `http` grant.
//!
//! ```
//! # use thallo_sdk::{Context, Result};
//! fn price(ctx: &Context, item: u64) -> Result<f64> {
//!     let request = ctx.http().post("https://api.example.com/quote").json(&[item]);
//!     Ok(request.send()?.error_for_status()?.json()?)
//! }
//! ```
//!
//! Methods, URLs and headers may be text, or the types of the `http` crate. [`Client::execute`]
//! takes and gives that crate's whole requests and responses.

mod request;
mod response;
#[cfg(test)]
mod tests;

use std::marker::PhantomData;

pub use ::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header};

pub use self::request::{IntoBody, IntoHeaderValue, Request, RequestBuilder};
pub use self::response::Response;
use crate::{Async, AsyncContext, Blocking, Call, Context, HostError};

impl Context {
    /// Makes HTTP requests.
    pub fn http(&self) -> Client<'_> {
        Client(PhantomData)
    }
}

impl AsyncContext {
    /// Makes HTTP requests, which can overlap.
    pub fn http(&self) -> Client<'_, Async> {
        Client(PhantomData)
    }
}

/// Starts requests. The node pools their connections.
#[derive(Clone, Copy, Debug)]
pub struct Client<'a, Mode = Blocking>(PhantomData<(&'a Context, Mode)>);

macro_rules! methods {
    ($($function:ident $method:literal),+) => {$(
        #[doc = concat!("Starts a request with the method `", $method, "`.")]
        pub fn $function(self, url: impl ToString) -> RequestBuilder<'a, Mode> {
            self.request($method, url)
        }
    )+};
}

impl<'a, Mode> Client<'a, Mode> {
    /// Starts a request with any method.
    pub fn request(self, method: impl AsRef<str>, url: impl ToString) -> RequestBuilder<'a, Mode> {
        RequestBuilder::new(method.as_ref().into(), url.to_string())
    }

    methods!(get "GET", post "POST", put "PUT", patch "PATCH", delete "DELETE", head "HEAD", options "OPTIONS");

    fn convert(self, request: ::http::Request<impl IntoBody>) -> RequestBuilder<'a, Mode> {
        let (head, body) = request.into_parts();
        self.request(head.method, head.uri).headers(head.headers).body(body.into_body())
    }
}

impl Client<'_> {
    /// Sends a request of the `http` crate, and follows redirects. Any status is a response.
    pub fn execute(self, request: ::http::Request<impl IntoBody>) -> Result<::http::Response<Vec<u8>>, HostError> {
        Ok(self.convert(request).send()?.into())
    }
}

impl<'a> Client<'a, Async> {
    /// Sends a request of the `http` crate, and follows redirects. Any status is a response.
    pub fn execute(self, request: ::http::Request<impl IntoBody>) -> Call<'a, ::http::Response<Vec<u8>>> {
        let response = self.convert(request).send();
        Box::pin(async { Ok(response.await?.into()) })
    }
}

fn find<'a>(headers: &'a [(String, String)], wanted: &str) -> Option<&'a str> {
    headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| &**value)
}
