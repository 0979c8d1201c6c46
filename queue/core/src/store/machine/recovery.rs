//! Finds jobs again after a fault. A pool that has lost a reply asks which jobs it holds, with `resync`. When a node
//! dies, another lists its jobs with `orphaned`, and settles them with `recover`.

use std::collections::BTreeMap;

use super::job_row::ids;
use super::leases::LeaseState;
use super::{JobQuery, QueueKey, Substate, Transaction};
use crate::Result;
use crate::cluster::MemberId;
use crate::job::{JobId, Queue};
use crate::store::request::{Holder, Settlement};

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
            let ids = self.held_jobs(queue, holder.key)?;
            if !ids.is_empty()
                && let Some(name) = self.tables.queue_name(queue)?
            {
                orphaned.entry(name).or_default().extend(ids);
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
            let holders = queue.tx.holder_keys(member, queue.key)?;
            let without_effects: Vec<_> =
                settlements.iter().map(|settlement| Settlement { effects: None, ..settlement.clone() }).collect();
            Ok(queue.settle_all(&holders, &without_effects)?.refused)
        })
    }

    /// The numbers under which the pools of `member` hold jobs of `queue`.
    pub(super) fn holder_keys(&mut self, member: &MemberId, queue: QueueKey) -> Result<Vec<i64>> {
        Ok(self.holders(member, Some(queue))?.into_iter().map(|(_, holder)| holder.key).collect())
    }

    /// The jobs that a pool holds, in the order in which it claimed them.
    fn held_jobs(&mut self, queue: QueueKey, holder: i64) -> Result<Vec<JobId>> {
        let held = |substate| JobQuery::new(queue, substate, usize::MAX).ranked(holder..=holder);
        let found = self.tables.select_jobs(&[held(Substate::Running), held(Substate::CancelRequested)])?;
        let mut jobs: Vec<_> = found.into_iter().flatten().collect();
        jobs.sort_by_key(|job| job.position.sort_key);
        Ok(ids(jobs))
    }
}
