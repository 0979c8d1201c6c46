//! Counts the ends of follow-ups that a job waits for.

use super::fault::Result;
use super::outbox::post;
use super::tx::{Tx, name, value};
use crate::job::{Ends, JobId};
use crate::store::Address;
use crate::store::effects::{Link, Wait};
use crate::store::outbox::{End, Letter};

pub(super) fn start(tx: &Tx, Wait { key, count, queue, id }: &Wait) -> Result<()> {
    let sql = "INSERT INTO waits (key, queue, id, remaining) VALUES (?, ?, ?, ?)";
    tx.run(sql, (&**key, &**queue, &**id, *count as i64))?;
    if *count == 0 { finish(tx, key) } else { Ok(()) }
}

pub(super) fn link(tx: &Tx, seq: i64, Link { wait, home }: &Link) -> Result<()> {
    tx.run("INSERT INTO awaited VALUES (?, ?, ?)", (seq, &**wait, home.text())).map(drop)
}

/// Only a job's first end counts.
pub(super) fn ended(tx: &Tx, seq: i64, end: End) -> Result<()> {
    let link = tx.first("SELECT wait, home FROM awaited WHERE seq = ?", [seq], |row| {
        Ok(Link { wait: name(row, 0)?, home: Address::parse(&row.get::<_, String>(1)?)? })
    })?;
    let Some(link) = link else { return Ok(()) };
    tx.run("DELETE FROM awaited WHERE seq = ?", [seq])?;
    report(tx, &link, end)
}

pub(super) fn report(tx: &Tx, Link { wait, home }: &Link, end: End) -> Result<()> {
    if count(tx, wait, end)? { Ok(()) } else { post(tx, home, &Letter::Ended { wait: wait.clone(), end }) }
}

/// Says whether the wait is on this shard.
pub(super) fn count(tx: &Tx, key: &JobId, end: End) -> Result<bool> {
    let remaining: Option<i64> = tx.first(
        "UPDATE waits SET remaining = remaining - 1, succeeded = succeeded + (?2 = 0), dead = dead + (?2 = 1),
            cancelled = cancelled + (?2 = 2), duplicates = duplicates + (?2 = 3)
         WHERE key = ?1 RETURNING remaining",
        (&**key, end as i64),
        value,
    )?;
    if remaining == Some(0) {
        finish(tx, key)?;
    }
    Ok(remaining.is_some())
}

fn finish(tx: &Tx, key: &JobId) -> Result<()> {
    let sql = "DELETE FROM waits WHERE key = ? RETURNING queue, id, succeeded, dead, cancelled, duplicates";
    let (queue, letter) = tx.one(sql, [&**key], |row| {
        let count = |column| row.get::<_, u32>(column).map(u64::from);
        let ends = Ends { succeeded: count(2)?, dead: count(3)?, cancelled: count(4)?, duplicates: count(5)? };
        Ok((name(row, 0)?, Letter::Release { id: name(row, 1)?, ends }))
    })?;
    post(tx, &Address(Some(queue)), &letter)
}
