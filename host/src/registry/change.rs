//! The changes to plugins that a node logs and publishes as events.

use thallo_core::job::{Digest, PluginName};

/// Something that has happened to a plugin. It is sent only once the registry's other methods show its effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub plugin: PluginName,
    pub kind: ChangeKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    /// This version serves now.
    Loaded(Digest),
    Removed,
    /// A version did not load. The one before it, if any, goes on serving.
    Refused(String),
    Passed(Digest),
    RolledBack(String),
    Paused,
    Resumed,
}

impl ChangeKind {
    /// The name that this change has in events.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Loaded(_) => "loaded",
            Self::Removed => "removed",
            Self::Refused(_) => "refused",
            Self::Passed(_) => "passed",
            Self::RolledBack(_) => "rolled_back",
            Self::Paused => "paused",
            Self::Resumed => "resumed",
        }
    }

    pub fn detail(&self) -> Option<String> {
        match self {
            Self::Loaded(digest) | Self::Passed(digest) => Some(digest.to_string()),
            Self::Refused(why) | Self::RolledBack(why) => Some(why.clone()),
            Self::Removed | Self::Paused | Self::Resumed => None,
        }
    }
}
