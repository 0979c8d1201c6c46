//! Reconciles the loaded plugins with the plugin folder and the desired state.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Context;
use thallo_core::job::PluginName;
use tokio::task::spawn_blocking;

use super::apps::{self, Apps};
use super::catalog::SharedState;
use super::context::{LoadContext, grants_of};
use super::folder::{self, PluginFile};
use super::history::History;
use super::reconciler::PluginReconciler;
use crate::config::PluginConfig;

pub struct Loader {
    pub context: LoadContext,
    shared: Arc<SharedState>,
    plugins: BTreeMap<PluginName, PluginReconciler>,
    apps: Apps,
    /// Files whose stem is not a plugin name, and that have been reported.
    misnamed: BTreeSet<PathBuf>,
}

impl Loader {
    pub async fn new(context: LoadContext, shared: Arc<SharedState>) -> Self {
        let histories = context.archive.read_histories().await.into_iter();
        let plugins = histories.map(|(name, history)| (name.clone(), PluginReconciler::new(name, history))).collect();
        Self { context, shared, plugins, apps: Apps::default(), misnamed: BTreeSet::new() }
    }

    /// Reconciles every plugin. If the folder cannot be listed, its files count as unchanged, and the error is given at
    /// the end.
    pub async fn rescan(&mut self) -> io::Result<()> {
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
            let reconciler = self
                .plugins
                .entry(name.clone())
                .or_insert_with(|| PluginReconciler::new(name.clone(), History::default()));
            // The file goes first, so that a push wins when both are new.
            if let Ok(files) = &mut files {
                reconciler.apply_file(files.remove(&name), &self.context).await;
            }
            if !reconciler
                .reconcile(desired.plugins.remove(&name).unwrap_or_default(), &self.context, &self.shared)
                .await
            {
                self.plugins.remove(&name);
            }
        }
        if self.shared.applied_revision.swap(desired.revision, Ordering::Release) != desired.revision {
            self.shared.reports_changed.notify_one();
        }
        for reconciler in self.plugins.values_mut() {
            reconciler.share_verdicts(&self.context).await;
        }
        files.map(drop)
    }

    /// Gives the plugins new settings. It changes nothing unless every version that serves loads under them.
    pub async fn reconfigure(&mut self, configs: BTreeMap<PluginName, PluginConfig>) -> anyhow::Result<()> {
        apps::refuse_files(&self.context.dir, &configs)?;
        let (grants, mut reloaded) = (self.context.grants_for(configs), Vec::new());
        for (name, reconciler) in &mut self.plugins {
            let new = grants_of(&grants, name);
            if new.config != grants_of(&self.context.grants, name).config || new.config.names_files() {
                let loaded = reconciler.with_grants(&new).await;
                reloaded.push((
                    reconciler,
                    loaded.with_context(|| format!("plugin {name} does not load with its new settings"))?,
                ));
            }
        }
        reloaded.into_iter().for_each(|(reconciler, loaded)| reconciler.replace_loaded(loaded));
        self.context.grants = grants;
        // This fails only if the folder cannot be listed, which the watcher's next scan logs.
        let _ = self.rescan().await;
        Ok(())
    }

    /// Saves the results of probations as the node stops.
    pub async fn close(&mut self) {
        for reconciler in self.plugins.values_mut() {
            reconciler.close(&self.context, &self.shared).await;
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

    /// Whether a file is gone, and its plugin will be too unless it comes back.
    pub fn awaits_removal(&self) -> bool {
        self.plugins.values().any(|reconciler| reconciler.file.awaits_removal())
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
