//! Takes a pool's inputs to the parts that own its state, and gathers the requests that those want sent.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use thallo_core::Result;
use thallo_core::cluster::{Controls, Event};
use thallo_core::job::{PartitionName, Queue};
use thallo_core::store::{Claim, Exchange, ExchangeReply};

use super::barriers::{PoolBarriers, PoolFacts};
use super::consumer::QueueConsumer;
use super::consumers::Consumers;
use super::inputs::POLL_PERIOD;
use super::leases::Leases;
use super::planner::ClaimPlanner;
use super::settings::Settings;
use super::triage::{Triage, Verdict};
use super::{
    Assignment, DesiredState, Finished, LONGEST_PREFETCH, Now, PauseReason, Phase, Reply, Request, RequestKind, Shard,
    Ticket, WorkerPool,
};
use crate::cluster::PoolStatus;
use crate::decide::{self, Policy};

const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub struct Dispatcher<W> {
    settings: Settings,
    workers: W,
    consumers: Consumers,
    leases: Leases,
    barriers: PoolBarriers,
    planner: ClaimPlanner,
    pause: Option<PauseReason>,
    /// Events that are ready to be published.
    events: Vec<Event>,
    last_step: Option<Now>,
    idle_poll_period: Duration,
}

/// Its inputs.
impl<W: WorkerPool> Dispatcher<W> {
    pub fn new(partition: PartitionName, policy: Policy, workers: W) -> Self {
        let (settings, pause) = (Settings::new(partition, policy), Some(PauseReason::Suspended));
        let (consumers, leases, barriers, planner, events, last_step) = Default::default();
        let mut dispatcher = Self {
            settings,
            workers,
            consumers,
            leases,
            barriers,
            planner,
            pause,
            events,
            last_step,
            idle_poll_period: POLL_PERIOD,
        };
        dispatcher.serve_queues(&Controls::default());
        dispatcher
    }

    /// Call it after every input, and at the time that [`next_step`](Self::next_step) gives. Each request that it gives
    /// must come back to it as `reply`.
    pub fn step(&mut self, now: Now, desired: &DesiredState, reply: Option<(Request, Result<Reply>)>) -> Vec<Request> {
        self.follow_clock(now);
        self.idle_poll_period = desired.idle_poll_period();
        // Also before a reply, so that its jobs are judged by the latest state of the cluster.
        self.reconcile(now, desired);
        if let Some((request, reply)) = reply {
            self.take_reply(now, request, reply);
            self.reconcile(now, desired);
        }
        self.workers.set_unsettled_bytes(self.consumers.active().map(QueueConsumer::unsettled_bytes).sum());
        self.next_requests(now)
    }

    /// Call it before each step, with every job that the workers have finished since the last.
    pub fn accept_finished(&mut self, now: Now, jobs: Vec<Finished>) {
        self.planner.jobs_finished(now.uptime, &jobs);
        let mut jobs = jobs.into_iter().peekable();
        while let Some(index) = jobs.peek().map(|job| job.ticket.consumer) {
            let same_queue = std::iter::from_fn(|| jobs.next_if(|job| job.ticket.consumer == index));
            self.consumers
                .change(index, |consumer| same_queue.for_each(|job| consumer.finish(job.ticket.claim, job.pending)));
        }
    }

    /// Has the pool look at `queue` again, or at every queue if it is `None`.
    pub fn wake(&mut self, queue: Option<&Queue>) {
        match queue {
            Some(queue) => self.consumers.wake(queue),
            None => self.consumers.change_all(QueueConsumer::wake),
        }
    }

    /// Takes a new configuration, from the next step on. Its `store` must be the same.
    pub fn set_policy(&mut self, policy: Policy) {
        self.settings.set_policy(policy);
        self.planner.forget_throttle();
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }
}

/// Following the desired state.
impl<W: WorkerPool> Dispatcher<W> {
    /// Looks at every queue if the store's clock has stepped forward, since jobs may have become due ahead of their timers.
    fn follow_clock(&mut self, now: Now) {
        let has_stepped = |last: Now| now.store - last.store > now.uptime.saturating_sub(last.uptime) + POLL_PERIOD;
        if self.last_step.replace(now).is_some_and(has_stepped) {
            self.wake(None);
        }
    }

