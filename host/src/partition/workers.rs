//! The workers of one pool. Each is a task, which is started when jobs are waiting and ends when none is.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use thallo_core::job::{AttemptHistory, JobId, Progress, Task};
use thallo_core::store::TaskSet;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use super::batch::RunningBatch;
use super::dispatch::{Assignment, Finished, Shard, Ticket, WorkerPool};
use super::executor::{Executor, RunningJob};
use super::metrics::AttemptMetrics;
use super::waiting::{Arrival, WaitingJobs, Work};
use crate::capability::{Call, ShardHandle};
use crate::clock::uptime;
use crate::decide::{self, Policy};

/// A worker yields its thread this often. Otherwise jobs that never wait would keep the thread from those that do.
const YIELD_AFTER: Duration = Duration::from_millis(1);

/// While outcomes of this many bytes have yet to be stored, no job starts.
const MAX_UNSETTLED_BYTES: usize = 16 << 20;
/// While jobs of this many bytes wait for a worker, no more are claimed.
const MAX_WAITING_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(super) struct Workers(Arc<Shared>);

struct Shared {
    executor: Executor,
    runtime: Handle,
    state: Mutex<PoolState>,
    /// Notified when there may be finished jobs to take.
    has_finished: Notify,
}

#[derive(Default)]
struct PoolState {
    concurrency: usize,
    waiting: WaitingJobs,
    /// One for each worker, by its number.
    slots: foldhash::HashMap<u64, WorkerSlot>,
    last_worker: u64,
    /// How many workers have a job or a batch.
    busy: usize,
    finished: Vec<Finished>,
    /// The size of the outcomes in `finished`, and of those that the dispatcher has yet to settle.
    finished_bytes: usize,
    taken_bytes: usize,
    /// Assignments that have been neither recalled nor taken as finished.
    load: usize,
    /// Attempts that have ended since the node started.
    attempts: u64,
    last_progress: Option<Duration>,
}

struct WorkerSlot {
    task: AbortHandle,
    running: Option<Running>,
    interrupted: bool,
}

/// What a worker has taken.
enum Running {
    Job(RunningJob),
    Batch(Arc<RunningBatch>),
}

impl Running {
    fn jobs(&self) -> &[RunningJob] {
        match self {
            Self::Job(job) => std::slice::from_ref(job),
            Self::Batch(batch) => &batch.jobs,
        }
    }

    fn call(&self) -> &Arc<Call> {
        match self {
            Self::Job(job) => &job.call,
            Self::Batch(batch) => &batch.call,
        }
    }
}

/// The same, with what only that worker needs.
#[expect(clippy::large_enum_variant, reason = "nearly all work is a single job")]
enum Taken {
    Job(RunningJob, AttemptHistory),
    Batch(Arc<RunningBatch>, Vec<Assignment>),
}

/// What a pool's workers are doing.
pub(super) struct Activity {
    pub running: usize,
    /// The uptime at which a job last started, ended or reported progress.
    pub last_progress: Option<Duration>,
    pub progress: Vec<(JobId, Progress)>,
}

impl Workers {
    pub fn new(executor: Executor, runtime: Handle) -> Self {
        Self(Arc::new(Shared { executor, runtime, state: Mutex::default(), has_finished: Notify::new() }))
    }

    pub fn policy(&self) -> &ArcSwap<Policy> {
        &self.0.executor.policy
    }

    pub fn metrics(&self) -> &AttemptMetrics {
        &self.0.executor.observers.metrics
    }

    pub fn shard(&self, shard: Shard) -> &ShardHandle {
        self.0.executor.shard(shard)
    }

    pub fn attempts(&self) -> u64 {
        self.0.state.lock().attempts
    }

    /// Waits until a job may have finished.
    pub async fn wait_for_finished(&self) {
        self.0.has_finished.notified().await;
    }

    pub fn take_finished(&self) -> Vec<Finished> {
        let state = &mut *self.0.state.lock();
        state.load -= state.finished.len();
        state.taken_bytes += std::mem::take(&mut state.finished_bytes);
        std::mem::take(&mut state.finished)
    }

    /// The attempt that a worker is making at this job, if one is.
    pub fn running_call(&self, id: &JobId) -> Option<Arc<Call>> {
        let state = self.0.state.lock();
        let mut running = state.slots.values().filter_map(|slot| slot.running.as_ref());
        running.find(|it| it.jobs().iter().any(|job| job.call.id == *id)).map(|it| it.call().clone())
    }

    /// Lines up the batches that have waited long enough. Gives the uptime at which to call it again, if any.
    pub fn close_due_batches(&self, now: Duration) -> Option<Duration> {
        let state = &mut *self.0.state.lock();
        let next = state.waiting.close_due(now, state.concurrency);
        self.start_workers(state);
        next
    }

