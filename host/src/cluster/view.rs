//! What the cluster protocol and a node's pools tell each other.

use std::collections::BTreeMap;
use std::time::Duration;

use thallo_core::cluster::{Barrier, BarrierNumber, BarrierScope, Controls, Leader, MemberId};
use thallo_core::job::{JobId, PartitionName, Queue};

/// What this node knows of one shard. For any shard but the main one, that is only its lease.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterView {
    pub confirmed_lease: Option<ConfirmedLease>,
    /// Set while this node leads.
    pub leader: Option<Leader>,
    /// Oldest first.
    pub barriers: Vec<Barrier>,
    /// This node's barriers under which every node has drained.
    pub granted: Vec<BarrierNumber>,
    pub controls: Controls,
    /// Who feeds each queue from its source. Only members with a live lease are listed.
    pub feeders: BTreeMap<Queue, MemberId>,
    /// An operator has told this node to take no jobs.
    pub drained: bool,
}

/// A lease that the store has confirmed.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfirmedLease {
    pub member: MemberId,
    /// On the node's uptime clock. Nobody can have revoked the lease before then.
    pub until: Duration,
}

/// What one pool needs from the cluster, and what it tells it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PoolStatus {
    pub partition: PartitionName,
    /// It has seen these barriers, has nothing running, and starts nothing while they stand.
    pub drained_under: Vec<BarrierNumber>,
    pub barrier_request: Option<BarrierRequest>,
    /// It has no more use for its barriers up to this one.
    pub done_with: BarrierNumber,
    /// It has stopped for good, and may never look at a barrier again.
    pub retired: bool,
    /// It has jobs that only a leader may run.
    pub needs_lead: bool,
    /// The revision of the operators' controls that it has applied.
    pub applied_revision: u64,
}

/// A pool's request for a barrier, for one job.
#[derive(Clone, Debug, PartialEq)]
pub struct BarrierRequest {
    pub job: JobId,
    /// Since when it has been the first exclusive job of its queue, on the node's uptime clock.
    pub since: Duration,
    pub scope: BarrierScope,
    /// The partition's `exclusive_wait`.
    pub max_wait: Duration,
}
