//! Keeps an index of the waiting jobs that have an expiry, for the whole shard. So a node finds them on time, whether or
//! not anybody serves their queues.

use super::queue::QueueTransaction;
use super::{ExpiryRow, JobRow, Scan, Substate, Transaction};
use crate::Result;
use crate::job::State;
use crate::store::request::{EXPIRY_HORIZON, ExpiredJobs, MAX_REQUEST_JOBS, Notification};
use crate::time::Timestamp;

impl Transaction<'_> {
    pub fn expired_jobs(&mut self) -> Result<ExpiredJobs> {
        let beyond = (Timestamp((self.now + EXPIRY_HORIZON).0 + 1), String::new());
        let mut expired = ExpiredJobs::default();
        for ((at, id), row) in self.scan::<ExpiryRow>(Scan { max_rows: MAX_REQUEST_JOBS + 1, ..Scan::of(..beyond) })? {
            if at > self.now || expired.jobs.len() == MAX_REQUEST_JOBS {
                expired.next = Some(at);
                break;
            }
            expired.jobs.push((row.queue, id.parse()?));
        }
        Ok(expired)
    }
}

impl QueueTransaction<'_, '_> {
    /// Follows a move of a job that may have an expiry. `None` stands for not being in the queue.
    pub(super) fn index_expiry(&mut self, job: &JobRow, from: Option<Substate>, to: Option<Substate>) {
        let Some(at) = job.flow.expires() else { return };
        let waits = |it: Option<Substate>| it.is_some_and(|it| !it.state().has_ended() && it.state() != State::Running);
        if waits(from) != waits(to) {
            self.expiries.set((at, job.id.to_string()), waits(to).then(|| ExpiryRow { queue: self.name.clone() }));
            if waits(to) && at <= self.tx.now + EXPIRY_HORIZON {
                self.tx.notify(Notification::Expiry);
            }
        }
    }

    /// Takes the expiry from a waiting job.
    pub(super) fn clear_expiry(&mut self, job: &mut JobRow) {
        self.index_expiry(job, Some(job.position.substate), None);
        job.flow.change(|flow| flow.expiry = None);
    }
}

/// Sets whether the expiry of a running job, if it has one, counts at its next start.
pub(super) fn suspend_expiry(job: &mut JobRow, is_suspended: bool) {
    if job.flow.expiry.is_some() {
        job.flow.change(|flow| flow.expiry.iter_mut().for_each(|expiry| expiry.is_suspended = is_suspended));
    }
}
