//! A job as a Rust producer writes it.

use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;

use super::{DEFAULT_MAX_PAYLOAD, Invalid, JobRequest, NewJob, Scope, Task};
use crate::time::{LONGEST, Period, Timestamp};

/// Makes a [`NewJob`]. Each method sets the field of the JSON form that has its name, and
/// [`build`](Self::build) reports the first mistake.
#[derive(Debug)]
#[must_use]
pub struct JobBuilder {
    request: Result<JobRequest, Invalid>,
    payload: Bytes,
    max_payload: usize,
}

impl NewJob {
    /// Starts a job for `task`, with an empty payload.
    pub fn builder(task: &str) -> JobBuilder {
        JobBuilder {
            request: task.parse().map(JobRequest::new),
            payload: Bytes::new(),
            max_payload: DEFAULT_MAX_PAYLOAD,
        }
    }
}

impl JobRequest {
    /// A job with nothing but its task.
    pub fn new(task: Task) -> Self {
        Self {
            task,
            id: None,
            payload: None,
            payload_text: None,
            payload_base64: None,
            queue: None,
            group: None,
            delay: None,
            run_at: None,
            priority: None,
            unique: None,
            unique_for: None,
            exclusive: None,
            max_attempts: None,
            timeout: None,
            headers: None,
        }
    }
}

impl JobBuilder {
    /// A payload of JSON, which is what a handler takes unless it says otherwise.
    pub fn payload(self, value: &impl Serialize) -> Self {
        self.encoded(serde_json::to_vec(value))
    }

    /// A payload for a handler that takes `Bincode<T>`.
    pub fn payload_bincode(self, value: &impl Serialize) -> Self {
        self.encoded(bincode::serde::encode_to_vec(value, bincode::config::standard()))
    }

    /// A payload of any bytes.
    pub fn payload_bytes(self, bytes: impl Into<Bytes>) -> Self {
        Self { payload: bytes.into(), ..self }
    }

    /// For nodes whose `limits.payload` is not the default.
    pub fn max_payload(self, bytes: usize) -> Self {
        Self { max_payload: bytes, ..self }
    }

    /// Sending a known id again changes nothing. A new ULID if unset.
    pub fn id(self, id: &str) -> Self {
        self.set(id.parse(), |job| &mut job.id)
    }

    /// `default` if unset.
    pub fn queue(self, queue: &str) -> Self {
        self.set(queue.parse(), |job| &mut job.queue)
    }

    /// Jobs of one queue with the same group run one at a time, in order.
    pub fn group(self, group: &str) -> Self {
        self.set(group.parse(), |job| &mut job.group)
    }

    /// It runs no sooner than this long after it is stored.
    pub fn delay(self, delay: Duration) -> Self {
        self.set(period("delay", delay), |job| &mut job.delay)
    }

    /// It runs no sooner than at this time.
    pub fn run_at(self, time: Timestamp) -> Self {
        self.set(Ok(time), |job| &mut job.run_at)
    }

    /// Higher goes first, never within a group.
    pub fn priority(self, priority: i32) -> Self {
        self.set(Ok(priority), |job| &mut job.priority)
    }

    /// Its queue takes no other job with this key until this one ends.
    pub fn unique(self, key: &str) -> Self {
        self.set(key.parse(), |job| &mut job.unique)
    }

    /// Nor for this long after it is stored.
    pub fn unique_for(self, duration: Duration) -> Self {
        self.set(period("unique_for", duration), |job| &mut job.unique_for)
    }

    /// Nothing else runs in `scope` while it does.
    pub fn exclusive(self, scope: Scope) -> Self {
        self.set(Ok(scope), |job| &mut job.exclusive)
    }

    /// The partition's if unset.
    pub fn max_attempts(self, count: u32) -> Self {
        self.set(Ok(count), |job| &mut job.max_attempts)
    }

    /// How long one attempt may take. The partition's if unset.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.set(period("timeout", timeout), |job| &mut job.timeout)
    }

    /// Adds text for the handler, beside the payload.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        if let Ok(request) = &mut self.request {
            request.headers.get_or_insert_default().insert(name.into(), value.into());
        }
        self
    }

    /// Checks the job, and gives it its id.
    pub fn build(self) -> Result<NewJob, Invalid> {
        self.request?.check_with(self.payload, self.max_payload)
    }

    fn set<T>(self, value: Result<T, Invalid>, field: impl FnOnce(&mut JobRequest) -> &mut Option<T>) -> Self {
        let request = self.request.and_then(|mut request| {
            *field(&mut request) = Some(value?);
            Ok(request)
        });
        Self { request, ..self }
    }

    fn encoded(self, bytes: Result<Vec<u8>, impl std::fmt::Display>) -> Self {
        match bytes {
            Ok(bytes) => self.payload_bytes(bytes),
            Err(error) => Self {
                request: self.request.and(Err(Invalid(format!("the payload cannot be encoded: {error}")))),
                ..self
            },
        }
    }
}

fn period(field: &str, duration: Duration) -> Result<Period, Invalid> {
    (duration <= LONGEST)
        .then_some(Period(duration))
        .ok_or_else(|| Invalid(format!("`{field}` is past the limit of 100 years")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_mistake_is_the_one_reported() {
        let error = |job: JobBuilder| job.build().unwrap_err().to_string();
        assert!(error(NewJob::builder("a.b").queue("").group("")).contains("the queue is empty"));
        assert!(error(NewJob::builder("a b").queue("")).contains("plugin.task"));
        assert!(error(NewJob::builder("a.b").delay(Duration::MAX)).contains("100 years"));
        assert!(error(NewJob::builder("a.b").payload(&"four").max_payload(5)).contains("limit of 5"));
        let keyed_by_pairs = std::collections::BTreeMap::from([((1, 2), 3)]);
        assert!(error(NewJob::builder("a.b").payload(&keyed_by_pairs)).contains("cannot be encoded"));
    }
}
