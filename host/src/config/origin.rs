//! One entry of a plugin's `http` list.

use serde::Deserialize;
use url::Url;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum HttpRule {
    /// Any URL whose host has an address that is not private.
    Public,
    /// An origin, at whatever address. Its host may start with `*.`, and a path narrows it.
    Named(Url),
}

impl HttpRule {
    /// Whether it allows only some paths of its origin.
    pub fn has_path(&self) -> bool {
        matches!(self, Self::Named(url) if url.path() != "/")
    }

    /// The rule without its path, which may hold a token.
    pub fn origin(&self) -> &str {
        match self {
            Self::Public => "public",
            Self::Named(url) => &url[..url::Position::BeforePath],
        }
    }
}

impl TryFrom<String> for HttpRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const EXPECTED: &str = "expected \"public\", or an origin such as \"https://api.example.com\"";
        if text.eq_ignore_ascii_case("public") {
            return Ok(Self::Public);
        }
        let url = Url::parse(&text).map_err(|error| format!("{EXPECTED}: {error}"))?;
        let host = url.host_str().unwrap_or_default();
        let parent = host.strip_prefix("*.").unwrap_or(host);
        if !matches!(url.scheme(), "http" | "https") {
            Err(EXPECTED.into())
        } else if !url.username().is_empty() || url.password().is_some() {
            Err("a grant holds no credentials; give them to the plugin in `env`".into())
        } else if url.query().is_some() || url.fragment().is_some() {
            Err("a grant has no query or fragment".into())
        } else if parent.trim_matches('.').is_empty() || parent.contains('*') || url.path().contains('*') {
            Err("`*` may only start a host, as in \"https://*.example.com\"; \"public\" allows any public host".into())
        } else {
            Ok(Self::Named(url))
        }
    }
}
