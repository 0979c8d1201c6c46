//! The members of each group, as a linked list from its head to its tail.

use super::fault::Result;
use super::tx::{Tx, name, value};
use crate::store::jobs::Chain;

/// Appends a job. True if it is the only member, and so the head.
pub(super) fn join(tx: &Tx, queue: i64, group: &[u8], seq: i64) -> Result<bool> {
    let tail: Option<i64> = tx.first("SELECT seq FROM tails WHERE queue = ? AND grp = ?", (queue, group), value)?;
    tx.run("INSERT INTO links (seq, previous) VALUES (?, ?)", (seq, tail))?;
    if let Some(tail) = tail {
        set_next(tx, tail, Some(seq))?;
    }
    set_tail(tx, queue, group, Some(seq))?;
    Ok(tail.is_none())
}

/// Unlinks a member. If it was the head, gives the one that now is.
pub(super) fn leave(tx: &Tx, queue: i64, group: &[u8], seq: i64) -> Result<Option<i64>> {
    let (previous, next): (Option<i64>, Option<i64>) =
        tx.one("SELECT previous, next FROM links WHERE seq = ?", [seq], |row| Ok(row.try_into()?))?;
    tx.run("DELETE FROM links WHERE seq = ?", [seq])?;
    if let Some(previous) = previous {
        set_next(tx, previous, next)?;
    }
    match next {
        Some(next) => tx.run("UPDATE links SET previous = ? WHERE seq = ?", (previous, next))?,
        None => set_tail(tx, queue, group, previous)?,
    };
    Ok(next.filter(|_| previous.is_none()))
}

pub(super) fn is_behind(tx: &Tx, seq: i64) -> Result<bool> {
    tx.exists("SELECT 1 FROM links WHERE seq = ? AND previous IS NOT NULL", [seq])
}

/// Walks from the tail, past at most `most` members.
pub(super) fn walk(tx: &Tx, queue: &str, group: &[u8], most: usize) -> Result<Chain> {
    let sql = "WITH RECURSIVE walk (seq, previous, length) AS (
                   SELECT seq, previous, 1 FROM tails JOIN links USING (seq)
                   WHERE queue = (SELECT key FROM queues WHERE name = ?1) AND grp = ?2
                   UNION ALL
                   SELECT links.seq, links.previous, length + 1 FROM walk JOIN links ON links.seq = walk.previous
                   WHERE length < ?3
               )
               SELECT id, length, previous IS NULL
               FROM (SELECT * FROM walk WHERE previous IS NULL OR length >= ?3) JOIN specs USING (seq)";
    let end = tx.first(sql, (queue, group, most as i64), |row| {
        Ok(Chain { length: row.get::<_, i64>(1)? as usize, head: row.get::<_, bool>(2)?.then_some(name(row, 0)?) })
    })?;
    Ok(end.unwrap_or_default())
}

fn set_next(tx: &Tx, seq: i64, next: Option<i64>) -> Result<usize> {
    tx.run("UPDATE links SET next = ? WHERE seq = ?", (next, seq))
}

/// A group without members takes no row.
fn set_tail(tx: &Tx, queue: i64, group: &[u8], tail: Option<i64>) -> Result<usize> {
    match tail {
        Some(tail) => {
            tx.run("INSERT INTO tails VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET seq = ?3", (queue, group, tail))
        }
        None => tx.run("DELETE FROM tails WHERE queue = ? AND grp = ?", (queue, group)),
    }
}
