//! The values of a plugin's `env`, `dirs`, `sql` and `redis`. No error here quotes what may be a secret.

use std::borrow::Borrow;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de};
use thallo_core::config::Secret;
use thallo_core::database::{mysql, postgres};
use url::Url;

const ESCAPING_HINT: &str = "in a password, write `/` as %2F, `?` as %3F and `#` as %23";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct EnvName(pub String);

impl TryFrom<String> for EnvName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        if name.is_empty() || name.contains(['=', '\0']) {
            Err("a variable's name is not empty, and has no `=`")
        } else if name.starts_with("THALLO_") {
            Err("names that start with THALLO_ are the node's")
        } else {
            Ok(Self(name))
        }
    }
}

impl Borrow<str> for EnvName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Folder {
    pub host: PathBuf,
    #[serde(deserialize_with = "guest_path")]
    pub guest: String,
    #[serde(default)]
    pub write: bool,
}

fn guest_path<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let path = String::deserialize(deserializer)?;
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if !path.starts_with('/') || parts.contains(&"..") {
        return Err(de::Error::custom(format!("{path:?} is not an absolute path without `..`, such as \"/out\"")));
    }
    Ok(format!("/{}", parts.join("/")))
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Secret")]
pub enum Database {
    Postgres(Secret),
    MySql(Secret),
    Sqlite { path: PathBuf, write: bool },
}

impl TryFrom<Secret> for Database {
    type Error = String;

    fn try_from(url: Secret) -> Result<Self, String> {
        let (scheme, rest) = url.0.split_once(':').unwrap_or_default();
        match scheme.to_ascii_lowercase().as_str() {
            "postgres" | "postgresql" => {
                postgres::Config::parse(&url.0).map(|_| Self::Postgres(url)).map_err(|it| it.to_string())
            }
            "mysql" | "mariadb" => mysql::Config::parse(&url.0).map(|_| Self::MySql(url)).map_err(|it| it.to_string()),
            "sqlite" => {
                let rest = rest.strip_prefix("//").unwrap_or(rest);
                match rest.split_once('?').unwrap_or((rest, "")) {
                    ("" | ":memory:", _) => Err("name a file, as in sqlite:app.db".into()),
                    (path, query @ ("" | "mode=ro")) => Ok(Self::Sqlite { path: path.into(), write: query.is_empty() }),
                    _ => Err("the only parameter is `mode=ro`".into()),
                }
            }
            _ => Err("expected postgres://, mysql:// or sqlite:FILE".into()),
        }
    }
}

fn parse_url(text: &Secret) -> Result<Url, String> {
    let url = Url::parse(&text.0).map_err(|error| format!("the URL does not parse ({error}); {ESCAPING_HINT}"))?;
    if url.cannot_be_a_base() {
        Err("the URL has no `//` after its scheme".into())
    } else if url.fragment().is_some() || (url.has_host() && url.path().contains('@')) {
        Err(ESCAPING_HINT.into())
    } else {
        Ok(url)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Secret")]
pub struct RedisUrl(pub Secret);

impl TryFrom<Secret> for RedisUrl {
    type Error = String;

    fn try_from(text: Secret) -> Result<Self, String> {
        let url = parse_url(&text)?;
        if !["redis", "rediss", "redis+unix"].contains(&url.scheme()) {
            return Err("expected redis://, rediss:// or redis+unix://".into());
        }
        match redis::IntoConnectionInfo::into_connection_info(url) {
            Ok(_) => Ok(Self(text)),
            // The library's error is not passed on, since it could quote the URL.
            Err(_) => Err("expected redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], or redis+unix:///PATH".into()),
        }
    }
}
