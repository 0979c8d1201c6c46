//! Unique keys.

use super::fault::Result;
use super::tx::{Tx, name};
use crate::job::{JobId, UniqueKey};
use crate::store::BATCH;
use crate::time::Timestamp;

pub(super) fn holder(tx: &Tx, queue: i64, key: &UniqueKey) -> Result<Option<JobId>> {
    let sql = "SELECT id FROM uniques WHERE queue = ? AND key = ? AND (seq NOT NULL OR expires > ?)";
    tx.first(sql, (queue, key.as_bytes(), tx.now.0), |row| name(row, 0))
}

pub(super) fn take(tx: &Tx, queue: i64, key: &UniqueKey, (id, seq): (&JobId, i64), until: Timestamp) -> Result<()> {
    tx.run("REPLACE INTO uniques VALUES (?, ?, ?, ?, ?)", (queue, key.as_bytes(), &**id, seq, until.0)).map(drop)
}

/// For a job that has ended.
pub(super) fn release(tx: &Tx, queue: i64, seq: i64) -> Result<()> {
    if tx.run(
        "DELETE FROM uniques INDEXED BY uniques_by_job WHERE queue = ? AND seq = ? AND expires <= ?",
        (queue, seq, tx.now.0),
    )? == 0
    {
        tx.run("UPDATE uniques INDEXED BY uniques_by_job SET seq = NULL WHERE queue = ? AND seq = ?", (queue, seq))?;
    }
    Ok(())
}

/// Deletes some keys that nothing holds any more. True if there may be others.
pub(super) fn sweep(tx: &Tx, queue: i64) -> Result<bool> {
    let sql = "DELETE FROM uniques WHERE queue = ?1 AND key IN
               (SELECT key FROM uniques WHERE queue = ?1 AND seq IS NULL AND expires <= ?2 LIMIT ?3)";
    Ok(tx.run(sql, (queue, tx.now.0, BATCH as i64))? == BATCH)
}
