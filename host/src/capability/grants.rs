//! What one plugin may reach, and its connections there.

use std::sync::Arc;

use thallo_queue::job::PluginName;

use super::Error;
use crate::config::PluginConfig;

/// Shared by every version and instance of a plugin. Other settings need other `Grants`.
pub struct Grants {
    pub plugin: PluginName,
    pub config: PluginConfig,
}

impl Grants {
    /// Connects to nothing until a job asks.
    pub fn new(plugin: PluginName, config: PluginConfig) -> Arc<Self> {
        Arc::new(Self { plugin, config })
    }

    /// Refuses `what`, and says which `entry` of the plugin's `key` would allow it.
    pub fn deny(&self, what: &str, key: &str, entry: &str) -> Error {
        let (what, entry) = (super::clip(what.into(), 512), super::clip(entry.into(), 512));
        Error::Denied(format!("{what} is not granted: add {entry} to `plugin.{}.{key}`", self.plugin))
    }
}
