//! The `[loader]` table.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use thallo_core::time::Period;

use super::units::{optional_size, seconds};

const MAX_DEFAULT_COMPILE_MEMORY: usize = 2 << 30;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LoaderConfig {
    pub dir: PathBuf,
    cache_dir: Option<PathBuf>,
    /// Where the node keeps its plugins' earlier versions, and which it has refused.
    pub state_dir: PathBuf,
    pub accept_pushed: bool,
    /// The files of public keys. If there are any, a plugin loads only if one of those keys has signed it.
    pub signers: Vec<PathBuf>,
    pub auto_rollback: bool,
    pub probation: ProbationConfig,
    #[serde(deserialize_with = "optional_size")]
    compile_memory: Option<usize>,
    pub compile_timeout: Period,
    /// How long a starting node waits for its plugins to load, before it starts with those that have.
    pub start_wait: Period,
}

impl Default for LoaderConfig {
    fn default() -> Self {
        Self {
            dir: "plugins".into(),
            cache_dir: None,
            state_dir: ".thallo".into(),
            accept_pushed: false,
            signers: Vec::new(),
            auto_rollback: true,
            probation: ProbationConfig::default(),
            compile_memory: None,
            compile_timeout: seconds(600),
            start_wait: seconds(120),
        }
    }
}

impl LoaderConfig {
    /// Where compiled code is kept.
    pub fn cache_dir(&self) -> Option<PathBuf> {
        self.cache_dir.clone().or_else(|| Some(dirs::cache_dir()?.join("thallo")))
    }

    /// How many bytes the compilation of one plugin may take. By default that is no more than the half of the machine
    /// that `node.memory` leaves.
    pub fn compile_memory(&self) -> usize {
        self.compile_memory.unwrap_or_else(|| (super::machine::memory() / 2).min(MAX_DEFAULT_COMPILE_MEMORY))
    }

    /// Resolves relative paths against `folder`.
    pub(super) fn rebase(&mut self, folder: &Path) {
        for path in [&mut self.dir, &mut self.state_dir].into_iter().chain(&mut self.cache_dir).chain(&mut self.signers)
        {
            *path = folder.join(&path);
        }
    }
}

/// What ends a version's probation on one node.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProbationConfig {
    /// How many jobs must succeed on the new version for it to pass.
    pub successes: NonZeroU32,
    /// How many jobs must fail on the new version, and succeed on the previous one, for a rollback.
    pub failures: NonZeroU32,
}

impl Default for ProbationConfig {
    fn default() -> Self {
        const { Self { successes: NonZeroU32::new(100).unwrap(), failures: NonZeroU32::new(3).unwrap() } }
    }
}