    fn reconcile(&mut self, now: Now, desired: &DesiredState) {
        let view = desired.view;
        if view.confirmed_lease.is_some() && self.settings.applied_revision() != Some(view.controls.revision) {
            self.settings.set_controls(&view.controls);
            self.serve_queues(&view.controls);
        }
        self.settings.follow_duty(view);
        let is_confirmed = self.follow_leases(now, desired);
        if self.barriers.update(now.uptime, self.settings.partition(), view) {
            self.consumers.change_all(QueueConsumer::reload_exclusive);
        }
        let pause = self.pause_reason(desired, is_confirmed);
        if std::mem::replace(&mut self.pause, pause) != pause {
            self.wake(None);
        }
        self.with_facts(|barriers, facts| barriers.give_up_if_useless(now.uptime, facts));
        self.release_jobs_that_may_not_start(now);
        if desired.phase == Phase::Aborting {
            self.workers.interrupt(&|_| true);
        }
    }

    /// Applies the operators' choice of queues and of concurrency.
    fn serve_queues(&mut self, controls: &Controls) {
        let (queues, shards) = (self.settings.queues(controls), self.settings.shards());
        self.consumers.serve(&queues, &controls.paused_queues, shards, &self.leases);
        self.workers.resize(self.settings.concurrency());
    }

    /// Stops the jobs of lost leases, and suspends the guests while a lease is in doubt. Says whether they may run.
    fn follow_leases(&mut self, now: Now, desired: &DesiredState) -> bool {
        let change = self.leases.update(now.uptime, desired, self.settings.shards());
        if change.main_changed {
            // Barriers no longer wait for this node, so its jobs on other shards have to stop too.
            self.stop_jobs(now, &|_| true);
        }
        if change.main_changed || change.own_changed {
            let set_lease = |consumer: &mut QueueConsumer| consumer.set_lease(self.leases.member(consumer.shard()));
            let lost: Vec<_> =
                (0..self.consumers.all().len()).map(|index| self.consumers.change(index, set_lease)).collect();
            self.stop_jobs(now, &|ticket| lost[ticket.consumer]);
        }
        if change.resumed {
            // Meanwhile a failover may have lost a claim, or an operator may have cancelled a job.
            self.consumers.change_all(QueueConsumer::require_confirmation);
        }
        let is_confirmed =
            self.leases.are_safe(now.uptime) && !self.consumers.active().any(QueueConsumer::awaits_lease_confirmation);
        self.workers.allow_until(if is_confirmed { self.leases.safe_until() } else { Duration::ZERO });
        is_confirmed
    }

    fn pause_reason(&self, desired: &DesiredState, is_confirmed: bool) -> Option<PauseReason> {
        let reasons = [
            (desired.phase != Phase::Running, PauseReason::Stopping),
            (desired.view.drained, PauseReason::Drained),
            (!is_confirmed, PauseReason::Suspended),
            (self.settings.runs_on_leader() && self.settings.leader_fence().is_none(), PauseReason::Standby),
            (!self.barriers.covering().is_empty(), PauseReason::Barrier),
        ];
        reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
    }

    /// Releases the jobs that wait for a worker if the pool is paused, their queue is closed, or they have waited long.
    fn release_jobs_that_may_not_start(&mut self, now: Now) {
        let Some(next_release) = self.workers.next_release() else { return };
        // Under a granted barrier, the only job that can be waiting is the exclusive one.
        let (consumers, is_granted) = (&self.consumers, self.barriers.is_granted());
        let is_paused = self.pause.is_some_and(|pause| pause != PauseReason::Barrier || !is_granted);
        let is_overdue = |release_at| !is_granted && now.uptime >= release_at;
        if is_paused || is_overdue(next_release) || !consumers.active().all(QueueConsumer::is_open) {
            let recalled = self
                .workers
                .recall(&|job| is_paused || is_overdue(job.release_at) || !consumers[job.ticket.consumer].is_open());
            self.release(now, recalled);
        }
    }

    /// Stops the chosen jobs, started or not. Those that the pool still holds are released.
    fn stop_jobs(&mut self, now: Now, chosen: &dyn Fn(Ticket) -> bool) {
        let recalled = self.workers.recall(&|assignment| chosen(assignment.ticket));
        self.release(now, recalled);
        self.workers.interrupt(chosen);
    }

    fn release(&mut self, now: Now, recalled: Vec<Assignment>) {
        for Assignment { ticket, job, .. } in recalled {
            let release = decide::release(job.id, &job.spec.options, job.counts, now.store);
            self.consumers.change(ticket.consumer, |consumer| consumer.release_unstarted(ticket.claim, release));
        }
    }
}

