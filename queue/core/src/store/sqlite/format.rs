//! The file's format, which is SQLite's `user_version`.

use std::path::Path;

use rusqlite::Connection;

use super::error::{SqliteResult, not_a_store};
use crate::Error;

pub(super) const FORMAT: u8 = 2;
/// The version of a file that is halfway to [`FORMAT`]. Earlier releases take it for a newer format.
pub(super) const MIGRATING: i64 = 1000 + FORMAT as i64;

/// What this build can do with a store's file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Current,
    Older,
    Migrating,
}

/// Fails for a format that this build does not know.
pub(super) fn read(connection: &Connection, path: &Path) -> SqliteResult<Format> {
    match connection.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))? {
        1 => Ok(Format::Older),
        MIGRATING => Ok(Format::Migrating),
        found if found == i64::from(FORMAT) => Ok(Format::Current),
        found if found > i64::from(FORMAT) => Err(Error::newer(&name(path), found % 1000, FORMAT).into()),
        _ => Err(not_a_store(path).into()),
    }
}

/// Every transaction calls it, since another process may migrate a file that this one has open.
pub(super) fn require_current(connection: &Connection, path: &Path) -> SqliteResult<()> {
    if read(connection, path)? == Format::Current { Ok(()) } else { Err(Error::older(&name(path)).into()) }
}

fn name(path: &Path) -> String {
    format!("the SQLite store {}", path.display())
}
