//! Finds the project that a command was run in, which may be a folder above the working one.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::error::UsageError;
use super::read;
use super::root::Config;

/// The file that is read, if it exists, when none is named.
pub const DEFAULT_FILE: &str = "thallo.toml";
/// The store of a project that has no configuration.
const DEFAULT_STORE: &str = "thallo.db";
/// The mode of a folder such as /tmp: sticky, and writable by everybody. What lies in it belongs to no one project.
const SHARED_FOLDER_MODE: u32 = 0o1002;

/// Gives the configuration of the nearest folder that has a `thallo.toml` or a `thallo.db`. If there is none, it gives
/// the defaults for the working folder.
pub(super) fn find_config(is_store_named: bool) -> Result<Config, UsageError> {
    let files = folders().flat_map(|folder| [DEFAULT_FILE, DEFAULT_STORE].map(|name| folder.join(name)));
    let mut files = files.filter(|file| file.exists());
    let Some(nearest) = files.next() else { return Ok(defaults(Path::new(""))) };
    match check_owner(&nearest) {
        // A command that names its store needs no project, so it passes over another user's.
        Err(_) if is_store_named => return Ok(defaults(Path::new(""))),
        checked => checked?,
    }
    if nearest.ends_with(DEFAULT_FILE) {
        return read::file(&nearest);
    }
    let unconfigured = defaults(nearest.parent().unwrap_or(&nearest));
    let Some(outer_file) = files.find(|file| file.ends_with(DEFAULT_FILE) && !is_store_named) else {
        return Ok(unconfigured);
    };
    // There is a store with no configuration beside it, inside another project. It may be that project's own. If not,
    // it belongs to a nested project or was left by a command in the wrong folder, and only the user knows which.
    check_owner(&outer_file)?;
    let outer = read::file(&outer_file)?;
    if outer.other_shards().iter().chain([&outer.store]).any(|store| store.identity() == unconfigured.store.identity())
    {
        return Ok(outer);
    }
    Err(UsageError(format!(
        "{} is not the store of the project {}. If it is a project of its own, put an empty {DEFAULT_FILE} beside it; \
         if not, move it away",
        nearest.display(),
        outer_file.display()
    )))
}

/// The folders to search: the working one as an empty path, and then `..`, `../..` and so on. The search stops before a
/// folder that all users share.
fn folders() -> impl Iterator<Item = PathBuf> {
    let depth = std::env::current_dir().map_or(0, |working| working.ancestors().skip(1).count());
    let above = (1..=depth).map(|levels| std::iter::repeat_n("..", levels).collect::<PathBuf>());
    let is_searchable =
        |folder: &PathBuf| fs::metadata(folder).is_ok_and(|it| it.mode() & SHARED_FOLDER_MODE != SHARED_FOLDER_MODE);
    std::iter::once(PathBuf::new()).chain(above.take_while(is_searchable))
}

/// Refuses a file above the working folder unless this user or root owns it. Its owner could otherwise decide where
/// this user's jobs go, and which plugins this user runs.
fn check_owner(file: &Path) -> Result<(), UsageError> {
    let is_trusted = |found: fs::Metadata| [0, rustix::process::geteuid().as_raw()].contains(&found.uid());
    if !file.starts_with("..") || fs::symlink_metadata(file).is_ok_and(is_trusted) {
        return Ok(());
    }
    Err(UsageError(format!(
        "{} belongs to another user. To use that project, run the command in its folder; \
         to start one here, create an empty {DEFAULT_FILE}",
        file.display()
    )))
}

fn defaults(folder: &Path) -> Config {
    let mut config = Config::default();
    config.complete(folder);
    config
}
