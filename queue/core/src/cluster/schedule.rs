//! How far a schedule has come, as the node that runs it keeps it in the cluster's state.

use serde::{Deserialize, Serialize};

use crate::job::{JobId, NodeName, Queue, Task};
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ScheduleState {
    pub cron: String,
    pub zone: String,
    pub task: Task,
    pub queue: Queue,
    /// The first tick that has not been dealt with. None if there will be no other.
    pub next_run: Option<Timestamp>,
    pub last_run: Option<ScheduledRun>,
    /// Ticks that made no job, because the last one had not ended.
    pub skipped: u64,
    /// Set once the store's clock has gone back over ticks that had made their jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<Replay>,
    /// The node that runs it, or that ran it last.
    #[serde(default)]
    pub node: Option<NodeName>,
}

/// Times that come again. The ids of their ticks' jobs end in `#COUNT`, since the plain ids are taken.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Replay {
    /// How often the clock has gone back.
    pub count: u32,
    /// The latest tick that had made its job.
    pub until: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ScheduledRun {
    pub tick: Timestamp,
    pub enqueued_at: Timestamp,
    pub job: JobId,
}
