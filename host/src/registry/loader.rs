//! Compares the folder and the orders with what is loaded, and makes up the difference.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Context;
use thallo_core::job::PluginName;
use tokio::task::spawn_blocking;

use super::apps::{self, Apps};
use super::catalog::Published;
use super::folder::{self, PluginFile};
use super::history::History;
use super::release::Release;
use super::supply::{Supply, grants_of};
use crate::config::PluginConfig;

pub struct Loader {
    pub supply: Supply,
    published: Arc<Published>,
    plugins: BTreeMap<PluginName, Release>,
    apps: Apps,
    /// Files whose stem is not a plugin name, and that have been reported.
    misnamed: BTreeSet<PathBuf>,
}

impl Loader {
    pub async fn new(supply: Supply, published: Arc<Published>) -> Self {
        let recalled = supply.archive.recall().await.into_iter();
        let plugins = recalled.map(|(name, history)| (name.clone(), Release::new(name, history))).collect();
        Self { supply, published, plugins, apps: Apps::default(), misnamed: BTreeSet::new() }
    }

    /// If the folder cannot be listed, its files count as unchanged.
    pub async fn rescan(&mut self) -> io::Result<()> {
        let dir = self.supply.dir.clone();
        let mut files = spawn_blocking(move || folder::list(&dir)).await?.map(|files| self.by_name(files));
        let mut orders = self.published.orders();
        if self.supply.store.is_none() {
            orders.plugins.values_mut().for_each(|control| control.pushed.clear());
        }
        let has_file = |name: &PluginName| {
            files.as_ref().is_ok_and(|files| files.contains_key(name))
                || orders.plugins.get(name).is_some_and(|control| !control.pushed.is_empty())
        };
        self.apps.update(&self.supply, &self.published, has_file).await;
        self.published.expire_unknown();
        let pushed = orders.plugins.iter().filter(|(_, control)| !control.pushed.is_empty()).map(|(name, _)| name);
        let known = self.plugins.keys().chain(files.iter().flat_map(BTreeMap::keys));
        for name in known.chain(pushed).filter(|name| !self.apps.contains(name)).cloned().collect::<BTreeSet<_>>() {
            let release =
                self.plugins.entry(name.clone()).or_insert_with(|| Release::new(name.clone(), History::default()));
            // The file goes first, so that a push wins when both are new.
            if let Ok(files) = &mut files {
                release.take_file(files.remove(&name), &self.supply).await;
            }
            if !release.settle(orders.plugins.remove(&name).unwrap_or_default(), &self.supply, &self.published).await {
                self.plugins.remove(&name);
            }
        }
        if self.published.applied_revision.swap(orders.revision, Ordering::Release) != orders.revision {
            self.published.news.notify_one();
        }
        for release in self.plugins.values() {
            release.share_verdicts(&self.supply).await;
        }
        files.map(drop)
    }

    /// Changes nothing unless every version that serves loads under its new settings.
    pub async fn reconfigure(&mut self, configs: BTreeMap<PluginName, PluginConfig>) -> anyhow::Result<()> {
        apps::refuse_files(&self.supply.dir, &configs)?;
        let (grants, mut regranted) = (self.supply.grants_for(configs), Vec::new());
        for (name, release) in &mut self.plugins {
            let new = grants_of(&grants, name);
            if new.config != grants_of(&self.supply.grants, name).config || new.config.names_files() {
                let loaded = release.regranted(&new).await;
                regranted.push((
                    release,
                    loaded.with_context(|| format!("plugin {name} does not load with its new settings"))?,
                ));
            }
        }
        regranted.into_iter().for_each(|(release, loaded)| release.adopt(loaded));
        self.supply.grants = grants;
        // A folder that cannot be listed is the watcher's to report.
        let _ = self.rescan().await;
        Ok(())
    }

    pub async fn close(&mut self) {
        for release in self.plugins.values_mut() {
            release.close(&self.supply, &self.published).await;
        }
    }

    /// Frees what is no longer in use.
    pub async fn tidy(&self) {
        self.supply.sandbox.evict_idle();
        if let Some(store) = &self.supply.store {
            let _ = store.sweep_uploads().await;
        }
    }

    /// Whether a file is gone, and its plugin will be too unless it comes back.
    pub fn awaits_removal(&self) -> bool {
        self.plugins.values().any(|release| release.file.awaits_removal())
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
