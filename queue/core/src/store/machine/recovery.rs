//! Finds jobs again after a fault. A pool that has lost a reply asks which jobs it holds, with `resync`. When a node
//! dies, another lists its jobs with `orphaned`, and settles them with `recover`.

use std::collections::BTreeMap;

use super::job_row::ids;
use super::leases::LeaseState;
use super::{JobQuery, JobRow, JobWrite, QueueKey, Substate, Transaction};
use crate::cluster::MemberId;
use crate::job::{JobId, Queue};
use crate::store::request::{Holder, Settlement};
use crate::{Error, Result};

impl Transaction<'_> {
    pub fn resync(&mut self, holder: &Holder, queue: &Queue, sequence: u64) -> Result<Vec<JobId>> {
        self.change_queue(queue, |queue| {
            let (holder, _) = queue.register_request(holder, sequence)?;
            queue.tx.held_jobs(queue.key, holder)
        })
    }

    pub fn orphaned(&mut self, member: &MemberId) -> Result<Vec<(Queue, Vec<JobId>)>> {
        if self.lease_state(member)? != LeaseState::Revoked {
            return Ok(Vec::new());
        }
        let mut orphaned = BTreeMap::<Queue, Vec<JobId>>::new();
        for ((_, queue, _), holder) in self.holders(member, None)? {
            let queue: Queue = queue.parse()?;
            let ids = self.queue_key(&queue)?.map_or(Ok(Vec::new()), |key| self.held_jobs(key, holder.key))?;
            if !ids.is_empty() {
                orphaned.entry(queue).or_default().extend(ids);
            }
        }
        Ok(orphaned.into_iter().collect())
    }

    /// Settles the jobs of a member whose lease is revoked. Gives the ids whose settlements it refused.
    pub fn recover(&mut self, member: &MemberId, queue: &Queue, settlements: &[Settlement]) -> Result<Vec<JobId>> {
        self.change_queue(queue, |queue| {
            if queue.tx.lease_state(member)? != LeaseState::Revoked {
                return Ok(settlements.iter().map(|settlement| settlement.id.clone()).collect());
            }
            let holders = queue.tx.holder_keys(member, queue.name)?;
            let without_effects: Vec<_> =
                settlements.iter().map(|settlement| Settlement { effects: None, ..settlement.clone() }).collect();
            Ok(queue.settle_all(&holders, &without_effects)?.refused)
        })
    }

    pub fn record_start(&mut self, member: &MemberId, queue: &Queue, id: &JobId) -> Result<()> {
        let job = self.held_job(member, queue, id)?;
        let row = JobRow { has_started: true, ..job };
        let write = JobWrite { row, is_new: false, spec: None, history: None, has_only_moved: false };
        self.tables.write_jobs(vec![write], Vec::new())
    }

    /// The job, if `member` holds it under a live lease. Otherwise it fails with `Revoked`.
    pub(super) fn held_job(&mut self, member: &MemberId, queue: &Queue, id: &JobId) -> Result<JobRow> {
        let key = self.queue_key(queue)?.ok_or(Error::Revoked)?;
        let (job, holders) = (self.find_job(id)?.ok_or(Error::Revoked)?, self.holder_keys(member, queue)?);
        let is_held = job.queue == key && job.position.holder().is_some_and(|holder| holders.contains(&holder));
        if is_held && self.lease_state(member)? == LeaseState::Unrevoked { Ok(job) } else { Err(Error::Revoked) }
    }

    /// The numbers under which the pools of `member` hold jobs of `queue`.
    pub(super) fn holder_keys(&mut self, member: &MemberId, queue: &Queue) -> Result<Vec<i64>> {
        Ok(self.holders(member, Some(queue))?.into_iter().map(|(_, holder)| holder.key).collect())
    }

    /// The jobs that a pool holds, in the order of their claims, and then of their enqueues.
    fn held_jobs(&mut self, queue: QueueKey, holder: i64) -> Result<Vec<JobId>> {
        let held = |substate| JobQuery::new(queue, substate, usize::MAX).ranked(holder..=holder);
        let found = self.tables.select_jobs(&[held(Substate::Running), held(Substate::CancelRequested)])?;
        let mut jobs: Vec<_> = found.into_iter().flatten().collect();
        jobs.sort_by_key(|job| (job.position.at, job.key));
        Ok(ids(jobs))
    }
}
