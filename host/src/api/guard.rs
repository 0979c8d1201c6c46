//! Decides who may call the API.
//!
//! A node that has tokens serves whoever sends one. A node with none serves only programs of its own user and of root,
//! and only if they call on their own behalf. So it refuses proxies, plugins, and other sites' pages in a browser.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::Version;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use thallo_core::hint::excerpt;
use tokio::sync::watch;

use super::caller::Caller;
use super::error::{Code, Error, Result};
use super::peer::Peer;
use crate::capability::PLUGIN_HEADER;
use crate::config::{Config, ScopedToken};

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// Proxies and tunnels add these, or headers that start with `x-forwarded-`.
const PROXY_HEADERS: [&str; 6] =
    ["forwarded", "via", "x-real-ip", "x-client-ip", "cf-connecting-ip", "x-envoy-external-address"];

/// Gives the node's current tokens and certificate, which a reload may change.
#[derive(Clone)]
pub(super) struct Access(pub watch::Receiver<Arc<Config>>);

impl Access {
    pub fn has_tokens(&self) -> bool {
        !self.0.borrow().http.accepted_tokens.is_empty()
    }

    pub fn tls(&self) -> Option<Arc<rustls::ServerConfig>> {
        self.0.borrow().http.server_tls.clone()
    }

    /// Waits until a reload has changed or removed the caller's token, has given tokens to a node that had none, or the
    /// node has stopped.
    pub async fn revoked(mut self, Caller(token): Caller) {
        let is_revoked = |config: &Arc<Config>| match &token {
            Some(token) => !config.http.accepted_tokens.contains(token),
            None => !config.http.accepted_tokens.is_empty(),
        };
        // The wait fails only if the node has stopped.
        let _ = self.0.wait_for(is_revoked).await;
    }
}

/// Guards every route that reads or changes something. It finds out who calls, and each route then checks their scopes.
pub(super) async fn authenticate(
    State(access): State<Access>,
    Extension(peer): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let config = access.0.borrow().clone();
    let caller = if config.http.accepted_tokens.is_empty() {
        check_site(&request)?;
        check_not_forwarded(&request)?;
        check_user(&peer).await?;
        Caller(None)
    } else {
        match find_token(request.headers(), &config.http.accepted_tokens) {
            Ok(token) => Caller(Some(token)),
            Err(error) => return Ok(([(header::WWW_AUTHENTICATE, "Bearer")], error).into_response()),
        }
    };
    request.extensions_mut().insert(caller);
    request.extensions_mut().insert(access);
    Ok(next.run(request).await)
}

/// Guards the dashboard's files. They hold no data, so the check is looser than the API's. A caller whom the API
/// refuses can therefore still load the page, which shows the reason.
pub(super) async fn authorize_dashboard(
    State(access): State<Access>,
    request: Request,
    next: Next,
) -> Result<Response> {
    if !access.has_tokens() {
        check_site(&request)?;
    }
    Ok(next.run(request).await)
}

fn find_token(headers: &HeaderMap, tokens: &[Arc<ScopedToken>]) -> Result<Arc<ScopedToken>> {
    let sent = header_text(headers, "authorization").and_then(|value| value.split_once(' '));
    let Some((_, sent)) = sent.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
        return Err(Error::new(Code::Unauthorized, "this node needs its token, as `Authorization: Bearer TOKEN`"));
    };
    // All digests have the same length, so the time that comparing them takes does not reveal a token's length.
    let sent = Sha256::digest(sent.trim());
    let is_sent = |known: &&Arc<ScopedToken>| {
        known.token.as_ref().is_some_and(|token| sent[..].ct_eq(&Sha256::digest(&token.0.0)[..]).into())
    };
    tokens.iter().find(is_sent).cloned().ok_or_else(|| Error::new(Code::Unauthorized, "the token is wrong"))
}

/// Refuses a request that another site's page has made a browser send.
fn check_site(request: &Request) -> Result<()> {
    let headers = request.headers();
    let host = header_text(headers, "host");
    let own_origin = |origin: &str| {
        origin.split_once("://").zip(host).is_some_and(|((_, origin), host)| origin.eq_ignore_ascii_case(host))
    };
    // A link from elsewhere may open the dashboard.
    let opens_dashboard = request.uri().path() == "/" && header_text(headers, "sec-fetch-dest") == Some("document");
    let embedded =
        matches!(header_text(headers, "sec-fetch-site"), Some("cross-site" | "same-site")) && !opens_dashboard;
    // Another site can point a name of its own at 127.0.0.1 (DNS rebinding), so the Host must be a loopback one.
    if host.is_some_and(|host| !is_loopback(host)) {
        Err(needs_token("answers only to the Host localhost or a loopback address"))
    } else if embedded || header_text(headers, "origin").is_some_and(|origin| !own_origin(origin)) {
        Err(Error::new(Code::Forbidden, "a page of another site sent this request"))
    } else {
        Ok(())
    }
}

/// Refuses a request from a proxy or a plugin. Either may come from a socket of the node's own user, and so would pass
/// `check_user` on somebody else's behalf.
fn check_not_forwarded(request: &Request) -> Result<()> {
    let is_from_proxy =
        |name: &&HeaderName| PROXY_HEADERS.contains(&name.as_str()) || name.as_str().starts_with("x-forwarded-");
    if let Some(name) = request.headers().keys().find(is_from_proxy) {
        Err(needs_token(&format!(
            "serves no forwarded request, and this one has the header `{}`",
            excerpt(name.as_str())
        )))
    } else if request.version() < Version::HTTP_11 {
        // By default nginx adds no header, so its use of HTTP/1.0 is the only sign that it forwarded the request.
        Err(needs_token("serves no forwarded request, and this one is in HTTP/1.0, as nginx forwards them"))
    } else if request.headers().contains_key(PLUGIN_HEADER) {
        Err(needs_token("serves no plugin"))
    } else {
        Ok(())
    }
}

async fn check_user(peer: &Peer) -> Result<()> {
    let own = rustix::process::geteuid().as_raw();
    let found = match peer.user().await {
        Ok(Some(user)) if user == own || user == 0 => return Ok(()),
        Ok(Some(user)) => format!("this request is from user {user}"),
        Ok(None) => "this request is from no program of theirs that it can see".into(),
        Err(error) => format!("it cannot tell whose this request is ({error})"),
    };
    Err(needs_token(&format!("serves only its own user ({own}) and root, and {found}")))
}

fn needs_token(rule: &str) -> Error {
    let remedy = "set `http.token` or THALLO_TOKEN, and send it as `Authorization: Bearer TOKEN`";
    Error::new(Code::Forbidden, format!("with no token, a node {rule}: {remedy}"))
}

pub(super) async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in [
        ("content-security-policy", CONTENT_SECURITY_POLICY),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// A header's value. One that is not visible ASCII is given as empty, so that it fails a check and does not skip it.
fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn is_loopback(host: &str) -> bool {
    host.parse::<http::uri::Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
    })
}
