//! One request in progress: its tables, its time, and what it leaves to be sent.

use bytes::Bytes;

use super::cache::Cache;
use super::{Keyed, OutboxCounter, OutboxRow, Row, Scan, Tables, WaitRow};
use crate::job::{JobId, StepName};
use crate::store::codec::encode_record;
use crate::store::request::{Notification, OutboxMessage, ShardAddress};
use crate::time::Timestamp;
use crate::{Error, Result};

/// Its public methods are the requests of a store. [`Store`](crate::store::Store) describes each.
pub struct Transaction<'a> {
    pub(super) tables: &'a mut dyn Tables,
    pub(super) now: Timestamp,
    pub(super) waits: Cache<WaitRow>,
    /// Steps that hold children's ends, on their way to parents in the queue that the transaction has locked.
    pub(super) local_ends: Vec<(JobId, StepName, Bytes)>,
    /// See [`add_to_spool`](Self::add_to_spool).
    pub(super) is_spool: bool,
    outgoing: Vec<(ShardAddress, OutboxMessage)>,
    notifications: Vec<Notification>,
}

/// Runs one request on `tables`. Gives its reply, and the notifications to send once the changes are committed.
///
/// Read `now` after the transaction has begun, so that time does not run backwards from one write to the next.
pub fn apply<T>(
    tables: &mut dyn Tables,
    now: Timestamp,
    request: impl FnOnce(&mut Transaction) -> Result<T>,
) -> Result<(T, Vec<Notification>)> {
    let (waits, local_ends, outgoing, notifications) = Default::default();
    let mut tx = Transaction { tables, now, waits, local_ends, is_spool: false, outgoing, notifications };
    let reply = request(&mut tx)?;
    tx.save_outgoing()?;
    tx.waits.save(tx.tables)?;
    Ok((reply, tx.notifications))
}

impl Transaction<'_> {
    pub(super) fn notify(&mut self, notification: Notification) {
        if !self.notifications.contains(&notification) {
            self.notifications.push(notification);
        }
    }

    /// Adds a message to the outbox.
    pub(super) fn post(&mut self, to: ShardAddress, message: OutboxMessage) {
        self.outgoing.push((to, message));
    }

    fn save_outgoing(&mut self) -> Result<()> {
        if self.outgoing.is_empty() {
            return Ok(());
        }
        let mut counter: OutboxCounter = self.singleton()?;
        // Numbers follow the clock, so that they still rise after a power loss has undone the latest messages.
        counter.last_number = counter.last_number.max(self.now.0 * 1000);
        let rows = std::mem::take(&mut self.outgoing).into_iter().map(|(to, message)| {
            counter.last_number += 1;
            ((to.text().into(), counter.last_number), Some(OutboxRow { message: encode_record(&message).into() }))
        });
        self.write_all(rows.collect())?;
        self.notify(Notification::Outbox);
        self.write((), counter)
    }

    pub(super) fn read<R: Row>(&mut self, key: R::Key) -> Result<Option<R>> {
        Ok(self.read_all(&[key])?.pop().flatten())
    }

    pub(super) fn read_all<R: Row>(&mut self, keys: &[R::Key]) -> Result<Vec<Option<R>>> {
        if keys.is_empty() { Ok(Vec::new()) } else { R::table(self.tables).load(keys) }
    }

    /// The row of a table that has exactly one.
    pub(super) fn singleton<R: Row<Key = ()>>(&mut self) -> Result<R> {
        self.read(())?.ok_or_else(|| Error::Unreadable("the store is damaged: the shard's own row is gone".into()))
    }

    pub(super) fn scan<R: Row>(&mut self, scan: Scan<R::Key>) -> Result<Vec<(R::Key, R)>> {
        R::table(self.tables).scan(&scan)
    }

    pub(super) fn write<R: Row>(&mut self, key: R::Key, row: R) -> Result<()> {
        self.write_all(vec![(key, Some(row))])
    }

    pub(super) fn write_all<R: Row>(&mut self, changes: Vec<(R::Key, Option<R>)>) -> Result<()> {
        if changes.is_empty() { Ok(()) } else { R::table(self.tables).write(changes) }
    }

    pub(super) fn delete_all<R: Row>(&mut self, keys: impl IntoIterator<Item = R::Key>) -> Result<()> {
        self.write_all::<R>(keys.into_iter().map(|key| (key, None)).collect())
    }

    pub(super) fn new_key(&mut self, table: Keyed) -> Result<i64> {
        let key = self.tables.new_keys(table, 1)?.pop();
        key.ok_or_else(|| Error::Unavailable(format!("the store gave no key for a row of {table:?}")))
    }
}
