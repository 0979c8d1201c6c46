//! The settings of a store, as the configuration and producers give them.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Secret;
use crate::redact;

/// The `[store]` table. Make one from a URL, and then set its fields. It prints and serializes without its passwords.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct StoreConfig {
    /// `sqlite:FILE`, or the URL of PostgreSQL or Redis.
    #[serde(serialize_with = "without_password")]
    pub url: String,
    /// PostgreSQL's schema, or the prefix and hash tag of every Redis key. `thallo` if unset.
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

    pub fn is_postgres(&self) -> bool {
        is_postgres(&self.url)
    }

    /// Whether both name one shard.
    pub fn same_shard(&self, other: &Self) -> bool {
        (redact::url(&self.url), self.namespace(), &self.master)
            == (redact::url(&other.url), other.namespace(), &other.master)
    }
}

fn without_password<S: serde::Serializer>(url: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&if is_postgres(url) { redact::without_secrets(url) } else { redact::url(url) })
}

fn is_postgres(url: &str) -> bool {
    url.split_once("://").is_some_and(|(scheme, _)| ["postgres", "postgresql"].contains(&&*scheme.to_ascii_lowercase()))
}
