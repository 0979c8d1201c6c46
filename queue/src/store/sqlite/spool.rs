//! An embedded store that serves as a spool: its jobs are read in the order of their arrival.

use std::path::PathBuf;

use super::line::{Line, Record};
use super::queue::QueueTx;
use super::tx::{Tx, name, value};
use super::{Sqlite, fault};
use crate::job::{NewJob, Queue, Start};
use crate::store::{BATCH_BYTES, IfMissing, Result, Store};
use crate::time::Timestamp;

/// About what a job takes in the file beside its payload and headers.
const OVERHEAD: usize = 200;

pub(crate) struct SpoolFile(Sqlite);

impl SpoolFile {
    /// Each write is synced: after a power loss, a deleted job must not come back once its mark is gone.
    pub async fn open(path: PathBuf, if_missing: IfMissing) -> Result<Self> {
        Sqlite::open(path, true, if_missing).await.map(Self)
    }

    pub fn store(&self) -> &dyn Store {
        &self.0
    }

    /// The first jobs that have not ended. A follow-up stays, since a job here may be waiting for it.
    pub async fn oldest(&self, most: usize) -> Result<Vec<NewJob>> {
        self.0.reader.read(move |tx| oldest(tx, most)).await
    }

    /// About how many bytes would be in use with `jobs` added.
    pub async fn size_with(&self, jobs: &[NewJob]) -> Result<u64> {
        let sql = "SELECT (page_count - freelist_count) * page_size
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        let used: i64 = self.0.reader.read(move |tx| tx.one(sql, [], value)).await?;
        Ok(used.unsigned_abs() + jobs.iter().map(|job| job.spec.weight() + OVERHEAD).sum::<usize>() as u64)
    }

    /// Deletes jobs, also those that a dead node holds.
    pub async fn remove(&self, queue: &Queue, jobs: &[NewJob]) -> Result<()> {
        let ids: Vec<_> = jobs.iter().map(|job| job.id.clone()).collect();
        let remove = move |queue: &mut QueueTx| {
            ids.iter().try_for_each(|id| queue.find(id)?.map_or(Ok(()), |entry| queue.delete(entry)))
        };
        self.0.change_queue(queue, remove).await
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
