//! The states of a job.

use std::fmt;
use std::ops::{AddAssign, Index, IndexMut};
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

use super::Invalid;

/// The state of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Delayed or snoozed.
    Scheduled,
    /// Waiting for a worker, for its tenant's turn, or behind its group's head.
    Ready,
    /// Held by a node.
    Running,
    /// Failed, and waiting for its next attempt.
    Retrying,
    /// Waiting for a node that has its task.
    Parked,
    /// Waiting for a signal, or for its children.
    Waiting,
    /// Ended with a result.
    Succeeded,
    /// Ended with a fatal error, or out of attempts.
    Dead,
    /// Ended by an operator, or by its expiry.
    Cancelled,
}

impl State {
    /// Every state, in the order of a job's life.
    pub const ALL: [Self; 9] = [
        Self::Scheduled,
        Self::Ready,
        Self::Running,
        Self::Retrying,
        Self::Parked,
        Self::Waiting,
        Self::Succeeded,
        Self::Dead,
        Self::Cancelled,
    ];

    /// The name used in JSON and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Scheduled => "scheduled",
            Self::Ready => "ready",
            Self::Running => "running",
            Self::Retrying => "retrying",
            Self::Parked => "parked",
            Self::Waiting => "waiting",
            Self::Succeeded => "succeeded",
            Self::Dead => "dead",
            Self::Cancelled => "cancelled",
        }
    }

    /// Whether the job will not run again unless an operator retries it.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Dead | Self::Cancelled)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for State {
    type Err = Invalid;
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let found = Self::ALL.into_iter().find(|state| state.name().eq_ignore_ascii_case(text));
        found.ok_or_else(|| {
            let names = Self::ALL.map(Self::name);
            let hint = crate::hint::did_you_mean(text, names);
            Invalid(format!("{text:?} is not one of {}{hint}", names.join(", ")))
        })
    }
}

/// How many jobs are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts(pub(crate) [u64; State::ALL.len()]);

impl Counts {
    /// How many of the jobs have not ended.
    pub fn unfinished(&self) -> u64 {
        State::ALL.into_iter().filter(|state| !state.has_ended()).map(|state| self[state]).sum()
    }
}

impl Index<State> for Counts {
    type Output = u64;
    fn index(&self, state: State) -> &u64 {
        &self.0[state as usize]
    }
}

impl IndexMut<State> for Counts {
    fn index_mut(&mut self, state: State) -> &mut u64 {
        &mut self.0[state as usize]
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        State::ALL.into_iter().for_each(|state| self[state] += other[state]);
    }
}

impl Serialize for Counts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(State::ALL.map(|state| (state.name(), self[state])))
    }
}
