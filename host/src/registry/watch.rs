//! Decides when to scan the folder again.
//!
//! Events only hasten a scan. Polling finds what they miss: network volumes, the targets of
//! symbolic links, and a folder that was replaced whole.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, timeout};

use super::dropped::REMOVAL_GRACE;
use super::loader::Loader;

const POLL: Duration = Duration::from_secs(1);
/// A writer is taken to have finished after this long with no event.
const QUIET: Duration = Duration::from_millis(50);
const TIDY: Duration = Duration::from_secs(60);

/// `asked` hastens a scan too.
pub async fn follow(loader: &Mutex<Loader>, asked: &Notify) {
    let (mut events, dir) = (Events::default(), loader.lock().await.supply.dir.clone());
    let mut readable = true;
    let mut last_tidied = Instant::now();
    loop {
        events.subscribe(&dir).await;
        let mut loader = loader.lock().await;
        let scanned = loader.rescan().await;
        if let Err(error) = &scanned
            && readable
        {
            tracing::error!("cannot read {}, so its plugins stay as they are: {error}", dir.display());
        }
        readable = scanned.is_ok();
        if last_tidied.elapsed() >= TIDY {
            loader.tidy().await;
            last_tidied = Instant::now();
        }
        let patience = if loader.awaits_removal() { REMOVAL_GRACE } else { POLL };
        drop(loader);
        tokio::select! {
            _ = timeout(patience, events.burst()) => {}
            () = asked.notified() => {}
        }
    }
}

#[derive(Default)]
struct Events {
    signal: Arc<Notify>,
    /// The inode of the folder that was last subscribed to.
    folder: Option<u64>,
    watcher: Option<RecommendedWatcher>,
}

impl Events {
    /// Watches the folder that is at `dir` now, unless it is watched already.
    async fn subscribe(&mut self, dir: &Path) {
        let path = dir.to_owned();
        let found = tokio::task::spawn_blocking(move || path.metadata().ok().map(|folder| folder.ino()));
        let folder = found.await.ok().flatten();
        if std::mem::replace(&mut self.folder, folder) != folder {
            self.watcher = folder.and_then(|_| {
                let warn = |error: &_| tracing::warn!("cannot watch {}, so it is only polled: {error}", dir.display());
                self.watch(dir).inspect_err(warn).ok()
            });
        }
    }

    fn watch(&self, dir: &Path) -> notify::Result<RecommendedWatcher> {
        let signal = self.signal.clone();
        // The other kinds include reads, so each scan would cause the next.
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        let mut watcher = RecommendedWatcher::new(move |_| signal.notify_one(), config)?;
        watcher.watch(dir, RecursiveMode::NonRecursive)?;
        Ok(watcher)
    }

    /// Waits for an event, and then for quiet.
    async fn burst(&self) {
        self.signal.notified().await;
        while timeout(QUIET, self.signal.notified()).await.is_ok() {}
    }
}
