//! A node's default limits, and its checks on names and on the fields of a job.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::{Encode, HostError};

type Result<T> = std::result::Result<T, HostError>;

pub const MAX_PAYLOAD: usize = 4 << 20;
pub const DEFAULT_MAX_ATTEMPTS: u32 = 25;
/// No delay is longer than this.
pub const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

const MAX_NAME: usize = 256;
const MAX_HEADERS: usize = 64 << 10;

/// A job's fields, read from the JSON that [`NewJob`](crate::NewJob) writes.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct JobFields {
    pub task: String,
    pub id: Option<String>,
    pub queue: Option<String>,
    pub group: Option<String>,
    #[serde(deserialize_with = "duration")]
    pub delay: Option<Duration>,
    #[serde(deserialize_with = "time")]
    pub run_at: Option<SystemTime>,
    pub priority: i32,
    pub unique: Option<String>,
    #[serde(deserialize_with = "duration")]
    pub unique_for: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    pub debounce: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    pub debounce_max: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    pub expires_in: Option<Duration>,
    #[serde(deserialize_with = "time")]
    pub expires_at: Option<SystemTime>,
    pub tenant: Option<String>,
    pub cost: Option<u32>,
    pub exclusive: Option<String>,
    pub max_attempts: Option<u32>,
    #[serde(deserialize_with = "duration")]
    pub timeout: Option<Duration>,
    pub headers: BTreeMap<String, String>,
    pub results: bool,
}

impl JobFields {
    /// Refuses what a node would refuse, and spells the task out in full.
    pub fn parse(json: &str, now: SystemTime) -> Result<Self> {
        let mut job: Self = serde_json::from_str(json).map_err(|why| HostError::Invalid(why.to_string()))?;
        job.task = full_task(&job.task)?;
        for (what, name) in [("job id", &job.id), ("queue", &job.queue), ("tenant", &job.tenant)] {
            name.as_deref().map_or(Ok(()), |name| check_printable_name(what, name))?;
        }
        for (what, name) in [("group", &job.group), ("unique key", &job.unique)] {
            name.as_deref().map_or(Ok(()), |name| check_name(what, name))?;
        }
        let header_bytes: usize = job.headers.iter().map(|(name, value)| name.len() + value.len()).sum();
        let durations = [job.delay, job.unique_for, job.timeout, job.debounce, job.debounce_max, job.expires_in];
        let longest = durations.into_iter().flatten().max().unwrap_or_default();
        let (is_debounced, is_delayed) = (job.debounce.is_some(), job.delay.is_some() || job.run_at.is_some());
        let wait = job.delay.or(job.debounce).or_else(|| Some(job.run_at?.duration_since(now).unwrap_or_default()));
        let expires_first = job.expires_in.is_some() && job.expires_in <= wait
            || job.expires_at.is_some() && job.expires_at <= job.run_at;
        let faults = [
            (job.delay.is_some() && job.run_at.is_some(), "give `delay` or `run_at`, not both"),
            (longest > LONGEST, "a duration is past the limit of 100 years"),
            (job.run_at > Some(now + LONGEST), "`run_at` is past the limit of 100 years from now"),
            (job.exclusive.is_some() && job.group.is_some(), "give `exclusive` or `group`, not both"),
            (job.unique_for.is_some() && job.unique.is_none(), "`unique_for` needs a `unique` key"),
            (is_debounced && job.unique.is_none(), "`debounce` needs a `unique` key"),
            (is_debounced && job.unique_for.is_some(), "give `debounce` or `unique_for`, not both"),
            (is_debounced && is_delayed, "`debounce` decides when the job starts, so it takes no `delay` or `run_at`"),
            (!is_debounced && job.debounce_max.is_some(), "`debounce_max` needs `debounce`"),
            (
                job.debounce_max.is_some() && job.debounce_max < job.debounce,
                "`debounce_max` is shorter than `debounce`",
            ),
            (job.expires_in.is_some() && job.expires_at.is_some(), "give `expires_in` or `expires_at`, not both"),
            (job.expires_in == Some(Duration::ZERO), "`expires_in` must be longer than zero"),
            (job.expires_at > Some(now + LONGEST), "`expires_at` is past the limit of 100 years from now"),
            (expires_first, "the job would expire before it may start"),
            (job.cost == Some(0), "`cost` must be at least 1"),
            (job.max_attempts == Some(0), "`max_attempts` must be at least 1"),
            (job.timeout == Some(Duration::ZERO), "`timeout` must be longer than zero"),
            (job.headers.keys().any(|name| name.len() > MAX_NAME), "a header's name is past the limit of 256 bytes"),
            (header_bytes > MAX_HEADERS, "the headers are past the limit of 64 KiB"),
        ];
        match faults.into_iter().find(|(applies, _)| *applies) {
            Some((_, fault)) => Err(HostError::Invalid(fault.into())),
            None => Ok(job),
        }
    }