/// Talking to the store.
impl<W: WorkerPool> Dispatcher<W> {
    fn next_requests(&mut self, now: Now) -> Vec<Request> {
        self.consumers.poll(now.uptime, self.idle_poll_period);
        let may_start_jobs = matches!(self.pause, None | Some(PauseReason::Barrier));
        let mut requests = Vec::new();
        for (index, claim) in self.next_turns(now, may_start_jobs) {
            let next = |it: &mut QueueConsumer| it.next_request(now.uptime, &self.settings, claim, may_start_jobs);
            let Some(kind) = self.consumers.change(index, next) else { continue };
            if matches!(kind, RequestKind::Exchange(Exchange { claim: Claim::UpTo { .. }, .. })) {
                self.consumers.end_turn(index);
            }
            requests.push(Request { shard: self.consumers[index].shard(), kind, consumer: index, sent_at: now.uptime });
        }
        requests
    }

    /// The consumers that may send a request now, each with what it may claim.
    fn next_turns(&mut self, now: Now, may_start_jobs: bool) -> BTreeMap<usize, Claim> {
        let mut turns = BTreeMap::new();
        if self.pause.is_none() {
            let tasks = self.workers.tasks();
            for (index, count) in self.planner.plan(now.uptime, &self.settings, &mut self.consumers, &self.workers) {
                turns.insert(index, self.consumers[index].claim_up_to(count, &tasks));
            }
        }
        // Every claim brings news. So queues ask for news alone only while none is claiming, and one at a time.
        if may_start_jobs && turns.is_empty() && !self.consumers.active().any(QueueConsumer::is_asking) {
            turns.extend(self.consumers.next_to_ask_for_news().map(|index| (index, Claim::Nothing)));
        }
        self.consumers.active_indexes().for_each(|index| _ = turns.entry(index).or_insert(Claim::Nothing));
        let exclusive = self.with_facts(|barriers, facts| barriers.next_claim(now, facts));
        turns.extend(exclusive.map(|(index, id)| (index, Claim::Exclusive(id))));
        turns
    }

    fn take_reply(&mut self, now: Now, request: Request, reply: Result<Reply>) {
        let (index, consumers) = (request.consumer, &mut self.consumers);
        if !consumers.change(index, |consumer| consumer.accept_reply(&request.kind)) {
            return;
        }
        match (request.kind, reply) {
            (RequestKind::Exchange(exchange), Ok(Reply::Exchange(reply))) => {
                if self.planner.exchanged(now.uptime, now.uptime.saturating_sub(request.sent_at), &reply) {
                    consumers.give_turn_back(index);
                }
                self.exchanged(now, index, &exchange, reply);
            }
            (RequestKind::Exchange(exchange), _) => {
                consumers.change(index, |consumer| consumer.exchange_failed(now.uptime, exchange.settlements));
            }
            (RequestKind::Resync { .. }, Ok(Reply::Resync(held))) => {
                let resynced = consumers.change(index, |consumer| consumer.resynced(held));
                self.events.extend(resynced.events);
                self.stop_jobs(now, &|ticket| ticket.consumer == index && resynced.lost_claims.contains(&ticket.claim));
            }
            (RequestKind::Load { .. }, Ok(Reply::Load(jobs))) => consumers.change(index, |it| it.loaded(now, jobs)),
            _ => consumers.change(index, |consumer| consumer.back_off(now.uptime)),
        }
    }

    fn exchanged(&mut self, now: Now, index: usize, request: &Exchange, reply: ExchangeReply) {
        let (tasks, period) = (self.workers.tasks(), self.idle_poll_period);
        self.events
            .extend(self.consumers.change(index, |it| it.exchanged(now.uptime, (request, &reply), &tasks, period)));
        self.assign(now, index, &request.claim, reply);
        let cancelled = self.consumers[index].cancelled_claims();
        if !cancelled.is_empty() {
            self.stop_jobs(now, &|ticket| ticket.consumer == index && cancelled.contains(&ticket.claim));
        }
    }

