//! A job as producers write it, and its checks.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::*;
use bytes::Bytes;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{Group, Invalid, JobId, MAX_HEADERS, MAX_NAME, Options, Queue, Scope, Spec, Task, UniqueKey, numbers};
use crate::hint::with_suggestion;
use crate::time::{LONGEST, Period, Timestamp};

/// The JSON form of a new job. Only `task` is required.
#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields, expecting = "a job: an object with a `task`")]
#[allow(missing_docs)]
pub struct JobRequest {
    pub task: Task,
    #[serde(default, deserialize_with = "numbers::name")]
    pub id: Option<JobId>,
    /// Reaches the handler as its exact text.
    #[serde(default, deserialize_with = "even_if_null")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<serde_json::Value>))]
    pub payload: Option<Box<RawValue>>,
    pub payload_text: Option<String>,
    pub payload_base64: Option<String>,
    #[serde(default, deserialize_with = "numbers::name")]
    pub queue: Option<Queue>,
    #[serde(default, deserialize_with = "numbers::name")]
    pub group: Option<Group>,
    pub delay: Option<Period>,
    pub run_at: Option<Timestamp>,
    pub priority: Option<i32>,
    #[serde(default, deserialize_with = "numbers::name")]
    pub unique: Option<UniqueKey>,
    pub unique_for: Option<Period>,
    pub exclusive: Option<Scope>,
    #[cfg_attr(feature = "openapi", schema(minimum = 1))]
    pub max_attempts: Option<u32>,
    pub timeout: Option<Period>,
    #[serde(default, deserialize_with = "numbers::headers")]
    pub headers: Option<BTreeMap<String, String>>,
}

fn even_if_null<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Box::deserialize(json).map(Some)
}

/// When a job may first run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    /// At once.
    Now,
    /// This long after the store accepts it.
    After(Duration),
    /// At this time on the store's clock.
    At(Timestamp),
}

/// A checked job, ready to enqueue.
#[derive(Clone, Debug)]
pub struct NewJob {
    pub(crate) id: JobId,
    pub(crate) start: Start,
    pub(crate) spec: Spec,
}

impl NewJob {
    /// Reads and checks one job written as JSON. `max_payload` is the nodes' `limits.payload`.
    pub fn from_json(json: &str, max_payload: usize) -> Result<Self, Invalid> {
        JobRequest::from_json(json)?.check(max_payload)
    }

    /// Stands for a message that is not a job: it dies with `reason`, and keeps `bytes` as its payload.
    #[doc(hidden)]
    pub fn malformed(id: JobId, queue: Queue, bytes: Bytes, reason: String) -> Self {
        let task = "thallo.malformed".parse().expect("a valid name");
        let options = Options { malformed: Some(reason), ..Options::default() };
        let spec = Spec { task, queue, payload: bytes, enqueued_at: Timestamp::default(), options };
        Self { id, start: Start::Now, spec }
    }

    /// When it is due if it is stored at `now`, unless that is at once.
    pub(crate) fn due(&self, now: Timestamp) -> Option<Timestamp> {
        match self.start {
            Start::Now => None,
            Start::After(delay) => Some(now + delay),
            Start::At(time) => Some(time),
        }
    }

    /// The id that the job has once it is enqueued.
    pub fn id(&self) -> &JobId {
        &self.id
    }

    #[doc(hidden)]
    pub fn spec(&self) -> &Spec {
        &self.spec
    }
}

impl JobRequest {
    /// Reads one job written as JSON.
    pub fn from_json(json: &str) -> Result<Self, Invalid> {
        // serde would take an array's elements for the fields, in order.
        if json.trim_start().starts_with('[') {
            return refuse("found an array, expected a job: an object with a `task`");
        } else if !json.trim_start().starts_with('{') {
            return refuse("expected a job: a JSON object with a `task`");
        }
        serde_json::from_str(json).map_err(|error| {
            let text = error.to_string();
            let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
            let cause = cause.replace("trailing characters", "more follows the job, where its line should end");
            Invalid(format!("column {}: {}", error.column(), with_suggestion(&cause)))
        })
    }

    /// Applies the rules and limits that a job must meet.
    pub fn check(self, max_payload: usize) -> Result<NewJob, Invalid> {
        self.check_with(Bytes::new(), max_payload)
    }

    /// The same, with `payload` unless the request has one of its own.
    #[doc(hidden)]
    pub fn check_with(self, payload: Bytes, max_payload: usize) -> Result<NewJob, Invalid> {
        let payload: Bytes = match (self.payload, self.payload_text, self.payload_base64) {
            (None, None, None) => payload,
            (Some(json), None, None) => String::from(Box::<str>::from(json)).into(),
            (None, Some(text), None) => text.into(),
            (None, None, Some(text)) => BASE64_STANDARD
                .decode(text)
                .map_err(|error| Invalid(format!("`payload_base64` is not base64: {error}")))?
                .into(),
            _ => return refuse("give only one of `payload`, `payload_text` and `payload_base64`"),
        };
        if payload.len() > max_payload {
            let size = payload.len();
            return refuse(format!("the payload is {size} bytes, past the limit of {max_payload} (`limits.payload`)"));
        }
        let start = match (self.delay, self.run_at) {
            (None, None) => Start::Now,
            (Some(delay), None) => Start::After(delay.0),
            (None, Some(time)) if time > Timestamp::now() + LONGEST => {
                return refuse("`run_at` is past the limit of 100 years from now");
            }
            (None, Some(time)) => Start::At(time),
            (Some(_), Some(_)) => return refuse("give `delay` or `run_at`, not both"),
        };
        let options = Options {
            group: self.group,
            priority: self.priority.unwrap_or(0),
            max_attempts: self.max_attempts,
            timeout: self.timeout.map(|period| period.0),
            headers: self.headers.unwrap_or_default(),
            exclusive: self.exclusive,
            unique: self.unique,
            unique_for: self.unique_for.map(|period| period.0),
            ..Options::default()
        };
        check_options(&options)?;
        let spec = Spec {
            task: self.task.in_full()?,
            queue: self.queue.unwrap_or_default(),
            payload,
            enqueued_at: Timestamp::default(),
            options,
        };
        Ok(NewJob { id: self.id.unwrap_or_else(JobId::generate), start, spec })
    }
}

