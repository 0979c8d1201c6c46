//! How an attempt ended.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use thallo_core::job::{LogLine, Usage};
use thallo_core::store::StepWait;
use thallo_core::time::LONGEST;

use super::error::Fault;
use crate::capability::bindings::thallo::plugin::batch;
use crate::capability::bindings::{Failure, Retry};
use crate::capability::recording::Recording;
use crate::capability::{SnoozeKind, clip};

pub(super) const MAX_ERROR: usize = 4 << 10;
/// The prefixes of the fatal errors that come from an SDK or from the node, and not from a handler.
const SYSTEM_ERROR_PREFIXES: [&str; 3] =
    ["the payload does not decode", "the result does not encode", "the result is past the limit"];
/// How the SDKs name a saved value that does not decode.
const SAVED_VALUES: [&str; 3] = ["the result of the step ", "the result of the call ", "the value of the signal "];

pub struct Attempt {
    pub outcome: Outcome,
    /// One for each job, if a call that runs a batch has succeeded.
    pub batch_outcomes: Vec<Outcome>,
    /// The newest lines, oldest first.
    pub log: Vec<LogLine>,
    pub usage: Usage,
    /// Set if the attempt failed, and its plugin has `record`.
    pub recording: Option<Box<Recording>>,
}

impl Attempt {
    pub fn new(outcome: Outcome, log: Vec<LogLine>) -> Self {
        Self { outcome, batch_outcomes: Vec::new(), log, usage: Usage::default(), recording: None }
    }

    /// Its own outcome, and those of its batch.
    pub fn outcomes_mut(&mut self) -> impl Iterator<Item = &mut Outcome> {
        std::iter::once(&mut self.outcome).chain(&mut self.batch_outcomes)
    }
}

/// The outcome of an attempt. Whatever the guest sent, an error is at most a few KiB and a delay at most [`LONGEST`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Succeeded(Bytes),
    Failed {
        error: String,
        retry_after: Option<Duration>,
    },
    Fatal(String),
    Snoozed(Duration),
    /// Snoozed, and its tenant is held for as long.
    Throttled(Duration),
    /// Put off through no wish of its handler.
    Postponed(Duration),
    /// For a signal, or for children.
    Waiting(Arc<StepWait>),
}

impl Outcome {
    pub fn error(&self) -> Option<&str> {
        match self {
            Self::Failed { error, .. } | Self::Fatal(error) => Some(error),
            Self::Succeeded(_) | Self::Snoozed(_) | Self::Throttled(_) | Self::Postponed(_) | Self::Waiting(_) => None,
        }
    }

    /// The error, unless the handler chose to end the job with it.
    pub fn fault(&self) -> Option<&str> {
        let is_system_error = |error: &str| SYSTEM_ERROR_PREFIXES.iter().any(|start| error.starts_with(start));
        self.error()
            .filter(|error| matches!(self, Self::Failed { .. }) || is_system_error(error) || self.cannot_decode_saved())
    }

    /// Whether the handler could not read what the job had saved, which may have been under another version.
    pub fn cannot_decode_saved(&self) -> bool {
        let first_line = self.error().and_then(|error| error.lines().next()).unwrap_or_default();
        SAVED_VALUES.iter().any(|what| first_line.contains(what)) && first_line.contains(" does not decode: ")
    }

    pub(super) fn returned(result: Bytes, max_result: usize) -> Self {
        if result.len() > max_result {
            return Self::Fatal(format!("the result is past the limit of {max_result} bytes (`limits.payload`)"));
        }
        Self::Succeeded(result)
    }

    pub(super) fn of_failure(failure: Failure, snooze_kind: SnoozeKind) -> Self {
        let delay = |ms| Duration::from_millis(ms).min(LONGEST);
        match (failure, snooze_kind) {
            (Failure::Retry(Retry { message, after_ms }), _) => {
                Self::Failed { error: clip(message, MAX_ERROR), retry_after: after_ms.map(delay) }
            }
            (Failure::Fatal(message), _) => Self::fatal(message),
            (Failure::Snooze(ms), SnoozeKind::Plain) => Self::Snoozed(delay(ms)),
            (Failure::Snooze(ms), SnoozeKind::Throttle) => Self::Throttled(delay(ms)),
            (Failure::Snooze(ms), SnoozeKind::Postponement) => Self::Postponed(delay(ms)),
        }
    }

    /// The outcome of one job of a batch.
    pub(super) fn of_item(outcome: batch::Outcome, max_result: usize) -> Self {
        let (failure, snooze_kind) = match outcome {
            batch::Outcome::Succeeded(result) => return Self::returned(result.into(), max_result),
            batch::Outcome::Retry(batch::Failed { message, after_ms }) => {
                (Failure::Retry(Retry { message, after_ms }), SnoozeKind::Plain)
            }
            batch::Outcome::Fatal(message) => (Failure::Fatal(message), SnoozeKind::Plain),
            batch::Outcome::Snooze(ms) => (Failure::Snooze(ms), SnoozeKind::Plain),
            batch::Outcome::Throttle(ms) => (Failure::Snooze(ms), SnoozeKind::Throttle),
        };
        Self::of_failure(failure, snooze_kind)
    }

    pub(super) fn failed(error: impl Display) -> Self {
        Self::Failed { error: clip(error.to_string(), MAX_ERROR), retry_after: None }
    }

    pub(super) fn fatal(error: String) -> Self {
        Self::Fatal(clip(error, MAX_ERROR))
    }
}

impl From<Fault> for Outcome {
    fn from(fault: Fault) -> Self {
        Self::failed(fault)
    }
}
