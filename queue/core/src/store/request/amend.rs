//! What operators and retention do to stored jobs.

use std::time::Duration;

use super::{FlowControl, GroupClaim, PriorityClass, UniqueClaim};
use crate::job::{AttemptHistory, JobId, Queue, State};

/// For how long after its end a job's chosen id still counts as a duplicate, although retention has deleted the job.
pub const ID_MEMORY: Duration = Duration::from_secs(600);

/// What an operator does to a job.
#[derive(Clone, Debug, PartialEq)]
pub enum Amendment {
    /// Ends a job that has not ended.
    ///
    /// For a running job the store only notes the request, so that the next job of its group cannot start beside it.
    /// Its node then stops it, and any settlement that would not end the job cancels it instead.
    Cancel,
    /// Removes a job that is not running, and frees its unique key whatever `unique_for` says.
    Delete { unique: Option<UniqueClaim> },
    /// Makes a dead or cancelled job ready, with its counts of attempts reset. It joins the tail of `group`, unless it
    /// halted its group and so is still the head. A retrying job only becomes due now.
    ///
    /// The job takes its unique key back. If a job that has not ended holds that key, nothing changes. In any
    /// other case the job loses its expiry.
    ///
    /// `caller` is the queue and id of the parent that has called the job. That parent is told of the job's next end.
    Retry {
        class: PriorityClass,
        group: Option<GroupClaim>,
        unique: Option<UniqueClaim>,
        flow: FlowControl,
        caller: Option<(Queue, JobId)>,
    },
    /// Cancels a waiting job if its expiry has come. The history, if given, replaces the job's.
    Expire(Option<Box<AttemptHistory>>),
    /// Makes a retrying job due now.
    MakeDue,
}

impl Amendment {
    /// Whether it changes a job in `state`.
    pub fn applies_to(&self, state: State) -> bool {
        match self {
            Self::Cancel => !state.has_ended(),
            Self::Delete { .. } => state != State::Running,
            Self::Retry { .. } => matches!(state, State::Dead | State::Cancelled | State::Retrying),
            Self::Expire(_) => !state.has_ended() && state != State::Running,
            Self::MakeDue => state == State::Retrying,
        }
    }
}

/// What a store found when it came to amend a job.
#[derive(Clone, Debug, PartialEq)]
pub struct Amended {
    pub was: State,
    /// Set if the job was not retried, because this other job holds its unique key.
    pub key_holder: Option<JobId>,
}

/// How many ended jobs of one kind a queue keeps, and for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub count: u64,
    pub age: Duration,
}

impl Retention {
    /// How long after its end a deleted job's chosen id is remembered.
    pub(crate) fn id_memory(self) -> Duration {
        self.age.min(ID_MEMORY)
    }
}

/// What one step of retention has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trimmed {
    pub deleted_jobs: u64,
    /// Another step may find more to delete.
    pub has_more: bool,
}
