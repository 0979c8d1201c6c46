//! The body that an application gets for each delivery.

use base64::prelude::*;
use serde_json::{Map, Value, json};

use crate::VERSION;
use crate::plugin::Failure;
use crate::plugin::thallo::plugin::{follow_ups, job, tenant};

pub fn body(job: &job::Info, payload: &[u8]) -> Result<Vec<u8>, Failure> {
    let headers: Map<_, _> = job.headers.iter().map(|(name, value)| (name.clone(), Value::from(&**value))).collect();
    let awaited = follow_ups::awaited()?.map(|follow_ups::Ends { succeeded, dead, cancelled, duplicates }| {
        json!({ "succeeded": succeeded, "dead": dead, "cancelled": cancelled, "duplicates": duplicates })
    });
    let mut body = json!({
        "version": VERSION,
        "job": {
            "id": job.id,
            "task": job.task,
            "queue": job.queue,
            "attempt": job.attempt,
            "max_attempts": job.max_attempts,
            "group": job.group,
            "tenant": tenant::current(),
            "headers": headers,
            "parent": follow_ups::parent(),
            "awaited": awaited,
        },
    });
    // A JSON payload travels as text too, since the receiver's parser would not keep its exact bytes.
    match str::from_utf8(payload) {
        Ok(text) => body["payload_text"] = text.into(),
        Err(_) => body["payload_base64"] = BASE64_STANDARD.encode(payload).into(),
    }
    Ok(body.to_string().into_bytes())
}
