//! The cluster's state: one document, kept in the main shard.
//!
//! A store only swaps it whole, against its revision. So the rules of election and of barriers are
//! written once, in the daemon, and not once per store.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{BarrierNumber, Duty, MemberId, PluginControl, ScheduleState, StackRequest};
use crate::config::StoreConfig;
use crate::job::{JobId, NodeName, PartitionName, PluginName, Queue, ScheduleName};
use crate::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterState {
    /// The last term given out. It stays when its leader goes.
    pub term: Term,
    /// It counts only while that member's lease is live.
    pub leader: Option<MemberId>,
    /// The last barrier number given out.
    pub last_barrier: BarrierNumber,
    /// Oldest first. Each counts only while its holder's lease is live.
    pub barriers: Vec<Barrier>,
    #[serde(rename = "rests")]
    pub cooldowns: Cooldowns,
    pub controls: Controls,
    /// The nodes' `limits.payload`, for other processes that take in a PostgreSQL store's intake. None until a node has run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_payload: Option<usize>,
    /// The queues that live outside the main shard. They never carry a password.
    pub routes: BTreeMap<Queue, StoreConfig>,
    /// The origin of the shard that each of those routes leads to. It tells a store that has a new address from another.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub route_origins: BTreeMap<Queue, String>,
    /// The origin of the shard of each partition that has its own.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub partition_origins: BTreeMap<PartitionName, String>,
    /// Who feeds each queue from its source. Each counts only while that member's lease is live.
    pub feeders: BTreeMap<Queue, MemberId>,
    /// Who holds each duty. Each counts only while that member's lease is live.
    pub duties: BTreeMap<Duty, MemberId>,
    /// How far each schedule has come, as its latest holder left it.
    pub schedules: BTreeMap<ScheduleName, ScheduleState>,
}

impl ClusterState {
    /// What goes into an export: the state without all that refers to running nodes.
    pub(crate) fn without_members(self) -> Self {
        // Every field is named, so that the compiler points here when there is a new one.
        let Self {
            term,
            last_barrier,
            controls,
            max_payload,
            routes,
            route_origins,
            partition_origins,
            schedules,
            leader: _,
            barriers: _,
            cooldowns: _,
            feeders: _,
            duties: _,
        } = self;
        let Controls {
            revision,
            paused_queues,
            paused_schedules,
            partitions,
            drained_nodes,
            plugins,
            stopping_nodes: _,
            stack_requests: _,
        } = controls;
        let controls = Controls {
            revision,
            paused_queues,
            paused_schedules,
            partitions,
            drained_nodes,
            plugins,
            ..Controls::default()
        };
        Self {
            term,
            last_barrier,
            controls,
            max_payload,
            routes,
            route_origins,
            partition_origins,
            schedules,
            ..Self::default()
        }
    }
}

/// Rises with each election.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Term(pub i64);

/// A leader and its term. A store refuses the claims of any but the latest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leader {
    pub term: Term,
    pub member: MemberId,
}

/// Where other jobs must stop for a job to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum BarrierScope {
    Cluster,
    Partition,
    /// Every partition of the node that runs the job. It is for a job that is suspected of killing nodes.
    Node,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Barrier {
    pub number: BarrierNumber,
    pub holder: MemberId,
    #[serde(rename = "reach")]
    pub scope: BarrierScope,
    /// The partition and job that it was raised for.
    pub partition: PartitionName,
    pub job: JobId,
    pub raised_at: Timestamp,
}

impl Barrier {
    /// Whether it stops `partition` on `member`.
    pub fn covers(&self, member: &MemberId, partition: &PartitionName) -> bool {
        match self.scope {
            BarrierScope::Cluster => true,
            BarrierScope::Partition => self.partition == *partition,
            BarrierScope::Node => self.holder == *member,
        }
    }
}

/// Until when no barrier is raised, so that ordinary jobs get their turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cooldowns {
    /// When the latest of them began. An earlier time on the store's clock shows that it has stepped back.
    pub began: Timestamp,
    /// Until then no barrier of any scope is raised.
    pub all: Timestamp,
    /// Until then none is raised over the whole cluster.
    pub cluster: Timestamp,
    /// Until then none is raised for a job of these partitions.
    pub partitions: BTreeMap<PartitionName, Timestamp>,
    /// The partitions whose last barrier gave way before its job could start.
    pub postponed: BTreeMap<PartitionName, Postponement>,
}

/// A barrier that gave way, because running jobs outlasted its wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Postponement {
    pub barrier: Barrier,
    pub at: Timestamp,
    /// How many of the partition's barriers in a row have given way. Each doubles the wait of the next.
    pub count: u32,
    /// The members that had not drained. If there is none, an earlier barrier was in the way.
    pub held_by: Vec<MemberId>,
}

/// What operators have set. It overrides each node's configuration until it is reset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Controls {
    /// Rises with each change.
    pub revision: u64,
    pub paused_queues: BTreeSet<Queue>,
    /// Those of the configuration. One that was made at run time has its pause in its own row.
    pub paused_schedules: BTreeSet<ScheduleName>,
    pub partitions: BTreeMap<PartitionName, PartitionControl>,
    /// By name, so that a node stays drained when it restarts.
    pub drained_nodes: BTreeSet<NodeName>,
    /// By process id, so that a node told to stop can be started again.
    pub stopping_nodes: BTreeSet<String>,
    pub plugins: BTreeMap<PluginName, PluginControl>,
    /// These change no setting, so they leave `revision` as it is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stack_requests: Vec<StackRequest>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PartitionControl {
    pub concurrency: Option<usize>,
    pub added: BTreeSet<Queue>,
    pub removed: BTreeSet<Queue>,
}

impl Controls {
    /// Whether any order or push is in force that outlasts the nodes that are running.
    pub(crate) fn has_orders(&self) -> bool {
        !self.paused_queues.is_empty()
            || !self.paused_schedules.is_empty()
            || !self.drained_nodes.is_empty()
            || self.partitions.values().any(|partition| *partition != PartitionControl::default())
            || self.plugins.values().any(|plugin| plugin.paused || plugin.pinned.is_some() || !plugin.pushed.is_empty())
    }

    /// The queues of `partition`, given those in its configuration.
    /// A queue added to one partition leaves every other.
    pub fn queues_of(&self, partition: &PartitionName, configured: &[Queue]) -> Vec<Queue> {
        let own = self.partitions.get(partition);
        let moved = |queue: &Queue| {
            own.is_some_and(|own| own.removed.contains(queue))
                || self.partitions.values().any(|any| any.added.contains(queue))
        };
        let kept = configured.iter().filter(|queue| !moved(queue));
        kept.chain(own.into_iter().flat_map(|own| &own.added)).cloned().collect()
    }
}
