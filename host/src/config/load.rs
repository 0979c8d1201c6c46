//! Loads the configuration that a command runs with.

use std::path::Path;

use thallo_core::job::{PartitionName, PluginName};

use super::error::UsageError;
use super::partition::PartitionConfig;
use super::plugin::PluginConfig;
use super::root::Config;
use super::{project, read};

impl Config {
    /// Reads `file`, or else the configuration of the project around the working folder. If `store` is given, it
    /// replaces the store's URL.
    pub fn load(file: Option<&Path>, store: Option<&str>) -> Result<Self, UsageError> {
        let mut config = file.map_or_else(|| project::find_config(store.is_some()), read::file)?;
        if let Some(url) = store {
            config.store.replace_url(url);
            config.store.location().map_err(|error| UsageError(error.to_string()))?;
        }
        if config.partitions.is_empty() {
            config.partitions.insert(PartitionName::default(), PartitionConfig::default());
        }
        // A partition whose `store` is the main shard has no store of its own.
        for partition in config.partitions.values_mut() {
            partition.store.take_if(|own| own.same_shard(&config.store));
        }
        config.restart_only.record_stores(&config.store, &config.partitions);
        Ok(config)
    }

    /// Confines the plugins' grants, and reads the files of their secrets. Each command that runs plugins calls this once
    /// it has applied its flags. Others do not, so that their users need no access to those files.
    pub fn prepare_grants(&mut self) -> Result<(), UsageError> {
        self.prepare_grants_where(|_| true)
    }

    /// The same for a command that runs one plugin, and so needs no other plugin's secrets.
    pub fn prepared_plugin(&self, name: &PluginName) -> Result<PluginConfig, UsageError> {
        let mut config = self.clone();
        config.prepare_grants_where(|plugin| plugin == name)?;
        Ok(config.plugins.remove(name).unwrap_or_default())
    }

    fn prepare_grants_where(&mut self, needs_secrets: impl Fn(&PluginName) -> bool) -> Result<(), UsageError> {
        for (plugin, config) in self.plugins.iter_mut().filter(|(plugin, _)| needs_secrets(plugin)) {
            for (name, secret) in &mut config.secrets {
                secret.read_file().map_err(|why| UsageError(format!("`plugin.{plugin}.secrets.{}`: {why}", name.0)))?;
            }
        }
        self.confine_grants()
    }
}
