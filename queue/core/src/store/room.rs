//! Makes room in a store that is full, by deleting succeeded and cancelled jobs before their time. Dead jobs stay.

use std::time::Duration;

use tokio::time::Instant;

use super::{Retention, Store};
use crate::job::{Queue, State};
use crate::time::LONGEST;
use crate::{Error, Result};

/// The shortest time between two log lines about early deletions.
const MIN_LOG_PERIOD: Duration = Duration::from_secs(60);

impl Store {
    /// While the store is nearly full, deletes finished jobs.
    pub async fn keep_room(&self) -> Result<()> {
        while self.is_nearly_full().await? && self.make_room(Instant::now()).await? {}
        Ok(())
    }

    /// Sends a request that adds data. While the store has no room for it, finished jobs give way.
    pub(super) async fn making_room<T, F: Future<Output = Result<T>>>(&self, request: impl Fn() -> F) -> Result<T> {
        loop {
            let sent = Instant::now();
            match request().await {
                Err(Error::Full(_)) if self.make_room(sent).await? => {}
                Err(Error::Full(why)) => return Err(Error::Refused(why)),
                reply => return reply,
            }
        }
    }

    /// Deletes the older half of each queue's finished jobs, but none that somebody waits for. It does nothing if
    /// another caller has done so after `needed_at`. Says whether either has deleted any.
    async fn make_room(&self, needed_at: Instant) -> Result<bool> {
        let mut record = self.early_deletions.lock().await;
        if record.last_deleted > Some(needed_at) {
            return Ok(true);
        }
        let mut deleted = 0;
        for (queue, counts) in self.counts().await? {
            let finished = counts[State::Succeeded] + counts[State::Cancelled];
            let older = self.trim_to(&queue, finished, finished / 2).await?;
            // If callers wait for every job of the older half, nothing was deleted, so the newer half is tried too.
            deleted += if older > 0 { older } else { self.trim_to(&queue, finished, 0).await? };
        }
        if deleted == 0 {
            return Ok(false);
        }
        (record.last_deleted, record.unlogged) = (Some(Instant::now()), record.unlogged + deleted);
        if record.last_logged.is_none_or(|logged| logged.elapsed() >= MIN_LOG_PERIOD) {
            record.last_logged = record.last_deleted;
            tracing::warn!(
                deleted = std::mem::take(&mut record.unlogged),
                "the store is near the end of its disk or its `maxmemory`, so the oldest finished jobs are deleted \
                 ahead of `keep_finished`"
            );
        }
        Ok(true)
    }

    /// Keeps the newest `count` of the queue's `finished` jobs. Gives how many it deleted.
    async fn trim_to(&self, queue: &Queue, finished: u64, count: u64) -> Result<u64> {
        let (mut has_more, mut deleted) = (finished > count, 0);
        while has_more {
            let trimmed = self.trim(queue, Retention { count, age: LONGEST }, None).await?;
            (has_more, deleted) = (trimmed.has_more, deleted + trimmed.deleted_jobs);
        }
        Ok(deleted)
    }
}
