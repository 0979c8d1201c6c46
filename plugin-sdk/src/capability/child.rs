//! How a child or a follow-up has ended.

use std::fmt::{self, Display};

use serde::Serialize;

use crate::outcome::Permanent;

/// A job that has ended, from [`Context::call_all`](crate::Context::call_all) or
/// [`Context::results`](crate::Context::results).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Child<T> {
    /// Its id.
    pub id: String,
    /// What its handler returned, or why there is no result.
    pub result: Result<T, ChildError>,
}

/// A child ended without a result. Under `?`, the job is dead, since a later attempt would get the same error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ChildError {
    /// The child's id.
    pub id: String,
    /// How it ended.
    pub state: ChildState,
    /// Its error if it is dead, and otherwise empty.
    pub message: String,
}

/// How a child ended that did not succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ChildState {
    /// It failed for good.
    Dead,
    /// It was cancelled, expired, or was deleted before it ended.
    Cancelled,
    /// It is a follow-up that was never stored, because another job had its `id` or `unique` key.
    Duplicate,
}

impl Display for ChildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, state, message } = self;
        match state {
            ChildState::Dead => write!(f, "the child {id} is dead: {message}"),
            ChildState::Cancelled => write!(f, "the child {id} was cancelled"),
            ChildState::Duplicate => write!(f, "the child {id} was a duplicate, and was never stored"),
        }
    }
}

impl std::error::Error for ChildError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&Permanent)
    }
}
