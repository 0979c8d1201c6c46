//! What one plugin may reach, and its connections there.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use thallo_core::job::{PluginName, Task};

use super::connection_settings::ConnectionSettings;
use super::placeholders::Placeholders;
use super::secret_mask::SecretMask;
use super::{Error, clip, http, redis, sql};
use crate::config::{Folder, PluginConfig, SecretConfig};

const CHECK_TIMEOUT: Duration = Duration::from_secs(15);

/// A plugin's settings and connection pools, which all its versions and instances share. A change of the settings makes
/// new `Grants`.
pub struct Grants {
    pub plugin: PluginName,
    pub config: PluginConfig,
    pub mask: Arc<SecretMask>,
    pub(super) placeholders: Arc<Placeholders>,
    pub(super) http: http::Clients,
    pub(super) resolver: http::Resolver,
    pub(super) sql: BTreeMap<String, sql::Database>,
    pub(super) redis: BTreeMap<String, redis::Server>,
    pub(super) connection_settings: ConnectionSettings,
}

impl Grants {
    /// Opens no connection: the pools connect when a job first needs them.
    pub fn new(plugin: PluginName, config: PluginConfig) -> Arc<Self> {
        let size = config.connections.get().into();
        let sql = config.sql.iter().map(|(name, url)| (name.clone(), sql::Database::new(url.clone(), size))).collect();
        let redis =
            config.redis.iter().map(|(name, url)| (name.clone(), redis::Server::new(url.clone(), size))).collect();
        let masked = config.masked.iter().map(|text| text.0.as_str());
        let mask = Arc::new(SecretMask::new(masked.chain(config.secrets.values().map(SecretConfig::value))));
        let placeholders = Arc::new(Placeholders::new(&plugin, &config.secrets));
        let (http, resolver) = Default::default();
        let connection_settings = ConnectionSettings::new(plugin.clone(), &config);
        Arc::new(Self { plugin, config, mask, placeholders, http, resolver, sql, redis, connection_settings })
    }

    /// The guest's variables: those of `env`, and a placeholder for each of `secrets`.
    pub(super) fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let plain = self.config.env.iter().map(|(name, value)| (name.0.as_str(), value.0.as_str()));
        plain.chain(self.placeholders.variables())
    }

    /// Tries each grant that can be tried, for `thallo check`. Gives the key of each, with what was found.
    pub async fn check(&self) -> Vec<(String, Result<String, String>)> {
        let settings = &self.connection_settings;
        let mut checks: Vec<(String, BoxFuture<'_, Result<String, Error>>)> = Vec::new();
        checks.extend(self.sql.iter().map(|(name, it)| (format!("sql.{name}"), it.check(settings).boxed())));
        checks.extend(self.redis.iter().map(|(name, it)| (format!("redis.{name}"), it.check(settings).boxed())));
        checks.extend(self.config.dirs.iter().map(|folder| ("dirs".into(), async { check_folder(folder) }.boxed())));
        if let Some(ca) = &self.config.ca {
            checks.push(("ca".into(), async { settings.tls().await.map(|_| ca.display().to_string()) }.boxed()));
        }
        let checks = checks.into_iter().map(async |(key, check)| {
            let found = tokio::time::timeout(CHECK_TIMEOUT, check).await.map_err(|_| "it does not answer".to_owned());
            (format!("plugin.{}.{key}", self.plugin), found.and_then(|found| found.map_err(Error::into_text)))
        });
        join_all(checks).await
    }

    /// Checks that the `enqueue` grant covers `task`. `what` completes "... of the task".
    pub(super) fn require_enqueue(&self, task: &Task, what: &str) -> Result<(), Error> {
        if self.config.enqueue.iter().any(|rule| rule.covers(task)) {
            return Ok(());
        }
        Err(self.deny(&format!("{what} of the task {task}"), "enqueue", &format!("{task:?}")))
    }

    /// Makes the error that denies `what`. It tells the operator to add `entry` to the plugin's setting `key`.
    pub fn deny(&self, what: &str, key: &str, entry: &str) -> Error {
        let (what, entry) = (clip(what.into(), 512), clip(entry.into(), 512));
        if self.config.is_offline {
            return Error::Denied(format!("{what} is denied in a replay: `--live` lets it use the plugin's grants"));
        }
        Error::Denied(format!("{what} is not granted: add {entry} to {}", self.key(key)))
    }

    /// The error for a job that has used up its budget for buffers.
    pub(super) fn buffers_full(&self) -> Error {
        Error::TooLarge(format!("the job's unsent requests and unread replies are past {}", self.key("memory")))
    }

    /// See [`ConnectionSettings::key`].
    pub(super) fn key(&self, key: &str) -> String {
        self.connection_settings.key(key)
    }
}

/// Tries a granted folder for `thallo check`. A missing folder is not created.
fn check_folder(folder: &Folder) -> Result<String, Error> {
    let shown = folder.host.display();
    let tried = match std::fs::read_dir(&folder.host) {
        Err(error) if folder.write && error.kind() == io::ErrorKind::NotFound => Ok("will be created"),
        Err(error) => Err(error),
        Ok(_) if folder.write => tempfile::tempfile_in(&folder.host).map(|_| "can be written"),
        Ok(_) => Ok("can be read"),
    };
    tried.map(|state| format!("{shown} {state}")).map_err(|error| Error::Failed(format!("{shown}: {error}")))
}
