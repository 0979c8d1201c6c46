//! The plugins that a node serves, kept in step with its plugin folder and with what operators push and order.
//!
//! A job holds the version that it started on, so a swap never disturbs one that is running.

mod apps;
mod archive;
mod catalog;
mod dropped;
mod folder;
mod history;
mod loader;
mod release;
mod serving;
mod supply;
#[cfg(test)]
mod tests;
mod trial;
mod watch;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, ensure};
use thallo_core::admin::Admin;
use thallo_core::cluster::{Controls, PluginReport};
use thallo_core::job::{Digest, NodeName, PluginName, Task};
use thallo_core::store::TaskSet;
use tokio::sync::{Mutex, broadcast};
use tokio_util::sync::CancellationToken;

pub use self::apps::conflict as app_conflict;
use self::archive::Archive;
use self::catalog::Published;
pub use self::folder::{MAX_FILE, read};
use self::loader::Loader;
pub use self::serving::{Served, Serving};
use self::supply::Supply;
use crate::config::{Config, PluginConfig};
use crate::sandbox::Sandbox;

pub struct Registry {
    pub accepts_pushed: bool,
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

impl What {
    /// As events call it.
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

impl Registry {
    /// Loads every plugin in `dir`, and writes nothing. A missing folder is an empty one.
    pub async fn open(
        sandbox: Arc<Sandbox>,
        dir: PathBuf,
        configs: BTreeMap<PluginName, PluginConfig>,
    ) -> anyhow::Result<Arc<Self>> {
        let (archive, store, probation, grants) = Default::default();
        Self::start(Supply { sandbox, dir, archive, store, probation, grants }, configs, &Controls::default()).await
    }

    /// Loads what the node should serve, by its folder, its own history and the cluster's orders.
    pub async fn of_node(
        sandbox: Arc<Sandbox>,
        config: &Config,
        node: &NodeName,
        admin: Admin,
    ) -> anyhow::Result<Arc<Self>> {
        let loader = &config.loader;
        apps::refuse_files(&loader.dir, &config.plugins)?;
        let supply = Supply {
            sandbox,
            dir: loader.dir.clone(),
            archive: Archive::new(&loader.state_dir, node),
            store: loader.accept_pushed.then(|| admin.clone()),
            probation: loader.auto_rollback.then_some(loader.probation),
            grants: BTreeMap::new(),
        };
        let controls = admin.controls().await.context("cannot read which plugins are pushed, pinned or paused")?;
        Self::start(supply, config.plugins.clone(), &controls).await
    }

    async fn start(
        mut supply: Supply,
        configs: BTreeMap<PluginName, PluginConfig>,
        controls: &Controls,
    ) -> anyhow::Result<Arc<Self>> {
        supply.grants = supply.grants_for(configs);
        let (published, accepts_pushed, dir) =
            (Arc::new(Published::default()), supply.store.is_some(), supply.dir.clone());
        published.obey(controls);
        let mut loader = Loader::new(supply, published.clone()).await;
        loader.rescan().await.with_context(|| format!("cannot read the plugin folder {}", dir.display()))?;
        for PluginReport { name, refused, .. } in published.reports() {
            refused.inspect(|it| tracing::warn!(plugin = %name, digest = %it.digest, why = it.why, "its newest version stays refused"));
        }
        Ok(Arc::new(Self { accepts_pushed, published, loader: Mutex::new(loader) }))
    }

    /// Follows the folder and the orders, and sheds instances that stay idle, until `stop`.
    pub async fn watch(self: Arc<Self>, stop: CancellationToken) {
        stop.run_until_cancelled(watch::follow(&self.loader, &self.published.rescan)).await;
        self.loader.lock().await.close().await;
    }

    /// Takes the cluster's orders. It is cheap if they have not changed.
    pub fn obey(&self, controls: &Controls) {
        self.published.obey(controls);
    }

    /// The revision of the orders that [`reports`](Self::reports) reflects from now on.
    pub fn applied_revision(&self) -> u64 {
        self.published.applied_revision.load(Ordering::Acquire)
    }

    /// Gives later jobs these settings, and compiles nothing again. Running jobs keep theirs.
    /// If a version that serves does not load under them, it fails and changes nothing.
    pub async fn reconfigure(&self, plugins: BTreeMap<PluginName, PluginConfig>) -> anyhow::Result<()> {
        self.loader.lock().await.reconfigure(plugins).await
    }

    /// Compiles a file under that plugin's settings, and serves nothing with it.
    pub async fn check(&self, name: &PluginName, file: Vec<u8>) -> anyhow::Result<Digest> {
        let loader = self.loader.lock().await;
        let (sandbox, grants) = (loader.supply.sandbox.clone(), supply::grants_of(&loader.supply.grants, name));
        drop(loader);
        ensure!(grants.config.app.is_none(), app_conflict(name));
        Ok(sandbox.load(grants, file).await?.digest())
    }

    /// What serves `task`, which is in full. Nothing does while its plugin is paused.
    pub fn find(&self, task: &Task) -> Option<Arc<Serving>> {
        self.published.catalog.load().find(task).cloned()
    }

    /// Those that [`find`](Self::find) finds.
    pub fn tasks(&self) -> Arc<TaskSet> {
        self.published.catalog.load().tasks.clone()
    }

    /// Notes that the application of `task` lacks it, so that [`find`](Self::find) finds nothing for a while.
    pub fn note_unknown(&self, task: &Task) {
        self.published.note_unknown(task);
    }

    /// Why nothing serves `task`.
    pub fn why_missing(&self, task: &Task) -> String {
        let name = task.plugin();
        if self.published.is_paused(name) {
            return format!("plugin {name} is paused until `thallo plugin resume {name}`");
        }
        match self.reports().into_iter().find(|plugin| *plugin.name == *name) {
            None => format!("there is no plugin {name}.wasm"),
            Some(PluginReport { digest: None, error: Some(error), .. }) => format!("{name}.wasm did not load: {error}"),
            Some(PluginReport { app: Some(origin), .. }) => format!("the application at {origin} has no task {task}"),
            Some(PluginReport { digest: None, refused: Some(refused), .. }) => {
                format!("{name}.wasm was rolled back, and this node has no earlier version: {}", refused.why)
            }
            Some(plugin) => format!("{name}.wasm has no task `{}`; it has {}", task.handler(), plugin.tasks.join(", ")),
        }
    }

    pub fn reports(&self) -> Vec<PluginReport> {
        self.published.reports()
    }

    /// Waits until the reports have changed in a way that others should hear of at once.
    pub async fn news(&self) {
        self.published.news.notified().await;
    }

    pub fn changes(&self) -> broadcast::Receiver<Change> {
        self.published.changes.subscribe()
    }
}