    /// Also publishes the progress that jobs have reported after the uptime `since`.
    pub fn activity(&self, since: Duration) -> Activity {
        let state = self.0.state.lock();
        let mut activity = Activity { running: 0, last_progress: state.last_progress, progress: Vec::new() };
        for call in state.slots.values().filter_map(|slot| slot.running.as_ref()).map(Running::call) {
            activity.running += 1;
            let Some((progress, at)) = *call.progress.lock() else { continue };
            activity.progress.push((call.id.clone(), progress));
            activity.last_progress = activity.last_progress.max(Some(at));
            if at > since {
                self.0.executor.observers.progressed(call, progress);
            }
        }
        activity
    }

    /// Whether there is memory for another job to start, and for its outcome.
    fn may_start_job(&self, state: &PoolState) -> bool {
        state.finished_bytes + state.taken_bytes < MAX_UNSETTLED_BYTES && !self.0.executor.is_short_of_memory()
    }

    /// Starts a worker for each waiting job, as far as the concurrency allows.
    fn start_workers(&self, state: &mut PoolState) {
        if !self.may_start_job(state) {
            return;
        }
        for _ in 0..state.concurrency.saturating_sub(state.slots.len()).min(state.waiting.len()) {
            state.last_worker += 1;
            let task = self.0.runtime.spawn(self.clone().work(state.last_worker)).abort_handle();
            state.slots.insert(state.last_worker, WorkerSlot { task, running: None, interrupted: false });
        }
    }

    async fn work(self, worker: u64) {
        let _guard = WorkerGuard { workers: &self, worker };
        let (mut finished, mut now) = (None, uptime());
        let mut yielded_at = now;
        while let Some(taken) = self.next_work(worker, finished.take(), now) {
            (finished, now) = match taken {
                Taken::Job(job, history) => {
                    let (done, ended) = self.0.executor.run(job, history).await;
                    (Some(done), ended)
                }
                // Boxed, to keep its state out of every worker's future.
                Taken::Batch(batch, jobs) => (None, Box::pin(self.run_batch(worker, &batch, jobs)).await),
            };
            if now >= yielded_at + YIELD_AFTER {
                self.hand_in(&mut self.0.state.lock(), worker, finished.take(), now);
                tokio::task::yield_now().await;
                now = uptime();
                yielded_at = now;
            }
        }
    }

    /// Runs a batch and hands in its jobs, or releases them if it has to be split. Gives the uptime at which it ended.
    async fn run_batch(&self, worker: u64, batch: &RunningBatch, jobs: Vec<Assignment>) -> Duration {
        let ran = self.0.executor.run_batch(batch, jobs).await;
        let (state, now) = (&mut *self.0.state.lock(), uptime());
        match ran {
            Some(finished) => finished.into_iter().for_each(|job| self.hand_in(state, worker, Some(job), now)),
            None => {
                state.vacate(worker);
                state.waiting.split(&Vec::from_iter(batch.jobs.iter().map(|job| job.call.id.clone())), now);
                for job in &batch.jobs {
                    self.add_finished(state, self.0.executor.settle_abandoned(job, false));
                }
            }
        }
        now
    }

    /// Hands in the worker's last job and takes its next work, under one lock. Gives None if the worker is to end.
    fn next_work(&self, worker: u64, finished: Option<Finished>, now: Duration) -> Option<Taken> {
        let state = &mut *self.0.state.lock();
        self.hand_in(state, worker, finished, now);
        let is_surplus = state.slots.len() > state.concurrency || !self.may_start_job(state);
        let goes_on = !is_surplus && state.slots.get(&worker).is_some_and(|slot| !slot.interrupted);
        let taken = if goes_on { self.take_work(state, now) } else { None };
        let Some((slot, taken)) = state.slots.get_mut(&worker).zip(taken) else {
            state.slots.remove(&worker);
            self.start_workers(state);
            return None;
        };
        slot.running = Some(match &taken {
            Taken::Job(job, _) => Running::Job(job.clone()),
            Taken::Batch(batch, _) => Running::Batch(batch.clone()),
        });
        (state.busy, state.last_progress) = (state.busy + 1, Some(now));
        Some(taken)
    }

    /// Takes the first work in line, and settles on the way the jobs that must not start.
    fn take_work(&self, state: &mut PoolState, now: Duration) -> Option<Taken> {
        let executor = &self.0.executor;
        loop {
            let work = state.waiting.pop()?;
            let turn_away = |job| self.add_finished(state, executor.turn_away(job));
            match work.extract(|job| executor.must_not_start(job, now), turn_away) {
                Some(Work::Job(job)) => {
                    let (job, history) = executor.prepare(job, now);
                    return Some(Taken::Job(job, history));
                }
                Some(Work::Batch(jobs)) => return Some(Taken::Batch(executor.prepare_batch(&jobs, now)?.into(), jobs)),
                None => {}
            }
        }
    }

