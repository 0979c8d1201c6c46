//! A stored job as JSON.

use base64::prelude::*;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::value::RawValue;

use super::{Job, State};
use crate::time::Period;

impl Serialize for Job {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (spec, options, trail) = (&self.spec, &self.spec.options, &self.trail);
        let at_if = |applies: bool| self.at.filter(|_| applies);
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("id", &self.id)?;
        map.serialize_entry("task", &spec.task)?;
        map.serialize_entry("queue", &spec.queue)?;
        map.serialize_entry("state", &self.state)?;
        map.serialize_entry("attempt", &self.attempt())?;
        bytes(&mut map, "payload", &spec.payload)?;
        if let Some(result) = &trail.result {
            bytes(&mut map, "result", result)?;
        }
        map.serialize_entry("error", &trail.error)?;
        map.serialize_entry("group", &options.group)?;
        map.serialize_entry("priority", &options.priority)?;
        map.serialize_entry("unique", &options.unique)?;
        map.serialize_entry("unique_for", &options.unique_for.map(Period))?;
        map.serialize_entry("exclusive", &options.exclusive)?;
        map.serialize_entry("max_attempts", &options.max_attempts)?;
        map.serialize_entry("timeout", &options.timeout.map(Period))?;
        map.serialize_entry("headers", &options.headers)?;
        map.serialize_entry("node", &trail.node)?;
        map.serialize_entry("plugin_digest", &trail.digest.map(|digest| digest.to_string()))?;
        map.serialize_entry("parent", &options.parent)?;
        map.serialize_entry("follow_ups", &trail.follow_ups)?;
        map.serialize_entry("awaited", &trail.awaited)?;
        map.serialize_entry("progress", &trail.progress)?;
        map.serialize_entry("enqueued_at", &spec.enqueued_at)?;
        map.serialize_entry("run_at", &self.run_at())?;
        map.serialize_entry("started_at", &at_if(self.state == State::Running).or(trail.started_at))?;
        map.serialize_entry("finished_at", &at_if(self.state.has_ended()))?;
        map.serialize_entry("failures", &trail.failures)?;
        map.serialize_entry("log", &trail.log)?;
        map.end()
    }
}

/// Writes `bytes` under `name` if they are JSON, else under `name_text` or `name_base64`.
pub(crate) fn bytes<M: SerializeMap>(map: &mut M, name: &str, bytes: &[u8]) -> Result<(), M::Error> {
    let Ok(text) = str::from_utf8(bytes) else {
        return map.serialize_entry(&format!("{name}_base64"), &BASE64_STANDARD.encode(bytes));
    };
    // In valid JSON a line break is only white space, and a job is shown on one line.
    let json = serde_json::from_str::<&RawValue>(text)
        .and_then(|json| RawValue::from_string(json.get().replace(['\r', '\n'], "")));
    match json {
        Ok(json) => map.serialize_entry(name, &json),
        Err(_) => map.serialize_entry(&format!("{name}_text"), text),
    }
}
