//! The exchange: one request that settles what a pool has finished, and claims more.

use super::claim::EncodedReply;
use super::job_row::ids;
use super::leases::LeaseState;
use super::queue::QueueTransaction;
use super::settle::Settled;
use super::{HolderRow, Keyed, Substate, Transaction};
use crate::store::request::{Claim, Exchange, ExchangeReply, Holder};
use crate::{Error, Result};

impl Transaction<'_> {
    pub fn exchange(&mut self, request: &Exchange) -> Result<ExchangeReply> {
        self.exchange_encoded(request).map(EncodedReply::decode)
    }

    pub(in crate::store) fn exchange_encoded(&mut self, request: &Exchange) -> Result<EncodedReply> {
        self.change_queue(&request.queue, |queue| queue.exchange(request))
    }
}

impl QueueTransaction<'_, '_> {
    fn exchange(&mut self, request: &Exchange) -> Result<EncodedReply> {
        let (holder, member_holders) = self.register_request(&request.holder, request.sequence)?;
        self.set_per_tenant(request.per_tenant);
        let settled = self.settle_all(&member_holders, &request.settlements)?;
        // Jobs that were already due join their groups ahead of the follow-ups.
        self.promote_due()?;
        self.store_follow_ups(&settled.follow_ups)?;
        self.wake_tenants()?;
        let claim = match &request.leader {
            Some(leader) if !self.tx.passes_leader_fence(leader)? => &Claim::Nothing,
            _ => &request.claim,
        };
        let mut encoded = self.claim(holder, claim, request)?;
        let Settled { refused, conflicted, deferred, .. } = settled;
        encoded.reply = self.add_planning_hints(ExchangeReply { refused, conflicted, deferred, ..encoded.reply })?;
        Ok(encoded)
    }

    /// Records a request's sequence number. Refuses it if its sender has lost its lease, or a later one has come first.
    ///
    /// Gives the holder's number, and those of all pools of the same member on this queue.
    pub(super) fn register_request(
        &mut self,
        Holder { member, partition }: &Holder,
        sequence: u64,
    ) -> Result<(i64, Vec<i64>)> {
        if self.tx.lease_state(member)? != LeaseState::Unrevoked {
            return Err(Error::Revoked);
        }
        let holders = self.tx.holders(member, Some(self.name))?;
        let (own, sequence) =
            ((member.clone(), self.name.to_string(), partition.to_string()), sequence.min(i64::MAX as u64) as i64);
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
        self.place_tenants()?;
        let [scheduled, retrying, waiting, exclusive, cancel_requested] = self.select([
            self.query(Substate::Scheduled, 1),
            self.query(Substate::Retrying, 1),
            self.query(Substate::Waiting, 1),
            self.query(Substate::Exclusive, 1),
            self.query(Substate::CancelRequested, usize::MAX),
        ])?;
        let due = scheduled
            .iter()
            .chain(&retrying)
            .chain(&waiting)
            .filter_map(|job| job.position.at)
            .chain(self.next_wake()?)
            .min();
        let next_due = due.map(|due| due - self.tx.now);
        Ok(ExchangeReply {
            next_due,
            parked_version: if self.count(Substate::Parked) > 0 { self.parked_version } else { 0 },
            finished: self.count(Substate::Succeeded) + self.count(Substate::Cancelled),
            dead: self.count(Substate::Dead),
            first_exclusive: self.first_unpaused_exclusive(exclusive)?,
            cancel_requested: ids(cancel_requested),
            ..reply
        })
    }
}
