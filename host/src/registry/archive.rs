//! A node's own record of its plugins, so that it can go back to a file that has been overwritten.
//!
//! Each plugin has a folder with `history-1.json`, where 1 is the format, and a `DIGEST.wasm` for each version.
//! A node that cannot write there goes on with what it has in memory.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tempfile::NamedTempFile;
use thallo_core::job::{Digest, NodeName, PluginName};
use thallo_core::private;
use tokio::task::spawn_blocking;

use super::folder;
use super::history::History;
use crate::config::Config;

const HISTORY_FILE: &str = "history-1.json";
/// A temporary file this old was left by a crash.
const MAX_TEMPORARY_AGE: Duration = Duration::from_secs(3600);

/// The folder of one node's records. The default archive has no folder, and keeps nothing.
#[derive(Default)]
pub struct Archive {
    dir: Option<PathBuf>,
    has_warned: AtomicBool,
}

impl Archive {
    pub fn new(state_dir: &Path, node: &NodeName) -> Self {
        let node: String = url::form_urlencoded::byte_serialize(node.as_bytes()).collect();
        Self { dir: Some(state_dir.join(format!("node-{node}"))), has_warned: false.into() }
    }

    /// Reads each plugin's history as it was when the node last ran.
    pub async fn read_histories(&self) -> BTreeMap<PluginName, History> {
        let Some(dir) = self.dir.clone() else { return BTreeMap::new() };
        let read_history = |entry: fs::DirEntry| {
            let (plugin, path) = (entry.file_name().to_str()?.parse().ok()?, entry.path().join(HISTORY_FILE));
            let history = fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?));
            let warn = |error: &_| tracing::warn!(%plugin, "its history starts anew: {}: {error}", path.display());
            let history = history.inspect_err(warn).unwrap_or_default();
            Some((plugin, history))
        };
        let all = move || {
            // The state folder may be reached through a link.
            if let Ok(real) = dir.canonicalize() {
                private::restrict_folder(outermost_own_folder(&real));
            }
            let entries = fs::read_dir(&dir).inspect_err(|error| {
                if error.kind() != ErrorKind::NotFound {
                    tracing::warn!("every plugin's history starts anew: {}: {error}", dir.display());
                }
            });
            entries.into_iter().flatten().flatten().filter_map(read_history).collect()
        };
        // This fails only if the closure panics, which the panic hook logs.
        spawn_blocking(all).await.unwrap_or_default()
    }

    /// Reads the copy of a version, and deletes it if it is damaged. An unreadable copy counts as missing: the caller
    /// then tries the plugin folder and the store, and reports a version that it finds nowhere.
    pub async fn read(&self, plugin: &PluginName, digest: Digest) -> Option<Vec<u8>> {
        let path = self.dir.as_ref()?.join(&**plugin).join(file_name(digest));
        let (bytes, found) = folder::read_with_digest(path.clone()).await.ok()?;
        if found != digest {
            self.change(plugin, |_| fs::remove_file(path)).await;
        }
        (found == digest).then_some(bytes)
    }

    pub async fn keep(&self, plugin: &PluginName, digest: Digest, bytes: Vec<u8>) {
        let name = file_name(digest);
        self.change(plugin, move |dir| if dir.join(&name).exists() { Ok(()) } else { replace(dir, &name, &bytes) })
            .await;
    }

    /// Writes the history, and deletes the files of versions that are neither in `history` nor `pinned`.
    pub async fn save(&self, plugin: &PluginName, history: History, pinned: Option<Digest>) {
        let kept: Vec<_> = history.digests().into_iter().chain(pinned).map(file_name).collect();
        let save = move |dir: &Path| {
            if history.is_empty() {
                return if dir.exists() { fs::remove_dir_all(dir) } else { Ok(()) };
            }
            replace(dir, HISTORY_FILE, &serde_json::to_vec_pretty(&history)?)?;
            for entry in fs::read_dir(dir)? {
                let (entry, is_stale) = (entry?, |age| age > MAX_TEMPORARY_AGE);
                let name = entry.file_name().to_string_lossy().into_owned();
                let abandoned = name.starts_with(".tmp") && entry.metadata()?.modified()?.elapsed().is_ok_and(is_stale);
                if abandoned || name.ends_with(".wasm") && !kept.contains(&name) {
                    fs::remove_file(entry.path())?;
                }
            }
            Ok(())
        };
        self.change(plugin, save).await;
    }

    async fn change(&self, plugin: &PluginName, change: impl FnOnce(&Path) -> io::Result<()> + Send + 'static) {
        let Some(root) = &self.dir else { return };
        let dir = root.join(&**plugin);
        let changed = spawn_blocking(move || change(&dir)).await.unwrap_or_else(|error| Err(error.into()));
        // Nodes of one name share a folder, so another may have deleted a file first.
        if let Some(error) = changed.err().filter(|error| error.kind() != ErrorKind::NotFound)
            && !self.has_warned.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(
                "cannot write to {}, so a restart forgets earlier versions of dropped plugins, and which were \
                rolled back; `loader.state_dir` names another folder: {error}",
                root.display()
            );
        }
    }
}

/// Looks for a version in the plugin folder, and among the copies that any node keeps in the state folder. It blocks.
pub fn find_on_this_machine(config: &Config, plugin: &PluginName, digest: Digest) -> Option<Vec<u8>> {
    let nodes = fs::read_dir(&config.loader.state_dir).into_iter().flatten().flatten();
    let copies = nodes.map(|node| node.path().join(&**plugin).join(file_name(digest)));
    let mut files = std::iter::once(config.loader.dir.join(format!("{plugin}.wasm")))
        .chain(copies)
        .filter_map(|path| folder::read(&path).ok());
    files.find(|file| crate::sandbox::digest(file) == digest)
}

/// The outermost folder whose permissions the node may change. That is the state folder if it holds only nodes'
/// folders, and otherwise this node's folder in it.
fn outermost_own_folder(node_dir: &Path) -> &Path {
    let holds_only_nodes = |dir: &&Path| {
        let is_a_nodes = |entry: fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b"node-");
        fs::read_dir(dir).is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(is_a_nodes)))
    };
    node_dir.parent().filter(holds_only_nodes).unwrap_or(node_dir)
}

fn file_name(digest: Digest) -> String {
    format!("{digest}.wasm")
}

fn replace(dir: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    private::create_folder(dir)?;
    let mut file = NamedTempFile::new_in(dir)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(dir.join(name))?;
    Ok(())
}
