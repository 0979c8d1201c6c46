//! Reconciles the loaded plugins with the plugin folder and the desired state.
//!
//! Each plugin is reconciled in a task of its own, so that one that is slow to compile holds up no other.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use thallo_core::cluster::PluginControl;
use thallo_core::job::PluginName;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::{JoinError, JoinSet, spawn_blocking};

use super::apps::{self, Apps};
use super::catalog::SharedState;
use super::context::{AllGrants, LoadContext, grants_of};
use super::folder::{self, PluginFile};
use super::history::History;
use super::reconciler::PluginReconciler;
use crate::config::PluginConfig;

/// It is locked for as long as its plugin is being reconciled.
pub type SharedReconciler = Arc<Mutex<PluginReconciler>>;

pub struct Loader {
    pub context: Arc<LoadContext>,
    shared: Arc<SharedState>,
    plugins: BTreeMap<PluginName, SharedReconciler>,
    reconciling: JoinSet<()>,
    apps: Apps,
    /// Files whose stem is not a plugin name, and that have been reported.
    misnamed: BTreeSet<PathBuf>,
}

/// How far [`Loader::reconfigure`] got. Wait for its reconcilers with the loader unlocked, so that scans go on.
pub enum Reconfigured {
    /// Nothing has changed, since this plugin is being reconciled under its old settings. Try again after that.
    Blocked(SharedReconciler),
    /// The settings apply, and these plugins are being reconciled under them.
    Done(Vec<SharedReconciler>),
}

/// One plugin's part of a scan.
struct Reconciliation {
    name: PluginName,
    /// Its file, if it has one. The outer option is none if the folder could not be listed.
    file: Option<Option<PluginFile>>,
    control: PluginControl,
}

impl Loader {
    pub async fn new(context: LoadContext, shared: Arc<SharedState>) -> Self {
        let histories = context.archive.read_histories().await.into_iter();
        let plugins = histories.map(|(name, history)| (name.clone(), new_reconciler(name, history))).collect();
        let (reconciling, apps, misnamed) = Default::default();
        Self { context: Arc::new(context), shared, plugins, reconciling, apps, misnamed }
    }

    /// Reconciles every plugin, and waits until all are done.
    #[cfg(test)]
    pub async fn rescan(&mut self) -> io::Result<()> {
        let scanned = self.begin_scan().await;
        self.finish_scan().await;
        scanned
    }

    /// Waits until no plugin is being reconciled. If the caller gives up, the reconciliations go on.
    pub async fn finish_scan(&mut self) {
        while let Some(ended) = self.reconciling.join_next().await {
            pass_on_panic(ended);
        }
    }

    /// Starts to reconcile every plugin that is not being reconciled already. If the folder cannot be listed, its files
    /// count as unchanged, and the error is given at the end.
    pub async fn begin_scan(&mut self) -> io::Result<()> {
        std::iter::from_fn(|| self.reconciling.try_join_next()).for_each(pass_on_panic);
        self.shared.progress.lock().take_gone().iter().for_each(|name| drop(self.plugins.remove(name)));
        let dir = self.context.dir.clone();
        let mut files = spawn_blocking(move || folder::list(&dir)).await?.map(|files| self.by_name(files));
        let mut desired = self.shared.desired();
        if self.context.store.is_none() {
            desired.plugins.values_mut().for_each(|control| control.pushed.clear());
        }
        let has_file = |name: &PluginName| {
            files.as_ref().is_ok_and(|files| files.contains_key(name))
                || desired.plugins.get(name).is_some_and(|control| !control.pushed.is_empty())
        };
        self.apps.update(&self.context, &self.shared, has_file).await;
        self.shared.expire_unknown();
        let pushed = desired.plugins.iter().filter(|(_, control)| !control.pushed.is_empty()).map(|(name, _)| name);
        let known = self.plugins.keys().chain(files.iter().flat_map(BTreeMap::keys));
        for name in known.chain(pushed).filter(|name| !self.apps.contains(name)).cloned().collect::<BTreeSet<_>>() {
            let control = desired.plugins.remove(&name).unwrap_or_default();
            if !self.shared.progress.lock().begin(&name, &control) {
                continue;
            }
            let reconciler =
                self.plugins.entry(name.clone()).or_insert_with(|| new_reconciler(name.clone(), History::default()));
            // The lock is taken here and not in the task, so that the plugin shows as busy once this scan returns.
            let reconciler = reconciler.clone().lock_owned().await;
            let file = files.as_mut().ok().map(|files| files.remove(&name));
            let reconciliation = Reconciliation { name, file, control };
            self.reconciling.spawn(reconciliation.run(reconciler, self.context.clone(), self.shared.clone()));
        }
        if std::mem::replace(&mut self.shared.progress.lock().revision, desired.revision) != desired.revision {
            self.shared.reports_changed.notify_one();
        }
        files.map(drop)
    }

