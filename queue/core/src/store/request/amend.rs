//! What operators and retention do to stored jobs.

use std::time::Duration;

use super::PriorityClass;
use crate::job::{Group, State};

/// What an operator does to a job.
#[derive(Clone, Debug, PartialEq)]
pub enum Amendment {
    /// Ends a job that has not ended.
    ///
    /// For a running job the store only notes the request, so that the next job of its group cannot start beside it.
    /// Its node then stops it, and any settlement that would not end the job cancels it instead.
    Cancel,
    /// Removes a job that is not running.
    Delete,
    /// Makes a dead or cancelled job ready, with its counts of attempts reset. It joins the tail of `group`, unless it
    /// halted its group and so is still the head. A retrying job only becomes due now.
    Retry { class: PriorityClass, group: Option<Group> },
    /// Makes a retrying job due now.
    MakeDue,
}

impl Amendment {
    /// Whether it changes a job in `state`.
    pub fn applies_to(&self, state: State) -> bool {
        match self {
            Self::Cancel => !state.has_ended(),
            Self::Delete => state != State::Running,
            Self::Retry { .. } => matches!(state, State::Dead | State::Cancelled | State::Retrying),
            Self::MakeDue => state == State::Retrying,
        }
    }
}

/// How many succeeded and cancelled jobs a queue keeps, and for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub count: u64,
    pub age: Duration,
}
