//! The `[plugin.NAME]` table.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use thallo_core::config::Secret;
use thallo_core::job::{Invalid, PluginName, Task};

use super::app::AppConfig;
use super::endpoint::{Endpoint, ProxyUrl};
use super::grant::{Database, EnvName, Folder, RedisUrl};
use super::origin::HttpRule;
use super::secret::SecretConfig;
use super::units::size;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PluginConfig {
    /// The application that runs its tasks, in place of a file.
    pub app: Option<AppConfig>,
    /// Caps the sum of one instance's memories and tables.
    #[serde(deserialize_with = "size")]
    pub memory: usize,
    pub isolation: Isolation,
    pub env: BTreeMap<EnvName, Secret>,
    /// Variables for which the guest gets only a placeholder.
    pub secrets: BTreeMap<EnvName, SecretConfig>,
    pub http: Vec<HttpRule>,
    pub tcp: Vec<Endpoint>,
    /// The proxy that the requests of the `http` grant go through.
    pub proxy: Option<ProxyUrl>,
    /// The hosts and networks that are reached without `proxy`, as in `NO_PROXY`.
    pub no_proxy: Vec<String>,
    /// A PEM file of authorities that HTTPS, `tcp` and `rediss://` trust beside the system's.
    pub ca: Option<PathBuf>,
    pub dirs: Vec<Folder>,
    pub sql: BTreeMap<String, Database>,
    pub redis: BTreeMap<String, RedisUrl>,
    /// The tasks of other plugins that its follow-ups may have.
    pub enqueue: Vec<TaskRule>,
    /// The most connections to each server of `sql` and `redis`.
    pub connections: NonZeroU16,
    /// Caps one HTTP body, one query's rows and one Redis reply.
    #[serde(deserialize_with = "size")]
    pub max_reply: usize,
    /// Whether a failed attempt keeps what it got from the node, for `job replay`.
    pub record: bool,
    /// Whether its `sql` and `tcp` grants may reach a store in PostgreSQL.
    pub trusted: bool,
    /// The texts that are masked in the plugin's log and errors, beside the values of `secrets`.
    #[serde(skip)]
    pub masked: Vec<Secret>,
    /// Set in a replay whose grants to the outside have been taken away.
    #[serde(skip)]
    pub is_offline: bool,
    /// The node's stores on Redis, which the `redis` and `tcp` grants must not reach.
    #[serde(skip)]
    pub redis_stores: Vec<RedisStore>,
    /// The servers of the node's stores in PostgreSQL, which the `tcp` grant must not reach.
    #[serde(skip)]
    pub postgres_servers: Vec<(String, u16)>,
    /// Where the node's API listens, which the `tcp` grant must not reach either.
    #[serde(skip)]
    pub node_api: Option<SocketAddr>,
}

impl Default for PluginConfig {
    fn default() -> Self {
        Self {
            app: None,
            memory: 256 << 20,
            isolation: Isolation::Warm,
            env: BTreeMap::new(),
            secrets: BTreeMap::new(),
            http: Vec::new(),
            tcp: Vec::new(),
            proxy: None,
            no_proxy: Vec::new(),
            ca: None,
            dirs: Vec::new(),
            sql: BTreeMap::new(),
            redis: BTreeMap::new(),
            enqueue: Vec::new(),
            connections: const { NonZeroU16::new(10).unwrap() },
            max_reply: 16 << 20,
            record: false,
            trusted: false,
            is_offline: false,
            masked: Vec::new(),
            redis_stores: Vec::new(),
            postgres_servers: Vec::new(),
            node_api: None,
        }
    }
}

impl PluginConfig {
    /// Whether the settings name a file or a folder. That may be replaced while the settings stay the same, so equal
    /// settings do not show that a reload can keep the plugin's grants.
    pub fn names_files(&self) -> bool {
        let has_sqlite = self.sql.values().any(|database| matches!(database, Database::Sqlite { .. }));
        has_sqlite || !self.dirs.is_empty() || self.ca.is_some()
    }

