//! Tracks the jobs that one pool holds in one queue, although replies get lost and requests arrive late.
//!
//! Each request has a higher sequence number than the last. When an exchange fails, the pool cannot know whether the
//! store applied it. So its next request is a resync, which asks what the store holds for this pool. That request's
//! number also makes the store refuse the failed exchange, should it arrive later.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use foldhash::HashMap;
use thallo_core::cluster::Event;
use thallo_core::job::{Job, JobId};
use thallo_core::store::{ExchangeReply, MAX_REQUEST_JOBS, Settlement, Transition, split_into_requests};
use thallo_core::time::Timestamp;

use super::PendingSettlement;
use super::deferred::DeferredSettlements;
use crate::capability::HotKeyLock;
use crate::decide;

#[derive(Default)]
pub(super) struct InFlightJobs {
    last_sequence: u64,
    last_claim: u64,
    /// The jobs that the workers have, each with the number of its claim and its `settle_order`.
    assigned: HashMap<JobId, (u64, i64)>,
    unsent: VecDeque<PendingSettlement>,
    /// The rest of each outcome whose settlement is on its way, in the same order.
    sent: Vec<(Option<Box<Event>>, Option<HotKeyLock>)>,
    deferred: DeferredSettlements,
    /// The weight of the settlements in `unsent`, `sent` and `deferred`.
    bytes: usize,
    /// Jobs that were claimed by a request whose reply never came. They are released, but first their records must be
    /// loaded, since those give the priority class that each goes back to.
    unexpected: Vec<JobId>,
    needs_resync: bool,
}

/// What a resync has shown.
pub(super) struct Resynced {
    /// The claims of assigned jobs that the store no longer holds for this pool.
    pub lost_claims: HashSet<u64>,
    /// The events of the settlements that the store did apply.
    pub events: Vec<Event>,
}

impl InFlightJobs {
    pub fn next_sequence(&mut self) -> u64 {
        self.last_sequence += 1;
        self.last_sequence
    }

    /// Whether no job is with the workers or waits to be settled.
    pub fn is_empty(&self) -> bool {
        let unsettled = self.unsent.len() + self.sent.len() + self.deferred.waiting();
        self.assigned.is_empty() && unsettled == 0 && self.unexpected.is_empty()
    }

    /// How many settlements have yet to be sent for the first time, at least.
    pub fn backlog(&self) -> usize {
        (self.unsent.len() + self.deferred.waiting()).saturating_sub(self.deferred.count())
    }

    /// It leaves out the deferred settlements.
    pub fn unsettled_bytes(&self) -> usize {
        self.bytes - self.deferred.bytes()
    }

    pub fn deferred(&self) -> &DeferredSettlements {
        &self.deferred
    }

    /// Queues the deferred settlements again, if their time has come.
    pub fn resume_deferred(&mut self, now: Duration) {
        self.unsent.extend(self.deferred.take_due(now));
    }

    pub fn unsent(&self) -> usize {
        self.unsent.len()
    }

    pub fn needs_resync(&self) -> bool {
        self.needs_resync
    }

    pub fn request_resync(&mut self) {
        self.needs_resync = true;
    }

    /// Records that a job goes to the workers. Gives the number of this claim of it.
    pub fn assign(&mut self, id: JobId, settle_order: i64) -> u64 {
        self.last_claim += 1;
        self.assigned.insert(id, (self.last_claim, settle_order));
        self.last_claim
    }

    pub fn claim_of(&self, id: &JobId) -> Option<u64> {
        self.assigned.get(id).map(|(claim, _)| *claim)
    }

    /// Queues the outcome of an assigned job. If that claim was lost meanwhile, it drops the outcome and gives false.
    pub fn finish(&mut self, claim: u64, pending: PendingSettlement) -> bool {
        match self.assigned.remove_entry(&pending.settlement.id) {
            Some((_, (current, settle_order))) if current == claim => {
                self.add_pending(PendingSettlement { settle_order, ..pending });
                return true;
            }
            Some((id, later)) => _ = self.assigned.insert(id, later),
            None => {}
        }
        false
    }

    /// Queues the outcome of a job that was never assigned.
    pub fn add_pending(&mut self, pending: PendingSettlement) {
        self.bytes += pending.settlement.weight();
        self.unsent.push_back(pending);
    }

