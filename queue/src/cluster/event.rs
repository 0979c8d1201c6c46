//! What `thallo events` follows.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::job::{Group, JobId, NodeName, PluginName, Progress, Queue, Spec, Task};
use crate::time::Timestamp;

/// What an event is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    Job,
    Node,
    Leader,
    Plugin,
    Barrier,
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
    pub at: Timestamp,
    pub kind: EventKind,
    /// What happened. Text, so that an older reader can show a newer node's events.
    pub event: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<JobId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<Task>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<Queue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Group>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<PluginName>,
    /// An error, a digest, a term: whatever else there is to say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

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
            detail: None,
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
}
