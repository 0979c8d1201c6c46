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

use super::catalog::SharedState;
use super::loader::Loader;
use super::watched_file::REMOVAL_GRACE;

const POLL_PERIOD: Duration = Duration::from_secs(1);
/// A writer is taken to have finished after this long with no event.
const DEBOUNCE: Duration = Duration::from_millis(50);
const CLEANUP_PERIOD: Duration = Duration::from_secs(60);

/// Scans the folder for ever: after its events, when `shared` asks for it, and otherwise once in each poll period.
pub async fn follow(loader: &Mutex<Loader>, shared: &SharedState) {
    let (mut events, dir) = (Events::default(), loader.lock().await.context.dir.clone());
    let mut readable = true;
    let mut last_cleanup = Instant::now();
    loop {
        events.subscribe(&dir).await;
        let mut loader = loader.lock().await;
        let scanned = loader.begin_scan().await;
        if let Err(error) = &scanned
            && readable
        {
            tracing::error!("cannot read {}, so its plugins stay as they are: {error}", dir.display());
        }
        readable = scanned.is_ok();
        if last_cleanup.elapsed() >= CLEANUP_PERIOD {
            loader.clean_up().await;
            last_cleanup = Instant::now();
        }
        drop(loader);
        let removal_is_due = async {
            shared.file_missing.notified().await;
            tokio::time::sleep(REMOVAL_GRACE).await;
        };
        tokio::select! {
            _ = timeout(POLL_PERIOD, events.wait_debounced()) => {}
            () = shared.rescan.notified() => {}
            () = removal_is_due => {}
        }
    }
}

#[derive(Default)]
struct Events {
    notify_change: Arc<Notify>,
    /// The inode of the folder that was last subscribed to.
    folder: Option<u64>,
    watcher: Option<RecommendedWatcher>,
}

impl Events {
    /// Watches the folder that is at `dir` now, unless it is watched already.
    async fn subscribe(&mut self, dir: &Path) {
        let path = dir.to_owned();
        // An error only means that there is nothing to watch. The scan logs a folder that exists but cannot be read.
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
        let notify_change = self.notify_change.clone();
        // The other kinds of event include reads, so each scan would cause the next.
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        let mut watcher = RecommendedWatcher::new(move |_| notify_change.notify_one(), config)?;
        watcher.watch(dir, RecursiveMode::NonRecursive)?;
        Ok(watcher)
    }

    /// Waits for an event, and then for quiet.
    async fn wait_debounced(&self) {
        self.notify_change.notified().await;
        while timeout(DEBOUNCE, self.notify_change.notified()).await.is_ok() {}
    }
}
