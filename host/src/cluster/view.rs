//! What the cluster protocol and a node's pools tell each other.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use thallo_core::cluster::{Barrier, BarrierNumber, BarrierScope, Controls, Duty, Leader, MemberId};
use thallo_core::job::{JobId, PartitionName, Queue};

/// What this node knows of one shard. For any shard but the main one, that is only its lease.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterView {
    pub confirmed_lease: Option<ConfirmedLease>,
    /// Set while this node leads.
    pub leader: Option<Leader>,
    /// The live leader, whichever node that is. The holder of a partition's duty fences its claims with that term.
    pub sitting_leader: Option<Leader>,
    /// The duties that this node holds, and may act on.
    pub duties: BTreeSet<Duty>,
    /// The partitions that it hands back once their running jobs have ended.
    pub handovers: BTreeMap<PartitionName, Handover>,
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

impl ClusterView {
    /// Whether this node may run and feed `partition`, if that has `run_on = "leader"`.
    pub fn holds_partition(&self, partition: &PartitionName) -> bool {
        self.duties.contains(&Duty::Partition(partition.clone()))
    }
}

/// Numbers each time that a node begins to hand a partition back, so that a pool's late report of an earlier handover
/// cannot count for this one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Handover(pub(super) u64);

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
    /// Its partition has `run_on = "leader"`, and so is a duty.
    pub runs_on_leader: bool,
    /// It has seen this handover, and has no more jobs that need the duty.
    pub finished_handover: Option<Handover>,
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
