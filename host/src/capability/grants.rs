//! What one plugin may reach, and its connections there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use rustls::ClientConfig;
use thallo_core::job::PluginName;
use tokio::sync::OnceCell;

use super::secrets::Secrets;
use super::streams::{ErrorKind, StreamError};
use super::{Error, clip, http, redis, sql, tls, wasi};
use crate::config::PluginConfig;

const CHECK_TIMEOUT: Duration = Duration::from_secs(15);

/// Shared by every version and instance of a plugin. Other settings need other `Grants`.
pub struct Grants {
    pub plugin: PluginName,
    pub config: PluginConfig,
    pub secrets: Arc<Secrets>,
    pub(super) http: http::Clients,
    pub(super) resolver: http::Resolver,
    pub(super) sql: BTreeMap<String, sql::Database>,
    pub(super) redis: BTreeMap<String, redis::Server>,
    trust: OnceCell<tls::Trust>,
}

impl Grants {
    /// Connects to nothing until a job asks.
    pub fn new(plugin: PluginName, config: PluginConfig) -> Arc<Self> {
        let size = config.connections.get().into();
        let sql = config.sql.iter().map(|(name, url)| (name.clone(), sql::Database::new(url.clone(), size))).collect();
        let redis =
            config.redis.iter().map(|(name, url)| (name.clone(), redis::Server::new(url.clone(), size))).collect();
        let secrets = Arc::new(Secrets::new(&config.secrets));
        let (http, resolver) = Default::default();
        Arc::new(Self { plugin, config, secrets, http, resolver, sql, redis, trust: OnceCell::new() })
    }

    /// Tries each grant that can be tried. Gives its key, and what was found.
    pub async fn check(&self) -> Vec<(String, Result<String, String>)> {
        let mut checks: Vec<(String, BoxFuture<'_, Result<String, Error>>)> = Vec::new();
        checks.extend(self.sql.iter().map(|(name, it)| (format!("sql.{name}"), it.check(self).boxed())));
        checks.extend(self.redis.iter().map(|(name, it)| (format!("redis.{name}"), it.check(self).boxed())));
        checks.extend(self.config.dirs.iter().map(|folder| ("dirs".into(), async { wasi::check(folder) }.boxed())));
        if let Some(ca) = &self.config.ca {
            checks.push(("ca".into(), async { self.tls().await.map(|_| ca.display().to_string()) }.boxed()));
        }
        let checks = checks.into_iter().map(async |(key, check)| {
            let found = tokio::time::timeout(CHECK_TIMEOUT, check).await.map_err(|_| "it does not answer".to_owned());
            (format!("plugin.{}.{key}", self.plugin), found.and_then(|found| found.map_err(Error::into_text)))
        });
        join_all(checks).await
    }

    /// Refuses `what`, and says which `entry` of the plugin's `key` would allow it.
    pub fn deny(&self, what: &str, key: &str, entry: &str) -> Error {
        let (what, entry) = (clip(what.into(), 512), clip(entry.into(), 512));
        Error::Denied(format!("{what} is not granted: add {entry} to {}", self.key(key)))
    }

    pub(super) fn too_large(&self, what: &str) -> Error {
        let limit = ByteSize(self.config.max_reply as u64);
        Error::TooLarge(format!("{what} is past the {limit} that {} allows", self.key("max_reply")))
    }

    /// In full, and in backquotes.
    pub(super) fn key(&self, key: &str) -> String {
        format!("`plugin.{}.{key}`", self.plugin)
    }

    /// Adds the way out to an error about a certificate whose signer is not trusted.
    pub(super) fn suggest_ca(&self, error: &mut StreamError) {
        if error.kind == ErrorKind::Certificate && error.message.contains("UnknownIssuer") {
            error.message += &format!("; if its authority is your own, name its file in {}", self.key("ca"));
        }
    }

    pub(super) async fn tls(&self) -> Result<Arc<ClientConfig>, Error> {
        Ok(self.trust().await?.client.clone())
    }

    pub(super) async fn trust(&self) -> Result<&tls::Trust, Error> {
        let load = || async {
            let ca = self.config.ca.clone();
            tokio::task::spawn_blocking(move || tls::trusting(ca.as_deref())).await?
        };
        let loaded = self.trust.get_or_try_init(load).await;
        loaded.map_err(|error| Error::Failed(format!("{}: {error:#}", self.key("ca"))))
    }
}
