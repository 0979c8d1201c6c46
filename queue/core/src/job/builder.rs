//! A job as a Rust producer writes it.

use std::str::FromStr;
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;

use super::options::option_setters;
use super::{DEFAULT_MAX_PAYLOAD, Invalid, JobRequest, NewJob, Scope};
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
        self.set("id", id, |job| &mut job.id)
    }

    /// `default` if unset.
    pub fn queue(self, queue: &str) -> Self {
        self.set("queue", queue, |job| &mut job.queue)
    }

    /// It runs no sooner than this long after it is stored.
    pub fn delay(self, delay: Duration) -> Self {
        self.set("delay", delay, |job| &mut job.delay)
    }

    /// It runs no sooner than at this time.
    pub fn run_at(self, time: Timestamp) -> Self {
        self.set("run_at", time, |job| &mut job.run_at)
    }

    option_setters!();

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

    fn set<T>(
        self,
        name: &str,
        argument: impl Argument<T>,
        field: impl FnOnce(&mut JobRequest) -> &mut Option<T>,
    ) -> Self {
        let request = self.request.and_then(|mut request| {
            *field(&mut request) = Some(argument.check(name)?);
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

/// What a method of the builder takes for a field of the type `T`.
trait Argument<T> {
    /// Converts it, or says why it is no value for the field `name`.
    fn check(self, name: &str) -> Result<T, Invalid>;
}

macro_rules! taken_as_it_is {
    ($($type:ty),*) => {$(
        impl Argument<Self> for $type {
            fn check(self, _: &str) -> Result<Self, Invalid> {
                Ok(self)
            }
        }
    )*};
}

taken_as_it_is!(i32, u32, Scope, Timestamp);

impl<T: FromStr<Err = Invalid>> Argument<T> for &str {
    fn check(self, _: &str) -> Result<T, Invalid> {
        self.parse()
    }
}

impl Argument<Period> for Duration {
    fn check(self, name: &str) -> Result<Period, Invalid> {
        if self > LONGEST {
            return Err(Invalid(format!("`{name}` is past the limit of 100 years")));
        }
        Ok(Period(self))
    }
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