    fn hand_in(&self, state: &mut PoolState, worker: u64, finished: Option<Finished>, now: Duration) {
        let Some(finished) = finished else { return };
        state.vacate(worker);
        (state.attempts, state.last_progress) = (state.attempts + 1, Some(now));
        self.add_finished(state, finished);
    }

    fn add_finished(&self, state: &mut PoolState, finished: Finished) {
        if state.finished.is_empty() {
            self.0.has_finished.notify_one();
        }
        state.finished_bytes += finished.pending.settlement.weight();
        state.finished.push(finished);
    }
}

impl PoolState {
    /// Notes that a worker no longer has its job or its batch.
    fn vacate(&mut self, worker: u64) {
        let had_work = self.slots.get_mut(&worker).is_some_and(|slot| slot.running.take().is_some());
        self.busy -= usize::from(had_work);
    }
}

/// Settles the jobs of a worker that is aborted or panics. It is dropped after their guest, so a job's next run
/// cannot overlap this one.
struct WorkerGuard<'a> {
    workers: &'a Workers,
    worker: u64,
}

impl Drop for WorkerGuard<'_> {
    fn drop(&mut self) {
        let shared = &self.workers.0;
        let state = &mut *shared.state.lock();
        let Some(slot) = state.slots.remove(&self.worker) else { return };
        state.busy -= usize::from(slot.running.is_some());
        let jobs = slot.running.iter().flat_map(Running::jobs);
        state.finished.extend(jobs.map(|job| shared.executor.settle_abandoned(job, !slot.interrupted)));
        shared.has_finished.notify_one();
        self.workers.start_workers(state);
    }
}

impl WorkerPool for Workers {
    fn resize(&self, concurrency: usize) {
        let state = &mut *self.0.state.lock();
        state.concurrency = concurrency;
        self.start_workers(state);
    }

    fn assign(&self, assignments: Vec<Assignment>, queue_has_more: bool) -> usize {
        let (policy, takes_batches) = (self.policy().load(), self.0.executor.registry.batch_test());
        let batch_of = |Assignment { job, .. }: &Assignment| {
            (takes_batches(&job.spec.task) && decide::may_join_batch(job)).then(|| policy.batch(&job.spec.task))
        };
        let state = &mut *self.0.state.lock();
        state.load += assignments.len();
        let arrival = Arrival {
            now: uptime(),
            store_time: self.0.executor.own.store.now(),
            queue_has_more,
            concurrency: state.concurrency,
        };
        let jobs_per_slot = state.waiting.add(assignments, arrival, batch_of);
        self.start_workers(state);
        jobs_per_slot
    }

    fn recall(&self, chosen: &dyn Fn(&Assignment) -> bool) -> Vec<Assignment> {
        let state = &mut *self.0.state.lock();
        let recalled = state.waiting.recall(chosen);
        state.load -= recalled.len();
        recalled
    }

    fn interrupt(&self, chosen: &dyn Fn(Ticket) -> bool) {
        let mut tasks = Vec::new();
        for slot in self.0.state.lock().slots.values_mut() {
            if !slot.interrupted && slot.running.iter().flat_map(Running::jobs).any(|job| chosen(job.ticket)) {
                slot.interrupted = true;
                tasks.push(slot.task.clone());
            }
        }
        tasks.iter().for_each(AbortHandle::abort);
    }

    fn load(&self) -> usize {
        self.0.state.lock().load
    }

    fn slots_taken(&self) -> usize {
        let state = self.0.state.lock();
        state.waiting.len() + state.busy + state.finished.len()
    }

    fn set_unsettled_bytes(&self, bytes: usize) {
        let state = &mut *self.0.state.lock();
        state.taken_bytes = bytes;
        self.start_workers(state);
    }

    fn has_memory_for_more(&self) -> bool {
        let state = self.0.state.lock();
        self.may_start_job(&state) && state.waiting.bytes() < MAX_WAITING_BYTES
    }

    fn next_release(&self) -> Option<Duration> {
        self.0.state.lock().waiting.next_release()
    }

    fn allow_until(&self, until: Duration) {
        // An aborted worker stops only when it next waits. Opening the gate before then would let its guest go on.
        let gate = &self.0.executor.gate;
        if gate.is_open() || !self.0.state.lock().slots.values().any(|slot| slot.interrupted) {
            gate.open_until(until);
        }
    }

    fn tasks(&self) -> Arc<TaskSet> {
        self.0.executor.registry.tasks()
    }

    fn why_missing(&self, task: &Task) -> String {
        self.0.executor.registry.why_missing(task)
    }
}
