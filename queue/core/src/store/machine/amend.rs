//! Applies what operators do to jobs: cancel, delete and retry.

use super::queue::QueueTransaction;
use super::{JobRow, Position, Substate, Transaction};
use crate::Result;
use crate::job::{AttemptCounts, JobId, Queue, State};
use crate::store::request::Amendment;

impl Transaction<'_> {
    pub fn amend(&mut self, queue: &Queue, amendments: &[(JobId, Amendment)]) -> Result<Vec<Option<State>>> {
        self.change_queue(queue, |queue| {
            queue.preload_jobs(amendments.iter().map(|(id, _)| id))?;
            queue.preload_tails(amendments.iter().filter_map(|(_, amendment)| match amendment {
                Amendment::Retry { group, .. } => group.as_ref(),
                _ => None,
            }))?;
            let mut states = Vec::with_capacity(amendments.len());
            for (id, amendment) in amendments {
                let job = queue.find(id)?;
                states.push(job.as_ref().map(|job| job.position.state()));
                if let Some(job) = job.filter(|job| amendment.applies_to(job.position.state())) {
                    queue.amend(job, amendment)?;
                }
            }
            queue.process_ended_jobs()?;
            Ok(states)
        })
    }

    /// Deletes jobs in any state, even running ones. A spool does so once it has forwarded them.
    pub fn delete_jobs(&mut self, queue: &Queue, ids: &[JobId]) -> Result<()> {
        self.change_queue(queue, |queue| {
            queue.preload_jobs(ids.iter())?;
            ids.iter().try_for_each(|id| queue.find(id)?.map_or(Ok(()), |job| queue.delete(job)))?;
            queue.process_ended_jobs()
        })
    }
}

impl QueueTransaction<'_, '_> {
    fn amend(&mut self, mut job: JobRow, amendment: &Amendment) -> Result<()> {
        match (amendment, job.position.state()) {
            (Amendment::Cancel, State::Running) => {
                let position = Position { substate: Substate::CancelRequested, ..job.position };
                self.move_to(job, position, None);
            }
            (Amendment::Cancel, _) => {
                self.leave_group(&mut job)?;
                self.end(job, Substate::Cancelled, self.tx.now, None);
            }
            (Amendment::Delete, _) => self.delete(job)?,
            (Amendment::MakeDue, _) | (Amendment::Retry { .. }, State::Retrying) => self.make_due(job),
            (Amendment::Retry { class, group }, _) => {
                let group = if job.in_group { job.group } else { group.clone() };
                self.make_ready(JobRow { class: *class, group, counts: AttemptCounts::default(), ..job }, None)?;
            }
        }
        Ok(())
    }

    /// A job that is due already keeps its turn.
    fn make_due(&mut self, job: JobRow) {
        if job.position.at > Some(self.tx.now) {
            let position = Position::timed(Substate::Retrying, self.tx.now, self.next_order());
            self.move_to(job, position, None);
        }
    }
}
