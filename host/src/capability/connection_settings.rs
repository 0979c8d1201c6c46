//! The settings that a plugin's connections need.
//!
//! They are separate from `Grants` because that owns the connection pools, which therefore cannot depend on it.

use std::path::PathBuf;
use std::sync::Arc;

use bytesize::ByteSize;
use rustls::ClientConfig;
use thallo_core::job::PluginName;
use tokio::sync::OnceCell;

use super::streams::{ErrorKind, StreamError};
use super::{Error, tls};
use crate::config::{PluginConfig, RedisStore};

pub struct ConnectionSettings {
    plugin: PluginName,
    /// The largest reply that a server may give, in bytes.
    pub max_reply: usize,
    /// The node's own stores on Redis, which the plugin must not reach.
    pub redis_stores: Vec<RedisStore>,
    /// Whether its role in PostgreSQL may reach a store there.
    pub is_trusted: bool,
    ca: Option<PathBuf>,
    /// Loaded on first use.
    trust: OnceCell<tls::Trust>,
}

impl ConnectionSettings {
    pub fn new(plugin: PluginName, config: &PluginConfig) -> Self {
        let (redis_stores, ca) = (config.redis_stores.clone(), config.ca.clone());
        Self {
            plugin,
            max_reply: config.max_reply,
            redis_stores,
            is_trusted: config.trusted,
            ca,
            trust: OnceCell::new(),
        }
    }

    /// Names one of the plugin's settings for an error message: its full key, in backquotes.
    pub fn key(&self, key: &str) -> String {
        format!("`plugin.{}.{key}`", self.plugin)
    }

    pub fn too_large(&self, what: &str) -> Error {
        let limit = ByteSize(self.max_reply as u64);
        Error::TooLarge(format!("{what} is past the {limit} that {} allows", self.key("max_reply")))
    }

    /// If `error` is about a certificate from an unknown authority, adds a hint about the `ca` setting.
    pub fn suggest_ca(&self, error: &mut StreamError) {
        if error.kind == ErrorKind::Certificate && error.message.contains("UnknownIssuer") {
            error.message += &format!("; if its authority is your own, name its file in {}", self.key("ca"));
        }
    }

    pub async fn tls(&self) -> Result<Arc<ClientConfig>, Error> {
        Ok(self.trust().await?.client.clone())
    }

    pub async fn trust(&self) -> Result<&tls::Trust, Error> {
        let load = || async {
            let ca = self.ca.clone();
            tokio::task::spawn_blocking(move || tls::load_trust(ca.as_deref())).await?
        };
        let loaded = self.trust.get_or_try_init(load).await;
        loaded.map_err(|error| Error::Failed(format!("{}: {error:#}", self.key("ca"))))
    }
}