    /// Gives the workers those of the claimed jobs that may run, and settles the others.
    fn assign(&mut self, now: Now, index: usize, claim: &Claim, reply: ExchangeReply) {
        let (consumer, jobs) = (&self.consumers[index], reply.claimed);
        let Some(member) = consumer.member().cloned() else { return };
        let (shard, queue, is_open) = (consumer.shard(), consumer.queue().clone(), consumer.is_open());
        let may_start = |scope| match (scope, self.pause, claim) {
            (None, None, _) => is_open,
            (Some(scope), Some(PauseReason::Barrier), Claim::Exclusive(_)) => is_open && self.barriers.lets_run(scope),
            _ => false,
        };
        let (policy, workers) = (self.settings.policy(), &self.workers);
        let triage = Triage { policy, workers, queue: &queue, now: now.store, may_start: &may_start };
        let mut assignments = Vec::with_capacity(jobs.len());
        self.consumers.change(index, |consumer| {
            for job in jobs {
                let settle_order = job.settle_order;
                match triage.decide(job) {
                    Verdict::Run(job) => {
                        let (ticket, member) = (
                            Ticket { consumer: index, claim: consumer.assign(job.id.clone(), settle_order) },
                            member.clone(),
                        );
                        assignments.push(Assignment {
                            ticket,
                            job,
                            shard,
                            member,
                            claimed_at: now.uptime,
                            release_at: now.uptime + LONGEST_PREFETCH,
                        });
                    }
                    Verdict::Settle(pending) => consumer.settle_unassigned(pending),
                }
            }
        });
        if !assignments.is_empty() {
            let jobs_per_slot = self.workers.assign(assignments, !reply.exhausted);
            self.consumers.change(index, |consumer| consumer.set_jobs_per_slot(jobs_per_slot));
        }
    }

    /// Lends out the barriers, with what they need to know of the other parts.
    fn with_facts<T>(&mut self, work: impl FnOnce(&mut PoolBarriers, &PoolFacts) -> T) -> T {
        let (tasks, is_empty) = (self.workers.tasks(), self.is_empty());
        work(&mut self.barriers, &PoolFacts { consumers: &self.consumers, tasks: &tasks, pause: self.pause, is_empty })
    }
}

/// What others ask about it.
impl<W: WorkerPool> Dispatcher<W> {
    /// The uptime at which to step again if nothing happens before.
    pub fn next_step(&self, now: Duration) -> Duration {
        let timers = self.consumers.timers().chain(self.planner.timers());
        let timers = timers.chain(self.workers.next_release());
        let timers = timers.chain([self.leases.safe_until()]);
        timers.filter(|time| *time > now).fold(now + LONGEST_SLEEP, Duration::min)
    }

    /// What the pool tells the cluster.
    pub fn status(&self) -> PoolStatus {
        let (is_empty, tasks) = (self.is_empty(), self.workers.tasks());
        let facts = PoolFacts { consumers: &self.consumers, tasks: &tasks, pause: self.pause, is_empty };
        PoolStatus {
            partition: self.settings.partition().clone(),
            drained_under: self.barriers.covering().iter().filter(|_| is_empty).map(|barrier| barrier.number).collect(),
            barrier_request: self.barriers.request(&facts, self.settings.policy().config.exclusive_wait.0),
            done_with: self.barriers.done_with(),
            retired: is_empty && self.pause == Some(PauseReason::Stopping),
            runs_on_leader: self.settings.runs_on_leader(),
            finished_handover: self.settings.finished_handover(is_empty),
            applied_revision: self.settings.applied_revision().unwrap_or(0),
        }
    }

    /// Whether it holds no job, and none can be on its way.
    fn is_empty(&self) -> bool {
        self.workers.load() == 0 && self.consumers.active().all(QueueConsumer::is_empty)
    }

    /// Whether it is empty, and the store has confirmed that.
    pub fn is_settled(&self) -> bool {
        self.is_empty() && !self.consumers.active().any(QueueConsumer::needs_resync)
    }

    /// Whether it has looked since it was last woken, and found nothing that it may run.
    pub fn is_idle(&self) -> bool {
        let has_nothing = |consumer: &QueueConsumer| match self.pause {
            None => consumer.has_found_nothing(),
            Some(pause) => matches!(pause, PauseReason::Standby | PauseReason::Drained),
        };
        let mut open = self.consumers.all().iter().filter(|consumer| consumer.is_open());
        self.leases.member(Shard::Main).is_some() && self.is_empty() && open.all(has_nothing)
    }

    /// Whether a finished job could lead to a request now. If not, it can wait for the next reply.
    pub fn can_use_finished_jobs(&self) -> bool {
        !self.consumers.active().any(QueueConsumer::awaits_reply)
            || self.consumers.active().any(QueueConsumer::can_use_finished_jobs)
            || self.consumers.may_claim_at_once()
    }

    pub fn pause(&self) -> Option<PauseReason> {
        self.pause
    }

    pub fn concurrency(&self) -> usize {
        self.settings.concurrency()
    }

    pub fn queues(&self) -> &Arc<Vec<Queue>> {
        self.consumers.served()
    }
}
