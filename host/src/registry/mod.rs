//! The plugins that a node serves, kept in step with its plugin folder and with what operators push and order.
//!
//! A job holds the version that it started on, so a swap never disturbs one that is running.

mod apps;
mod archive;
mod catalog;
mod change;
mod context;
mod folder;
mod history;
mod loader;
mod probation;
mod reconciler;
mod serving;
#[cfg(test)]
mod tests;
mod watch;
mod watched_file;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, ensure};
use thallo_core::admin::Admin;
use thallo_core::cluster::{Controls, PluginReport, Refusal};
use thallo_core::job::{Digest, NodeName, PluginName, Task};
use thallo_core::store::TaskSet;
use tokio::sync::{Mutex, broadcast};
use tokio_util::sync::CancellationToken;

pub use self::apps::conflict as app_conflict;
use self::archive::Archive;
use self::catalog::SharedState;
pub use self::change::Change;
use self::context::LoadContext;
pub use self::folder::{MAX_FILE, read};
use self::loader::Loader;
pub use self::serving::{Served, Serving};
use crate::config::{Config, PluginConfig};
use crate::sandbox::Sandbox;

pub struct Registry {
    pub accepts_pushed: bool,
    shared: Arc<SharedState>,
    loader: Mutex<Loader>,
}

impl Registry {
    /// Loads every plugin in `dir`, and writes nothing. A missing folder is an empty one.
    pub async fn open(
        sandbox: Arc<Sandbox>,
        dir: PathBuf,
        configs: BTreeMap<PluginName, PluginConfig>,
    ) -> anyhow::Result<Arc<Self>> {
        let (archive, store, probation, grants) = Default::default();
        Self::start(LoadContext { sandbox, dir, archive, store, probation, grants }, configs, &Controls::default())
            .await
    }

    /// Loads what the node should serve, going by its folder, its own history and the cluster's controls.
    pub async fn of_node(
        sandbox: Arc<Sandbox>,
        config: &Config,
        node: &NodeName,
        admin: Admin,
    ) -> anyhow::Result<Arc<Self>> {
        let loader = &config.loader;
        apps::refuse_files(&loader.dir, &config.plugins)?;
        let context = LoadContext {
            sandbox,
            dir: loader.dir.clone(),
            archive: Archive::new(&loader.state_dir, node),
            store: loader.accept_pushed.then(|| admin.clone()),
            probation: loader.auto_rollback.then_some(loader.probation),
            grants: BTreeMap::new(),
        };
        let controls = admin.controls().await.context("cannot read which plugins are pushed, pinned or paused")?;
        Self::start(context, config.plugins.clone(), &controls).await
    }

    async fn start(
        mut context: LoadContext,
        configs: BTreeMap<PluginName, PluginConfig>,
        controls: &Controls,
    ) -> anyhow::Result<Arc<Self>> {
        context.grants = context.grants_for(configs);
        let (shared, accepts_pushed, dir) =
            (Arc::new(SharedState::default()), context.store.is_some(), context.dir.clone());
        shared.apply_controls(controls);
        let mut loader = Loader::new(context, shared.clone()).await;
        loader.rescan().await.with_context(|| format!("cannot read the plugin folder {}", dir.display()))?;
        for PluginReport { name, refused, .. } in shared.reports() {
            if let Some(Refusal { digest, why }) = refused {
                tracing::warn!(plugin = %name, %digest, why, "its newest version stays refused");
            }
        }
        Ok(Arc::new(Self { accepts_pushed, shared, loader: Mutex::new(loader) }))
    }

    /// Follows the folder and the controls, and sheds instances that stay idle, until `stop`.
    pub async fn watch(self: Arc<Self>, stop: CancellationToken) {
        stop.run_until_cancelled(watch::follow(&self.loader, &self.shared.rescan)).await;
        self.loader.lock().await.close().await;
    }

    /// Applies the cluster's controls. It is cheap if they have not changed.
    pub fn apply_controls(&self, controls: &Controls) {
        self.shared.apply_controls(controls);
    }

    /// The revision of the controls that [`reports`](Self::reports) reflects from now on.
    pub fn applied_revision(&self) -> u64 {
        self.shared.applied_revision.load(Ordering::Acquire)
    }

    /// Gives later jobs these settings, and compiles nothing again. Running jobs keep theirs.
    /// If a version that serves does not load under them, it fails and changes nothing.
    pub async fn reconfigure(&self, plugins: BTreeMap<PluginName, PluginConfig>) -> anyhow::Result<()> {
        self.loader.lock().await.reconfigure(plugins).await
    }

    /// Compiles a file under that plugin's settings, and serves nothing with it.
    pub async fn check(&self, name: &PluginName, file: Vec<u8>) -> anyhow::Result<Digest> {
        let loader = self.loader.lock().await;
        let (sandbox, grants) = (loader.context.sandbox.clone(), context::grants_of(&loader.context.grants, name));
        drop(loader);
        ensure!(grants.config.app.is_none(), app_conflict(name));
        Ok(sandbox.load(grants, file).await?.digest())
    }

    /// What serves `task`, which must be a full name, as in `plugin.handler`. Nothing does while its plugin is paused.
    pub fn find(&self, task: &Task) -> Option<Arc<Serving>> {
        self.shared.catalog.load().find(task).cloned()
    }

    /// The tasks for which [`find`](Self::find) finds something.
    pub fn tasks(&self) -> Arc<TaskSet> {
        self.shared.catalog.load().tasks.clone()
    }

    /// Notes that the application of `task` lacks it, so that [`find`](Self::find) finds nothing for a while.
    pub fn note_unknown(&self, task: &Task) {
        self.shared.note_unknown(task);
    }

    /// Why nothing serves `task`.
    pub fn why_missing(&self, task: &Task) -> String {
        let name = task.plugin();
        if self.shared.is_paused(name) {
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
        self.shared.reports()
    }

    /// Waits until the reports have changed in a way that others should hear of at once.
    pub async fn reports_changed(&self) {
        self.shared.reports_changed.notified().await;
    }

    pub fn changes(&self) -> broadcast::Receiver<Change> {
        self.shared.changes.subscribe()
    }
}
