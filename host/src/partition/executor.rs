//! Runs one job: finds its plugin, calls it, and decides what follows.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use thallo_core::job::{AttemptCounts, AttemptHistory, Failure};
use thallo_core::store::{Settlement, Transition};
use thallo_core::time::Timestamp;

use super::dispatch::{Assignment, Finished, PendingSettlement, QUICK, Shard, Ticket};
use super::observers::Observers;
use super::throttles::RecentThrottles;
use crate::capability::{AttemptTrace, HotKeyLock, JobLease, PendingEffects, ShardHandle};
use crate::clock::uptime;
use crate::decide::{self, CompletedAttempt, HeldJob, Policy};
use crate::registry::{Registry, Served};
use crate::sandbox::{Call, Gate};

pub(super) struct Executor {
    pub policy: ArcSwap<Policy>,
    pub max_result: usize,
    pub registry: Arc<Registry>,
    pub gate: Arc<Gate>,
    pub main: Arc<ShardHandle>,
    /// The partition's own shard, or else the main one again. Its clock is the pool's.
    pub own: Arc<ShardHandle>,
    pub observers: Observers,
    pub throttles: RecentThrottles,
}

/// A job that a worker has taken. The pool keeps a copy, to report on the job and to settle it if its worker never
/// does.
#[derive(Clone)]
pub(super) struct RunningJob {
    pub ticket: Ticket,
    pub call: Arc<Call>,
    counts: AttemptCounts,
    /// The uptime at which the worker took it.
    started: Duration,
}

impl Executor {
    /// Whether a job that is next for a worker must not start after all.
    pub fn must_not_start(&self, Assignment { job, claimed_at, .. }: &Assignment, now: Duration) -> bool {
        self.has_expired(job)
            || self.throttles.hold(&job.spec, *claimed_at, now)
                && decide::barrier_scope(&job.spec.options, job.counts).is_none()
    }

    fn has_expired(&self, job: &HeldJob) -> bool {
        job.expires.is_some_and(|expires| expires <= self.own.store.now())
    }

    /// Settles a job for which [`must_not_start`](Self::must_not_start) holds.
    pub fn turn_away(&self, Assignment { ticket, job, .. }: Assignment) -> Finished {
        let at = self.own.store.now();
        let pending = if self.has_expired(&job) {
            let event = self.observers.expired(&job.id, &job.spec);
            PendingSettlement { event, ..decide::expire(job.id, job.counts, job.history, at).into() }
        } else {
            decide::release(job.id, &job.spec.options, job.counts, at).into()
        };
        Finished { ticket, pending, quick: false }
    }

    /// Sets up the call of a job's handler. Gives the job's history apart, since only its worker needs that.
    pub fn prepare(&self, assignment: Assignment, now: Duration) -> (RunningJob, AttemptHistory) {
        let Assignment { ticket, job: HeldJob { id, spec, counts, history, .. }, shard, member, .. } = assignment;
        let policy = self.policy.load();
        let lease = JobLease { shard: self.shard(shard).clone(), member };
        let attempt = counts.attempts.saturating_add(1);
        let call = Arc::new(Call {
            trace: AttemptTrace::start(&id, &spec, attempt),
            probe: Default::default(),
            id,
            attempt: attempt.into(),
            max_attempts: policy.max_attempts(&spec),
            timeout: policy.timeout(&spec),
            max_result: self.max_result,
            gate: self.gate.clone(),
            memory_wait: Default::default(),
            progress: None.into(),
            observer: self.observers.call_observer.clone(),
            effects: PendingEffects::new(lease, history.awaited.clone(), counts.conflicts),
            batch: Vec::new(),
            spec,
        });
        (RunningJob { ticket, call, counts, started: now }, history)
    }

    /// Also gives the uptime at which the job ended.
    pub async fn run(&self, job: RunningJob, history: AttemptHistory) -> (Finished, Duration) {
        let call = &job.call;
        let Some(plugin) = self.registry.find(&call.spec.task) else { return (self.park(&job, history), uptime()) };
        if decide::must_record_start(job.counts)
            && let Err(error) = call.record_start().await
        {
            tracing::warn!(id = &*call.id, "a job is handed back, since its start cannot be recorded: {error:?}");
            return (self.settle_abandoned(&job, false), uptime());
        }
        self.observers.started(call);
        let mut served = plugin.run(call).await;
        if call.task_is_unknown() {
            self.registry.note_unknown(&call.spec.task);
            return (self.park(&job, history), uptime());
        }
        let recording = served.attempt.recording.take();
        let (finished, ended) = self.conclude(&job, history, served);
        if let Some(recording) = recording {
            // Boxed, to keep its state out of every other job's future.
            Box::pin(call.save_recording(recording)).await;
            return (Finished { quick: false, ..finished }, uptime());
        }
        (finished, ended)
    }