    /// For every job but a `then` job.
    pub fn refuse_results(&self) -> Result<()> {
        if self.results { Err(HostError::Invalid("only a `then` job takes `results`".into())) } else { Ok(()) }
    }
}

fn duration<'de, D: serde::Deserializer<'de>>(input: D) -> std::result::Result<Option<Duration>, D::Error> {
    humantime::parse_duration(&String::deserialize(input)?).map(Some).map_err(serde::de::Error::custom)
}

fn time<'de, D: serde::Deserializer<'de>>(input: D) -> std::result::Result<Option<SystemTime>, D::Error> {
    humantime::parse_rfc3339(&String::deserialize(input)?).map(Some).map_err(serde::de::Error::custom)
}

pub fn plugin_of(task: &str) -> &str {
    task.split_once('.').map_or(task, |(plugin, _)| plugin)
}

/// Checks a task's name, and adds `.main` if it names only a plugin.
pub fn full_task(task: &str) -> Result<String> {
    let is_word = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    let full = if task.contains('.') { task.to_owned() } else { format!("{task}.main") };
    check_name("task", &full)?;
    if !full.split('.').all(is_word) {
        let why = format!("task {task:?} is not `plugin.task`, made of letters, digits, `_` and `-`");
        return Err(HostError::Invalid(why));
    }
    Ok(full)
}

pub fn check_name(what: &str, name: &str) -> Result<()> {
    match name.len() {
        0 => Err(HostError::Invalid(format!("the {what} is empty"))),
        1..=MAX_NAME => Ok(()),
        size => Err(HostError::Invalid(format!("the {what} is {size} bytes, past the limit of {MAX_NAME}"))),
    }
}

pub fn check_printable_name(what: &str, name: &str) -> Result<()> {
    check_name(what, name)?;
    if name.contains(char::is_control) {
        return Err(HostError::Invalid(format!("{what} {name:?} holds a control character")));
    }
    Ok(())
}

pub fn check_size(what: &str, value: &[u8]) -> Result<()> {
    if value.len() > MAX_PAYLOAD {
        let why = format!("{what} is {} bytes, past the limit of {MAX_PAYLOAD} (`limits.payload`)", value.len());
        return Err(HostError::TooLarge(why));
    }
    Ok(())
}

/// Checks a signal's value, and gives it as its job receives it.
pub fn signal_value(value: &[u8]) -> Result<Vec<u8>> {
    check_size("the signal's value", value)?;
    if value.trim_ascii().is_empty() {
        return Ok(b"true".into());
    }
    let not_json = |why: &dyn Display| HostError::Invalid(format!("a signal's value must be JSON: {why}"));
    match serde_json::from_str::<Option<IgnoredAny>>(std::str::from_utf8(value).map_err(|why| not_json(&why))?) {
        Ok(Some(_)) => Ok(value.into()),
        Ok(None) => {
            Err(HostError::Invalid("a signal's value cannot be `null`, which a handler gets for a timeout".into()))
        }
        Err(why) => Err(not_json(&why)),
    }
}

/// The value of a signal that a test sends. Panics if a node would refuse the signal.
#[track_caller]
pub fn checked_signal(name: &str, value: impl Encode) -> Vec<u8> {
    check_printable_name("signal name", name).expect("the signal's name is valid");
    signal_value(&value.encode().expect("the signal's value encodes")).expect("the signal's value is valid")
}

pub fn check_result(result: Vec<u8>) -> crate::Result<Vec<u8>> {
    if result.len() > MAX_PAYLOAD {
        let why = format!("the result is past the limit of {MAX_PAYLOAD} bytes (`limits.payload`)");
        return Err(crate::Error::fatal(why));
    }
    Ok(result)
}

/// The headers that a job passes on to a request or a follow-up, unless that has a `traceparent` of its own.
pub fn trace_headers<'a>(
    job: &BTreeMap<String, String>,
    mut own_names: impl Iterator<Item = &'a String>,
) -> Vec<(String, String)> {
    if own_names.any(|name| name.eq_ignore_ascii_case("traceparent")) {
        return Vec::new();
    }
    let lowered = job.iter().map(|(name, value)| (name.to_ascii_lowercase(), value.clone()));
    lowered.filter(|(name, _)| name == "traceparent" || name == "tracestate").collect()
}
