mod plugin;

pub use plugin::{Isolation, PluginConfig};
