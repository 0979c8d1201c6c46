//! The requests of pools: the exchange, and the two ways to find jobs again after a fault.

use std::collections::BTreeMap;

use super::leases::LeaseState;
use super::queue::QueueTransaction;
use super::{HolderRow, JobQuery, JobRow, Keyed, QueueKey, Substate, Transaction};
use crate::cluster::MemberId;
use crate::job::{JobId, Queue};
use crate::store::request::{Claim, Exchange, ExchangeReply, Holder, Settlement};
use crate::{Error, Result};

impl Transaction<'_> {
    pub fn exchange(&mut self, request: &Exchange) -> Result<ExchangeReply> {
        self.change_queue(&request.queue, |queue| queue.exchange(request))
    }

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

impl QueueTransaction<'_, '_> {
    fn exchange(&mut self, request: &Exchange) -> Result<ExchangeReply> {
        let (holder, member_holders) = self.register_request(&request.holder, request.sequence)?;
        let settled = self.settle_all(&member_holders, &request.settlements)?;
        // Jobs that were already due join their groups ahead of the follow-ups.
        self.promote_due()?;
        self.store_follow_ups(&settled.follow_ups)?;
        let claim = match &request.leader {
            Some(leader) if !self.tx.passes_leader_fence(leader)? => &Claim::Nothing,
            _ => &request.claim,
        };
        let reply = self.claim(holder, claim, &request.holder.partition, request.rate_period)?;
        self.add_planning_hints(ExchangeReply { refused: settled.refused, conflicted: settled.conflicted, ..reply })
    }

    /// Records a request's sequence number. Refuses it if its sender has lost its lease, or a later one has come first.
    ///
    /// Gives the holder's number, and those of all pools of the same member on this queue.
    fn register_request(&mut self, Holder { member, partition }: &Holder, sequence: u64) -> Result<(i64, Vec<i64>)> {
        if self.tx.lease_state(member)? != LeaseState::Unrevoked {
            return Err(Error::Revoked);
        }
        let holders = self.tx.holders(member, Some(self.key))?;
        let (own, sequence) = ((member.clone(), self.key, partition.to_string()), sequence.min(i64::MAX as u64) as i64);
        let key = match holders.iter().find(|(key, _)| *key == own) {
            Some((_, holder)) if holder.sequence >= sequence => return Err(Error::Stale),
            Some((_, holder)) => holder.key,
            None => self.tx.new_key(Keyed::Holders)?,
        };
        self.tx.write(own, HolderRow { key, sequence })?;
        Ok((key, holders.into_iter().map(|(_, holder)| holder.key).collect()))
    }

    /// Adds what a pool needs to plan its next request.
    fn add_planning_hints(&mut self, reply: ExchangeReply) -> Result<ExchangeReply> {
        let [scheduled, retrying, exclusive, cancel_requested] = self.select([
            self.query(Substate::Scheduled, 1),
            self.query(Substate::Retrying, 1),
            self.query(Substate::Exclusive, 1),
            self.query(Substate::CancelRequested, usize::MAX),
        ])?;
        let due = scheduled.iter().chain(&retrying).filter_map(|job| job.position.at).min();
        let next_due = due.map(|due| due - self.tx.now);
        Ok(ExchangeReply {
            next_due,
            first_exclusive: ids(exclusive).pop(),
            cancel_requested: ids(cancel_requested),
            ..reply
        })
    }
}

fn ids(jobs: Vec<JobRow>) -> Vec<JobId> {
    jobs.into_iter().map(|job| job.id).collect()
}
