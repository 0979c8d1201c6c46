//! Applies what operators do to jobs: cancel, delete and retry. Nodes end expired jobs in the same way.

use bytes::Bytes;

use super::queue::QueueTransaction;
use super::{JobRow, Position, Substate, Transaction};
use crate::Result;
use crate::job::{AttemptCounts, JobId, Queue, State, workflow_steps};
use crate::store::codec::encode_history;
use crate::store::request::{Amended, Amendment};

impl Transaction<'_> {
    pub fn amend(&mut self, queue: &Queue, amendments: &[(JobId, Amendment)]) -> Result<Vec<Option<Amended>>> {
        self.change_queue(queue, |queue| {
            queue.preload_jobs(amendments.iter().map(|(id, _)| id))?;
            queue.preload_tails(amendments.iter().filter_map(|(_, amendment)| match amendment {
                Amendment::Retry { group, .. } => Some(&group.as_ref()?.name),
                _ => None,
            }))?;
            queue.preload_unique_keys(amendments.iter().filter_map(|(_, amendment)| match amendment {
                Amendment::Retry { unique, .. } | Amendment::Delete { unique } => unique.clone(),
                _ => None,
            }))?;
            queue.preload_tenants(amendments.iter().filter_map(|(_, amendment)| match amendment {
                Amendment::Retry { flow, .. } => flow.tenant.clone(),
                _ => None,
            }))?;
            let mut retried = Vec::new();
            let mut found = Vec::with_capacity(amendments.len());
            for (id, amendment) in amendments {
                let amended = queue.find(id)?.map(|job| queue.amend(job, amendment)).transpose()?;
                if let Amendment::Retry { caller, .. } = amendment
                    && let Some(Amended { was: State::Dead | State::Cancelled, key_holder: None }) = amended
                {
                    retried.push((id, caller));
                }
                found.push(amended);
            }
            queue.process_ended_jobs(&[])?;
            queue.resume_workflows(&retried)?;
            Ok(found)
        })
    }

    /// Deletes jobs in any state, even running ones. A spool does so once it has forwarded them.
    pub fn delete_jobs(&mut self, queue: &Queue, ids: &[JobId]) -> Result<()> {
        self.change_queue(queue, |queue| {
            queue.preload_jobs(ids.iter())?;
            ids.iter().try_for_each(|id| queue.find(id)?.map_or(Ok(()), |job| queue.delete(job)))?;
            queue.process_ended_jobs(&[])
        })
    }
}

impl QueueTransaction<'_, '_> {
    fn amend(&mut self, mut job: JobRow, amendment: &Amendment) -> Result<Amended> {
        let was = job.position.state();
        match (amendment, was) {
            _ if !amendment.applies_to(was) => {}
            (Amendment::Cancel, State::Running) => {
                let position = Position { substate: Substate::CancelRequested, ..job.position };
                self.move_to(job, position, None)?;
            }
            (Amendment::Cancel, _) => self.cancel(job, None)?,
            (Amendment::Expire(history), _) => {
                if job.flow.expires().is_some_and(|expires| expires <= self.tx.now) {
                    self.cancel(job, history.as_deref().map(|history| encode_history(history).into()))?;
                }
            }
            (Amendment::Delete { unique }, _) => {
                unique.iter().try_for_each(|claim| self.forget_unique_key(&job.id, claim))?;
                self.delete(job)?;
            }
            (Amendment::MakeDue, _) => self.make_due(job)?,
            (Amendment::Retry { .. }, State::Retrying) => {
                self.clear_expiry(&mut job);
                self.jobs.update(job.clone(), None);
                self.make_due(job)?;
            }
            (Amendment::Retry { class, group, unique, flow, caller: _ }, _) => {
                if let Some(claim) = unique {
                    if let Some((_, holder)) = self.live_key_holder(claim)? {
                        return Ok(Amended { was, key_holder: Some(holder.id) });
                    }
                    job.unique = Some(self.take_unique_key(&job.id, claim)?);
                }
                let group = if job.in_group { job.group } else { group.clone() };
                let (flow, counts) = (flow.clone().into(), AttemptCounts::default());
                self.make_ready(JobRow { class: *class, group, flow, counts, ..job }, None)?;
            }
        }
        Ok(Amended { was, key_holder: None })
    }

    /// For jobs that had ended and are retried, each with its caller: tells the callers, and those that are callers.
    fn resume_workflows(&mut self, retried: &[(&JobId, &Option<(Queue, JobId)>)]) -> Result<()> {
        let steps = [workflow_steps::awaited(), workflow_steps::operator_retries()];
        self.preload_addressees(retried.iter().map(|(id, _)| *id), &steps)?;
        for (id, caller) in retried {
            // A later amendment of the same request may have ended the job again.
            if let Some(job) = self.find(id)?.filter(|job| !job.position.state().has_ended()) {
                self.count_operator_retry(&job)?;
                caller.iter().for_each(|caller| self.wait_for_retried_child(&job, caller));
            }
        }
        Ok(())
    }

    fn cancel(&mut self, job: JobRow, history: Option<Bytes>) -> Result<()> {
        let position = Position::timed(Substate::Cancelled, self.tx.now, self.next_order());
        self.end(job, position, history)
    }

    /// A job that is due already keeps its turn.
    fn make_due(&mut self, job: JobRow) -> Result<()> {
        if job.position.at <= Some(self.tx.now) {
            return Ok(());
        }
        let position = Position::timed(Substate::Retrying, self.tx.now, self.next_order());
        self.move_to(job, position, None)
    }
}
