//! A partition on one node: a pool that claims, runs and settles the jobs of some queues.
//!
//! Its guests run on threads of their own, so they can stall neither another pool nor the
//! heartbeat. Its requests to the store are made from the node's threads.

mod appetite;
mod crew;
pub mod decide;
pub mod dispatch;
mod driver;
mod executor;
mod janitor;
mod ledger;
mod line;
mod meter;

use std::time::Duration;

use parking_lot::Mutex;
use thallo_queue::cluster::PoolReport;
use thallo_queue::job::Queue;
use thallo_queue::time::Timestamp;
use tokio::sync::{Notify, mpsc, oneshot};

use self::crew::Workers;
use self::decide::Policy;
use self::dispatch::Hold;
pub use self::dispatch::Phase;
pub use self::driver::{Driver, OwnShard, Wiring};
pub use self::meter::Reading;
use crate::clock::uptime;
use crate::cluster::PoolState;
use crate::config::{PartitionConfig, RunOn};

/// The rest of the node's view of a pool.
pub struct Pool {
    workers: Workers,
    snapshot: Mutex<Snapshot>,
    /// When it last reported, on the uptime clock.
    reported: Mutex<Duration>,
    idle_waiters: mpsc::Sender<oneshot::Sender<bool>>,
    retuned: Notify,
}

#[derive(Clone, PartialEq)]
struct Snapshot {
    state: PoolState,
    queues: Vec<Queue>,
    concurrency: usize,
    hold: Option<Hold>,
}

impl Pool {
    pub fn state(&self) -> PoolState {
        self.snapshot.lock().state.clone()
    }

    /// Applies new settings to the jobs that start or end from now on. With none, it takes no more jobs.
    pub fn retune(&self, config: Option<&PartitionConfig>) {
        let old = self.workers.policy().load();
        let retired = || PartitionConfig { retired: true, run_on: RunOn::All, ..old.config.clone() };
        let config = config.cloned().unwrap_or_else(retired);
        if config != old.config {
            self.workers.policy().store(Policy { node: old.node.clone(), config }.into());
            self.retuned.notify_one();
        }
    }

    pub fn is_retired(&self) -> bool {
        self.workers.policy().load().config.retired
    }

    pub fn queues(&self) -> Vec<Queue> {
        self.snapshot.lock().queues.clone()
    }

    /// `now` is on the store's clock.
    pub fn report(&self, now: Timestamp) -> PoolReport {
        let Snapshot { state, queues, concurrency, hold } = self.snapshot.lock().clone();
        let load = self.workers.load(std::mem::replace(&mut *self.reported.lock(), uptime()));
        let held = hold.map(|hold| match hold {
            Hold::Stopping => "stopping",
            Hold::Drained => "drained",
            Hold::Suspended => "suspended",
            Hold::Standby => "standby",
            Hold::Barrier => "barrier",
        });
        PoolReport {
            partition: state.partition,
            queues,
            concurrency,
            running: load.running,
            held: held.map(Into::into),
            finished: load.attempts,
            totals: self.workers.meter().sum(),
            last_progress_at: load.last_progress.map(|at| now - uptime().saturating_sub(at)),
            progress: load.progress.into_iter().collect(),
        }
    }

    pub fn reading(&self) -> Reading {
        self.workers.meter().read()
    }

    /// Has the pool look at its queues, and waits until it has found nothing to run.
    /// False if that is only because it may not claim.
    pub async fn idle(&self) -> bool {
        let (waiter, answer) = oneshot::channel();
        self.idle_waiters.send(waiter).await.is_ok() && answer.await.unwrap_or(false)
    }
}
