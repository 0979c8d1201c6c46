//! Signals, and the waits that they and children's ends bring to an end.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::cluster::{Event, EventKind};
use crate::job::{JobId, SignalName, StepName, Task, workflow_steps};
use crate::time::Timestamp;

/// The most signals that a job takes in its life, and the most bytes of them.
pub const MAX_SIGNALS: usize = 1000;
pub const MAX_SIGNAL_BYTES: usize = 16 << 20;
/// [`Store::all_steps`](crate::store::Store::all_steps) reads no more steps than this.
pub const MAX_STEPS_READ_AT_ONCE: usize = 4000;

/// The name of the event of a signal that no job has taken.
pub const SIGNAL_DROPPED: &str = "signal_dropped";

/// A value for a job. The outbox stores it as bincode, so the order of fields is part of the format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    pub id: JobId,
    /// The task for which the sender was permitted. If the id has gone to a job of another task, that gets nothing.
    pub task: Task,
    pub name: SignalName,
    /// A job takes one signal with each key.
    pub(crate) key: String,
    pub value: Bytes,
}

impl Signal {
    /// `key` is the sender's name for this signal. With none, only resends of this very value are duplicates.
    pub fn new(id: JobId, task: Task, name: SignalName, key: Option<&str>, value: Bytes) -> Self {
        let key = format!("{name}\n{}", key.unwrap_or(&JobId::generate()));
        Self { id, task, name, key: format!("{:.32x}", Sha256::digest(key)), value }
    }

    pub(crate) fn event(&self, outcome: SignalOutcome, at: Timestamp) -> Event {
        let (event, detail) = match outcome.refusal(&self.id) {
            Some(why) => (SIGNAL_DROPPED, format!("{}: {why}", self.name)),
            None => ("signalled", self.name.to_string()),
        };
        let (id, task) = (Some(self.id.clone()), Some(self.task.clone()));
        Event { id, task, detail: Some(detail), ..Event::new(at, EventKind::Job, event) }
    }
}

/// What a store has done with a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignalOutcome {
    Stored,
    /// The job has a signal with that key.
    Duplicate,
    /// The queue has no such job.
    Unknown,
    Ended,
    /// It would take the job past [`MAX_SIGNALS`] or [`MAX_SIGNAL_BYTES`].
    Full,
}

impl SignalOutcome {
    /// Why the job `id` does not have the signal, if it does not.
    pub fn refusal(self, id: &JobId) -> Option<String> {
        match self {
            Self::Stored | Self::Duplicate => None,
            Self::Unknown => Some(format!("there is no job {id}")),
            Self::Ended => Some(format!("job {id} has ended, so it takes no signal")),
            Self::Full => Some(format!(
                "job {id} takes no more signals: the limit is {MAX_SIGNALS}, and {} MiB of them",
                MAX_SIGNAL_BYTES >> 20
            )),
        }
    }
}

/// What a job waits for when it goes to the state `waiting`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepWait {
    /// It waits until somebody writes this step. If that has happened since its node looked, it is due at once.
    pub step: StepName,
    pub deadline: Option<Timestamp>,
    /// A step that is saved as the wait begins.
    pub record: Option<(StepName, Bytes)>,
}

impl StepWait {
    /// What is waited for, in words.
    pub fn subject(&self) -> String {
        let signal = workflow_steps::signal_name(&self.step);
        signal.map_or_else(|| "its children".into(), |name| format!("the signal {name:?}"))
    }
}
