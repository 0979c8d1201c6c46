//! A stored job as JSON, as `job show` and the API give it.

use std::ops::Deref;

use base64::prelude::*;
use bytes::Bytes;
use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use serde_json::value::RawValue;

use super::{
    Digest, Ends, Failure, FollowUpSummary, Job, JobId, LogLine, NodeName, Options, Progress, Queue, State, Task,
    Usage, WaitingFor,
};
use crate::time::Timestamp;

/// A stored job. Bytes stand in one of three fields: as JSON, else as text, else as base64.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub(crate) struct ShownJob<'a> {
    id: &'a JobId,
    task: &'a Task,
    queue: &'a Queue,
    state: State,
    /// The attempt that is running, or else the last one spent.
    attempt: u32,
    #[serde(flatten)]
    #[cfg_attr(feature = "openapi", schema(inline))]
    payload: ShownPayload,
    #[serde(flatten)]
    #[cfg_attr(feature = "openapi", schema(inline, value_type = ShownResult))]
    result: Option<ShownResult>,
    /// Why it last failed or was parked.
    error: Option<&'a str>,
    /// Why a job that has not ended is not running. Lists of jobs leave it out.
    waiting_for: Option<&'a WaitingFor>,
    #[serde(flatten)]
    #[cfg_attr(feature = "openapi", schema(inline))]
    options: &'a Options,
    node: Option<&'a NodeName>,
    plugin_digest: Option<Digest>,
    follow_ups: Option<&'a FollowUpSummary>,
    awaited: Option<&'a Ends>,
    progress: Option<Progress>,
    enqueued_at: Timestamp,
    /// When it is due, if it waits for a time.
    run_at: Option<Timestamp>,
    started_at: Option<Timestamp>,
    finished_at: Option<Timestamp>,
    /// What its latest attempts used, oldest first.
    usage: &'a [Usage],
    failures: &'a [Failure],
    log: &'a [LogLine],
}

impl Serialize for Job {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Job { id, spec, state, at, history, expires_at, waiting_for, counts: _ } = self;
        let shown = ShownJob {
            id,
            task: &spec.task,
            queue: &spec.queue,
            state: *state,
            attempt: self.attempt(),
            payload: ShownPayload(spec.payload.clone()),
            result: history.result.clone().map(ShownResult),
            error: history.error.as_deref(),
            waiting_for: waiting_for.as_deref(),
            options: &Options { expires_at: *expires_at, ..spec.options.clone() },
            node: history.node.as_ref(),
            plugin_digest: history.digest,
            follow_ups: history.follow_ups.as_deref(),
            awaited: history.awaited.as_deref(),
            progress: history.progress,
            enqueued_at: spec.enqueued_at,
            run_at: self.run_at(),
            started_at: at.filter(|_| *state == State::Running).or(history.started_at),
            finished_at: at.filter(|_| state.has_ended()),
            usage: &history.usage,
            failures: &history.failures,
            log: &history.log,
        };
        shown.serialize(serializer)
    }
}

/// Declares a wrapper of bytes that serializes as one field, to be flattened into the struct that holds it.
macro_rules! shown_bytes {
    ($wrapper:ident, $field:literal) => {
        #[doc = concat!("Serializes as `", $field, "` if it is JSON, else as `", $field, "_text` or `", $field, "_base64`.")]
        pub struct $wrapper(pub Bytes);

        impl Deref for $wrapper {
            type Target = Bytes;

            fn deref(&self) -> &Bytes {
                &self.0
            }
        }

        impl Serialize for $wrapper {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serialize_bytes(serializer, $field, &self.0)
            }
        }

        #[cfg(feature = "openapi")]
        impl utoipa::PartialSchema for $wrapper {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                let object = utoipa::openapi::ObjectBuilder::new().property($field, serde_json::Value::schema());
                let object = object.property(concat!($field, "_text"), String::schema());
                object.property(concat!($field, "_base64"), String::schema()).into()
            }
        }

        #[cfg(feature = "openapi")]
        impl utoipa::ToSchema for $wrapper {}
    };
}

shown_bytes!(ShownPayload, "payload");
shown_bytes!(ShownResult, "result");
shown_bytes!(ShownValue, "value");

fn serialize_bytes<S: Serializer>(serializer: S, field: &str, bytes: &[u8]) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(Some(1))?;
    match str::from_utf8(bytes).map(|text| (text, json_on_one_line(text))) {
        Ok((_, Ok(json))) => map.serialize_entry(field, &json)?,
        Ok((text, Err(_))) => map.serialize_entry(&format!("{field}_text"), text)?,
        Err(_) => map.serialize_entry(&format!("{field}_base64"), &BASE64_STANDARD.encode(bytes))?,
    }
    map.end()
}

/// A job is shown on one line. In valid JSON a line break can only be white space, so it is safe to drop.
fn json_on_one_line(text: &str) -> serde_json::Result<Box<RawValue>> {
    RawValue::from_string(serde_json::from_str::<&RawValue>(text)?.get().replace(['\r', '\n'], ""))
}
