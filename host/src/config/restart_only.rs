//! Records the settings that only a restart applies, so that a reload can tell which of them have changed.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use thallo_core::config::StoreConfig;
use thallo_core::job::PartitionName;

use super::partition::PartitionConfig;

/// The tables and the further keys that a reload applies.
const RELOADABLE_TABLES: [&str; 4] = ["partition", "plugin", "task", "schedule"];
const RELOADABLE_KEYS: [&str; 4] = ["http.token", "http.token_file", "http.tokens", "http.tls"];

#[derive(Clone, Debug, Default)]
pub(super) struct RestartOnly {
    /// The digest of each value, by its key. The values themselves are not kept, since they may be secrets.
    pub digests: BTreeMap<String, u64>,
    /// The stores of the partitions that have their own.
    pub stores: BTreeMap<PartitionName, StoreConfig>,
    /// The main store's identity. An unchanged path leads to another file if a link on the way has moved.
    pub main_store: String,
}

impl RestartOnly {
    pub fn of(file: &toml::Table) -> Self {
        let tables = file.iter().filter(|(name, _)| !RELOADABLE_TABLES.contains(&name.as_str()));
        let values = tables.flat_map(|(name, table)| {
            table.as_table().into_iter().flatten().map(move |(key, value)| (format!("{name}.{key}"), value.to_string()))
        });
        let digests = values.map(|(key, value)| (key, BuildHasherDefault::<DefaultHasher>::new().hash_one(value)));
        Self {
            digests: digests.filter(|(key, _)| !RELOADABLE_KEYS.contains(&key.as_str())).collect(),
            ..Self::default()
        }
    }

    pub fn record_stores(&mut self, main: &StoreConfig, partitions: &BTreeMap<PartitionName, PartitionConfig>) {
        self.main_store = main.identity();
        self.stores = partitions.iter().filter_map(|(name, own)| Some((name.clone(), own.store.clone()?))).collect();
    }
}
