//! Which parts of a changed file a running node can take up.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use thallo_core::config::StoreConfig;
use thallo_core::job::PartitionName;

use super::{Config, Mistake, PartitionConfig};

/// The tables that a reload applies. It applies `http.token` too.
const LIVE: [&str; 3] = ["partition", "plugin", "schedule"];

/// What only a start applies.
#[derive(Clone, Debug, Default)]
pub(super) struct Fixed {
    /// The digest of each value, by its key. A value itself may be a secret.
    digests: BTreeMap<String, u64>,
    stores: BTreeMap<PartitionName, StoreConfig>,
    /// The main store's identity. An unchanged path leads to another file if a link on the way has moved.
    main_store: String,
}

impl Fixed {
    pub(super) fn of(file: &toml::Table) -> Self {
        let tables = file.iter().filter(|(name, _)| !LIVE.contains(&name.as_str()));
        let values = tables.flat_map(|(name, table)| {
            table.as_table().into_iter().flatten().map(move |(key, value)| (format!("{name}.{key}"), value.to_string()))
        });
        let digests = values.map(|(key, value)| (key, BuildHasherDefault::<DefaultHasher>::new().hash_one(value)));
        Self { digests: digests.filter(|(key, _)| key != "http.token").collect(), ..Self::default() }
    }

    pub(super) fn note_stores(&mut self, main: &StoreConfig, partitions: &BTreeMap<PartitionName, PartitionConfig>) {
        self.main_store = main.identity();
        self.stores = partitions.iter().filter_map(|(name, own)| Some((name.clone(), own.store.clone()?))).collect();
    }
}

impl Config {
    /// Reads the file again. Gives what a running node makes of it, and the changed keys that need a restart.
    pub fn reloaded(&self) -> Result<(Self, Vec<String>), Mistake> {
        let Self { mut partitions, plugins, schedules, fixed, http, mut key_files, .. } =
            Self::load(self.file.as_deref(), Some(&self.store.url))?;
        let (old, new) = (&self.fixed.digests, &fixed.digests);
        let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let changed = keys.into_iter().filter(|key| old.get(*key) != new.get(*key));
        let mut need_restart: Vec<_> = changed.cloned().collect();
        if fixed.main_store != self.fixed.main_store && !need_restart.iter().any(|key| key.starts_with("store.")) {
            need_restart.push("store.url".into());
        }
        partitions.retain(|name, partition| {
            let running = self.fixed.stores.get(name);
            if partition.store.as_ref() == running {
                return true;
            }
            need_restart.push(format!("partition.{name}.store"));
            partition.store = running.cloned();
            // A new partition would put its jobs in the wrong store.
            self.partitions.contains_key(name)
        });
        // The node goes on listening where it does, and that address may need a token.
        let http = http.overridden(Some(self.http.listen)).map_err(Mistake)?;
        // The stores keep their settings, and with them their keys.
        key_files.extend(self.key_files.iter().cloned());
        key_files.sort();
        key_files.dedup();
        let mut config = Self { partitions, plugins, schedules, http, key_files, ..self.clone() };
        config.confine_grants()?;
        if self.is_on_spool {
            config.keep_to_spool();
        }
        Ok((config, need_restart))
    }
}