fn check_options(options: &Options) -> Result<(), Invalid> {
    if options.exclusive.is_some() && options.group.is_some() {
        return refuse("an exclusive job has no group: give `exclusive` or `group`, not both");
    }
    if options.unique_for.is_some() && options.unique.is_none() {
        return refuse("`unique_for` needs a `unique` key");
    }
    if options.max_attempts == Some(0) {
        return refuse("`max_attempts` must be at least 1");
    }
    if options.timeout == Some(Duration::ZERO) {
        return refuse("`timeout` must be longer than zero");
    }
    if options.headers.keys().any(|name| name.len() > MAX_NAME) {
        return refuse(format!("a header's name is past the limit of {MAX_NAME} bytes for a name or key"));
    }
    let size: usize = options.headers.iter().map(|(name, value)| name.len() + value.len()).sum();
    if size > MAX_HEADERS {
        return refuse(format!("the headers are {size} bytes, past the limit of {MAX_HEADERS}"));
    }
    Ok(())
}

fn refuse<T>(why: impl Into<String>) -> Result<T, Invalid> {
    Err(Invalid(why.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(json: &str) -> Result<NewJob, String> {
        NewJob::from_json(json, 64).map_err(|error| error.to_string())
    }

    #[test]
    fn a_payload_keeps_its_exact_text() {
        for payload in [r#"{"id": 9007199254740993,"a":[ ],"b":{}}"#, "null", "1.50", r#""\u00e9""#] {
            let job = parse(&format!(r#"{{"task":"a.b","payload": {payload} }}"#)).unwrap();
            assert_eq!(job.spec.payload, payload);
        }
    }

    #[test]
    fn a_bare_plugin_name_means_its_main_task() {
        assert_eq!(&*parse(r#"{"task":"report"}"#).unwrap().spec.task, "report.main");
    }

    #[test]
    fn a_number_stands_for_its_digits_in_a_name_or_a_header() {
        let numbers =
            r#""id":7,"queue":0,"group":-12,"unique":123456789012345678901234,"headers":{"a":1.50,"b":"\u00e9"}"#;
        let NewJob { id, spec, .. } = parse(&format!(r#"{{"task":"a",{numbers}}}"#)).unwrap();
        let Options { group, unique, headers, .. } = spec.options;
        assert_eq!(
            [&*id, &*spec.queue, &*group.unwrap(), &*unique.unwrap()],
            ["7", "0", "-12", "123456789012345678901234"]
        );
        assert_eq!(Vec::from_iter(headers.into_values()), ["1.50", "é"]);
        assert_eq!(parse(r#"{"task":"a","group":null,"headers":null}"#).unwrap().spec.options, Options::default());
    }

    #[test]
    fn each_refusal_names_its_cause() {
        let long = "x".repeat(257);
        for (fields, cause) in [
            (r#""qeue":"a""#.to_owned(), "did you mean `queue`?"),
            (r#""delay":10"#.to_owned(), "a duration with its unit"),
            (r#""delay":"1s","run_at":"2030-01-01T00:00:00Z""#.to_owned(), "not both"),
            (r#""run_at":"2030-01-01 00:00""#.to_owned(), "with an offset"),
            (r#""payload":1,"payload_text":"1""#.to_owned(), "only one of"),
            (r#""payload_base64":"!""#.to_owned(), "not base64"),
            (r#""exclusive":"cluster","group":"g""#.to_owned(), "has no group"),
            (r#""exclusive":"node""#.to_owned(), "\"cluster\" or \"partition\""),
            (r#""unique_for":"1h""#.to_owned(), "needs a `unique` key"),
            (r#""priority":3.0"#.to_owned(), "expected a whole number"),
            (r#""priority":3}{"#.to_owned(), "more follows the job"),
            (r#""group":12.0"#.to_owned(), "a whole number"),
            (r#""group":"\ud83d""#.to_owned(), "half of a surrogate pair"),
            (r#""headers":{"a":true}"#.to_owned(), "a string or a number"),
            (r#""max_attempts":0"#.to_owned(), "at least 1"),
            (r#""id":"a\nb""#.to_owned(), "control character"),
            (format!(r#""group":"{long}""#), "limit of 256"),
            (format!(r#""payload_text":"{long}""#), "limit of 64"),
        ] {
            let error = parse(&format!(r#"{{"task":"a.b",{fields}}}"#)).unwrap_err();
            assert!(error.contains(cause), "{fields}: {error}");
        }
        assert!(parse("// jobs").unwrap_err().contains("expected a job"));
        assert!(parse("{}").unwrap_err().contains("missing field `task`"));
        assert!(parse(r#"[{"task":"a.b"}]"#).unwrap_err().contains("an array"));
        assert!(parse(r#"{"task":"a."}"#).unwrap_err().contains("plugin.task"));
    }
}
