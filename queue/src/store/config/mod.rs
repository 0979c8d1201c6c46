//! Where a store is, and how to reach it.

mod credentials;
mod identity;
mod location;

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::location::{Location, Servers};
pub(super) use self::location::{Login, Topology};
use super::{Error, Result};
use crate::redact;

/// The `[store]` table. Make one from a URL, and then set its fields. It prints and serializes without its passwords.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct StoreConfig {
    /// `sqlite:FILE`, or a Redis URL.
    #[serde(serialize_with = "without_password")]
    pub url: String,
    /// Prefixes every Redis key, and is their hash tag. `thallo` if unset.
    pub namespace: Option<String>,
    /// How many replicas must have a write before it counts. If unset, one wherever one could be promoted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_replicas: Option<u32>,
    /// Accepts a Redis that evicts jobs, or keeps them in memory alone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_data_loss: bool,
    /// The user, unless the URL has one.
    pub username: Option<String>,
    /// The password, unless the URL has one.
    #[serde(skip_serializing)]
    pub password: Option<Secret>,
    /// The name by which Sentinel knows the primary.
    pub master: Option<String>,
    /// Sentinel's own user.
    pub sentinel_username: Option<String>,
    /// Sentinel's own password.
    #[serde(skip_serializing)]
    pub sentinel_password: Option<Secret>,
    /// Turns TLS on, whatever the scheme.
    pub tls: Option<Tls>,
}

/// PEM files. With no `ca`, the system's roots are trusted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Tls {
    /// The authorities to trust.
    pub ca: Option<PathBuf>,
    /// The client's certificate, for a server that asks for one.
    pub cert: Option<PathBuf>,
    /// Its private key.
    pub key: Option<PathBuf>,
}

/// Text that is never printed.
#[derive(Clone, PartialEq)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        // serde's own message would quote a password that was written as a number.
        String::deserialize(deserializer).map(Self).map_err(|_| serde::de::Error::custom("expected a string in quotes"))
    }
}

impl Default for StoreConfig {
    fn default() -> Self {
        Self::from("sqlite:thallo.db")
    }
}

impl From<&str> for StoreConfig {
    fn from(url: &str) -> Self {
        Self {
            url: url.to_owned(),
            namespace: None,
            min_replicas: None,
            allow_data_loss: false,
            username: None,
            password: None,
            master: None,
            sentinel_username: None,
            sentinel_password: None,
            tls: None,
        }
    }
}

impl fmt::Display for StoreConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&redact::url(&self.url))
    }
}

impl fmt::Debug for StoreConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({})", self.namespace())
    }
}

#[doc(hidden)]
impl StoreConfig {
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("thallo")
    }

    /// Parses the URL, and checks the settings against it.
    pub fn location(&self) -> Result<Location> {
        let location = match self.url.strip_prefix("sqlite:") {
            Some(rest) => location::sqlite(rest),
            None => self.servers().map(Location::Redis),
        };
        location.map_err(|why| Error::Config(format!("store {:?}: {why}", self.to_string())))
    }

    /// Resolves relative paths against `folder`.
    pub fn rebase(&mut self, folder: &Path) {
        if let Ok(Location::Sqlite { path, sync_all }) = self.location() {
            let query = if sync_all { "?sync=full" } else { "" };
            self.url = format!("sqlite:{}{query}", folder.join(path).display());
        }
        for path in self.tls.iter_mut().flat_map(|tls| [&mut tls.ca, &mut tls.cert, &mut tls.key]).flatten() {
            *path = folder.join(&path);
        }
    }

    /// As a node publishes it to producers. A user's name stands wherever a password is needed.
    pub fn published(&self) -> Self {
        let user = |(name, password): Login| password.map(|_| name.unwrap_or_else(|| "default".into()));
        Self {
            url: redact::url(&self.url),
            username: user(self.login()),
            password: None,
            sentinel_username: user(self.sentinel_login()),
            sentinel_password: None,
            allow_data_loss: self.servers().is_ok_and(|servers| servers.allow_data_loss),
            ..self.clone()
        }
    }

    /// Whether both name one shard.
    pub fn same_shard(&self, other: &Self) -> bool {
        (redact::url(&self.url), self.namespace(), &self.master)
            == (redact::url(&other.url), other.namespace(), &other.master)
    }

    fn login(&self) -> Login {
        self.servers().map(|servers| servers.login).unwrap_or_default()
    }

    pub(super) fn sentinel_login(&self) -> Login {
        (self.sentinel_username.clone(), self.sentinel_password.clone())
    }
}

fn without_password<S: serde::Serializer>(url: &str, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.serialize_str(&redact::url(url))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_never_shown() {
        for url in [
            "redis://u:hunter2@h/0",
            "redis://:hunter2#/@h",
            "rdis://:hunter2@h",
            "redis://h?password=hunter2",
            ":hunter2@h",
        ] {
            let config = StoreConfig { password: Some(Secret("hunter2".into())), ..url.into() };
            let shown =
                format!("{config} {config:?} {:?} {}", config.location(), serde_json::to_string(&config).unwrap());
            assert!(!shown.contains("hunter2"), "{shown}");
        }
    }

    #[test]
    fn several_hosts_and_escaped_credentials_parse() {
        let servers = StoreConfig::from("rediss+cluster://app:p%40ss@a:7000,[::1]:7001,c").servers().unwrap();
        assert_eq!(servers.hosts, [("a".into(), 7000), ("::1".into(), 7001), ("c".into(), 6379)]);
        assert_eq!(servers.login, (Some("app".into()), Some(Secret("p@ss".into()))));
        assert!(servers.tls);
    }
}
