//! The plugins that a node serves, kept in step with its plugin folder.
//!
//! A job holds the version that it started on, so a swap never disturbs one that is running.

mod catalog;
mod folder;
mod loader;
#[cfg(test)]
mod tests;
mod watch;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use thallo_queue::cluster::PluginReport;
use thallo_queue::job::{Digest, PluginName, Task};
use tokio::sync::{Mutex, broadcast};
use tokio_util::sync::CancellationToken;

use self::catalog::Published;
pub use self::folder::read;
use self::loader::Loader;
use crate::config::PluginConfig;
use crate::sandbox::{Plugin, Sandbox};

pub struct Registry {
    published: Arc<Published>,
    loader: Mutex<Loader>,
}

/// Sent once the registry's other methods show it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub plugin: PluginName,
    pub what: What,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum What {
    Loaded(Digest),
    Removed,
    /// The file did not load. The version before it, if any, goes on serving.
    Refused(String),
}

impl Registry {
    /// Loads every plugin in `dir`. A missing folder is an empty one.
    pub async fn open(
        sandbox: Arc<Sandbox>,
        dir: PathBuf,
        configs: BTreeMap<PluginName, PluginConfig>,
    ) -> anyhow::Result<Arc<Self>> {
        let published = Arc::new(Published::default());
        let mut loader = Loader::new(sandbox, dir.clone(), configs, published.clone());
        loader.rescan().await.with_context(|| format!("cannot read the plugin folder {}", dir.display()))?;
        Ok(Arc::new(Self { published, loader: Mutex::new(loader) }))
    }

    /// Follows the folder, and sheds instances that stay idle, until `stop`.
    pub async fn watch(self: Arc<Self>, stop: CancellationToken) {
        stop.run_until_cancelled(async { watch::follow(&mut *self.loader.lock().await).await }).await;
    }

    /// The version that serves `task`, which is in full.
    pub fn find(&self, task: &Task) -> Option<Arc<Plugin>> {
        self.published.catalog.load().by_task.get(task).cloned()
    }

    pub fn tasks(&self) -> Arc<[Task]> {
        self.published.catalog.load().tasks.clone()
    }

    pub fn reports(&self) -> Vec<PluginReport> {
        self.published.catalog.load().reports.clone()
    }

    pub fn changes(&self) -> broadcast::Receiver<Change> {
        self.published.changes.subscribe()
    }
}
