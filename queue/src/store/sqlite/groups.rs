//! The members of each group, as a linked list from its head to its tail.

use super::fault::Result;
use super::tx::{Tx, value};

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
