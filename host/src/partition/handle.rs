//! A pool as the rest of the node sees it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use thallo_core::cluster::PoolReport;
use thallo_core::job::{JobId, Queue};
use thallo_core::time::Timestamp;
use tokio::sync::{Notify, mpsc, oneshot};

use super::dispatch::{Dispatcher, PauseReason, Shard};
use super::metrics::TaskTotals;
use super::workers::Workers;
use crate::capability::Call;
use crate::clock::uptime;
use crate::cluster::PoolStatus;
use crate::config::{PartitionConfig, RunOn, TaskConfigs};
use crate::decide::Policy;

pub struct Pool {
    pub(super) workers: Workers,
    /// Notified when the workers have a new policy, which the dispatcher has yet to take.
    pub(super) reconfigured: Notify,
    summary: Mutex<Summary>,
    /// The uptime of its last report.
    reported_at: Mutex<Duration>,
    idle_waiters: mpsc::Sender<IdleWaiter>,
    /// The queues that may have jobs to delete.
    pub(super) to_prune: Mutex<HashSet<(Shard, Queue)>>,
}

/// The queues that a caller of [`Pool::idle`] wants looked at, and where its answer goes.
pub(super) type IdleWaiter = (Vec<Queue>, oneshot::Sender<bool>);

/// The dispatcher as of its last step.
#[derive(Clone, PartialEq)]
struct Summary {
    status: PoolStatus,
    queues: Arc<Vec<Queue>>,
    concurrency: usize,
    pause: Option<PauseReason>,
}

impl Summary {
    fn of(dispatcher: &Dispatcher<Workers>) -> Self {
        let (concurrency, pause) = (dispatcher.concurrency(), dispatcher.pause());
        Self { status: dispatcher.status(), queues: dispatcher.queues().clone(), concurrency, pause }
    }
}

impl Pool {
    pub(super) fn new(
        workers: Workers,
        dispatcher: &Dispatcher<Workers>,
        idle_waiters: mpsc::Sender<IdleWaiter>,
    ) -> Self {
        let (summary, reported_at) = (Summary::of(dispatcher).into(), uptime().into());
        Self { workers, reconfigured: Notify::new(), summary, reported_at, idle_waiters, to_prune: Mutex::default() }
    }

    /// Copies what others may know of the dispatcher. Says whether any of it has changed.
    pub(super) fn update(&self, dispatcher: &Dispatcher<Workers>) -> bool {
        let (new, mut summary) = (Summary::of(dispatcher), self.summary.lock());
        std::mem::replace(&mut *summary, new) != *summary
    }

    pub fn status(&self) -> PoolStatus {
        self.summary.lock().status.clone()
    }

    pub fn queues(&self) -> Arc<Vec<Queue>> {
        self.summary.lock().queues.clone()
    }

    /// Applies a new configuration to the jobs that start or end from now on. With none, the pool takes no more jobs.
    pub fn reconfigure(&self, config: Option<&PartitionConfig>, tasks: &TaskConfigs) {
        let old = self.workers.policy().load();
        let retired = || PartitionConfig { retired: true, run_on: RunOn::All, ..old.config.clone() };
        let new =
            Policy { node: old.node.clone(), config: config.cloned().unwrap_or_else(retired), tasks: tasks.clone() };
        if new != **old {
            self.workers.policy().store(new.into());
            self.reconfigured.notify_one();
        }
    }

    pub fn is_retired(&self) -> bool {
        self.workers.policy().load().config.retired
    }

    /// Also publishes the progress that jobs have made since the last report. `now` is on the store's clock.
    pub fn report(&self, now: Timestamp) -> PoolReport {
        let Summary { status, queues, concurrency, pause } = self.summary.lock().clone();
        let activity = self.workers.activity(std::mem::replace(&mut *self.reported_at.lock(), uptime()));
        let config = &self.workers.policy().load().config;
        PoolReport {
            partition: status.partition,
            queues: queues.to_vec(),
            concurrency,
            rate: config.rate,
            per_tenant: config.per_tenant,
            running: activity.running,
            held: pause.map(|pause| pause.name().into()),
            finished: self.workers.attempts(),
            totals: self.workers.metrics().sum(),
            last_progress_at: activity.last_progress.map(|at| now - uptime().saturating_sub(at)),
            progress: activity.progress.into_iter().collect(),
        }
    }

    pub fn running_call(&self, id: &JobId) -> Option<Arc<Call>> {
        self.workers.running_call(id)
    }

    pub fn task_totals(&self) -> TaskTotals {
        self.workers.metrics().by_task()
    }

    /// Has the pool look at `queues`, and waits until it has found nothing to run.
    /// Gives false if that is only because it may not claim.
    pub async fn idle(&self, queues: Vec<Queue>) -> bool {
        let (waiter, answer) = oneshot::channel();
        self.idle_waiters.send((queues, waiter)).await.is_ok() && answer.await.unwrap_or(false)
    }
}
