//! Consumes one queue on one shard for a pool. It has one request on its way at a time.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use thallo_core::cluster::{BarrierScope, Event, MemberId};
use thallo_core::job::{JobId, Queue, State, Task};
use thallo_core::store::{
    Claim, Exchange, ExchangeReply, Holder, MAX_REQUEST_JOBS, Settlement, StoredJob, TaskSet, Transition,
};

use super::in_flight::{InFlightJobs, Resynced};
use super::inputs::POLL_PERIOD;
use super::parked::ParkedJobs;
use super::settings::Settings;
use super::{Now, PendingSettlement, RequestKind, Shard, prefetch};
use crate::decide;

/// The pause after the first failed request. It doubles with each further failure.
const FIRST_BACKOFF: Duration = Duration::from_millis(10);
/// The pause after a claim that found nothing, although the queue is not empty.
const PAUSE_AFTER_EMPTY_CLAIM: Duration = Duration::from_millis(5);

pub(super) struct QueueConsumer {
    shard: Shard,
    queue: Queue,
    /// False once an operator has taken the queue from the partition.
    served: bool,
    paused: bool,
    /// The lease under which the jobs in flight are held.
    member: Option<MemberId>,
    in_flight: InFlightJobs,
    /// Set while a request is on its way, to the most jobs that it may claim.
    jobs_requested: Option<usize>,
    /// About how many of its jobs one worker takes at once, going by the last claim. It is 1 unless they join batches.
    jobs_per_slot: usize,
    /// A claim may find something.
    may_have_jobs: bool,
    /// An exchange may bring news even if it claims nothing: a cancelled job, or an exclusive one.
    may_have_news: bool,
    /// The lease may have run out for a while, and the store has not confirmed the jobs in flight since.
    unconfirmed: bool,
    poll_at: Duration,
    /// No request is sent before this uptime.
    retry_at: Option<Duration>,
    /// How many requests in a row have failed.
    failures: u32,
    first_exclusive: Option<ExclusiveJob>,
    parked: ParkedJobs,
    cancel_requested: HashSet<JobId>,
}

/// The first of a queue's ready jobs that need a barrier.
pub(super) struct ExclusiveJob {
    pub id: JobId,
    /// When the pool first saw it in that place. The job that has waited longest goes first.
    pub since: Duration,
    /// None until its record has been loaded.
    pub needs: Option<Needs>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Needs {
    Barrier(BarrierScope, Task),
    /// It will never run, since it is unreadable or kills nodes. So it is claimed with no barrier, only to be settled.
    Disposal,
}

/// What the consumer's owner asks about it.
impl QueueConsumer {
    pub fn new(shard: Shard, queue: Queue, member: Option<MemberId>) -> Self {
        Self {
            shard,
            queue,
            served: true,
            paused: false,
            member,
            in_flight: InFlightJobs::default(),
            jobs_requested: None,
            jobs_per_slot: 1,
            may_have_jobs: true,
            may_have_news: true,
            unconfirmed: false,
            poll_at: Duration::ZERO,
            retry_at: None,
            failures: 0,
            first_exclusive: None,
            parked: ParkedJobs::default(),
            cancel_requested: HashSet::new(),
        }
    }

    pub fn shard(&self) -> Shard {
        self.shard
    }

    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    pub fn member(&self) -> Option<&MemberId> {
        self.member.as_ref()
    }

    pub fn is_served(&self) -> bool {
        self.served
    }

    /// Whether its jobs may start.
    pub fn is_open(&self) -> bool {
        self.served && !self.paused && !self.in_flight.deferred().are_too_many()
    }

    /// Whether it holds no job, and none can be on its way.
    pub fn is_empty(&self) -> bool {
        self.in_flight.is_empty() && self.jobs_requested() == 0
    }

    /// Whether each of the pool's steps has to look at it. If not, it sends nothing until it is given a turn.
    pub fn is_active(&self) -> bool {
        // After a failure it gets no share of the workers until an exchange has succeeded, so it has to send one.
        let has_failed = self.failures > 0 && self.served && self.member.is_some();
        let is_recovering = self.needs_resync() || self.unconfirmed || self.retry_at.is_some() || has_failed;
        !self.in_flight.is_empty() || self.awaits_reply() || is_recovering || self.first_exclusive.is_some()
    }

    /// Whether it needs a turn to hear whether its queue has an exclusive job.
    pub fn waits_for_news(&self) -> bool {
        self.may_have_news && self.served && self.member.is_some() && !self.is_active()
    }

    /// Whether a request of it is on its way that claims jobs, or that does nothing but ask for news.
    pub fn is_asking(&self) -> bool {
        self.jobs_requested.is_some_and(|count| count > 0 || self.in_flight.is_empty())
    }

