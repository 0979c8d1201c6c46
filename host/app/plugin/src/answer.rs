//! Reads an application's answer, and does what it says.

use std::collections::BTreeMap;

use base64::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

use crate::app::thallo::app::delivery::{self, Response};
use crate::plugin::thallo::plugin::{follow_ups, job, log, tenant};
use crate::plugin::{Failure, Retry};
use crate::{VERSION, describe, retry};

/// A JSON object whose values keep their exact text.
type Object = BTreeMap<String, Box<RawValue>>;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Succeeded,
    Retry,
    Fatal,
    Snooze,
    Throttle,
    UnknownTask,
}

#[derive(Deserialize)]
struct LogLine {
    level: String,
    message: Box<RawValue>,
}

/// Gives the job's result or its failure. An answer that cannot be read fails the attempt.
pub fn apply(job: &job::Info, response: &Response) -> Result<Vec<u8>, Failure> {
    let unreadable = |why: String| retry(format!("{}; that is not a receiver's answer: {why}", describe(response)));
    let mut answer: Object = serde_json::from_slice(&response.body).map_err(|error| unreadable(error.to_string()))?;
    let version: u32 = required(&mut answer, "version").map_err(unreadable)?;
    if version != VERSION {
        return Err(retry(format!(
            "the application answered in version {version} of the protocol, and this Thallo speaks version {VERSION}"
        )));
    }
    for line in take::<Vec<LogLine>>(&mut answer, "log").map_err(unreadable)?.unwrap_or_default() {
        log::write(level(&line.level), &message(&line.message));
    }
    let error = answer.get("error").map_or_else(|| "the application gave no error".into(), |error| message(error));
    let after_ms = take::<f64>(&mut answer, "after_ms").map_err(unreadable)?.map(|delay| delay.ceil() as u64);
    let snooze = || after_ms.map_or_else(|| unreadable("it has no `after_ms`".into()), Failure::Snooze);
    match required(&mut answer, "outcome").map_err(unreadable)? {
        Outcome::Succeeded => {
            for follow_up in take::<Vec<Object>>(&mut answer, "follow_ups").map_err(unreadable)?.unwrap_or_default() {
                let (fields, payload) = split(job, follow_up).map_err(bad_follow_up)?;
                follow_ups::enqueue(&fields, &payload)?;
            }
            if let Some(then) = take(&mut answer, "then").map_err(unreadable)? {
                let (fields, payload) = split(job, then).map_err(bad_follow_up)?;
                follow_ups::then(&fields, &payload)?;
            }
            take_bytes(&mut answer, "result").map_err(unreadable)
        }
        Outcome::Retry => Err(Failure::Retry(Retry { message: error, after_ms })),
        Outcome::Fatal => Err(Failure::Fatal(error)),
        Outcome::Snooze => Err(snooze()),
        Outcome::Throttle => {
            tenant::throttle();
            Err(snooze())
        }
        Outcome::UnknownTask => {
            delivery::park();
            Err(Failure::Snooze(0))
        }
    }
}

/// Gives a follow-up's fields as JSON, and its payload apart, which is how the node takes them.
fn split(parent: &job::Info, mut follow_up: Object) -> Result<(String, Vec<u8>), String> {
    let payload = take_bytes(&mut follow_up, "payload")?;
    let mut task: String = required(&mut follow_up, "task")?;
    if task.starts_with('.') {
        task.insert_str(0, parent.task.split('.').next().unwrap_or_default());
    }
    follow_up.insert("task".into(), to_raw_value(&task).map_err(|error| error.to_string())?);
    Ok((serde_json::to_string(&follow_up).map_err(|error| error.to_string())?, payload))
}

fn bad_follow_up(why: String) -> Failure {
    Failure::Fatal(format!("a follow-up is not a job: {why}"))
}

/// Takes the bytes that `object` has as JSON under `name`, or under `NAME_text` or `NAME_base64`.
fn take_bytes(object: &mut Object, name: &str) -> Result<Vec<u8>, String> {
    let (as_text, as_base64) = (format!("{name}_text"), format!("{name}_base64"));
    match (object.remove(name), take::<String>(object, &as_text)?, take::<String>(object, &as_base64)?) {
        (None, None, None) => Ok(Vec::new()),
        (Some(json), None, None) => Ok(json.get().into()),
        (None, Some(text), None) => Ok(text.into()),
        (None, None, Some(text)) => BASE64_STANDARD.decode(text).map_err(|error| format!("`{as_base64}`: {error}")),
        _ => Err(format!("it has more than one of `{name}`, `{as_text}` and `{as_base64}`")),
    }
}

/// Takes a field out of `object`. A `null` counts as absent.
fn take<T: DeserializeOwned>(object: &mut Object, name: &str) -> Result<Option<T>, String> {
    let Some(json) = object.remove(name) else { return Ok(None) };
    serde_json::from_str(json.get()).map_err(|error| format!("`{name}`: {error}"))
}

fn required<T: DeserializeOwned>(object: &mut Object, name: &str) -> Result<T, String> {
    take(object, name)?.ok_or_else(|| format!("it has no `{name}`"))
}

/// Text for people. What is no valid string, such as one with half an emoji, is shown as its JSON and changes no outcome.
fn message(json: &RawValue) -> String {
    serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().into())
}

fn level(name: &str) -> log::Level {
    match name {
        "error" => log::Level::Error,
        "warn" => log::Level::Warn,
        "debug" => log::Level::Debug,
        "trace" => log::Level::Trace,
        _ => log::Level::Info,
    }
}
