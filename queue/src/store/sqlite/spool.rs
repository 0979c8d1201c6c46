//! An embedded store that serves as a spool: its jobs are read in the order of their arrival.
//!
//! Beside a store's tables, it has one that names the destination of its jobs. A spool with no such table
//! takes the destination of whoever opens it first.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::enqueue::enqueue;
use super::line::{Line, Record};
use super::link::Durability;
use super::queue::QueueTx;
use super::tx::{Tx, name, value};
use super::{Sqlite, fault, file};
use crate::job::{NewJob, Queue, Start};
use crate::store::{BATCH_BYTES, Enqueue, Enqueued, Error, IfMissing, Result, Store};
use crate::time::Timestamp;

/// About what a job takes in the file beside its payload and headers.
const OVERHEAD: usize = 200;

/// A spool, as a sender to one destination sees it.
pub(crate) struct SpoolFile {
    store: Sqlite,
    sender: Arc<Sender>,
}

struct Sender {
    path: PathBuf,
    destination: String,
}

impl SpoolFile {
    /// Each write is synced: after a power loss, a deleted job must not come back once its mark is gone.
    /// With `redirect`, jobs that were kept for another destination become this one's.
    pub async fn open(path: PathBuf, if_missing: IfMissing, destination: String, redirect: bool) -> Result<Self> {
        let store = Sqlite::open(path.clone(), true, if_missing).await?;
        let file = Self { store, sender: Arc::new(Sender { path, destination }) };
        let sender = file.sender.clone();
        let create = move |tx: &Tx| {
            tx.run("CREATE TABLE IF NOT EXISTS spool (destination TEXT NOT NULL) STRICT", [])?;
            if redirect {
                tx.run("DELETE FROM spool", [])?;
            }
            sender.claim(tx)
        };
        file.store.writer.write(Durability::PowerLoss, create).await?;
        Ok(file)
    }

    pub fn exists(path: &Path) -> bool {
        file::is_store(path)
    }

    /// Whether a sender has used the store at `path` as its spool.
    pub async fn has_been_used(path: PathBuf) -> bool {
        let Ok(store) = Sqlite::open(path, true, IfMissing::Fail).await else { return false };
        let has_table = |tx: &Tx| tx.exists("SELECT 1 FROM sqlite_schema WHERE name = 'spool'", []);
        store.reader.read(has_table).await.unwrap_or(false)
    }

    pub fn store(&self) -> &dyn Store {
        &self.store
    }

    /// Whether there is no job to forward.
    pub async fn is_empty(&self) -> Result<bool> {
        Ok(self.store.reader.read(|tx| oldest(tx, 1)).await?.is_empty())
    }

    pub async fn add(&self, request: Enqueue) -> Result<Enqueued> {
        self.if_ours(move |tx| enqueue(tx, &request)).await
    }

    /// The first jobs that have not ended. A follow-up stays, since a job here may be waiting for it.
    pub async fn oldest(&self, most: usize) -> Result<Vec<NewJob>> {
        self.if_ours(move |tx| oldest(tx, most)).await
    }

    /// The check and the work are one transaction, since another sender may claim the spool whenever it is empty.
    async fn if_ours<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tx) -> fault::Result<T> + Send + 'static,
    ) -> Result<T> {
        let sender = self.sender.clone();
        self.store.accept(move |tx| sender.claim(tx).and_then(|()| work(tx))).await
    }

    /// About how many bytes would be in use with `jobs` added.
    pub async fn size_with(&self, jobs: &[NewJob]) -> Result<u64> {
        let sql = "SELECT (page_count - freelist_count) * page_size
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        let used: i64 = self.store.reader.read(move |tx| tx.one(sql, [], value)).await?;
        Ok(used.unsigned_abs() + jobs.iter().map(|job| job.spec.weight() + OVERHEAD).sum::<usize>() as u64)
    }

    /// Deletes jobs, also those that a dead node holds.
    pub async fn remove(&self, queue: &Queue, jobs: &[NewJob]) -> Result<()> {
        let ids: Vec<_> = jobs.iter().map(|job| job.id.clone()).collect();
        let remove = move |queue: &mut QueueTx| {
            ids.iter().try_for_each(|id| queue.find(id)?.map_or(Ok(()), |entry| queue.delete(entry)))
        };
        self.store.change_queue(queue, remove).await
    }
}

impl Sender {
    /// Records this sender's destination, unless the spool still holds jobs for another.
    fn claim(&self, tx: &Tx) -> fault::Result<()> {
        let (path, ours) = (self.path.display(), &self.destination);
        match tx.first::<String>("SELECT destination FROM spool", [], value)? {
            Some(recorded) if recorded == *ours => Ok(()),
            Some(recorded) if !oldest(tx, 1)?.is_empty() => Err(Error::Config(format!(
                "the spool {path} holds jobs for ({recorded}), and not for ({ours}). Give each destination a spool of \
                 its own. If that one has moved, `thallo relay --spool {path} --redirect` sends its jobs to this one"
            ))
            .into()),
            _ => tx.run("REPLACE INTO spool (rowid, destination) VALUES (1, ?)", [ours]).map(drop),
        }
    }
}

fn oldest(tx: &Tx, most: usize) -> fault::Result<Vec<NewJob>> {
    let (mut jobs, mut bytes) = (Vec::new(), 0);
    // The counts spare a walk over ended jobs.
    if !tx.exists("SELECT 1 FROM counts WHERE count > 0 AND state NOT IN ('succeeded', 'dead', 'cancelled')", [])? {
        return Ok(jobs);
    }
    let sql = "SELECT spec, trail, id, line, at FROM jobs JOIN specs USING (seq) WHERE line < ? ORDER BY seq";
    tx.visit(sql, [Line::Doomed], |row| {
        let (spec, _) = Record::read(row)?.decode()?;
        if spec.options.parent.is_none() {
            let due = row.get::<_, Option<i64>>(4)?.filter(|_| matches!(row.get(3), Ok(Line::Scheduled)));
            bytes += spec.weight();
            jobs.push(NewJob {
                id: name(row, 2)?,
                start: due.map_or(Start::Now, |due| Start::At(Timestamp(due))),
                spec,
            });
        }
        Ok(jobs.len() < most && bytes < BATCH_BYTES)
    })?;
    Ok(jobs)
}
