//! The exit status of a command that has failed.

use std::process::ExitCode;

use crate::config::UsageError;

/// A command gave up waiting. The exit status is 3.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct TimedOut(pub String);

pub(super) fn code(error: &anyhow::Error) -> ExitCode {
    ExitCode::from(match error.downcast_ref() {
        Some(thallo_core::Error::Config(_)) => 2,
        _ if error.is::<UsageError>() => 2,
        _ if error.is::<TimedOut>() => 3,
        _ => 1,
    })
}
