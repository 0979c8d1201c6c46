//! What became of a job in a node's queue.

use super::Report;
use crate::Decode;

/// Where a job is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum JobState {
    /// It waits for its time, or for the follow-ups of the job that called `then`.
    Scheduled,
    /// It runs when its turn comes.
    Ready,
    /// An attempt failed, and it waits for the next.
    Retrying,
    /// Its handler waits for a signal, or for its children.
    Waiting,
    /// The node does not have its plugin.
    Parked,
    /// Its handler returned a result.
    Succeeded,
    /// It failed for good.
    Dead,
    /// It was cancelled, or it expired before it could start.
    Cancelled,
}

impl JobState {
    pub(super) fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Dead | Self::Cancelled)
    }
}

/// A job in the queue of a [`TestNode`](super::TestNode).
#[derive(Debug)]
#[non_exhaustive]
pub struct JobRecord {
    /// Its id.
    pub id: String,
    /// In full: `plugin.task`.
    pub task: String,
    /// Its queue.
    pub queue: String,
    /// Whose job it is.
    pub tenant: Option<String>,
    /// Where it is in its life.
    pub state: JobState,
    /// How many attempts it has spent.
    pub attempt: u32,
    /// The id of the job that enqueued it.
    pub parent: Option<String>,
    /// The payload's bytes.
    pub payload: Vec<u8>,
    /// Why its last run failed, or why it is parked.
    pub error: Option<String>,
    /// Each run of its handler, also those that snoozed or waited. A result here is still encoded.
    pub runs: Vec<Report<Vec<u8>>>,
}

impl JobRecord {
    /// The payload as its handler gets it. Panics if it does not decode.
    #[track_caller]
    pub fn decode<P: Decode>(&self) -> P {
        P::decode(self.payload.clone()).expect("the job's payload decodes")
    }

    /// What its handler returned. Panics, with the job's error, unless it has succeeded.
    #[track_caller]
    pub fn result<R: Decode>(&self) -> R {
        match self.runs.last().map(|run| &run.result) {
            Some(Ok(bytes)) => R::decode(bytes.clone()).expect("the job's result decodes"),
            _ => panic!("{} is {:?}: {}", self.task, self.state, self.error.as_deref().unwrap_or("it has no error")),
        }
    }
}
