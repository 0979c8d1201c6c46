//! [`Outbox`].

use super::line::Line;
use super::queue::QueueTx;
use super::tx::{Tx, blob, value};
use super::{Sqlite, fault, waits};
use crate::job::{Ends, JobId, Trail};
use crate::store::codec::{decode_record, encode_record};
use crate::store::outbox::{Letter, PARCEL_BYTES};
use crate::store::{Address, BATCH, NEVER, Outbox, Parcel, Result, Signal};

#[async_trait::async_trait]
impl Outbox for Sqlite {
    async fn addresses(&self) -> Result<Vec<Address>> {
        let sql = "WITH RECURSIVE next (address) AS (
                       SELECT min(address) FROM outbox UNION ALL
                       SELECT (SELECT min(address) FROM outbox WHERE address > next.address)
                       FROM next WHERE address NOT NULL
                   ) SELECT address FROM next WHERE address NOT NULL";
        self.reader.read(|tx| tx.all(sql, [], |row| Ok(Address::parse(&value::<String>(row)?)?))).await
    }

    async fn outgoing(&self, to: &Address) -> Result<Parcel> {
        let to = to.clone();
        self.reader.read(move |tx| outgoing(tx, to)).await
    }

    async fn deliver(&self, parcel: &Parcel) -> Result<()> {
        let parcel = parcel.clone();
        // Another shard drops these letters next, and a power loss would not bring them back there.
        let is_own = self.reader.read(origin).await? == parcel.origin;
        let work = move |tx: &Tx| deliver(tx, &parcel);
        if is_own { self.writer.write(self.durability, work).await } else { self.accept(work).await }
    }

    async fn discard(&self, parcel: &Parcel) -> Result<()> {
        let (to, last) = (parcel.to.clone(), parcel.last());
        let sql = "DELETE FROM outbox WHERE address = ? AND number <= ?";
        self.writer.write(self.durability, move |tx| tx.run(sql, (to.text(), last)).map(drop)).await
    }
}

pub(super) fn post(tx: &Tx, to: &Address, letter: &Letter) -> fault::Result<()> {
    // From the clock, so that numbers rise even after a power loss that undid the latest.
    let number: i64 =
        tx.one("UPDATE shard SET posted = max(posted, ? * 1000) + 1 RETURNING posted", [tx.now.0], value)?;
    let mut record = Vec::new();
    encode_record(letter, &mut record);
    tx.run("INSERT INTO outbox VALUES (?, ?, ?)", (number, to.text(), record))?;
    tx.signal(Signal::Post);
    Ok(())
}

fn origin(tx: &Tx) -> fault::Result<String> {
    tx.one("SELECT origin FROM shard", [], value)
}

fn outgoing(tx: &Tx, to: Address) -> fault::Result<Parcel> {
    let (mut letters, mut bytes) = (Vec::new(), 0);
    tx.visit("SELECT number, letter FROM outbox WHERE address = ? ORDER BY number", [to.text()], |row| {
        let record = blob(row, 1)?.unwrap_or_default();
        bytes += record.len();
        letters.push((row.get(0)?, decode_record(record)?));
        Ok(bytes < PARCEL_BYTES && letters.len() < BATCH)
    })?;
    Ok(Parcel { origin: origin(tx)?, to, letters })
}

fn deliver(tx: &Tx, parcel: &Parcel) -> fault::Result<()> {
    let stream = (&parcel.origin, parcel.to.text());
    let had = tx.first("SELECT number FROM deliveries WHERE origin = ? AND address = ?", stream, value)?.unwrap_or(0);
    tx.run("REPLACE INTO deliveries VALUES (?, ?, ?)", (stream.0, stream.1, parcel.last().max(had)))?;
    let apply = |mut queue: Option<&mut QueueTx>| {
        for (_, letter) in parcel.letters.iter().filter(|(number, _)| *number > had) {
            match (letter, &mut queue) {
                (Letter::Ended { wait, end }, _) => _ = waits::count(tx, wait, *end)?,
                (Letter::Jobs(batch), Some(queue)) => queue.take_in(batch)?,
                (Letter::Release { id, ends }, Some(queue)) => release(queue, id, *ends)?,
                (_, None) => {}
            }
        }
        Ok(())
    };
    match &parcel.to.0 {
        Some(name) => QueueTx::change(tx, name, |queue| queue.promote_due().and_then(|()| apply(Some(queue)))),
        None => apply(None),
    }
}

fn release(queue: &mut QueueTx, id: &JobId, ends: Ends) -> fault::Result<()> {
    let waiting = queue.find(id)?.filter(|entry| entry.line == Line::Scheduled && entry.rank == NEVER.0);
    let Some(mut entry) = waiting else { return Ok(()) };
    encode_record(&Trail { awaited: Some(Box::new(ends)), ..Trail::default() }, entry.new_trail.insert(Vec::new()));
    queue.make_ready(entry)
}
