//! The configuration as a whole, and its small tables `[node]` and `[limits]`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use thallo_core::config::StoreConfig;
use thallo_core::job::{DEFAULT_MAX_PAYLOAD, NodeName, PartitionName, PluginName, ScheduleName};
use thallo_core::time::Period;

use super::http::HttpConfig;
use super::loader::LoaderConfig;
use super::partition::PartitionConfig;
use super::plugin::PluginConfig;
use super::restart_only::RestartOnly;
use super::schedule::ScheduleConfig;
use super::task::TaskConfigs;
use super::telemetry::TelemetryConfig;
use super::units::{optional_size, seconds, size};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub store: StoreConfig,
    pub node: NodeConfig,
    pub http: HttpConfig,
    pub loader: LoaderConfig,
    pub limits: Limits,
    pub telemetry: TelemetryConfig,
    #[serde(rename = "partition")]
    pub partitions: BTreeMap<PartitionName, PartitionConfig>,
    #[serde(rename = "plugin")]
    pub plugins: BTreeMap<PluginName, PluginConfig>,
    #[serde(rename = "task")]
    pub tasks: TaskConfigs,
    #[serde(rename = "schedule")]
    pub schedules: BTreeMap<ScheduleName, ScheduleConfig>,
    /// The file that the configuration was read from, if any.
    #[serde(skip)]
    pub file: Option<PathBuf>,
    /// The private keys and password files that its URLs name.
    #[serde(skip)]
    pub(super) key_files: Vec<PathBuf>,
    /// The files of the embedded stores that the node has open. If a link in a store's path moves, its URL leads to
    /// another file, but the open one must still be protected from grants.
    #[serde(skip)]
    pub(super) open_store_files: Vec<PathBuf>,
    /// Whether the store is a spool, whose jobs this node runs in place.
    #[serde(skip)]
    pub is_on_spool: bool,
    /// The settings that a reload cannot apply, as they were when this was loaded.
    #[serde(skip)]
    pub(super) restart_only: RestartOnly,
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
    #[serde(deserialize_with = "optional_size")]
    memory: Option<usize>,
}

impl NodeConfig {
    /// How many bytes all instances may take together. The other half of the machine is left for the node itself, for
    /// compiling, and for other programs.
    pub fn memory(&self) -> usize {
        self.memory.unwrap_or_else(|| super::machine::memory() / 2)
    }
}

impl Default for NodeConfig {
    fn default() -> Self {
        Self {
            name: None,
            heartbeat: seconds(1),
            lease: seconds(5),
            drain: seconds(25),
            prefer_leader: false,
            memory: None,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The largest payload or result, in bytes.
    #[serde(deserialize_with = "size")]
    pub payload: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { payload: DEFAULT_MAX_PAYLOAD }
    }
}

impl Config {
    /// Removes the sources, schedules and other stores, for a node that runs a spool's jobs. They belong to the real
    /// cluster, and this node would take their jobs out of order or make them a second time.
    pub fn restrict_to_spool(&mut self) {
        self.is_on_spool = true;
        self.schedules.clear();
        self.partitions.values_mut().for_each(|partition| (partition.source, partition.store) = (None, None));
    }

    /// The stores of partitions that have their own.
    pub fn other_shards(&self) -> Vec<StoreConfig> {
        self.partitions.values().filter_map(|partition| partition.store.clone()).collect()
    }

    /// Resolves paths against `folder`, and fills in what depends on other keys.
    pub(super) fn complete(&mut self, folder: &Path) {
        self.store.rebase(folder);
        self.loader.rebase(folder);
        self.http.rebase(folder);
        for plugin in self.plugins.values_mut() {
            plugin.rebase(folder);
            plugin.grant_app();
            plugin.grant_secrets_origins();
        }
        for (name, partition) in &mut self.partitions {
            partition.source.iter_mut().for_each(|source| source.rebase(folder));
            let Some(own) = &mut partition.store else { continue };
            // The path must be absolute, since producers read it from the main shard and may run in any folder.
            // `absolute` fails only if the working folder is gone, and opening the store then reports that.
            own.rebase(&std::path::absolute(folder.join(".")).unwrap_or_default());
            // The namespace is the keys' hash tag, so on a Redis Cluster a separate one gives the shard its own slot.
            if own.url.starts_with("redis") {
                own.namespace.get_or_insert_with(|| format!("{}.{name}", self.store.namespace()));
            }
        }
    }
}
