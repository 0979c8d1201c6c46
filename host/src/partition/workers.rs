//! The workers of one pool. Each is a task, which is started when jobs are waiting and ends when none is.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use thallo_core::job::{AttemptHistory, JobId, Progress, Task};
use thallo_core::store::TaskSet;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use super::dispatch::{Assignment, Finished, Shard, Ticket, WorkerPool};
use super::executor::{Executor, RunningJob};
use super::metrics::AttemptMetrics;
use crate::capability::{Call, ShardHandle};
use crate::clock::uptime;
use crate::decide::Policy;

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
    waiting: VecDeque<Assignment>,
    waiting_bytes: usize,
    /// One for each worker, by its number.
    slots: foldhash::HashMap<u64, WorkerSlot>,
    last_worker: u64,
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
    job: Option<RunningJob>,
    interrupted: bool,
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
        state
            .slots
            .values()
            .filter_map(|slot| slot.job.as_ref())
            .find(|job| job.call.id == *id)
            .map(|job| job.call.clone())
    }

    /// Also publishes the progress that jobs have reported after the uptime `since`.
    pub fn activity(&self, since: Duration) -> Activity {
        let state = self.0.state.lock();
        let mut activity = Activity { running: 0, last_progress: state.last_progress, progress: Vec::new() };
        for job in state.slots.values().filter_map(|slot| slot.job.as_ref()) {
            activity.running += 1;
            let Some((progress, at)) = *job.call.progress.lock() else { continue };
            activity.progress.push((job.call.id.clone(), progress));
            activity.last_progress = activity.last_progress.max(Some(at));
            if at > since {
                self.0.executor.observers.progressed(&job.call, progress);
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
            state.slots.insert(state.last_worker, WorkerSlot { task, job: None, interrupted: false });
        }
    }

    async fn work(self, worker: u64) {
        let _guard = WorkerGuard { workers: &self, worker };
        let (mut finished, mut now) = (None, uptime());
        let mut yielded_at = now;
        while let Some((job, history)) = self.next_job(worker, finished.take(), now) {
            let (done, ended) = self.0.executor.run(job, history).await;
            (finished, now) = (Some(done), ended);
            if now >= yielded_at + YIELD_AFTER {
                self.hand_in(&mut self.0.state.lock(), worker, finished.take(), now);
                tokio::task::yield_now().await;
                now = uptime();
                yielded_at = now;
            }
        }
    }

    /// Hands in the worker's last job and takes its next, under one lock. Gives None if the worker is to end.
    fn next_job(&self, worker: u64, finished: Option<Finished>, now: Duration) -> Option<(RunningJob, AttemptHistory)> {
        let state = &mut *self.0.state.lock();
        self.hand_in(state, worker, finished, now);
        let is_surplus = state.slots.len() > state.concurrency || !self.may_start_job(state);
        let slot = state.slots.get_mut(&worker).filter(|slot| !slot.interrupted && !is_surplus);
        let Some((slot, assignment)) = slot.and_then(|slot| Some((slot, state.waiting.pop_front()?))) else {
            state.slots.remove(&worker);
            self.start_workers(state);
            return None;
        };
        state.waiting_bytes -= weight(&assignment);
        let (job, history) = self.0.executor.prepare(assignment, now);
        (slot.job, state.last_progress) = (Some(job.clone()), Some(now));
        Some((job, history))
    }

    fn hand_in(&self, state: &mut PoolState, worker: u64, finished: Option<Finished>, now: Duration) {
        let Some(finished) = finished else { return };
        if let Some(slot) = state.slots.get_mut(&worker) {
            slot.job = None;
        }
        (state.attempts, state.last_progress) = (state.attempts + 1, Some(now));
        if state.finished.is_empty() {
            self.0.has_finished.notify_one();
        }
        state.finished_bytes += finished.pending.settlement.weight();
        state.finished.push(finished);
    }
}

fn weight(assignment: &Assignment) -> usize {
    assignment.job.spec.weight() + assignment.job.history.weight()
}

/// Settles the job of a worker that is aborted or panics. It is dropped after the job's guest, so the job's next run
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
        state.finished.extend(slot.job.map(|job| shared.executor.settle_abandoned(job, !slot.interrupted)));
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

    fn assign(&self, assignments: Vec<Assignment>) {
        let state = &mut *self.0.state.lock();
        state.load += assignments.len();
        state.waiting_bytes += assignments.iter().map(weight).sum::<usize>();
        state.waiting.extend(assignments);
        self.start_workers(state);
    }

    fn recall(&self, chosen: &dyn Fn(&Assignment) -> bool) -> Vec<Assignment> {
        let state = &mut *self.0.state.lock();
        let (recalled, kept): (Vec<_>, Vec<_>) = state.waiting.drain(..).partition(chosen);
        state.waiting.extend(kept);
        state.load -= recalled.len();
        state.waiting_bytes -= recalled.iter().map(weight).sum::<usize>();
        recalled
    }

    fn interrupt(&self, chosen: &dyn Fn(Ticket) -> bool) {
        let mut tasks = Vec::new();
        for slot in self.0.state.lock().slots.values_mut() {
            if !slot.interrupted && slot.job.as_ref().is_some_and(|job| chosen(job.ticket)) {
                slot.interrupted = true;
                tasks.push(slot.task.clone());
            }
        }
        tasks.iter().for_each(AbortHandle::abort);
    }

    fn load(&self) -> usize {
        self.0.state.lock().load
    }

    fn set_unsettled_bytes(&self, bytes: usize) {
        let state = &mut *self.0.state.lock();
        state.taken_bytes = bytes;
        self.start_workers(state);
    }

    fn has_memory_for_more(&self) -> bool {
        let state = self.0.state.lock();
        self.may_start_job(&state) && state.waiting_bytes < MAX_WAITING_BYTES
    }

    fn oldest_waiting(&self) -> Option<Duration> {
        self.0.state.lock().waiting.front().map(|assignment| assignment.claimed_at)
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
