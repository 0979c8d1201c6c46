//! What a store keeps of a job: a [`Spec`] that never changes, its counters, and its [`Trail`].
//!
//! These are stored as bincode, so the order of fields and variants is part of the format.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Group, Invalid, JobId, Queue, State, Task, Trail, UniqueKey};
use crate::time::Timestamp;

/// A job as its producer sent it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// The handler, with `.main` spelled out.
    pub task: Task,
    /// The queue.
    pub queue: Queue,
    /// What the handler receives.
    pub payload: Bytes,
    /// When it was sent, on the store's clock.
    pub enqueued_at: Timestamp,
    /// Everything optional.
    pub options: Options,
}

impl Spec {
    /// Until when its unique key is held even if the job has ended.
    pub(crate) fn unique_until(&self) -> Timestamp {
        self.options.unique_for.map_or_else(Timestamp::default, |period| self.enqueued_at + period)
    }

    /// About how many bytes it adds to a request.
    #[doc(hidden)]
    pub fn weight(&self) -> usize {
        self.payload.len() + self.options.headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>()
    }
}

/// A job's optional settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<Setting>", into = "Vec<Setting>")]
pub struct Options {
    /// Jobs of one queue with the same group run one at a time, in order.
    pub group: Option<Group>,
    /// Higher goes first, never within a group.
    pub priority: i32,
    /// Overrides the partition's `max_attempts`.
    pub max_attempts: Option<u32>,
    /// Overrides the partition's `timeout`.
    pub timeout: Option<Duration>,
    /// Text for the handler, beside the payload.
    pub headers: BTreeMap<String, String>,
    /// Nothing else runs in this scope while the job does.
    pub exclusive: Option<Scope>,
    /// Its queue takes no other job with this key until this one ends.
    pub unique: Option<UniqueKey>,
    /// Nor for this long after this one was enqueued.
    pub unique_for: Option<Duration>,
    /// The job that enqueued it.
    pub parent: Option<JobId>,
    /// Why the message that it stands for is not a job. It dies with this as its error.
    pub malformed: Option<String>,
    /// When it was first due, if it was stored with a delay or a time.
    pub due: Option<Timestamp>,
}

/// One stored option. An absent one takes no bytes, and a new variant leaves old records readable.
#[derive(Serialize, Deserialize)]
enum Setting {
    Group(Group),
    Priority(i32),
    MaxAttempts(u32),
    Timeout(Duration),
    Headers(BTreeMap<String, String>),
    Exclusive(Scope),
    Unique(UniqueKey),
    UniqueFor(Duration),
    Parent(JobId),
    Malformed(String),
    Due(Timestamp),
}

impl From<Options> for Vec<Setting> {
    fn from(options: Options) -> Self {
        let settings = [
            options.group.map(Setting::Group),
            (options.priority != 0).then_some(Setting::Priority(options.priority)),
            options.max_attempts.map(Setting::MaxAttempts),
            options.timeout.map(Setting::Timeout),
            (!options.headers.is_empty()).then_some(Setting::Headers(options.headers)),
            options.exclusive.map(Setting::Exclusive),
            options.unique.map(Setting::Unique),
            options.unique_for.map(Setting::UniqueFor),
            options.parent.map(Setting::Parent),
            options.malformed.map(Setting::Malformed),
            options.due.map(Setting::Due),
        ];
        settings.into_iter().flatten().collect()
    }
}

impl From<Vec<Setting>> for Options {
    fn from(settings: Vec<Setting>) -> Self {
        let mut options = Self::default();
        for setting in settings {
            match setting {
                Setting::Group(group) => options.group = Some(group),
                Setting::Priority(priority) => options.priority = priority,
                Setting::MaxAttempts(count) => options.max_attempts = Some(count),
                Setting::Timeout(timeout) => options.timeout = Some(timeout),
                Setting::Headers(headers) => options.headers = headers,
                Setting::Exclusive(scope) => options.exclusive = Some(scope),
                Setting::Unique(key) => options.unique = Some(key),
                Setting::UniqueFor(period) => options.unique_for = Some(period),
                Setting::Parent(id) => options.parent = Some(id),
                Setting::Due(time) => options.due = Some(time),
                Setting::Malformed(why) => options.malformed = Some(why),
            }
        }
        options
    }
}

/// What stands still while an exclusive job runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase", try_from = "String", into = "&'static str")]
pub enum Scope {
    /// Every partition on every node.
    Cluster,
    /// The job's partition on every node.
    Partition,
}

impl FromStr for Scope {
    type Err = Invalid;
    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.to_ascii_lowercase().as_str() {
            "cluster" => Ok(Self::Cluster),
            "partition" => Ok(Self::Partition),
            _ => Err(Invalid(format!("exclusive is \"cluster\" or \"partition\", not {text:?}"))),
        }
    }
}

impl TryFrom<String> for Scope {
    type Error = Invalid;
    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl From<Scope> for &'static str {
    fn from(scope: Scope) -> Self {
        match scope {
            Scope::Cluster => "cluster",
            Scope::Partition => "partition",
        }
    }
}

/// The counters that a manual retry resets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Attempts spent.
    pub attempts: u32,
    /// Nodes that died while they held the job.
    pub crashes: u8,
}

/// A stored job at one moment. It serializes as the JSON that `thallo job show --json` prints.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// Its id.
    pub id: JobId,
    #[doc(hidden)]
    pub spec: Spec,
    /// Where it stands.
    pub state: State,
    /// When it is due, if scheduled or retrying; when it was claimed, if running; when it ended.
    #[doc(hidden)]
    pub at: Option<Timestamp>,
    #[doc(hidden)]
    pub tally: Tally,
    #[doc(hidden)]
    pub trail: Trail,
}

impl Job {
    /// Its handler, with `.main` spelled out.
    pub fn task(&self) -> &Task {
        &self.spec.task
    }

    /// What its handler receives.
    pub fn payload(&self) -> &[u8] {
        &self.spec.payload
    }

    /// Why it last failed, or is parked.
    pub fn error(&self) -> Option<&str> {
        self.trail.error.as_deref()
    }

    /// The exact bytes that its handler returned. `None` unless it has succeeded.
    pub fn result_bytes(&self) -> Option<&[u8]> {
        (self.state == State::Succeeded).then(|| self.trail.result.as_deref().unwrap_or_default())
    }

    /// What its handler returned, read as JSON. `None` unless it has succeeded.
    pub fn result<T: serde::de::DeserializeOwned>(&self) -> Option<serde_json::Result<T>> {
        self.result_bytes().map(|bytes| serde_json::from_slice(if bytes.is_empty() { b"null" } else { bytes }))
    }

    /// When it is due, if it waits for a time.
    pub fn run_at(&self) -> Option<Timestamp> {
        self.at.filter(|at| matches!(self.state, State::Scheduled | State::Retrying) && *at != crate::store::NEVER)
    }

    /// When it was enqueued, started or ended, whichever is latest.
    pub(crate) fn last_changed(&self) -> Timestamp {
        let at = self.at.filter(|_| !matches!(self.state, State::Scheduled | State::Retrying));
        at.or(self.trail.started_at).unwrap_or(self.spec.enqueued_at)
    }

    /// The number of the attempt that is running, or else of the last one spent.
    pub fn attempt(&self) -> u32 {
        self.tally.attempts.saturating_add(u32::from(self.state == State::Running))
    }
}
