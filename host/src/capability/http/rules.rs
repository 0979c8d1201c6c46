//! Whether a plugin's `http` list allows a URL.

use url::{Host, Url};

use super::address::{AddressScope, is_public};
use crate::config::{Endpoint, HttpRule, host_covers};

/// Gives the addresses that a request for `url` may connect to, or none if no rule allows the request.
pub fn allowed_scope(rules: &[HttpRule], url: &Url) -> Option<AddressScope> {
    if rules.iter().any(|rule| matches!(rule, HttpRule::Named(named) if covers(named, url))) {
        return Some(AddressScope::Any);
    }
    (may_be_public(&url.host()?) && rules.contains(&HttpRule::Public)).then_some(AddressScope::Public)
}

/// Whether every path at the origin of `url` is allowed.
pub fn allows_any_path(rules: &[HttpRule], url: &Url) -> bool {
    url.join("/").is_ok_and(|root| allowed_scope(rules, &root).is_some())
}

/// Whether a rule names the origin of `url`, with whatever path.
pub fn names_origin(rules: &[HttpRule], url: &Url) -> bool {
    rules.iter().any(|rule| matches!(rule, HttpRule::Named(named) if covers_origin(named, url)))
}

/// Whether some request to `endpoint` could be allowed.
pub fn may_allow(rules: &[HttpRule], endpoint: &Endpoint) -> bool {
    rules.iter().any(|rule| match rule {
        HttpRule::Public => may_be_public(&endpoint.host),
        HttpRule::Named(rule) => {
            rule.port_or_known_default() == Some(endpoint.port)
                && host_covers(rule.host_str().unwrap_or_default(), &endpoint.host.to_string())
        }
    })
}

/// Whether `host` may be public. An address is checked here, since it never reaches the resolver. A name is checked
/// when it is resolved.
fn may_be_public<S>(host: &Host<S>) -> bool {
    match host {
        Host::Domain(_) => true,
        Host::Ipv4(address) => is_public((*address).into()),
        Host::Ipv6(address) => is_public((*address).into()),
    }
}

fn covers(rule: &Url, url: &Url) -> bool {
    covers_origin(rule, url) && is_beneath(url.path(), rule.path().trim_end_matches('/'))
}

fn covers_origin(rule: &Url, url: &Url) -> bool {
    host_covers(rule.host_str().unwrap_or_default(), url.host_str().unwrap_or_default())
        && (rule.scheme(), rule.port_or_known_default()) == (url.scheme(), url.port_or_known_default())
}

/// Whether `path` is within `folder`. Parsing has resolved plain `..` segments already. Any other `..` is refused,
/// since a server may find a segment in it once it decodes the path or cuts it at `;`.
fn is_beneath(path: &str, folder: &str) -> bool {
    let Some(rest) = path.strip_prefix(folder).filter(|rest| rest.is_empty() || rest.starts_with('/')) else {
        return false;
    };
    let decoded = rest.to_ascii_lowercase().replace("%25", "%").replace("%2e", ".");
    folder.is_empty() || !decoded.contains("..")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(rule: &str, url: &str) -> Option<AddressScope> {
        allowed_scope(&[HttpRule::try_from(rule.to_owned()).unwrap()], &url.parse().unwrap())
    }

    #[track_caller]
    fn assert_rule(rule: &str, allowed: &str, refused: &str) {
        allowed.split(' ').for_each(|url| assert!(judge(rule, url).is_some(), "{url}"));
        refused.split(' ').for_each(|url| assert_eq!(judge(rule, url), None, "{url}"));
    }

    #[test]
    fn an_origin_is_a_scheme_a_host_and_a_port() {
        assert_rule(
            "HTTPS://API.example.com",
            "https://api.example.com https://Api.Example.com:443/a..b?c",
            "http://api.example.com http://api.example.com:443 https://api.example.com:444 https://example.com \
             https://x.api.example.com https://api.example.com.test https://api.example.com@other.test",
        );
    }

    #[test]
    fn a_wildcard_stands_for_whole_labels() {
        assert_rule(
            "https://*.example.com",
            "https://a.example.com https://a.b.example.com/c",
            "https://example.com https://.example.com https://badexample.com https://a.test/.example.com",
        );
    }

    #[test]
    fn a_path_cannot_be_left() {
        for rule in ["http://h/v1", "http://h/v1/"] {
            assert_rule(
                rule,
                "http://h/v1 http://h/v1/ http://h/v1/a%2Fb.c?d=.. http://h/x/../v1/a",
                "http://h/ http://h/v10 http://h/v1/../a http://h/v1/%2E%2e/a http://h/v1/..%2fa http://h/v1/..;/a \
                 http://h/v1/%252e%252e/a http://h/v1\\..\\a",
            );
        }
    }

    #[test]
    fn public_refuses_a_private_address_however_it_is_spelled() {
        assert_rule(
            "public",
            "http://example.com https://8.8.8.8:8443",
            "http://127.0.0.1 http://2130706433 http://0x7f.1 http://017700000001 http://127.1 http://0 http://[::1] \
             http://[::ffff:10.0.0.1] http://127.0.0.1.",
        );
        assert_eq!(judge("public", "http://localhost"), Some(AddressScope::Public));
        assert_eq!(judge("http://10.0.0.1", "http://10.0.0.1"), Some(AddressScope::Any));
    }
}
