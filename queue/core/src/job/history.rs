//! What a job's attempts leave behind. It is stored as bincode, so the order of fields is part of the format.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Digest, JobId, NodeName};
use crate::time::Timestamp;

/// What a job's attempts left behind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AttemptHistory {
    /// The node of the last attempt.
    pub node: Option<NodeName>,
    /// The plugin version of the last attempt.
    pub digest: Option<Digest>,
    /// When the last attempt started.
    pub started_at: Option<Timestamp>,
    /// What the handler returned.
    pub result: Option<Bytes>,
    /// Why the job last failed or was parked.
    pub error: Option<String>,
    /// The latest failed attempts, oldest first.
    pub failures: Vec<Failure>,
    /// The latest log lines of all attempts, oldest first.
    pub log: Vec<LogLine>,
    /// The last progress that the handler reported.
    pub progress: Option<Progress>,
    /// What it enqueued with its success.
    pub follow_ups: Option<Box<FollowUpSummary>>,
    /// For a job made by `then`, how the jobs that it waited for ended.
    pub awaited: Option<Box<Ends>>,
    /// What the latest attempts used, oldest first. Most jobs have one, which then needs no allocation.
    pub usage: SmallVec<[Usage; 1]>,
}

impl AttemptHistory {
    /// About how many bytes it adds to a request.
    pub fn weight(&self) -> usize {
        let texts = self.log.iter().map(|line| &line.message).chain(self.failures.iter().map(|failure| &failure.error));
        self.result.as_ref().map_or(0, Bytes::len) + texts.map(|text| text.len() + 16).sum::<usize>()
    }
}

/// One failed attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Failure {
    /// Which attempt, from 1.
    pub attempt: u32,
    /// When it ended.
    pub at: Timestamp,
    /// Why it failed.
    pub error: String,
}

/// What one attempt used of its node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Usage {
    /// Which attempt, from 1.
    pub attempt: u32,
    /// The processor's time, in microseconds.
    pub cpu_micros: u64,
    /// How long the handler waited in its node: for servers, for the store, or in a sleep.
    pub host_wait_micros: u64,
    /// The size of the instance's memory, which includes what earlier jobs of a warm instance made it grow by.
    pub peak_memory_bytes: u64,
}

impl Usage {
    /// Adds a further run of the same attempt, as after a snooze.
    pub fn add(&mut self, run: Self) {
        self.cpu_micros = self.cpu_micros.saturating_add(run.cpu_micros);
        self.host_wait_micros = self.host_wait_micros.saturating_add(run.host_wait_micros);
        self.peak_memory_bytes = self.peak_memory_bytes.max(run.peak_memory_bytes);
    }
}

/// One line of a job's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct LogLine {
    /// Which attempt wrote it, from 1.
    pub attempt: u32,
    /// When.
    pub at: Timestamp,
    /// How serious it is.
    pub level: LogLevel,
    /// The text.
    pub message: String,
}

/// How serious a log line is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

/// How far a handler says it has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Progress {
    /// Units of work done.
    pub done: u64,
    /// Units of work in all.
    pub total: u64,
}

/// The jobs that a job enqueued.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct FollowUpSummary {
    /// How many follow-ups it has.
    pub count: u64,
    /// The ids of the first hundred.
    pub first: Vec<JobId>,
    /// The job that runs once they have all ended.
    pub then: Option<JobId>,
}

/// How the follow-ups that a job waited for ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Ends {
    pub succeeded: u64,
    pub dead: u64,
    /// This includes those that were deleted before they ended.
    pub cancelled: u64,
    /// Never stored, because another job had their id or unique key.
    pub duplicates: u64,
}
