//! Keeps the store from filling its disk, and gives back the space of deleted jobs.
//!
//! Even a deletion needs room, since it is first written to the write-ahead log. So on a disk that is really full
//! nothing could be settled or deleted, ever again. A part of the disk is therefore kept in reserve. New jobs may not
//! touch it, outcomes may use a part of it, and the rest is left for the log.

use std::path::Path;

use rusqlite::Connection;

use super::error::SqliteResult;
use crate::Error;
use crate::store::machine::{Access, Lock};

const MIB: u64 = 1 << 20;
/// The reserve is a quarter of the disk, up to this much.
const MAX_RESERVE: u64 = 256 * MIB;
/// The log gets half of the reserve, up to this much.
const MAX_LOG_ROOM: u64 = 32 * MIB;
/// The file shrinks while its free pages are more than those in use, and more than this. Fewer are soon used again.
const MIN_SHRUNK: u64 = 4 * MIB;
/// One transaction shrinks the file by at most this much.
const SHRINK_STEP: u64 = 8 * MIB;
/// A file that cannot shrink in steps is rewritten whole, but while nodes run only if no more than this is in use.
const MAX_REWRITTEN: u64 = 32 * MIB;

/// The file's pages as a connection sees them, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Pages {
    total: u64,
    free: u64,
    size: u64,
}

impl Pages {
    pub fn of(connection: &Connection) -> SqliteResult<Self> {
        let size = pragma(connection, "PRAGMA page_size")?;
        let (total, free) = (pragma(connection, "PRAGMA page_count")?, pragma(connection, "PRAGMA freelist_count")?);
        Ok(Self { total: total * size, free: free * size, size })
    }

    pub fn used(self) -> u64 {
        self.total - self.free
    }

    fn are_mostly_free(self) -> bool {
        self.free > self.used().max(MIN_SHRUNK)
    }
}

fn pragma(connection: &Connection, pragma: &str) -> SqliteResult<u64> {
    Ok(connection.prepare_cached(pragma)?.query_row([], |row| row.get::<_, i64>(0))?.unsigned_abs())
}

/// The disk, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Disk {
    /// What will be left once the pages in the log have been copied to the file.
    available: u64,
    reserve: u64,
}

impl Disk {
    /// A disk that cannot be measured, as after the file was deleted, counts as having room.
    pub fn of(path: &Path, pages: Pages) -> Self {
        let (Ok(disk), Ok(file)) = (rustix::fs::statvfs(path), path.metadata()) else {
            return Self { available: u64::MAX / 2, reserve: 0 };
        };
        let available = (disk.f_bavail * disk.f_frsize).saturating_sub(pages.total.saturating_sub(file.len()));
        Self { available, reserve: (disk.f_blocks * disk.f_frsize / 4).min(MAX_RESERVE) }
    }

    pub fn is_nearly_full(self, pages: Pages) -> bool {
        self.available + pages.free < self.reserve
    }

    /// Fails if a transaction that has taken the file from `before` to `after` may not commit.
    pub fn admit(self, access: &Access, (before, after): (Pages, Pages), path: &Path) -> SqliteResult<()> {
        let takes_reserve =
            matches!(access, Access::Accept(_)) && after.used() > before.used() && self.is_nearly_full(after);
        let takes_logs_room = *access != Access::Write(Lock::Cluster)
            && after.total > before.total
            && self.available < (self.reserve / 2).min(MAX_LOG_ROOM);
        if !takes_reserve && !takes_logs_room {
            return Ok(());
        }
        let (path, reserve) = (path.display(), self.reserve.div_ceil(MIB));
        Err(Error::Full(format!(
            "the disk of the SQLite store {path} is full: its last {reserve} MiB are kept for finishing the stored jobs"
        ))
        .into())
    }
}

/// Call it after a commit that has taken the file from `before` to `after`.
pub(super) fn tidy(connection: &Connection, (before, mut after): (Pages, Pages), disk: Disk) -> SqliteResult<()> {
    let must_shrink = after.are_mostly_free();
    // Otherwise the log grows by many transactions before it is used again from its start.
    if disk.available < 2 * disk.reserve {
        checkpoint(connection)?;
    }
    if must_shrink && !can_shrink(connection)? {
        return if after.used() <= MAX_REWRITTEN { make_shrinkable(connection, disk) } else { Ok(()) };
    }
    // Each commit takes at least one step, and enough steps for what it has freed itself.
    for _ in 0..=after.free.saturating_sub(before.free).div_ceil(SHRINK_STEP / 2) {
        if !after.are_mostly_free() {
            break;
        }
        let count = (SHRINK_STEP.min(disk.available / 4) / after.size).max(1);
        connection.pragma(None, "incremental_vacuum", count as i64, |_| Ok(()))?;
        // The file itself gets shorter only at a checkpoint.
        checkpoint(connection)?;
        after = Pages::of(connection)?;
    }
    Ok(())
}

/// Rewrites a file that was not created for shrinking, if the disk has room for two copies of what it holds.
pub(super) fn make_shrinkable(connection: &Connection, disk: Disk) -> SqliteResult<()> {
    if can_shrink(connection)? || disk.available < 2 * Pages::of(connection)?.used() + disk.reserve / 2 {
        return Ok(());
    }
    // The copy goes to a file, since it may be larger than the memory.
    let rewritten = connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA temp_store = FILE; VACUUM");
    connection.execute_batch("PRAGMA temp_store = MEMORY")?;
    rewritten?;
    checkpoint(connection)
}

fn can_shrink(connection: &Connection) -> SqliteResult<bool> {
    Ok(pragma(connection, "SELECT auto_vacuum FROM pragma_auto_vacuum")? != 0)
}

fn checkpoint(connection: &Connection) -> SqliteResult<()> {
    Ok(connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?)
}