    /// Decides what becomes of a job that its plugin has run. Also gives the uptime at which the job ended.
    pub fn conclude(&self, job: &RunningJob, history: AttemptHistory, served: Served) -> (Finished, Duration) {
        let (timing, usage) = (self.time(job, &history), served.attempt.usage);
        let (mut settlement, ended) = (self.decide(job, history, served, &timing), job.started + timing.took);
        if let Transition::Throttle(delay, _) = settlement.transition {
            self.throttles.add(&job.call.spec, delay, ended);
        }
        settlement.tenant.clone_from(&job.call.spec.options.tenant);
        let hot_key = job.call.attach_effects(&mut settlement);
        self.observers.ran(&job.call, &settlement, timing.took, timing.waited, usage);
        (self.finish(job, settlement, hot_key, timing.took < QUICK), ended)
    }

    /// Settles a job whose worker never returned. An abort releases the job. A panic is our own bug, so the job dies and
    /// is not tried again.
    pub fn settle_abandoned(&self, job: &RunningJob, panicked: bool) -> Finished {
        let (id, at) = (job.call.id.clone(), self.own.store.now());
        let settlement = if panicked {
            let why = "Thallo itself failed on this job: see the node's log".into();
            self.policy.load().kill(id, job.counts, AttemptHistory::default(), why, at)
        } else {
            decide::release(id, &job.call.spec.options, job.counts, at)
        };
        self.finish(job, settlement, None, false)
    }

    /// Whether a job of this pool waits for room in `node.memory`. Further jobs would only wait behind it.
    pub fn is_short_of_memory(&self) -> bool {
        self.gate.has_memory_waiters()
    }

    pub fn shard(&self, shard: Shard) -> &Arc<ShardHandle> {
        if shard == Shard::Main { &self.main } else { &self.own }
    }

    /// Sets aside a job whose task this node cannot run.
    fn park(&self, job: &RunningJob, history: AttemptHistory) -> Finished {
        let Call { id, spec, .. } = &*job.call;
        let held = HeldJob { id: id.clone(), spec: spec.clone(), counts: job.counts, history, expires: None };
        let settlement = self.policy.load().park(held, self.registry.why_missing(&spec.task), self.own.store.now());
        self.finish(job, settlement, None, true)
    }

    /// Times a run that has just ended. Its length is measured in uptime, since the store's clock may step.
    fn time(&self, job: &RunningJob, history: &AttemptHistory) -> Timing {
        let (took, ended_at) = (uptime().saturating_sub(job.started), self.own.store.now());
        let started_at = ended_at - Duration::from_millis(took.as_millis() as u64);
        let due = job.call.spec.options.due.unwrap_or(job.call.spec.enqueued_at);
        Timing { started_at, ended_at, took, waited: history.started_at.is_none().then(|| started_at - due) }
    }

    /// Turns what the plugin did into a settlement, by the partition's policy.
    fn decide(&self, job: &RunningJob, mut history: AttemptHistory, served: Served, timing: &Timing) -> Settlement {
        let (call, Timing { started_at, ended_at, .. }) = (&job.call, *timing);
        let Served { attempt, digest, other_run_error } = served;
        // A version on probation may have failed first, and spent an attempt, before the job ran on the fallback.
        if let Some(error) = other_run_error {
            decide::add_failure(
                &mut history,
                Failure { attempt: job.counts.attempts.saturating_add(1), at: ended_at, error },
            );
        }
        let counts = AttemptCounts { attempts: call.attempt() - 1, ..job.counts };
        let progress = call.progress.lock().map(|(progress, _)| progress);
        let completed = CompletedAttempt { attempt, digest, progress, started_at, ended_at };
        self.policy.load().after_attempt(call.id.clone(), &call.spec, counts, history, completed, fastrand::f64())
    }

    fn finish(&self, job: &RunningJob, settlement: Settlement, hot_key: Option<HotKeyLock>, quick: bool) -> Finished {
        let event = self.observers.decided(&job.call, &settlement);
        Finished { ticket: job.ticket, pending: PendingSettlement { event, hot_key, ..settlement.into() }, quick }
    }
}

#[derive(Clone, Copy)]
struct Timing {
    started_at: Timestamp,
    ended_at: Timestamp,
    took: Duration,
    /// For a job's first run, how long after it was due that began.
    waited: Option<Duration>,
}
