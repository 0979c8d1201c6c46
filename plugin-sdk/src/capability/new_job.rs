//! A job to enqueue.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde_json::{Map, Value};

use super::encode;
use crate::{Encode, HostError, Job, sys};

/// The last second of the year 9999, which is as far as RFC 3339 goes.
const END_OF_TIME: Duration = Duration::from_secs(253_402_300_799);

/// A job for [`Context::enqueue`](crate::Context::enqueue), [`Context::then`](crate::Context::then) or
/// [`Context::call`](crate::Context::call).
///
/// ```
/// # use std::time::Duration;
/// # use thallo_sdk::NewJob;
/// let job = NewJob::new("mailer.send").payload(["ada@example.com"]).delay(Duration::from_secs(60));
/// ```
#[derive(Clone, Debug)]
#[must_use = "a job does nothing until it is passed to `enqueue`, `then` or `call`"]
pub struct NewJob {
    task: String,
    payload: Result<Vec<u8>, HostError>,
    headers: BTreeMap<String, String>,
    options: Map<String, Value>,
}

/// What an exclusive job has to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Exclusive {
    /// Every partition, on every node.
    Cluster,
    /// Its own partition, on every node.
    Partition,
}

impl NewJob {
    /// A job for `plugin.task`. With a leading dot, `.task` means this plugin's task, whatever its file is called.
    pub fn new(task: impl Into<String>) -> Self {
        Self { task: task.into(), payload: Ok(Vec::new()), headers: BTreeMap::new(), options: Map::new() }
    }

    /// Sets the payload: JSON, unless wrapped in [`Bincode`](crate::Bincode) or [`Raw`](crate::Raw).
    pub fn payload(self, payload: impl Encode) -> Self {
        Self { payload: encode(payload, format_args!("the payload for {}", self.task)), ..self }
    }

    /// Sets the id. If a job has it already, this one is not stored.
    pub fn id(self, id: impl Into<String>) -> Self {
        self.with("id", id.into())
    }

    /// Sets the queue.
    pub fn queue(self, queue: impl Into<String>) -> Self {
        self.with("queue", queue.into())
    }

    /// Puts it in a group, whose jobs run one at a time, in order.
    pub fn group(self, group: impl Into<String>) -> Self {
        self.with("group", group.into())
    }

    /// Holds it back for this long.
    pub fn delay(self, delay: Duration) -> Self {
        self.with("delay", period(delay))
    }

    /// Holds it back until this time. The alternative to [`delay`](Self::delay).
    pub fn run_at(self, time: SystemTime) -> Self {
        self.with("run_at", timestamp(time))
    }

    /// Higher goes first, though never within a group.
    pub fn priority(self, priority: i32) -> Self {
        self.with("priority", priority)
    }

    /// While a job of the queue holds this key, this one is not stored.
    pub fn unique(self, key: impl Into<String>) -> Self {
        self.with("unique", key.into())
    }

    /// Holds the [`unique`](Self::unique) key for this long, even if the job ends sooner.
    pub fn unique_for(self, duration: Duration) -> Self {
        self.with("unique_for", period(duration))
    }

    /// With a [`unique`](Self::unique) key: it starts this long after the last enqueue of that key, with the last payload.
    pub fn debounce(self, duration: Duration) -> Self {
        self.with("debounce", period(duration))
    }

    /// The longest that [`debounce`](Self::debounce) puts off the first enqueue.
    pub fn debounce_max(self, duration: Duration) -> Self {
        self.with("debounce_max", period(duration))
    }

    /// Cancels it if it has not started after this long.
    pub fn expires_in(self, duration: Duration) -> Self {
        self.with("expires_in", period(duration))
    }

    /// Cancels it if it has not started by this time.
    pub fn expires_at(self, time: SystemTime) -> Self {
        self.with("expires_at", timestamp(time))
    }

    /// Says whose job it is. By default it has its parent's tenant.
    pub fn tenant(self, tenant: impl Into<String>) -> Self {
        self.with("tenant", tenant.into())
    }

    /// How many units of a rate each start spends. The default is 1.
    pub fn cost(self, units: u32) -> Self {
        self.with("cost", units)
    }

    /// Makes it run with no other job beside it.
    pub fn exclusive(self, scope: Exclusive) -> Self {
        self.with(
            "exclusive",
            match scope {
                Exclusive::Cluster => "cluster",
                Exclusive::Partition => "partition",
            },
        )
    }

    /// Overrides the configured `max_attempts`.
    pub fn max_attempts(self, attempts: u32) -> Self {
        self.with("max_attempts", attempts)
    }

    /// Overrides the configured `timeout`.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with("timeout", period(timeout))
    }

    /// For a `then` job: keeps the follow-ups' results, so that it can read them with
    /// [`Context::results`](crate::Context::results).
    pub fn results(mut self, keep: bool) -> Self {
        // Only `then` takes the field at all.
        self.options.remove("results");
        if keep { self.with("results", true) } else { self }
    }

    /// Adds a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.options.insert(field.into(), value.into());
        self
    }

    pub(super) fn is_delayed(&self) -> bool {
        self.options.contains_key("delay") || self.options.contains_key("run_at")
    }

    /// The job as JSON, and its payload.
    pub(crate) fn into_parts(self, parent: &Job) -> Result<(String, Vec<u8>), HostError> {
        let Self { mut task, payload, headers, mut options } = self;
        if task.starts_with('.') {
            task.insert_str(0, parent.task.split('.').next().unwrap_or_default());
        }
        options.insert("task".into(), task.into());
        if !headers.is_empty() {
            options.insert("headers".into(), headers.into_iter().collect());
        }
        Ok((Value::Object(options).to_string(), payload?))
    }
}

fn period(duration: Duration) -> String {
    format!("{}ms", sys::millis(duration))
}

fn timestamp(time: SystemTime) -> String {
    let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().min(END_OF_TIME);
    humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + since_1970).to_string()
}
