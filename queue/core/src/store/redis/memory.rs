//! Makes room in a Redis that is full, by deleting finished jobs before their time. Dead jobs stay.

use std::time::Duration;

use redis::{Cmd, FromRedisValue};
use tokio::time::Instant;

use super::link::DEADLINE;
use super::scripts::Script;
use super::shard::EarlyDeletions;
use super::{Redis, scripts};
use crate::Result;
use crate::job::{Counts, Queue, State};
use crate::store::Retention;
use crate::time::{LONGEST, millis};

/// The shortest time between two log lines about early deletions.
const MIN_LOG_PERIOD: Duration = Duration::from_secs(60);

impl Redis {
    /// Runs a script that adds data. While Redis has no room for it, each queue loses half of its finished jobs.
    pub(super) async fn run_making_room<T: FromRedisValue>(
        &self,
        script: &Script,
        (queue, own): (&str, &str),
        arguments: impl FnOnce(&mut Cmd) -> &mut Cmd,
    ) -> Result<T> {
        let mut command = script.command(&self.keys, queue, own);
        arguments(&mut command);
        loop {
            let sent = Instant::now();
            match self.link.try_send(&command, Some(script), DEADLINE).await {
                Err(failure) if failure.is_out_of_memory() && self.make_room(sent).await? => {}
                reply => return self.link.decode(reply),
            }
        }
    }

    /// If Redis is nearly full, deletes half of the queue's finished jobs. Says whether it deleted any.
    pub(super) async fn trim_if_nearly_full(&self, queue: &Queue) -> Result<bool> {
        if !self.link.health(DEADLINE).await?.is_nearly_full {
            return Ok(false);
        }
        let mut record = self.early_deletions.lock().await;
        let counts = Counts(self.run(&scripts::COUNTS, (queue, ""), |command| command).await?);
        self.halve(&[(queue.clone(), counts)], &mut record).await
    }

    /// Runs one step of trimming a queue's finished jobs. Gives whether there may be more to delete, and how many it
    /// deleted.
    pub(super) async fn trim_once(&self, queue: &Queue, keep: Retention) -> Result<(bool, u64)> {
        self.run(&scripts::TRIM, (queue, ""), |command| command.arg(keep.count).arg(millis(keep.age))).await
    }

    /// Deletes finished jobs for a request that was sent at `refused`, unless another caller has done so since. Says
    /// whether any were deleted.
    async fn make_room(&self, refused: Instant) -> Result<bool> {
        let mut record = self.early_deletions.lock().await;
        Ok(record.last_deleted > Some(refused) || self.halve(&self.counts().await?, &mut record).await?)
    }

    /// Deletes the older half of each queue's finished jobs, but none that somebody waits for.
    async fn halve(&self, queues: &[(Queue, Counts)], record: &mut EarlyDeletions) -> Result<bool> {
        let mut deleted = 0;
        for (queue, counts) in queues {
            let finished = counts[State::Succeeded] + counts[State::Cancelled];
            let older = self.trim_to(queue, finished, finished / 2).await?;
            // If callers wait for every job of the older half, nothing was deleted, so the newer half is tried too.
            deleted += if older > 0 { older } else { self.trim_to(queue, finished, 0).await? };
        }
        if deleted == 0 {
            return Ok(false);
        }
        self.link.forget_health().await;
        record.last_deleted = Some(Instant::now());
        record.unlogged += deleted;
        if record.last_logged.is_none_or(|logged| logged.elapsed() >= MIN_LOG_PERIOD) {
            record.last_logged = record.last_deleted;
            tracing::warn!(
                store = %self.name,
                deleted = std::mem::take(&mut record.unlogged),
                "Redis is near its `maxmemory`, so the oldest finished jobs are deleted ahead of `keep_finished`"
            );
        }
        Ok(true)
    }

    /// Keeps the newest `count` of the queue's `finished` jobs. Gives how many it deleted.
    async fn trim_to(&self, queue: &Queue, finished: u64, count: u64) -> Result<u64> {
        let (mut more, mut deleted) = (finished > count, 0);
        while more {
            let trimmed = self.trim_once(queue, Retention { count, age: LONGEST }).await?;
            (more, deleted) = (trimmed.0, deleted + trimmed.1);
        }
        Ok(deleted)
    }
}
