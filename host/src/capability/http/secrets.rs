//! Puts secrets' values in place of their placeholders, in a request to those secrets' origins.

use std::sync::{Arc, OnceLock};

use base64::prelude::*;
use bytes::Bytes;
use futures_util::StreamExt;
use http::header::{AUTHORIZATION, HeaderName, HeaderValue};
use http::{HeaderMap, Method, Request};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::body::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;
use wasmtime_wasi_http::WasiBody;

use super::encoded::replace_encoded;
use super::rules;
use crate::capability::Error;
use crate::capability::placeholders::{PLACEHOLDER_LENGTH, Placeholder, Placeholders};

/// A body up to this size is searched before the request starts. A longer one is searched as it is sent.
const MAX_BUFFERED_BODY: u64 = 1 << 20;
const QUERY_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The secrets of one request.
pub struct SecretsInRequest<'a> {
    placeholders: &'a Arc<Placeholders>,
    url: &'a Url,
    /// The request has the guest's exact path, such as `/a/../b`, which a server may not take for the path of `url`.
    has_other_path: bool,
    /// Those whose values have been put in.
    sent: Vec<&'a Placeholder>,
    /// Set if a placeholder has turned up in a long body, which was then broken off.
    body_denial: Option<Arc<OnceLock<Error>>>,
}

impl<'a> SecretsInRequest<'a> {
    /// Fails if `request` has a placeholder where its secret may not go.
    pub async fn fill_in(
        placeholders: &'a Arc<Placeholders>,
        url: &'a Url,
        request: &mut Request<WasiBody>,
    ) -> Result<Self, Error> {
        let has_other_path = request.uri().path() != url.path();
        let mut secrets = Self { placeholders, url, has_other_path, sent: Vec::new(), body_denial: None };
        if placeholders.is_empty() {
            return Ok(secrets);
        }
        let target = request.uri().to_string();
        let (address, query) = target.split_once('?').unwrap_or((&target, ""));
        placeholders.refuse_in(address.as_bytes(), "host or path")?;
        if let Some(query) = secrets.replace(query.as_bytes(), in_query)? {
            let filled = [address.as_bytes(), b"?", &query].concat().try_into();
            *request.uri_mut() = filled.map_err(|_| Error::Invalid("the URL is too long with its secrets".into()))?;
        }
        for (name, value) in request.headers_mut() {
            placeholders.refuse_in(name.as_ref(), "header names")?;
            secrets.fill_header(name, value)?;
        }
        if request.method() == Method::TRACE && !secrets.sent.is_empty() {
            return Err(Error::Denied("a TRACE request cannot carry a secret, since its response repeats it".into()));
        }
        let denial = secrets.body_denial.insert(Arc::default()).clone();
        *request.body_mut() = refuse_in_body(placeholders.clone(), std::mem::take(request.body_mut()), denial).await?;
        Ok(secrets)
    }

    /// Fails if the request has been broken off because of its body.
    pub fn check_body(&self) -> Result<(), Error> {
        self.body_denial.as_ref().and_then(|denial| denial.get()).cloned().map_or(Ok(()), Err)
    }

    /// Puts the placeholders back in a response's headers, since a redirect often repeats the request's query. A secret
    /// in another form, such as base64, is masked.
    pub fn hide_in(&self, headers: &mut HeaderMap) {
        for Placeholder { text, secret, mask, .. } in &self.sent {
            for value in headers.values_mut() {
                let mut hidden = replace_encoded(value.as_bytes(), secret.value(), text);
                mask.overwrite(&mut hidden);
                *value = hidden.try_into().expect("a placeholder and stars are valid in a header");
            }
        }
    }

    fn fill_header(&mut self, name: &HeaderName, value: &mut HeaderValue) -> Result<(), Error> {
        let filled = match basic_credentials(name, value) {
            Some(credentials) => self
                .replace(&credentials, str::to_owned)?
                .map(|credentials| format!("Basic {}", BASE64_STANDARD.encode(credentials)).into_bytes()),
            None => self.replace(value.as_bytes(), str::to_owned)?,
        };
        if let Some(filled) = filled {
            *value = filled
                .try_into()
                .map_err(|_| Error::Invalid(format!("the header `{name}` cannot carry that secret")))?;
            value.set_sensitive(true);
        }
        Ok(())
    }