    /// The same settings with no way to the outside, and no folder to write to.
    pub fn offline(mut self) -> Self {
        self.dirs.iter_mut().for_each(|folder| folder.write = false);
        (self.http, self.tcp, self.sql, self.redis) = Default::default();
        Self { is_offline: true, ..self }
    }

    /// Lets the app plugin reach its application, and masks the secret should the application quote it.
    pub(super) fn grant_app(&mut self) {
        if let Some(app) = &self.app {
            self.http.push(HttpRule::Named(app.url.0.clone()));
            self.masked.push(app.secret.text.clone());
        }
    }

    /// Lets the plugin reach the origins of its secrets, so that `http` need not repeat them.
    pub(super) fn grant_secrets_origins(&mut self) {
        for origin in self.secrets.values().flat_map(|secret| &secret.http) {
            if !self.http.contains(origin) {
                self.http.push(origin.clone());
            }
        }
    }

    /// The key of the first grant that is set and that only code in the sandbox could use. The `http` rule that
    /// `grant_app` adds does not count.
    pub(super) fn first_sandbox_grant(&self) -> Option<&'static str> {
        let grants = [
            ("env", !self.env.is_empty()),
            ("secrets", !self.secrets.is_empty()),
            ("record", self.record),
            ("trusted", self.trusted),
            ("http", self.http.len() > usize::from(self.app.is_some())),
            ("tcp", !self.tcp.is_empty()),
            ("dirs", !self.dirs.is_empty()),
            ("sql", !self.sql.is_empty()),
            ("redis", !self.redis.is_empty()),
        ];
        grants.into_iter().find_map(|(key, is_set)| is_set.then_some(key))
    }

    /// Resolves relative paths against `folder`.
    pub(super) fn rebase(&mut self, folder: &Path) {
        let databases = self.sql.values_mut().filter_map(|database| match database {
            Database::Sqlite { path, .. } => Some(path),
            _ => None,
        });
        let folders = self.dirs.iter_mut().map(|dir| &mut dir.host);
        let secrets = self.secrets.values_mut().flat_map(|secret| &mut secret.value_file);
        for path in databases.chain(folders).chain(secrets).chain(&mut self.ca) {
            *path = folder.join(&path);
        }
    }
}

/// A store on Redis, as the `redis` and `tcp` grants need to know it.
#[derive(Clone, Debug, PartialEq)]
pub struct RedisStore {
    pub db: i64,
    pub namespace: String,
    /// The server, or the Sentinels or Cluster nodes, that its URL names.
    pub hosts: Vec<(String, u16)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    /// An instance runs one job after another.
    Warm,
    /// Each job gets a new instance.
    Fresh,
}

/// An entry of `enqueue`, or of a token's `tasks`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum TaskRule {
    /// `*`
    Any,
    /// `plugin.*`
    Plugin(PluginName),
    Task(Task),
}

impl TaskRule {
    /// The plugin whose tasks it covers, or `*`.
    pub fn plugin(&self) -> &str {
        match self {
            Self::Any => "*",
            Self::Plugin(plugin) => plugin,
            Self::Task(task) => task.plugin(),
        }
    }

    /// Whether it covers every task that `plugin` could have.
    pub fn covers_plugin(&self, plugin: &str) -> bool {
        !matches!(self, Self::Task(_)) && ["*", plugin].contains(&self.plugin())
    }

    pub fn covers(&self, task: &Task) -> bool {
        match self {
            Self::Any => true,
            Self::Plugin(plugin) => task.plugin() == &**plugin,
            Self::Task(only) => task == only,
        }
    }
}

impl fmt::Display for TaskRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("*"),
            Self::Plugin(plugin) => write!(f, "{plugin}.*"),
            Self::Task(task) => task.fmt(f),
        }
    }
}

impl TryFrom<String> for TaskRule {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        let rule = match text.strip_suffix(".*") {
            _ if text == "*" => Ok(Self::Any),
            Some(plugin) => plugin.parse().map(Self::Plugin),
            None => text.parse().and_then(Task::in_full).map(Self::Task),
        };
        rule.map_err(|_: Invalid| format!("{text:?} is not `plugin.task`, `plugin.*` or `*`"))
    }
}
