//! What the dispatcher needs of the workers that run its jobs.

use std::sync::Arc;
use std::time::Duration;

use thallo_core::cluster::{Event, MemberId};
use thallo_core::job::Task;
use thallo_core::store::{Settlement, TaskSet};

use super::Shard;
use crate::capability::HotKeyLock;
use crate::decide::HeldJob;

/// How long a claimed job may wait for a worker.
pub const LONGEST_PREFETCH: Duration = Duration::from_millis(100);

/// Runs a pool's jobs. Each assignment comes back exactly once: from [`recall`](Self::recall), or as a [`Finished`].
pub trait WorkerPool {
    fn resize(&self, concurrency: usize);

    /// Queues the jobs of one claim, which start in this order as workers become free. Gives about how many such jobs
    /// fill one worker, which is 1 unless they join batches.
    fn assign(&self, assignments: Vec<Assignment>, queue_has_more: bool) -> usize;

    /// Takes back the chosen ones among the assignments that have not started.
    fn recall(&self, chosen: &dyn Fn(&Assignment) -> bool) -> Vec<Assignment>;

    /// Stops the chosen running jobs. Each is finished, as released, once its guest has really stopped.
    fn interrupt(&self, chosen: &dyn Fn(Ticket) -> bool);

    /// How many assignments it has had and not given back, whether they have started or not.
    fn load(&self) -> usize;

    /// The same in workers. A batch counts as one, and as none while it is being gathered.
    fn slots_taken(&self) -> usize;

    /// Tells it the size of the outcomes that were taken from it, and that the store has not accepted yet. While those
    /// and the ones that it still has are large, it starts no job.
    fn set_unsettled_bytes(&self, bytes: usize);

    /// Whether it could start further jobs, or keep them waiting, without passing a limit on memory.
    fn has_memory_for_more(&self) -> bool;

    /// The earliest `release_at` of the assignments that have not started.
    fn next_release(&self) -> Option<Duration>;

    /// Lets guests run until this uptime. Zero suspends them. Suspended guests resume only after every interrupted one
    /// has stopped.
    fn allow_until(&self, until: Duration);

    /// The tasks that this node can run.
    fn tasks(&self) -> Arc<TaskSet>;

    /// Why `task` is not among them.
    fn why_missing(&self, task: &Task) -> String;
}

/// Names one claim of one job. A job that is lost and claimed again gets another ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket {
    /// The index of the consumer that claimed it.
    pub consumer: usize,
    pub(super) claim: u64,
}

#[derive(Clone)]
pub struct Assignment {
    pub ticket: Ticket,
    pub job: HeldJob,
    /// The shard that has the job, and the lease under which it is held there.
    pub shard: Shard,
    pub member: MemberId,
    /// The uptime at which its claim was answered.
    pub claimed_at: Duration,
    /// If it has not started by this uptime, it is released, so that another node can take it.
    pub release_at: Duration,
}

pub struct Finished {
    pub ticket: Ticket,
    pub pending: PendingSettlement,
    /// It took less than [`QUICK`](super::QUICK).
    pub quick: bool,
}

/// A settlement, with what has to wait until the store has taken it.
pub struct PendingSettlement {
    pub settlement: Settlement,
    /// It is published only then, since the store may refuse the settlement.
    pub event: Option<Box<Event>>,
    /// It is held until then, so that the next job reads what this one wrote.
    pub hot_key: Option<HotKeyLock>,
    /// That of the claimed job.
    pub settle_order: i64,
}

impl From<Settlement> for PendingSettlement {
    fn from(settlement: Settlement) -> Self {
        Self { settlement, event: None, hot_key: None, settle_order: 0 }
    }
}
