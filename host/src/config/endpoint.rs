//! The values of a plugin's `tcp` and `proxy`.

use std::fmt;

use serde::Deserialize;
use thallo_core::config::Secret;
use url::{Host, Url};

/// A host and a port. In a grant, the host may start with `*.`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Secret")]
pub struct Endpoint {
    pub host: Host,
    pub port: u16,
}

impl Endpoint {
    /// Whether this entry of `tcp` allows `other`.
    pub fn covers(&self, other: &Self) -> bool {
        self.port == other.port && host_covers(&self.host.to_string(), &other.host.to_string())
    }
}

/// Whether `host` is `pattern`, or is a subdomain that a `pattern` such as `*.example.com` covers.
pub fn host_covers(pattern: &str, host: &str) -> bool {
    match pattern.strip_prefix('*') {
        // A wildcard cannot match an IP address, since a pattern that ends in a number does not parse as a host.
        Some(parent) => host.strip_suffix(parent).is_some_and(|labels| !labels.is_empty()),
        None => pattern == host,
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// No error quotes the text, since people paste a database's URL here, password and all.
impl TryFrom<Secret> for Endpoint {
    type Error = &'static str;

    fn try_from(Secret(text): Secret) -> Result<Self, Self::Error> {
        const EXPECTED: &str = "expected a host and a port, such as \"smtp.example.com:587\", with no scheme or user";
        let (host, port) = text.trim().rsplit_once(':').ok_or(EXPECTED)?;
        let port = port.parse().ok().filter(|&port| port != 0).ok_or(EXPECTED)?;
        let parent = host.strip_prefix("*.").unwrap_or(host);
        if parent.contains('*') || parent.trim_matches('.').is_empty() {
            return Err("`*` may only start a host, as in \"*.example.com:5432\"");
        }
        Ok(Self { host: Host::parse(host).map_err(|_| EXPECTED)?, port })
    }
}

/// The URL of an HTTP proxy, which may hold a password.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Secret")]
pub struct ProxyUrl(pub Secret);

impl TryFrom<Secret> for ProxyUrl {
    type Error = &'static str;

    fn try_from(text: Secret) -> Result<Self, Self::Error> {
        let is_plain = |url: &Url| url.path() == "/" && url.query().is_none() && url.fragment().is_none();
        // hyper ignores a proxy whose URL it cannot parse, and requests would then go around it.
        let is_usable =
            |url: &Url| url.scheme() == "http" && is_plain(url) && url.as_str().parse::<http::Uri>().is_ok();
        let url = Url::parse(&text.0).ok().filter(is_usable);
        url.map(|url| Self(Secret(url.into()))).ok_or("expected http://[USER:PASSWORD@]HOST:PORT")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Endpoint, &'static str> {
        Secret(text.into()).try_into()
    }

    #[test]
    fn an_entry_covers_its_own_host_and_port_in_any_spelling() {
        for (entry, endpoint, is_covered) in [
            ("SMTP.example.com:587", "smtp.Example.com:587", true),
            ("smtp.example.com:587", "smtp.example.com:25", false),
            ("*.example.com:5432", "a.b.example.com:5432", true),
            ("*.example.com:5432", "example.com:5432", false),
            ("*.example.com:5432", "badexample.com:5432", false),
            ("[::1]:6379", "[0:0::1]:6379", true),
            ("localhost:6379", "127.0.0.1:6379", false),
        ] {
            assert_eq!(parse(entry).unwrap().covers(&parse(endpoint).unwrap()), is_covered, "{entry} {endpoint}");
        }
    }

    #[test]
    fn an_entry_needs_a_host_and_a_port() {
        for text in
            ["db", "db:0", "db:*", ":25", "*:25", "*.:25", "*.0.0.1:25", "a*.b:25", "::1:25", "tcp://db:25", "u@db:25"]
        {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