    /// Gives the plugins new settings. It changes nothing unless every version that serves loads under them.
    pub async fn reconfigure(&mut self, configs: &BTreeMap<PluginName, PluginConfig>) -> anyhow::Result<Reconfigured> {
        apps::refuse_files(&self.context.dir, configs)?;
        let grants = self.context.grants_for(configs.clone());
        let (mut locked, mut affected) = (Vec::new(), Vec::new());
        for (name, reconciler) in self.plugins.iter().filter(|(name, _)| self.is_affected(name, &grants)) {
            let Ok(guard) = reconciler.try_lock() else { return Ok(Reconfigured::Blocked(reconciler.clone())) };
            locked.push((name, guard));
            affected.push(reconciler.clone());
        }
        let mut reloaded = Vec::new();
        for (name, reconciler) in &locked {
            let loaded = reconciler.with_grants(&grants_of(&grants, name)).await;
            reloaded.push(loaded.with_context(|| format!("plugin {name} does not load with its new settings"))?);
        }
        locked.into_iter().zip(reloaded).for_each(|((_, mut reconciler), loaded)| reconciler.replace_loaded(loaded));
        self.context.grants.store(Arc::new(grants));
        // This fails only if the folder cannot be listed, which the watcher's next scan logs.
        let _ = self.begin_scan().await;
        Ok(Reconfigured::Done(affected))
    }

    /// Whether the plugin must be loaded again under `grants`.
    fn is_affected(&self, name: &PluginName, grants: &AllGrants) -> bool {
        let new = grants_of(grants, name);
        new.config != self.context.grants_of(name).config || new.config.names_files()
    }

    /// Saves the results of probations as the node stops.
    pub async fn close(&mut self) {
        self.reconciling.shutdown().await;
        for reconciler in self.plugins.values() {
            reconciler.lock().await.close(&self.context, &self.shared).await;
        }
    }

    /// Frees what is no longer in use.
    pub async fn clean_up(&self) {
        self.context.sandbox.evict_idle();
        if let Some(store) = &self.context.store
            && let Err(error) = store.sweep_uploads().await
        {
            tracing::warn!("cannot delete what interrupted pushes have left in the store: {error}");
        }
    }

    fn by_name(&mut self, files: Vec<PluginFile>) -> BTreeMap<PluginName, PluginFile> {
        let reported = std::mem::take(&mut self.misnamed);
        let mut named = BTreeMap::new();
        for file in files {
            match file.stem.parse() {
                Ok(name) => drop(named.insert(name, file)),
                Err(error) => {
                    if !reported.contains(&file.path) {
                        tracing::error!(file = ?file.path, "rename this file to load it: the {error}");
                    }
                    self.misnamed.insert(file.path);
                }
            }
        }
        named
    }
}

impl Reconciliation {
    async fn run(
        self,
        mut reconciler: OwnedMutexGuard<PluginReconciler>,
        context: Arc<LoadContext>,
        shared: Arc<SharedState>,
    ) {
        // The file goes first, so that a push wins when both are new.
        if let Some(file) = self.file {
            reconciler.apply_file(file, &context).await;
        }
        let exists = reconciler.reconcile(self.control.clone(), &context, &shared).await;
        if shared.progress.lock().applied(&self.name, &self.control) {
            shared.reports_changed.notify_one();
        }
        reconciler.share_verdicts(&context).await;
        if reconciler.file.awaits_removal() {
            shared.file_missing.notify_one();
        }
        if shared.progress.lock().end(&self.name, exists) {
            shared.rescan.notify_one();
        }
    }
}

fn new_reconciler(name: PluginName, history: History) -> SharedReconciler {
    Arc::new(Mutex::new(PluginReconciler::new(name, history)))
}

/// A plugin whose reconciliation has panicked would never be reconciled again, so the panic stops the node.
fn pass_on_panic(ended: Result<(), JoinError>) {
    if let Err(Ok(panic)) = ended.map_err(JoinError::try_into_panic) {
        std::panic::resume_unwind(panic);
    }
}
