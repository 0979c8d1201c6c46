//! Deletes finished jobs that are past their retention, but keeps those that somebody is waiting for.

use std::time::Duration;

use super::queue::QueueTransaction;
use super::{Expiring, Substate, Transaction, Watch};
use crate::Result;
use crate::job::{JobId, Queue, State};
use crate::store::request::{MAX_REQUEST_JOBS, Retention};

impl Transaction<'_> {
    pub fn trim(&mut self, queue: &Queue, keep: Retention) -> Result<bool> {
        self.change_queue(queue, |queue| {
            let now = queue.tx.now;
            queue.tx.tables.delete_expired(Expiring::Watches, now, usize::MAX)?;
            let jobs = queue.delete_finished(keep)?;
            let unique_keys = queue.tx.tables.delete_expired(Expiring::UniqueKeys(queue.key), now, MAX_REQUEST_JOBS)?;
            Ok(jobs == MAX_REQUEST_JOBS || unique_keys == MAX_REQUEST_JOBS)
        })
    }

    pub fn watch(&mut self, id: &JobId, period: Duration) -> Result<()> {
        self.tables.delete_expired(Expiring::Watches, self.now, usize::MAX)?;
        let earlier = self.read::<Watch>(id.clone())?.map(|watch| watch.expires).unwrap_or_default();
        self.write(id.clone(), Watch { expires: earlier.max(self.now + period) })
    }

    /// Whether somebody is waiting for each of these jobs.
    pub(super) fn are_watched(&mut self, ids: &[JobId]) -> Result<Vec<bool>> {
        let watches: Vec<Option<Watch>> = self.read_all(ids)?;
        Ok(watches.into_iter().map(|watch| watch.is_some_and(|watch| watch.expires > self.now)).collect())
    }
}

impl QueueTransaction<'_, '_> {
    /// Deletes the oldest succeeded and cancelled jobs, as many as one request may. Gives how many it deleted.
    fn delete_finished(&mut self, keep: Retention) -> Result<usize> {
        let finished = (self.count(State::Succeeded) + self.count(State::Cancelled)).max(0) as u64;
        let mut excess = usize::try_from(finished.saturating_sub(keep.count)).unwrap_or(usize::MAX);
        let (mut deleted, mut seen) = (0, None);
        while deleted < MAX_REQUEST_JOBS {
            // First those past the count, whatever their age. Then those past the age.
            let room = MAX_REQUEST_JOBS - deleted;
            let (limit, latest) =
                if excess > 0 { (room.min(excess), i64::MAX) } else { (room, (self.tx.now - keep.age).0) };
            let oldest = |substate| self.query(substate, limit).ranked(i64::MIN..=latest).after(seen);
            let jobs = self.select_merged([oldest(Substate::Succeeded), oldest(Substate::Cancelled)], limit)?;
            let Some(last) = jobs.last() else { break };
            // A watched job counts as deleted, so that no newer job is deleted in its place.
            (seen, excess) = (Some(last.position.sort_key), excess.saturating_sub(jobs.len()));
            let ids: Vec<_> = jobs.iter().map(|job| job.id.clone()).collect();
            for (job, _) in jobs.iter().zip(self.tx.are_watched(&ids)?).filter(|(_, is_watched)| !is_watched) {
                self.remove(job);
                deleted += 1;
            }
        }
        Ok(deleted)
    }
}