    /// The settlements for the next exchange.
    pub fn take_settlements(&mut self) -> Vec<Settlement> {
        let unsent = std::iter::from_fn(|| self.unsent.pop_front());
        let mut batch = split_into_requests(unsent, |pending| pending.settlement.weight()).next().unwrap_or_default();
        // The order of successes with no effects means nothing, so the store gets them as suits it best.
        let is_plain =
            |it: &PendingSettlement| it.settlement.transition == Transition::Succeed && it.settlement.effects.is_none();
        for successes in batch.chunk_by_mut(|one, next| is_plain(one) && is_plain(next)) {
            successes.sort_by_key(|pending| pending.settle_order);
        }
        let settlements;
        (settlements, self.sent) = batch.into_iter().map(|it| (it.settlement, (it.event, it.hot_key))).unzip();
        settlements
    }

    /// The store has answered the exchange that carried `settlements`. Gives the events of those that it applied.
    pub fn settled(&mut self, now: Duration, settlements: &[Settlement], reply: &ExchangeReply) -> Vec<Event> {
        let not_applied: HashSet<_> = reply.refused.iter().chain(&reply.conflicted).collect();
        let deferred: HashSet<_> = reply.deferred.iter().collect();
        let mut events = Vec::new();
        for ((event, _hot_key), settlement) in self.sent.drain(..).zip(settlements) {
            if deferred.contains(&settlement.id) {
                // The lock on a hot key is given up, since the job that has the reservation may be waiting for it.
                self.deferred.add(now, PendingSettlement { event, ..settlement.clone().into() });
            } else {
                self.bytes -= settlement.weight();
                self.deferred.forget(&settlement.id);
                events.extend(event.filter(|_| !not_applied.contains(&settlement.id)).map(|event| *event));
            }
        }
        events
    }

    /// The exchange that carried `settlements` has failed, so they may or may not have been applied.
    pub fn exchange_failed(&mut self, settlements: Vec<Settlement>) {
        for (settlement, (event, hot_key)) in settlements.into_iter().zip(self.sent.drain(..)).rev() {
            self.unsent.push_front(PendingSettlement { event, hot_key, ..settlement.into() });
        }
        self.needs_resync = true;
    }

    /// Adopts the store's list of the jobs that this pool holds.
    ///
    /// A settlement whose job is still held is sent again. It may have been applied after all, and the job claimed anew
    /// by the same exchange. Applying it twice then does no harm, since it sets the job's counts and does not add to them.
    pub fn resync(&mut self, held: Vec<JobId>) -> Resynced {
        self.resume_deferred(Duration::MAX);
        let mut unexpected: HashSet<&JobId> = held.iter().collect();
        let (unsent, applied): (_, VecDeque<_>) =
            self.unsent.drain(..).partition(|pending| unexpected.remove(&pending.settlement.id));
        self.unsent = unsent;
        self.bytes -= applied.iter().map(|pending| pending.settlement.weight()).sum::<usize>();
        applied.iter().for_each(|pending| self.deferred.forget(&pending.settlement.id));
        let lost_claims =
            self.assigned.extract_if(|id, _| !unexpected.remove(id)).map(|(_, (claim, _))| claim).collect();
        self.unexpected = held.iter().filter(|id| unexpected.contains(id)).cloned().collect();
        self.needs_resync = false;
        Resynced { lost_claims, events: applied.into_iter().filter_map(|pending| Some(*pending.event?)).collect() }
    }

    /// The next unexpected jobs whose records are to be loaded.
    pub fn unexpected(&self) -> &[JobId] {
        &self.unexpected[..self.unexpected.len().min(MAX_REQUEST_JOBS)]
    }

    /// Releases the first unexpected jobs, one for each of `records`. A record is `None` if the job is gone.
    pub fn release_unexpected(&mut self, records: Vec<Option<Job>>, at: Timestamp) {
        let ids: Vec<_> = self.unexpected.drain(..records.len().min(self.unexpected.len())).collect();
        for (id, record) in ids.into_iter().zip(records) {
            self.add_pending(match record {
                Some(job) => decide::release(id, &job.spec.options, job.counts, at).into(),
                None => Settlement::new(id, Transition::Release, at).into(),
            });
        }
    }

    /// Forgets every job, because the lease is gone. Claims keep their count, so that no old ticket matches a new claim.
    pub fn clear(&mut self) {
        *self = Self { last_claim: self.last_claim, ..Self::default() };
    }
}
