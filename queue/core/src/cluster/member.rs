//! A node as the rest of the cluster sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Duty, PluginReport, StackAnswer, Totals};
use crate::job::{JobId, NodeName, PartitionName, PluginName, Progress, Queue, Rate, Task, TenantLimits};
use crate::time::Timestamp;

/// Names one lease on one shard. A node whose lease is revoked joins again under a new one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MemberId(Arc<str>);

impl MemberId {
    /// The `count`th lease of the process `node`.
    pub fn new(node: &str, count: u64) -> Self {
        format!("{node}.{count}").into()
    }

    /// The id of the process that holds this lease.
    pub fn node(&self) -> &str {
        self.0.split_once('.').map_or(&self.0, |(node, _)| node)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for MemberId {
    fn from(id: String) -> Self {
        Self(id.into())
    }
}

impl fmt::Display for MemberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub id: MemberId,
    /// One lease after its last heartbeat, on the store's clock; `None` once it is revoked. Only revocation ends a lease.
    pub expires: Option<Timestamp>,
    pub status: MemberStatus,
}

impl Member {
    pub fn is_live(&self) -> bool {
        self.expires.is_some()
    }

    /// Whether it has sent a heartbeat within a lease of `now`. A heartbeat that is dated far in the future does not
    /// count: the store's clock has stepped back since, and nobody knows how old it is.
    pub fn is_present(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|expires| expires > now && expires - now <= 2 * self.status.lease)
    }
}

/// Rises with each barrier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BarrierNumber(pub i64);

/// What other nodes need to know of a member. Every heartbeat reads that of every member, so it is kept small.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemberStatus {
    pub name: NodeName,
    pub lease: Duration,
    pub prefers_lead: bool,
    /// It starts no jobs and stands for no election.
    pub draining: bool,
    /// The standing barriers under which it has drained.
    pub acknowledged: Vec<BarrierNumber>,
    /// The revision of the operators' controls that it has applied.
    #[serde(rename = "obeys")]
    pub applied_revision: u64,
    /// The duties that its configuration has, whether or not it holds them.
    #[serde(default)]
    pub duties: BTreeSet<Duty>,
}

/// What operators want to know of a node. Only they read it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Report {
    pub version: String,
    pub pid: u32,
    pub started_at: Timestamp,
    pub memory_bytes: u64,
    pub plugins: Vec<PluginReport>,
    pub accepts_pushed: bool,
    /// The revision of the controls that `plugins` reflects.
    pub plugins_obey: u64,
    /// The plugins that do not reflect that revision yet, since they are still loading.
    pub plugins_behind: Vec<PluginName>,
    pub pools: Vec<PoolReport>,
    /// Of the queues that it feeds.
    pub sources: Vec<SourceReport>,
    /// Its answers to the standing requests for stacks. They are for those who asked, and the status leaves them out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(feature = "openapi", schema(ignore, value_type = Vec<String>))]
    pub stacks: Vec<StackAnswer>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct PoolReport {
    pub partition: PartitionName,
    pub queues: Vec<Queue>,
    pub concurrency: usize,
    /// The partition's `rate`.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub rate: Option<Rate>,
    pub per_tenant: TenantLimits,
    pub running: usize,
    /// Why it starts no jobs, if it does not.
    pub held: Option<String>,
    /// Attempts that ended since the node started.
    pub finished: u64,
    /// Those of them that a plugin made.
    pub totals: Totals,
    /// When a job last started, ended or reported progress.
    pub last_progress_at: Option<Timestamp>,
    /// Running jobs that have reported progress.
    pub progress: BTreeMap<JobId, Progress>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct SourceReport {
    pub queue: Queue,
    /// Without its password.
    pub url: String,
    /// An outbox's table.
    pub table: Option<String>,
    /// Why it cannot be read.
    pub error: Option<String>,
    /// Messages at the source, when they were last counted.
    pub waiting: u64,
    /// Messages that stay at the source until their jobs end.
    pub held: usize,
    /// Messages that have become jobs since this node began to feed the queue.
    pub taken: u64,
    /// And those whose job the store had already.
    pub duplicates: u64,
    /// Rows that stay in an outbox, because they are too large to read.
    pub oversized: u64,
    /// An outbox's rows for queues outside the feeder's partition, by queue.
    pub other_queues: BTreeMap<String, u64>,
    /// When it last had nothing that could be taken.
    pub dry_at: Option<Timestamp>,
}

/// A job that a barrier waits for.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RunningJob {
    pub id: JobId,
    pub task: Task,
    pub queue: Queue,
    pub node: Option<NodeName>,
    pub started_at: Option<Timestamp>,
}
