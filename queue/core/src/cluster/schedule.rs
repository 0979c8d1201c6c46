//! How far a schedule has come. For those of the configuration, that is kept in the cluster's state.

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
    /// The first tick that has not been dealt with. None while it is paused, or if there will be no other.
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
    #[serde(default)]
    pub paused: bool,
}

/// A schedule that was made at run time, as its row in the store has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuntimeSchedule {
    pub overlap: Overlap,
    pub missed: Missed,
    /// The JSON of its job.
    pub job: String,
    /// When its next run was last worked out. An earlier time on the store's clock shows that it has stepped back.
    pub planned_at: Timestamp,
    pub state: ScheduleState,
}

/// What a tick does while the last one's job has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum Overlap {
    #[default]
    Skip,
    /// Its job waits its turn.
    Queue,
    Allow,
}

/// How many jobs the ticks of an outage make.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum Missed {
    #[default]
    Once,
    Skip,
    All,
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
