//! [`Feed`]: the ring of events.

use std::time::Duration;

use tokio::sync::broadcast;

use super::tx::{Tx, value};
use super::{Sqlite, fault};
use crate::cluster::Event;
use crate::store::codec::{decode_document, encode_document};
use crate::store::feed::EVENT_BATCHES;
use crate::store::{BATCH_BYTES, EventCursor, Feed, Result, Signal};

#[async_trait::async_trait]
impl Feed for Sqlite {
    fn signals(&self) -> broadcast::Receiver<Signal> {
        self.signals.subscribe()
    }

    async fn listen(&self, period: Duration) -> Result<EventCursor> {
        self.writer.write(self.durability, move |tx| listen(tx, period)).await
    }

    async fn publish(&self, events: &[Event]) -> Result<()> {
        let batch = encode_document(&events);
        self.writer.write(self.durability, move |tx| publish(tx, &batch)).await
    }

    async fn events(&self, after: EventCursor) -> Result<Vec<(EventCursor, Vec<Event>)>> {
        self.reader.read(move |tx| events(tx, after)).await
    }
}

pub(super) fn is_listened_to(tx: &Tx) -> fault::Result<bool> {
    tx.exists("SELECT 1 FROM shard WHERE listened_until > ?", [tx.now.0])
}

fn listen(tx: &Tx, period: Duration) -> fault::Result<EventCursor> {
    if !is_listened_to(tx)? {
        tx.signal(Signal::Cluster);
    }
    tx.run("UPDATE shard SET listened_until = max(listened_until, ?)", [(tx.now + period).0])?;
    let end: i64 = tx.one("SELECT coalesce(max(cursor), 0) FROM events", [], value)?;
    Ok(EventCursor(end.cast_unsigned()))
}

fn publish(tx: &Tx, batch: &[u8]) -> fault::Result<()> {
    let cursor = tx.insert("INSERT INTO events (batch) VALUES (?)", [batch])?;
    tx.run("DELETE FROM events WHERE cursor <= ? - ?", (cursor, EVENT_BATCHES as i64))?;
    tx.signal(Signal::Events);
    Ok(())
}

fn events(tx: &Tx, after: EventCursor) -> fault::Result<Vec<(EventCursor, Vec<Event>)>> {
    let (mut batches, mut bytes) = (Vec::new(), 0);
    let after = i64::try_from(after.0).unwrap_or(i64::MAX);
    tx.visit("SELECT cursor, batch FROM events WHERE cursor > ? ORDER BY cursor", [after], |row| {
        let (cursor, batch): (i64, Vec<u8>) = row.try_into()?;
        batches.push((EventCursor(cursor.cast_unsigned()), decode_document(&batch)?));
        bytes += batch.len();
        Ok(bytes < BATCH_BYTES)
    })?;
    Ok(batches)
}
