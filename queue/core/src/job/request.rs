//! Reads the JSON form of a job, and checks it.

use base64::prelude::*;
use bytes::Bytes;

use super::{Invalid, JobId, JobRequest, NewJob, Options, Spec, Start};
use crate::hint::with_suggestion;
use crate::time::{LONGEST, Timestamp};

impl NewJob {
    /// Reads and checks one job written as JSON. `max_payload` is the nodes' `limits.payload`.
    pub fn from_json(json: &str, max_payload: usize) -> Result<Self, Invalid> {
        JobRequest::from_json(json)?.check(max_payload)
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
        super::long_fields::check(json)?;
        serde_json::from_str(json).map_err(|error| {
            let text = error.to_string();
            let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
            let cause = cause.replace("trailing characters", "more follows the job, where its line should end");
            Invalid(format!("column {}: {}", error.column(), with_suggestion(&cause)))
        })
    }

    /// Reads one job as a message or a row carries it, where it may start with a byte order mark.
    #[doc(hidden)]
    pub fn from_bytes(json: &[u8]) -> Result<Self, Invalid> {
        let text = str::from_utf8(json).map_err(|error| Invalid(error.to_string()))?;
        Self::from_json(text.trim_start_matches('\u{feff}'))
    }

    /// Applies the rules and limits that a job must meet.
    pub fn check(self, max_payload: usize) -> Result<NewJob, Invalid> {
        self.check_with(Bytes::new(), max_payload)
    }

    /// Like [`check`](Self::check). The job gets `payload` unless the request has one of its own.
    pub fn check_with(mut self, payload: Bytes, max_payload: usize) -> Result<NewJob, Invalid> {
        let options = Options { has_chosen_id: self.id.as_ref().map(drop), ..self.take_options() };
        let payload: Bytes = match (self.payload, self.payload_text, self.payload_base64) {
            (None, None, None) => payload,
            (Some(json), None, None) => String::from(Box::<str>::from(json)).into(),
            (None, Some(text), None) => text.into(),
            // PostgreSQL's `encode` and the `base64` command break their output into lines.
            (None, None, Some(text)) => BASE64_STANDARD
                .decode(text.replace(['\r', '\n'], ""))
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
        options.check()?;
        check_times(start, &options)?;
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

/// Refuses a job whose start contradicts its debounce or its expiry.
///
/// A job that has passed must also pass when a source delivers it later. So `expires_at` is never compared with the clock.
fn check_times(start: Start, options: &Options) -> Result<(), Invalid> {
    let now = Timestamp::now;
    let expires_within = |delay| options.expires_in.is_some_and(|period| period.0 <= delay);
    let too_late = match (start, options.debounce) {
        (Start::Now, None) => None,
        (Start::Now, Some(debounce)) => expires_within(debounce.0).then_some("debounce"),
        (Start::After(delay), None) => expires_within(delay).then_some("delay"),
        (Start::At(time), None) => {
            (expires_within(time - now()) || options.expires_at.is_some_and(|at| at <= time)).then_some("run_at")
        }
        (_, Some(_)) => return refuse("`debounce` decides when the job starts, so it takes no `delay` or `run_at`"),
    };
    match too_late {
        Some(field) => refuse(format!("the job would expire before its `{field}` lets it start")),
        None if options.expires_at.is_some_and(|at| at > now() + LONGEST) => {
            refuse("`expires_at` is past the limit of 100 years from now")
        }
        None => Ok(()),
    }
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
            (r#""debounce":"5s""#.to_owned(), "`debounce` needs a `unique` key"),
            (r#""debounce":"5s","unique":"k","unique_for":"1h""#.to_owned(), "`debounce` or `unique_for`"),
            (r#""debounce":"5s","unique":"k","delay":"1s""#.to_owned(), "takes no `delay` or `run_at`"),
            (r#""debounce":"5s","unique":"k","debounce_max":"4s""#.to_owned(), "at least as long"),
            (r#""debounce":"5s","unique":"k","expires_in":"5s""#.to_owned(), "expire before its `debounce`"),
            (r#""debounce_max":"5s","unique":"k""#.to_owned(), "needs `debounce`"),
            (r#""expires_in":"1s","expires_at":"2030-01-01T00:00:00Z""#.to_owned(), "not both"),
            (r#""expires_in":"0s""#.to_owned(), "longer than zero"),
            (r#""expires_in":"1m","delay":"1h""#.to_owned(), "expire before its `delay`"),
            (r#""expires_in":"1m","run_at":"2100-01-01T00:00:00Z""#.to_owned(), "expire before its `run_at`"),
            (r#""expires_at":"2030-01-01T00:00:00Z","run_at":"2031-01-01T00:00:00Z""#.to_owned(), "expire before"),
            (r#""expires_at":"9000-01-01T00:00:00Z""#.to_owned(), "100 years"),
            (r#""cost":0"#.to_owned(), "at least 1"),
            (r#""cost":1.5"#.to_owned(), "expected a whole number"),
            (r#""tenant":"""#.to_owned(), "the tenant is empty"),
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
