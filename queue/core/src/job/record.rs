//! What a store keeps of a job: a [`Spec`] that only debouncing changes, its counts, and its [`AttemptHistory`].
//!
//! These are stored as bincode, so the order of fields and variants is part of the format.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{AttemptHistory, JobId, Options, Queue, State, Task, Usage, WaitingFor};
use crate::time::Timestamp;

/// The due time of a job that waits for others to end: a `then` job, or a debounced one whose key is taken.
pub(crate) const NEVER: Timestamp = Timestamp(250_000_000_000_000);

/// A job as its producer sent it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// The handler, with `.main` spelled out.
    pub task: Task,
    /// The queue.
    pub queue: Queue,
    /// What the handler receives.
    pub payload: Bytes,
    /// When it was sent, on the store's clock.
    pub enqueued_at: Timestamp,
    /// Everything optional.
    #[serde(with = "super::options::stored")]
    pub options: Options,
}

impl Spec {
    /// Until when its unique key is held even if the job has ended.
    pub(crate) fn unique_until(&self) -> Timestamp {
        self.options.unique_for.map_or_else(Timestamp::default, |period| self.enqueued_at + period.0)
    }

    /// The time from which no attempt starts.
    pub(crate) fn expiry(&self) -> Option<Timestamp> {
        self.options.expires_at.or_else(|| Some(self.enqueued_at + self.options.expires_in?.0))
    }

    /// About how many bytes it adds to a request.
    pub fn weight(&self) -> usize {
        self.payload.len() + self.options.header_bytes()
    }
}

/// How often a job has been tried. An operator's retry resets these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AttemptCounts {
    /// Attempts spent.
    pub attempts: u32,
    /// Nodes that died while they held the job. Each after the first had started it.
    pub crashes: u8,
    /// Runs whose success was refused, because state that they read had changed.
    pub conflicts: u8,
}

/// A stored job at one moment. It serializes as the JSON that `thallo job show --json` prints.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// Its id.
    pub id: JobId,
    #[doc(hidden)]
    pub spec: Spec,
    /// Its state.
    pub state: State,
    /// When it is due, if scheduled or retrying; when its wait times out; when it was claimed, if running; when it ended.
    #[doc(hidden)]
    pub at: Option<Timestamp>,
    #[doc(hidden)]
    pub counts: AttemptCounts,
    #[doc(hidden)]
    pub history: AttemptHistory,
    /// None if it has no expiry, or an operator's retry has cleared that.
    #[doc(hidden)]
    pub expires_at: Option<Timestamp>,
    /// Why it is not running. Only a look at this one job finds that out.
    #[doc(hidden)]
    pub waiting_for: Option<Box<WaitingFor>>,
}

impl Job {
    /// Its handler, with `.main` spelled out.
    pub fn task(&self) -> &Task {
        &self.spec.task
    }

    /// What its handler receives.
    pub fn payload(&self) -> &[u8] {
        &self.spec.payload
    }

    /// Why it last failed, or is parked.
    pub fn error(&self) -> Option<&str> {
        self.history.error.as_deref()
    }

    /// What its latest attempts used of their nodes, oldest first.
    pub fn usage(&self) -> &[Usage] {
        &self.history.usage
    }

    /// The exact bytes that its handler returned. `None` unless it has succeeded.
    pub fn result_bytes(&self) -> Option<&[u8]> {
        (self.state == State::Succeeded).then(|| self.history.result.as_deref().unwrap_or_default())
    }

    /// What its handler returned, read as JSON. `None` unless it has succeeded.
    pub fn result<T: serde::de::DeserializeOwned>(&self) -> Option<serde_json::Result<T>> {
        self.result_bytes().map(|bytes| serde_json::from_slice(if bytes.is_empty() { b"null" } else { bytes }))
    }

    /// When it is due, if it waits for a time.
    pub fn run_at(&self) -> Option<Timestamp> {
        self.at.filter(|at| matches!(self.state, State::Scheduled | State::Retrying) && *at != NEVER)
    }

    /// When it was enqueued, started or ended, whichever is latest.
    pub(crate) fn last_changed(&self) -> Timestamp {
        let at = self.at.filter(|_| !matches!(self.state, State::Scheduled | State::Retrying | State::Waiting));
        at.or(self.history.started_at).unwrap_or(self.spec.enqueued_at)
    }

    /// The number of the attempt that is running, or else of the last one spent.
    pub fn attempt(&self) -> u32 {
        self.counts.attempts.saturating_add(u32::from(self.state == State::Running))
    }
}
