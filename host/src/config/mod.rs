//! `thallo.toml`: its tables, their defaults, and errors that name the file, line and key.

mod app;
mod check;
mod cron;
mod endpoint;
mod grant;
mod http;
mod loader;
mod origin;
mod partition;
mod plugin;
mod project;
mod protected;
mod read;
mod reload;
mod schedule;
mod secrets;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use thallo_core::config::StoreConfig;
use thallo_core::job::{DEFAULT_MAX_PAYLOAD, NodeName, PartitionName, PluginName, ScheduleName};
use thallo_core::time::Period;

pub use self::app::AppConfig;
pub use self::check::source as check_source;
pub use self::cron::{Pattern, Zone};
pub use self::endpoint::{Endpoint, host_covers};
pub use self::grant::{Database, Folder, RedisUrl};
pub use self::http::{HttpConfig, Listen, Token};
pub use self::loader::{LoaderConfig, ProbationConfig};
pub use self::origin::HttpRule;
pub use self::partition::{Backoff, MAX_CONCURRENCY, OnDead, PartitionConfig, Rate, RunOn};
pub use self::plugin::{Isolation, PluginConfig};
pub use self::project::DEFAULT_FILE;
pub use self::protected::RedisStore;
pub use self::schedule::{Missed, Overlap, ScheduleConfig};

/// The configuration, or the way that a command was used, is wrong. The exit status is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Mistake(pub String);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub store: StoreConfig,
    pub node: NodeConfig,
    pub http: HttpConfig,
    pub loader: LoaderConfig,
    pub limits: Limits,
    #[serde(rename = "partition")]
    pub partitions: BTreeMap<PartitionName, PartitionConfig>,
    #[serde(rename = "plugin")]
    pub plugins: BTreeMap<PluginName, PluginConfig>,
    #[serde(rename = "schedule")]
    pub schedules: BTreeMap<ScheduleName, ScheduleConfig>,
    /// Where it was read from, if anywhere.
    #[serde(skip)]
    pub file: Option<PathBuf>,
    /// The private keys and password files that its URLs name.
    #[serde(skip)]
    key_files: Vec<PathBuf>,
    /// Where the embedded stores were when the node started. After a reload through a link, their URLs may lead elsewhere.
    #[serde(skip)]
    open_store_files: Vec<PathBuf>,
    /// The store is a spool, whose jobs this node runs in place.
    #[serde(skip)]
    pub is_on_spool: bool,
    #[serde(skip)]
    fixed: reload::Fixed,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NodeConfig {
    /// The machine's name if unset.
    pub name: Option<NodeName>,
    pub heartbeat: Period,
    pub lease: Period,
    pub drain: Period,
    pub prefer_leader: bool,
}

impl Default for NodeConfig {
    fn default() -> Self {
        Self { name: None, heartbeat: seconds(1), lease: seconds(5), drain: seconds(25), prefer_leader: false }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The largest payload or result, in bytes.
    #[serde(deserialize_with = "plugin::size")]
    pub payload: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { payload: DEFAULT_MAX_PAYLOAD }
    }
}

impl Config {
    /// Reads `file`, or else the configuration of the project around the working folder. `store` replaces the store's URL.
    pub fn load(file: Option<&Path>, store: Option<&str>) -> Result<Self, Mistake> {
        let mut config = file.map_or_else(|| project::config(store.is_some()), read::file)?;
        if let Some(url) = store {
            config.store.replace_url(url);
            config.store.location().map_err(|error| Mistake(error.to_string()))?;
        }
        if config.partitions.is_empty() {
            config.partitions.insert(PartitionName::default(), PartitionConfig::default());
        }
        for partition in config.partitions.values_mut() {
            partition.store.take_if(|own| own.same_shard(&config.store));
        }
        config.fixed.note_stores(&config.store, &config.partitions);
        Ok(config)
    }

    /// Leaves out the sources, schedules and other stores. They are the real cluster's: a node on a spool
    /// would take their jobs out of order, or make them a second time.
    pub fn keep_to_spool(&mut self) {
        self.is_on_spool = true;
        self.schedules.clear();
        self.partitions.values_mut().for_each(|partition| (partition.source, partition.store) = (None, None));
    }

    /// The stores of partitions that have their own.
    pub fn other_shards(&self) -> Vec<StoreConfig> {
        self.partitions.values().filter_map(|partition| partition.store.clone()).collect()
    }

    /// Resolves paths against `folder`, and fills in what depends on other keys.
    fn complete(&mut self, folder: &Path) {
        self.store.rebase(folder);
        self.loader.rebase(folder);
        for plugin in self.plugins.values_mut() {
            plugin.rebase(folder);
            plugin.grant_app();
        }
        for (name, partition) in &mut self.partitions {
            partition.source.iter_mut().for_each(|source| source.rebase(folder));
            let Some(own) = &mut partition.store else { continue };
            // Producers learn of it from the main shard, wherever they run.
            own.rebase(&std::path::absolute(folder.join(".")).unwrap_or_default());
            // A hash tag of its own, so that on a Redis Cluster it is on a slot of its own.
            if own.url.starts_with("redis") {
                own.namespace.get_or_insert_with(|| format!("{}.{name}", self.store.namespace()));
            }
        }
    }
}

fn seconds(count: u64) -> Period {
    Period(Duration::from_secs(count))
}
