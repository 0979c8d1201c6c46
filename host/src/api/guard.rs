//! Who may ask. With a token, whoever has it. Without one, programs on this machine and the
//! dashboard's own page, but no other site that is open in a browser here.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{self, HeaderMap, HeaderValue};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::error::{Code, Error};
use crate::config::Token;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// Digests have one length, so comparing them tells nothing of the token's.
#[derive(Clone)]
pub(super) struct Key([u8; 32]);

impl From<&Token> for Key {
    fn from(token: &Token) -> Self {
        Self(Sha256::digest(&token.0.0).into())
    }
}

pub(super) async fn require_token(State(key): State<Key>, request: Request, next: Next) -> Response {
    let sent = text(request.headers(), "authorization").and_then(|value| value.split_once(' '));
    let why = match sent.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        Some((_, token)) if Sha256::digest(token.trim())[..].ct_eq(&key.0).into() => return next.run(request).await,
        Some(_) => "the token is wrong",
        None => "this node needs its token, as `Authorization: Bearer TOKEN`",
    };
    ([(header::WWW_AUTHENTICATE, "Bearer")], Error::new(Code::Unauthorized, why)).into_response()
}

pub(super) async fn refuse_other_sites(request: Request, next: Next) -> Response {
    let headers = request.headers();
    let host = text(headers, "host");
    let own_origin = |origin: &str| {
        origin.split_once("://").zip(host).is_some_and(|((_, origin), host)| origin.eq_ignore_ascii_case(host))
    };
    // A link from elsewhere may open the dashboard.
    let opens_dashboard = request.uri().path() == "/" && text(headers, "sec-fetch-dest") == Some("document");
    let embedded = matches!(text(headers, "sec-fetch-site"), Some("cross-site" | "same-site")) && !opens_dashboard;
    // Another site can point a name of its own at 127.0.0.1.
    let why = if host.is_some_and(|host| !is_loopback(host)) {
        "with no token, a node answers only to the Host localhost or a loopback address: set `http.token`"
    } else if embedded || text(headers, "origin").is_some_and(|origin| !own_origin(origin)) {
        "a page of another site sent this request"
    } else {
        return next.run(request).await;
    };
    Error::new(Code::Forbidden, why).into_response()
}

pub(super) async fn harden(mut response: Response) -> Response {
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// A value that is not text is there all the same, and equals nothing.
fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn is_loopback(host: &str) -> bool {
    host.parse::<http::uri::Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
    })
}