    fn check_destination(&self, placeholder: &Placeholder) -> Result<(), Error> {
        let (allowed, origin) = (&placeholder.secret.http, self.url.origin().ascii_serialization());
        if rules::allows_any_path(allowed, self.url)
            || !self.has_other_path && rules::allowed_scope(allowed, self.url).is_some()
        {
            Ok(())
        } else if rules::names_origin(allowed, self.url) {
            Err(placeholder.deny_path(&origin))
        } else {
            Err(placeholder.deny(&origin))
        }
    }

    /// Gives `bytes` with each secret's value, as `encode` writes it. Gives none if they have no placeholder.
    fn replace(&mut self, bytes: &[u8], encode: fn(&str) -> String) -> Result<Option<Vec<u8>>, Error> {
        let mut filled: Option<Vec<u8>> = None;
        for placeholder in self.placeholders.found_in(bytes) {
            self.check_destination(placeholder)?;
            let value = encode(placeholder.secret.value());
            filled = Some(replace_all(filled.as_deref().unwrap_or(bytes), &placeholder.text, &value));
            self.sent.push(placeholder);
        }
        Ok(filled)
    }
}

/// Whether a header has a placeholder, plainly or inside Basic authentication.
pub fn has_placeholder(placeholders: &Placeholders, name: &HeaderName, value: &HeaderValue) -> bool {
    let credentials = basic_credentials(name, value);
    placeholders.found_in(credentials.as_deref().unwrap_or(value.as_bytes())).next().is_some()
}

fn basic_credentials(name: &HeaderName, value: &HeaderValue) -> Option<Vec<u8>> {
    let (scheme, encoded) = value.to_str().ok()?.split_once(' ')?;
    let is_basic = name == AUTHORIZATION && scheme.eq_ignore_ascii_case("basic");
    BASE64_STANDARD.decode(is_basic.then_some(encoded.trim())?).ok()
}

fn in_query(value: &str) -> String {
    utf8_percent_encode(value, QUERY_ESCAPES).to_string()
}

fn replace_all(bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    let (mut replaced, mut done) = (Vec::new(), 0);
    for start in memchr::memmem::find_iter(bytes, old) {
        replaced.extend([&bytes[done..start], new.as_bytes()].concat());
        done = start + old.len();
    }
    [&replaced, &bytes[done..]].concat()
}

/// A placeholder in a body does no harm, but the server would take it for the secret, and the job would fail with no hint
/// of why. So such a request is denied.
async fn refuse_in_body(
    placeholders: Arc<Placeholders>,
    body: WasiBody,
    denial: Arc<OnceLock<Error>>,
) -> Result<WasiBody, Error> {
    if body.size_hint().exact().is_some_and(|length| length <= MAX_BUFFERED_BODY) {
        let whole = body.collect().await.map_err(|_| Error::Failed("the request's body broke off".into()))?.to_bytes();
        placeholders.refuse_in(&whole, "body")?;
        return Ok(Full::new(whole).map_err(Into::into).boxed_unsync());
    }
    // A placeholder may span two chunks, so each is searched together with the end of the one before.
    let mut recent = Vec::new();
    let frames = BodyStream::new(body).map(move |frame| {
        let frame = frame?;
        recent.drain(..recent.len().saturating_sub(PLACEHOLDER_LENGTH));
        recent.extend_from_slice(frame.data_ref().map_or(&[], Bytes::as_ref));
        let denied = |error| {
            denial.get_or_init(|| error);
            wasmtime_wasi_http::Error::HttpRequestDenied
        };
        placeholders.refuse_in(&recent, "body").map(|()| frame).map_err(denied)
    });
    Ok(StreamBody::new(frames).boxed_unsync())
}
