//! Notices changes to a project's files.
//!
//! The watcher polls. The system's own notifications would have to cover `node_modules` and `target` too, and they miss
//! changes that come through a container's or a network's mount.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use walkdir::WalkDir;

const MIN_PAUSE: Duration = Duration::from_millis(100);
/// A pause is this many times as long as the scan before it, so that a large project keeps no core busy.
const PAUSE_TO_SCAN_RATIO: u32 = 30;

/// Each file, with its size and the time when it was last written.
type Listing = Vec<(PathBuf, u64, Option<SystemTime>)>;

pub struct Watcher {
    root: PathBuf,
    filter: Arc<dyn Fn(&Path) -> bool + Send + Sync>,
    listing: Listing,
    pause: Duration,
}

impl Watcher {
    /// `root` is a folder or one file, and need not exist. `filter` chooses which of its files and folders count.
    pub async fn new(root: PathBuf, filter: impl Fn(&Path) -> bool + Send + Sync + 'static) -> Self {
        let mut watcher = Self { root, filter: Arc::new(filter), listing: Vec::new(), pause: MIN_PAUSE };
        watcher.scan().await;
        watcher
    }

    /// Waits until something has changed since the last call returned, and then until the writing has stopped.
    pub async fn changed(&mut self) {
        while !self.scan().await {
            tokio::time::sleep(self.pause).await;
        }
        loop {
            tokio::time::sleep(MIN_PAUSE).await;
            if !self.scan().await {
                return;
            }
        }
    }

    /// Says whether the files differ from those of the scan before.
    async fn scan(&mut self) -> bool {
        let (root, filter, started) = (self.root.clone(), self.filter.clone(), Instant::now());
        // The task fails only if it panics, which the panic hook logs, or if the program is exiting.
        let Ok(listing) = tokio::task::spawn_blocking(move || list(&root, &*filter)).await else { return false };
        self.pause = (started.elapsed() * PAUSE_TO_SCAN_RATIO).max(MIN_PAUSE);
        let differs = listing != self.listing;
        self.listing = listing;
        differs
    }
}

/// A file that cannot be read counts as absent. If the plugin needs it, the build says so.
fn list(root: &Path, filter: &dyn Fn(&Path) -> bool) -> Listing {
    let entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|entry| entry.depth() == 0 || filter(entry.path())).flatten();
    let describe = |entry: walkdir::DirEntry| {
        let file = entry.metadata().ok().filter(|found| found.is_file())?;
        Some((entry.into_path(), file.len(), file.modified().ok()))
    };
    entries.filter_map(describe).collect()
}
