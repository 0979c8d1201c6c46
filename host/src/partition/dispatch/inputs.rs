//! What a pool is told at each step.

use std::time::Duration;

use thallo_core::time::Timestamp;

use crate::cluster::{ClusterView, ConfirmedLease};

/// How often a queue whose jobs the pool holds is asked, although no notification has come.
pub(super) const POLL_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub uptime: Duration,
    /// On the clock of the partition's store.
    pub store: Timestamp,
}

/// What the cluster and the node want of a pool.
pub struct DesiredState<'a> {
    pub view: &'a ClusterView,
    /// The lease on the partition's own shard, if it has one.
    pub own_lease: Option<&'a ConfirmedLease>,
    pub phase: Phase,
    /// How many queues the node serves in all its pools.
    pub node_queues: usize,
}

impl DesiredState<'_> {
    /// How often to ask a queue of which the pool has no jobs, in case a notification was lost. It grows with the
    /// number of queues, so that an idle node's cost does not.
    pub(super) fn idle_poll_period(&self) -> Duration {
        (Duration::from_millis(50) * self.node_queues as u32).max(POLL_PERIOD)
    }
}

/// How far a node has come in stopping.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    #[default]
    Running,
    /// Running jobs finish, and no others start.
    Draining,
    /// Running jobs are interrupted and released.
    Aborting,
}

/// Why a pool starts no ordinary job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PauseReason {
    Stopping,
    /// An operator has drained the node.
    Drained,
    /// A lease may have run out, or the store has yet to confirm the pool's jobs.
    Suspended,
    /// The partition runs only on the leader, and this node does not hold its duty, or nobody leads.
    Standby,
    /// An exclusive job is about to run, or is running.
    Barrier,
}

impl PauseReason {
    /// As `status` shows it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Stopping => "stopping",
            Self::Drained => "drained",
            Self::Suspended => "suspended",
            Self::Standby => "standby",
            Self::Barrier => "barrier",
        }
    }
}