    pub fn unsettled_bytes(&self) -> usize {
        self.in_flight.unsettled_bytes()
    }

    /// A claim of up to `count` jobs, for a node that has `tasks`.
    pub fn claim_up_to(&self, count: usize, tasks: &Arc<TaskSet>) -> Claim {
        Claim::UpTo { count, tasks: if self.parked.may_include(tasks) { tasks.clone() } else { Arc::default() } }
    }

    /// Whether the store may hold jobs for it that it does not know of.
    pub fn needs_resync(&self) -> bool {
        self.in_flight.needs_resync() && self.member.is_some()
    }

    pub fn awaits_lease_confirmation(&self) -> bool {
        self.unconfirmed
    }

    pub fn awaits_reply(&self) -> bool {
        self.jobs_requested.is_some()
    }

    /// How many jobs the request that is on its way may claim.
    pub fn jobs_requested(&self) -> usize {
        self.jobs_requested.unwrap_or(0)
    }

    /// How many workers those jobs would take.
    pub fn slots_requested(&self) -> usize {
        self.jobs_requested().div_ceil(self.jobs_per_slot)
    }

    /// How many jobs to claim for `slots` free workers, and how many of those workers they would take.
    pub fn jobs_for(&self, slots: usize) -> (usize, usize) {
        let slots = slots.min(MAX_REQUEST_JOBS / self.jobs_per_slot);
        (slots * self.jobs_per_slot, slots)
    }

    /// How many settlements wait beyond those that the next exchange can carry.
    pub fn settlement_backlog(&self) -> usize {
        self.in_flight.backlog().saturating_sub(MAX_REQUEST_JOBS)
    }

    /// Whether it should get a share of the free workers. While a request that claims nothing is on its way, the share
    /// is reserved for the next one.
    pub fn wants_jobs(&self) -> bool {
        self.is_open()
            && self.may_have_jobs
            && self.failures == 0
            && self.member.is_some()
            && self.jobs_requested() == 0
    }

    /// Whether it could send an exchange now.
    pub fn can_exchange(&self, now: Duration) -> bool {
        !self.awaits_reply() && !self.in_flight.needs_resync() && self.retry_at <= Some(now)
    }

    /// Whether a finished job, of this queue or another, would make it send a request.
    pub fn can_use_finished_jobs(&self) -> bool {
        !self.awaits_reply() && (self.may_have_jobs || !self.in_flight.is_empty())
    }

    /// Whether it has asked since it was last woken, and found no job of any kind.
    pub fn has_found_nothing(&self) -> bool {
        !self.may_have_jobs && !self.awaits_reply() && self.first_exclusive.is_none()
    }

    /// Its first exclusive job, if its jobs may start.
    pub fn first_exclusive(&self) -> Option<&ExclusiveJob> {
        self.first_exclusive.as_ref().filter(|_| self.is_open())
    }

    /// Whether it may be about to learn of an exclusive job, or of what one needs.
    pub fn may_find_exclusive(&self) -> bool {
        self.is_open() && (self.may_have_news || self.awaits_reply() || self.unloaded_exclusive().is_some())
    }

    pub fn poll_at(&self) -> Duration {
        self.poll_at
    }

    /// The uptimes at which a request that it is holding back may be sent.
    pub fn timers(&self) -> impl Iterator<Item = Duration> {
        [self.retry_at, self.in_flight.deferred().due_at()].into_iter().flatten().filter(|_| !self.awaits_reply())
    }

    fn unloaded_exclusive(&self) -> Option<&JobId> {
        self.first_exclusive.as_ref().filter(|job| job.needs.is_none()).map(|job| &job.id)
    }
}

/// What happens to it from outside.
impl QueueConsumer {
    /// Makes it ask the store again.
    pub fn wake(&mut self) {
        (self.may_have_jobs, self.may_have_news) = (true, true);
    }

    /// Call it at [`poll_at`](Self::poll_at). Notifications may be lost, and a job that becomes due sends none.
    pub fn poll(&mut self, now: Duration, idle_period: Duration) {
        self.poll_at = now + if self.is_active() { POLL_PERIOD } else { idle_period };
        if !self.awaits_reply() {
            self.wake();
        }
    }

    pub fn set_controls(&mut self, served: bool, paused: bool) {
        (self.served, self.paused) = (served, paused);
        self.wake();
    }

    /// Says whether the lease has changed. If so, it has forgotten the jobs that it held under the old one.
    pub fn set_lease(&mut self, member: Option<&MemberId>) -> bool {
        let has_changed = self.member.as_ref() != member;
        if has_changed {
            (self.member, self.unconfirmed, self.first_exclusive) = (member.cloned(), false, None);
            self.in_flight.clear();
            self.wake();
        }
        has_changed
    }

