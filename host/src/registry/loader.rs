//! Compares the folder with what is loaded, and makes up the difference.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use thallo_queue::job::{Digest, PluginName};
use tokio::task::spawn_blocking;

use super::catalog::{Published, Standing};
use super::folder::{self, PluginFile, ReadError, Stamp};
use super::{Change, What};
use crate::config::PluginConfig;
use crate::sandbox::{self, Grants, Sandbox};

/// Many tools replace a file by deleting it first, so one counts as removed only after this long.
pub const REMOVAL_GRACE: Duration = Duration::from_millis(500);

pub struct Loader {
    pub sandbox: Arc<Sandbox>,
    pub dir: PathBuf,
    /// They outlive a plugin's versions, so that a reload keeps its connections.
    grants: BTreeMap<PluginName, Arc<Grants>>,
    published: Arc<Published>,
    plugins: BTreeMap<PluginName, Tracked>,
    /// Files whose stem is not a plugin name, and that have been reported.
    misnamed: BTreeSet<PathBuf>,
}

#[derive(Default)]
struct Tracked {
    standing: Standing,
    /// The file when it was last read.
    stamp: Option<Stamp>,
    recent: bool,
    digest: Option<Digest>,
    missing_since: Option<Instant>,
}

impl Loader {
    pub fn new(
        sandbox: Arc<Sandbox>,
        dir: PathBuf,
        configs: BTreeMap<PluginName, PluginConfig>,
        published: Arc<Published>,
    ) -> Self {
        let grants = configs.into_iter().map(|(name, config)| (name.clone(), Grants::new(name, config))).collect();
        Self { sandbox, dir, grants, published, plugins: BTreeMap::new(), misnamed: BTreeSet::new() }
    }

    /// If the folder cannot be listed, nothing changes.
    pub async fn rescan(&mut self) -> io::Result<()> {
        let dir = self.dir.clone();
        let files = self.by_name(spawn_blocking(move || folder::list(&dir)).await??);
        self.remove_missing(&files);
        for (name, file) in files {
            if let Some(what) = self.refresh(&name, file).await {
                self.publish(name, what);
            }
        }
        Ok(())
    }

    /// Whether a file is gone, and its plugin will be too unless it comes back.
    pub fn awaits_removal(&self) -> bool {
        self.plugins.values().any(|tracked| tracked.missing_since.is_some())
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

    fn remove_missing(&mut self, files: &BTreeMap<PluginName, PluginFile>) {
        let mut removed = Vec::new();
        for (name, tracked) in &mut self.plugins {
            if files.contains_key(name) {
                tracked.missing_since = None;
            } else if tracked.missing_since.get_or_insert_with(Instant::now).elapsed() >= REMOVAL_GRACE {
                removed.push(name.clone());
            }
        }
        for name in removed {
            self.plugins.remove(&name);
            self.publish(name, What::Removed);
        }
    }

    /// Loads `file` if it is new, and returns what there is to announce.
    async fn refresh(&mut self, name: &PluginName, file: PluginFile) -> Option<What> {
        let tracked = self.plugins.entry(name.clone()).or_default();
        let touched = tracked.stamp != Some(file.stamp);
        if !touched && !tracked.recent {
            return None;
        }
        (tracked.stamp, tracked.recent) = (Some(file.stamp), file.recent);

        let (bytes, digest) = match read(file.path).await {
            Ok(content) => content,
            Err(error) => {
                // The cause may pass with no change to the file, so the next scan reads it again.
                tracked.stamp = None;
                return tracked.refuse(None, error.to_string());
            }
        };
        if tracked.standing.serving.as_ref().is_some_and(|serving| serving.digest() == digest) {
            return tracked.standing.error.take().map(|_| What::Loaded(digest));
        }
        if !touched && tracked.digest == Some(digest) {
            return None;
        }
        let grants =
            self.grants.get(name).cloned().unwrap_or_else(|| Grants::new(name.clone(), PluginConfig::default()));
        match self.sandbox.load(grants, bytes).await {
            Ok(plugin) => {
                tracked.standing = Standing { serving: Some(Arc::new(plugin)), error: None };
                tracked.digest = Some(digest);
                Some(What::Loaded(digest))
            }
            Err(error) => tracked.refuse(Some(digest), error.to_string()),
        }
    }

    fn publish(&self, plugin: PluginName, what: What) {
        let catalog = self.plugins.iter().map(|(name, tracked)| (name, &tracked.standing)).collect();
        self.published.replace(catalog, Change { plugin, what });
    }
}

impl Tracked {
    /// The same refusal of the same content is announced once.
    fn refuse(&mut self, digest: Option<Digest>, error: String) -> Option<What> {
        let known = self.digest == digest && self.standing.error.as_ref() == Some(&error);
        (self.digest, self.standing.error) = (digest, Some(error.clone()));
        (!known).then_some(What::Refused(error))
    }
}

async fn read(path: PathBuf) -> Result<(Vec<u8>, Digest), ReadError> {
    let read = spawn_blocking(move || {
        let bytes = folder::read(&path)?;
        let digest = sandbox::digest(&bytes);
        Ok((bytes, digest))
    });
    read.await.map_err(io::Error::from)?
}
