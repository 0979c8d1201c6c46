//! What `thallo events` follows.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::job::{Group, JobId, NodeName, PluginName, Progress, Queue, Spec, Task};
use crate::time::Timestamp;

/// What an event is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EventKind {
    /// A job was stored, started or settled, or reported progress.
    Job,
    /// A node joined, left or was lost.
    Node,
    /// A leader was elected, or resigned.
    Leader,
    /// A version was pushed, loaded or rolled back.
    Plugin,
    /// An exclusive job's barrier rose or fell.
    Barrier,
    /// An operator gave an order.
    Control,
}

impl FromStr for EventKind {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        serde_json::from_value(text.to_lowercase().into())
            .map_err(|error| crate::hint::with_suggestion(&error.to_string()))
    }
}

/// One change in the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// When, on the store's clock.
    pub at: Timestamp,
    /// What it is about.
    pub kind: EventKind,
    /// What happened. Text, so that an older reader can show a newer node's events.
    pub event: String,
    /// The node that it happened on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeName>,
    /// The job's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<JobId>,
    /// The job's task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<Task>,
    /// The job's queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<Queue>,
    /// The job's group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Group>,
    /// The job's attempt, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    /// What the job reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// The plugin that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<PluginName>,
    /// For an operator's action over HTTP, the name of the token that it came with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// An error, a digest, a term: whatever else there is to say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// Leaves room for more fields. `#[non_exhaustive]` would keep the daemon from making events too.
    #[doc(hidden)]
    #[serde(skip)]
    pub more: (),
}

#[doc(hidden)]
impl Event {
    pub fn new(at: Timestamp, kind: EventKind, event: &str) -> Self {
        Self {
            at,
            kind,
            event: event.to_owned(),
            node: None,
            id: None,
            task: None,
            queue: None,
            group: None,
            attempt: None,
            progress: None,
            plugin: None,
            token: None,
            detail: None,
            more: (),
        }
    }

    pub fn of_job(at: Timestamp, event: &str, id: &JobId, spec: &Spec) -> Self {
        Self {
            id: Some(id.clone()),
            task: Some(spec.task.clone()),
            queue: Some(spec.queue.clone()),
            group: spec.options.group.clone(),
            ..Self::new(at, EventKind::Job, event)
        }
    }

    /// A job has ended because its expiry has come.
    pub fn of_expiry(at: Timestamp, id: &JobId, spec: &Spec) -> Self {
        Self { detail: Some("expired".into()), ..Self::of_job(at, "cancelled", id, spec) }
    }
}
