//! Works out which parts of a changed file a running node can apply.

use std::collections::BTreeSet;

use super::error::UsageError;
use super::root::Config;

impl Config {
    /// Reads the file again. Gives this configuration with the changes that a running node can apply, and the changed
    /// keys that need a restart.
    pub fn reloaded(&self) -> Result<(Self, Vec<String>), UsageError> {
        let Self { mut partitions, plugins, tasks, schedules, restart_only, http, mut key_files, .. } =
            Self::load(self.file.as_deref(), Some(&self.store.url))?;
        let (old, new) = (&self.restart_only.digests, &restart_only.digests);
        let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let changed = keys.into_iter().filter(|key| old.get(*key) != new.get(*key));
        let mut need_restart: Vec<_> = changed.cloned().collect();
        if restart_only.main_store != self.restart_only.main_store
            && !need_restart.iter().any(|key| key.starts_with("store."))
        {
            need_restart.push("store.url".into());
        }
        partitions.retain(|name, partition| {
            let running = self.restart_only.stores.get(name);
            if partition.store.as_ref() == running {
                return true;
            }
            need_restart.push(format!("partition.{name}.store"));
            partition.store = running.cloned();
            // A new partition is left out until the restart, since it would put its jobs in the wrong store.
            self.partitions.contains_key(name)
        });
        // The node goes on listening where it does, and that address may need a token.
        let http = http.resolve(Some(self.http.listen)).map_err(UsageError)?;
        // The stores keep their old settings, so the key files that those name must stay protected.
        key_files.extend(self.key_files.iter().cloned());
        key_files.sort();
        key_files.dedup();
        let mut config = Self { partitions, plugins, tasks, schedules, http, key_files, ..self.clone() };
        config.prepare_grants()?;
        if self.is_on_spool {
            config.restrict_to_spool();
        }
        Ok((config, need_restart))
    }
}