    /// Has the store confirm the jobs in flight, if there are any.
    pub fn require_confirmation(&mut self) {
        if !self.in_flight.is_empty() {
            self.unconfirmed = true;
            self.in_flight.request_resync();
        }
    }

    /// Loads the first exclusive job again, since it may have run on another node. It keeps its time of waiting.
    pub fn reload_exclusive(&mut self) {
        self.first_exclusive.iter_mut().for_each(|job| job.needs = None);
        self.wake();
    }

    pub fn set_jobs_per_slot(&mut self, count: usize) {
        self.jobs_per_slot = count.clamp(1, MAX_REQUEST_JOBS);
    }

    /// Records that a claimed job goes to the workers. Gives the number of this claim of it.
    pub fn assign(&mut self, id: JobId, settle_order: i64) -> u64 {
        self.in_flight.assign(id, settle_order)
    }

    /// Takes the outcome of a claimed job that does not go to the workers.
    pub fn settle_unassigned(&mut self, pending: PendingSettlement) {
        self.in_flight.add_pending(pending);
    }

    /// Takes the release of an assigned job that never started.
    pub fn release_unstarted(&mut self, claim: u64, release: Settlement) {
        self.in_flight.finish(claim, release.into());
    }

    /// Takes the outcome of a job that a worker has run.
    pub fn finish(&mut self, claim: u64, mut pending: PendingSettlement) {
        let Settlement { id, transition, .. } = &pending.settlement;
        if let Some(event) = &mut pending.event
            && !matches!(transition, Transition::Succeed | Transition::Die { .. })
            && self.cancel_requested.contains(id)
        {
            // The store will turn this settlement into a cancellation.
            event.event = State::Cancelled.name().into();
        }
        // The job's end may free the next job of its group.
        self.may_have_jobs |= self.in_flight.finish(claim, pending);
    }

    /// The claims of its assigned jobs that an operator has cancelled.
    pub fn cancelled_claims(&self) -> HashSet<u64> {
        self.cancel_requested.iter().filter_map(|id| self.in_flight.claim_of(id)).collect()
    }
}

/// Its requests, and their replies.
impl QueueConsumer {
    /// The request to send now, if any. It makes `claim` only if nothing is more urgent.
    ///
    /// With `may_start_jobs` false, the pool could not act on news of other jobs, so it asks only about its own.
    pub fn next_request(
        &mut self,
        now: Duration,
        settings: &Settings,
        claim: Claim,
        may_start_jobs: bool,
    ) -> Option<RequestKind> {
        if self.awaits_reply() || Some(now) < self.retry_at {
            return None;
        }
        self.in_flight.resume_deferred(now);
        let holder = Holder { member: self.member.clone()?, partition: settings.partition().clone() };
        let queue = self.queue.clone();
        let wants_news = !self.in_flight.is_empty() || self.served && may_start_jobs;
        let mut claims = 0;
        let request = if self.in_flight.needs_resync() {
            RequestKind::Resync { holder, queue, sequence: self.in_flight.next_sequence() }
        } else if !self.in_flight.unexpected().is_empty() {
            RequestKind::Load { queue, ids: self.in_flight.unexpected().to_vec() }
        } else if let Some(id) = self.unloaded_exclusive().filter(|_| wants_news) {
            RequestKind::Load { queue, ids: vec![id.clone()] }
        } else if claim != Claim::Nothing || self.in_flight.unsent() > 0 || self.may_have_news && wants_news {
            match &claim {
                Claim::Nothing => {}
                Claim::Exclusive(_) => claims = 1,
                Claim::UpTo { count, .. } => (claims, self.may_have_jobs) = (*count, false),
            }
            self.may_have_news = false;
            let (sequence, settlements) = (self.in_flight.next_sequence(), self.in_flight.take_settlements());
            let (leader, rate_period) = (settings.leader_fence().cloned(), settings.rate_period());
            let turn_size = prefetch::turn_size(claims, self.jobs_per_slot, settings.concurrency());
            let per_tenant = settings.policy().config.per_tenant;
            RequestKind::Exchange(Exchange {
                holder,
                queue,
                sequence,
                settlements,
                claim,
                leader,
                rate_period,
                per_tenant,
                turn_size,
            })
        } else {
            return None;
        };
        (self.jobs_requested, self.retry_at) = (Some(claims), None);
        Some(request)
    }

    /// Call it first for every reply. It gives false if the request was made under an earlier lease, and then the reply
    /// is to be ignored.
    pub fn accept_reply(&mut self, request: &RequestKind) -> bool {
        self.jobs_requested = None;
        match request {
            RequestKind::Exchange(Exchange { holder, .. }) | RequestKind::Resync { holder, .. } => {
                self.member.as_ref() == Some(&holder.member)
            }
            RequestKind::Load { .. } => true,
        }
    }

