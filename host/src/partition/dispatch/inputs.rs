//! What a pool is told at each step.

use std::time::Duration;

use thallo_core::time::Timestamp;

use crate::cluster::{ClusterView, ConfirmedLease};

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
