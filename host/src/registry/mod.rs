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
mod progress;
mod reconciler;
mod serving;
#[cfg(test)]
mod tests;
mod watch;
mod watched_file;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use thallo_core::admin::Admin;
use thallo_core::cluster::{Controls, PluginReport, Provenance, Refusal};
use thallo_core::job::{Digest, NodeName, PluginName, Task};
use thallo_core::store::TaskSet;
use tokio::sync::{Mutex, broadcast};
use tokio_util::sync::CancellationToken;

pub use self::apps::conflict as app_conflict;
use self::archive::Archive;
pub use self::archive::find_on_this_machine;
use self::catalog::SharedState;
pub use self::change::Change;
use self::context::LoadContext;
pub use self::context::pull;
pub use self::folder::{MAX_FILE, read};
use self::loader::{Loader, Reconfigured};
pub use self::serving::{Served, Serving};
use crate::config::{Config, PluginConfig};
use crate::sandbox::{MemoryUsage, Sandbox, Signers};

pub struct Registry {
    pub accepts_pushed: bool,
    sandbox: Arc<Sandbox>,
    shared: Arc<SharedState>,
    loader: Mutex<Loader>,
}

impl Registry {
    /// Loads every plugin in `dir`, and writes nothing. A missing folder is an empty one.
    pub async fn open(
        sandbox: Arc<Sandbox>,
        signers: Arc<Signers>,
        dir: PathBuf,
        configs: BTreeMap<PluginName, PluginConfig>,
    ) -> anyhow::Result<Arc<Self>> {
        let (archive, store, probation, grants) = Default::default();
        let context = LoadContext { sandbox, signers, dir, archive, store, probation, grants };
        Self::start(context, configs, &Controls::default(), Duration::MAX).await
    }

    /// Loads what the node should serve, going by its folder, its own history and the cluster's controls. It
    /// returns after `max_wait` even if some plugins are still loading, and those serve once they have loaded.
    pub async fn of_node(
        sandbox: Arc<Sandbox>,
        config: &Config,
        node: &NodeName,
        admin: Admin,
        max_wait: Duration,
    ) -> anyhow::Result<Arc<Self>> {
        let loader = &config.loader;
        apps::refuse_files(&loader.dir, &config.plugins)?;
        let context = LoadContext {
            sandbox,
            signers: Signers::read(&loader.signers)?.into(),
            dir: loader.dir.clone(),
            archive: Archive::new(&loader.state_dir, node),
            store: loader.accept_pushed.then(|| admin.clone()),
            probation: loader.auto_rollback.then_some(loader.probation),
            grants: Default::default(),
        };
        let controls = admin.controls().await.context("cannot read which plugins are pushed, pinned or paused")?;
        Self::start(context, config.plugins.clone(), &controls, max_wait).await
    }

    async fn start(
        context: LoadContext,
        configs: BTreeMap<PluginName, PluginConfig>,
        controls: &Controls,
        max_wait: Duration,
    ) -> anyhow::Result<Arc<Self>> {
        context.grants.store(Arc::new(context.grants_for(configs)));
        let (shared, accepts_pushed, dir) =
            (Arc::new(SharedState::default()), context.store.is_some(), context.dir.clone());
        shared.apply_controls(controls);
        let sandbox = context.sandbox.clone();
        let mut loader = Loader::new(context, shared.clone()).await;
        loader.begin_scan().await.with_context(|| format!("cannot read the plugin folder {}", dir.display()))?;
        if tokio::time::timeout(max_wait, loader.finish_scan()).await.is_err() {
            let loading = shared.progress.lock().busy();
            for plugin in loading {
                tracing::warn!(%plugin, "it is still loading after `loader.start_wait`, so the node starts without it");
            }
        }
        for PluginReport { name, refused, .. } in shared.reports() {
            if let Some(Refusal { digest, why }) = refused {
                tracing::warn!(plugin = %name, %digest, why, "its newest version stays refused");
            }
        }
        Ok(Arc::new(Self { accepts_pushed, sandbox, shared, loader: Mutex::new(loader) }))
    }

    /// Follows the folder and the controls, and sheds instances that stay idle, until `stop`.
    pub async fn watch(self: Arc<Self>, stop: CancellationToken) {
        stop.run_until_cancelled(watch::follow(&self.loader, &self.shared)).await;
        self.loader.lock().await.close().await;
    }

    /// Applies the cluster's controls. It is cheap if they have not changed.
    pub fn apply_controls(&self, controls: &Controls) {
        self.shared.apply_controls(controls);
    }

    /// The revision of the controls that [`reports`](Self::reports) reflects from now on, and the plugins that are the
    /// exception since they are still loading.
    pub fn applied_revision(&self) -> (u64, Vec<PluginName>) {
        let progress = self.shared.progress.lock();
        (progress.revision, progress.behind())
    }

    /// Gives later jobs these settings, and compiles nothing again. Running jobs keep theirs.
    /// If a version that serves does not load under them, it fails and changes nothing.
    pub async fn reconfigure(&self, plugins: BTreeMap<PluginName, PluginConfig>) -> anyhow::Result<()> {
        loop {
            let reconfigured = self.loader.lock().await.reconfigure(&plugins).await?;
            match reconfigured {
                Reconfigured::Blocked(busy) => drop(busy.lock().await),
                Reconfigured::Done(affected) => {
                    for reconciler in affected {
                        drop(reconciler.lock().await);
                    }
                    return Ok(());
                }
            }
        }
    }

    /// Compiles a file under that plugin's settings, and serves nothing with it.
    pub async fn check(&self, name: &PluginName, file: Vec<u8>) -> anyhow::Result<(Digest, Provenance)> {
        let context = self.loader.lock().await.context.clone();
        let grants = context.grants_of(name);
        ensure!(grants.config.app.is_none(), app_conflict(name));
        let plugin = self.sandbox.load_signed(grants, file, context.signers.clone()).await?;
        Ok((plugin.digest(), plugin.file().provenance.clone()))
    }

    /// What serves `task`, which must be a full name, as in `plugin.handler`. Nothing does while its plugin is paused.
    pub fn find(&self, task: &Task) -> Option<Arc<Serving>> {
        self.shared.catalog.load().find(task).cloned()
    }

    /// Gives a test of whether several jobs of a task may share a call, by the plugins that serve now.
    pub fn batch_test(&self) -> impl Fn(&Task) -> bool + use<> {
        let catalog = self.shared.catalog.load_full();
        move |task| catalog.has_batch_tasks && catalog.find(task).is_some_and(|serving| serving.takes_batches(task))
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
        match self.shared.report(name) {
            None => format!("there is no plugin {name}.wasm"),
            Some(PluginReport { digest: None, error: Some(error), .. }) => format!("{name}.wasm did not load: {error}"),
            Some(PluginReport { app: Some(origin), .. }) => format!("the application at {origin} has no task {task}"),
            Some(PluginReport { digest: None, refused: Some(refused), .. }) => {
                format!("{name}.wasm was rolled back, and this node has no earlier version: {}", refused.why)
            }
            Some(plugin) => format!("{name}.wasm has no task `{}`; it has {}", task.handler(), plugin.tasks.join(", ")),
        }
    }

    /// The memory that the plugins' instances take.
    pub fn memory_usage(&self) -> MemoryUsage {
        self.sandbox.memory_usage()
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