    /// Takes all of the reply but its claimed jobs. Gives the events of the jobs that are now settled.
    pub fn exchanged(
        &mut self,
        now: Duration,
        (request, reply): (&Exchange, &ExchangeReply),
        tasks: &Arc<TaskSet>,
        idle_period: Duration,
    ) -> Vec<Event> {
        // A consumer whose requests fail gets no share of the workers, so it has to be offered one again.
        self.may_have_jobs |= std::mem::take(&mut self.failures) > 0;
        self.parked.exchanged(&request.claim, reply, tasks);
        self.may_have_jobs |= self.parked.may_include(tasks);
        if matches!(request.claim, Claim::UpTo { .. }) && !reply.exhausted {
            self.may_have_jobs = true;
            if reply.claimed.is_empty() && reply.throttled.is_none() {
                // A later leader has fenced this one out, or Redis is passing over cancelled jobs.
                self.retry_at = Some(now + PAUSE_AFTER_EMPTY_CLAIM);
            }
        }
        // If this exchange claimed the exclusive job and it is first again, its record has changed.
        let is_same = |job: &ExclusiveJob| {
            Some(&job.id) == reply.first_exclusive.as_ref() && !matches!(request.claim, Claim::Exclusive(_))
        };
        let new = || reply.first_exclusive.clone().map(|id| ExclusiveJob { id, since: now, needs: None });
        self.first_exclusive = self.first_exclusive.take().filter(is_same).or_else(new);
        self.cancel_requested = reply.cancel_requested.iter().cloned().collect();
        let events = self.in_flight.settled(now, &request.settlements, reply);
        let period = if self.is_active() || !reply.claimed.is_empty() { POLL_PERIOD } else { idle_period };
        self.poll_at = now + reply.next_due.map_or(period, |due| due.min(period));
        events
    }

    pub fn exchange_failed(&mut self, now: Duration, settlements: Vec<Settlement>) {
        self.in_flight.exchange_failed(settlements);
        self.back_off(now);
    }

    pub fn resynced(&mut self, held: Vec<JobId>) -> Resynced {
        self.unconfirmed = false;
        self.wake();
        self.in_flight.resync(held)
    }

    /// Takes the records of unexpected jobs, or else that of the first exclusive job.
    pub fn loaded(&mut self, now: Now, mut jobs: Vec<Option<StoredJob>>) {
        if self.in_flight.unexpected().is_empty() {
            self.exclusive_loaded(jobs.pop().flatten());
        } else {
            self.in_flight.release_unexpected(jobs.into_iter().map(|stored| Some(stored?.job)).collect(), now.store);
        }
    }

    /// Pauses after a failed request.
    pub fn back_off(&mut self, now: Duration) {
        self.retry_at = Some(now + (FIRST_BACKOFF * (1 << self.failures.min(6))).min(POLL_PERIOD / 2));
        self.failures += 1;
        self.wake();
    }

    fn exclusive_loaded(&mut self, stored: Option<StoredJob>) {
        match (&mut self.first_exclusive, stored) {
            (Some(first), Some(StoredJob { job, is_unreadable, .. }))
                if job.id == first.id && job.state == State::Ready =>
            {
                let may_run = !is_unreadable && !decide::kills_nodes(job.counts);
                let scope = decide::barrier_scope(&job.spec.options, job.counts).filter(|_| may_run);
                first.needs = Some(scope.map_or(Needs::Disposal, |scope| Needs::Barrier(scope, job.spec.task)));
            }
            _ => (self.first_exclusive, self.may_have_news) = (None, true),
        }
    }
}

#[cfg(test)]
mod tests {
    use thallo_core::job::PartitionName;

    use super::*;
    use crate::decide::Policy;

    #[test]
    fn an_idle_queue_whose_request_has_failed_needs_no_turn_to_recover() {
        let policy = Policy { node: "n".parse().unwrap(), config: Default::default(), tasks: Default::default() };
        let settings = Settings::new(PartitionName::default(), policy);
        let mut consumer = QueueConsumer::new(Shard::Main, Queue::default(), Some(MemberId::new("n", 1)));
        consumer.exchange_failed(Duration::ZERO, Vec::new());
        let resync = consumer.next_request(POLL_PERIOD, &settings, Claim::Nothing, true).unwrap();
        assert!(consumer.accept_reply(&resync));
        consumer.resynced(Vec::new());
        assert!(consumer.is_active() && !consumer.wants_jobs());
        let next = consumer.next_request(POLL_PERIOD, &settings, Claim::Nothing, true);
        assert!(matches!(next, Some(RequestKind::Exchange(_))));
    }
}
