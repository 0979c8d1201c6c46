//! Counts the ends of a parent's follow-ups, and releases its `then` job when all have ended.

use super::queue::QueueTransaction;
use super::{JobKey, Scan, Transaction, WaitRow};
use crate::Result;
use crate::job::{Ends, JobId};
use crate::store::request::{End, OutboxMessage, ShardAddress, Wait, WaitLink};

impl QueueTransaction<'_, '_> {
    /// Reports how each of `jobs` ended, if a `then` job waits for it.
    pub(super) fn report_ends(&mut self, jobs: &[JobKey], ends: &[End]) -> Result<()> {
        let links: Vec<Option<WaitLink>> = self.tx.read_all(jobs)?;
        self.tx.waits.preload(self.tx.tables, links.iter().flatten().map(|link| link.wait.clone()))?;
        for ((job, end), link) in jobs.iter().zip(ends).zip(links) {
            // Only a job's first end counts. An operator may retry it, and end it again, within one request.
            if let Some(link) = link.filter(|_| !self.wait_links.has_changed(job)) {
                self.wait_links.set(*job, None);
                self.tx.report_end(&link, *end)?;
            }
        }
        Ok(())
    }
}

impl Transaction<'_> {
    pub fn has_open_waits(&mut self) -> Result<bool> {
        Ok(!self.scan::<WaitRow>(Scan { max_rows: 1, ..Scan::of(..) })?.is_empty())
    }

    pub(super) fn start_wait(&mut self, Wait { key, count, then_queue, then_id }: &Wait) {
        let (then_queue, then_id, remaining) = (then_queue.clone(), then_id.clone(), *count as u32);
        let wait = WaitRow { then_queue, then_id, remaining, succeeded: 0, dead: 0, cancelled: 0, duplicates: 0 };
        self.save_wait(key, wait);
    }

    /// Counts a follow-up's end if its wait is on this shard, and otherwise posts it to the shard that has the wait.
    pub(super) fn report_end(&mut self, WaitLink { wait, home }: &WaitLink, end: End) -> Result<()> {
        if !self.count_end(wait, end)? {
            self.post(home.clone(), OutboxMessage::Ended { wait: wait.clone(), end });
        }
        Ok(())
    }

    /// Says whether this shard has the wait.
    pub(super) fn count_end(&mut self, key: &JobId, end: End) -> Result<bool> {
        let Some(mut wait) = self.waits.get(self.tables, key)? else { return Ok(false) };
        wait.remaining = wait.remaining.saturating_sub(1);
        *match end {
            End::Succeeded => &mut wait.succeeded,
            End::Dead => &mut wait.dead,
            End::Cancelled => &mut wait.cancelled,
            End::Duplicate => &mut wait.duplicates,
        } += 1;
        self.save_wait(key, wait);
        Ok(true)
    }

    /// Keeps a wait that has follow-ups left. Any other is deleted, and the release of its `then` job is posted.
    fn save_wait(&mut self, key: &JobId, wait: WaitRow) {
        if wait.remaining > 0 {
            return self.waits.set(key.clone(), Some(wait));
        }
        self.waits.set(key.clone(), None);
        let [succeeded, dead, cancelled, duplicates] =
            [wait.succeeded, wait.dead, wait.cancelled, wait.duplicates].map(u64::from);
        let ends = Ends { succeeded, dead, cancelled, duplicates };
        self.post(ShardAddress(Some(wait.then_queue)), OutboxMessage::Release { id: wait.then_id, ends });
    }
}
