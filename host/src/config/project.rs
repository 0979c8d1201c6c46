//! Finds the project that a command was run in, which may be a folder above the working one.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// The file that is read, if it exists, when none is named.
pub(super) const DEFAULT_FILE: &str = "thallo.toml";
/// The store of a project that has no configuration.
const DEFAULT_STORE: &str = "thallo.db";

/// The nearest folder that has a configuration or an embedded store, as a path such as `../..`.
/// The path is empty for the working folder, which is also the answer if no folder has either.
pub(super) fn folder() -> PathBuf {
    let depth = std::env::current_dir().map_or(0, |working| working.ancestors().skip(1).count());
    let above = (1..=depth).map(|levels| std::iter::repeat_n("..", levels).collect::<PathBuf>());
    // Anybody can leave a file in a folder such as /tmp, and would then be sent our jobs.
    let above = above.take_while(|folder| fs::metadata(folder).is_ok_and(|folder| folder.mode() & 0o002 == 0));
    let is_project = |folder: &PathBuf| [DEFAULT_FILE, DEFAULT_STORE].iter().any(|name| folder.join(name).exists());
    std::iter::once(PathBuf::new()).chain(above).find(is_project).unwrap_or_default()
}
