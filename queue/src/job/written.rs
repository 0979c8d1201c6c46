//! A new job as JSON, for a source to carry.

use base64::prelude::*;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::value::RawValue;

use super::{NewJob, Options, Start};
use crate::time::Period;

/// [`NewJob::from_json`] reads it back as the same job.
impl Serialize for NewJob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        fn given<M: SerializeMap>(map: &mut M, name: &str, value: Option<impl Serialize>) -> Result<(), M::Error> {
            value.map_or(Ok(()), |value| map.serialize_entry(name, &value))
        }
        let Options { group, priority, max_attempts, timeout, headers, exclusive, unique, unique_for, .. } =
            &self.spec.options;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("id", &self.id)?;
        map.serialize_entry("task", &self.spec.task)?;
        map.serialize_entry("queue", &self.spec.queue)?;
        match str::from_utf8(&self.spec.payload).map(|text| (text, serde_json::from_str::<&RawValue>(text))) {
            // White space around a value is not part of it.
            Ok((text, Ok(json))) if json.get() == text => map.serialize_entry("payload", json)?,
            Ok((text, _)) => given(&mut map, "payload_text", Some(text).filter(|text| !text.is_empty()))?,
            Err(_) => map.serialize_entry("payload_base64", &BASE64_STANDARD.encode(&self.spec.payload))?,
        }
        match self.start {
            Start::Now => {}
            Start::After(delay) => map.serialize_entry("delay", &Period(delay))?,
            Start::At(time) => map.serialize_entry("run_at", &time)?,
        }
        given(&mut map, "group", group.as_ref())?;
        given(&mut map, "priority", Some(priority).filter(|priority| **priority != 0))?;
        given(&mut map, "unique", unique.as_ref())?;
        given(&mut map, "unique_for", unique_for.map(Period))?;
        given(&mut map, "exclusive", *exclusive)?;
        given(&mut map, "max_attempts", *max_attempts)?;
        given(&mut map, "timeout", timeout.map(Period))?;
        given(&mut map, "headers", Some(headers).filter(|headers| !headers.is_empty()))?;
        map.end()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::job::Scope;
    use crate::time::Timestamp;

    #[test]
    fn every_field_and_payload_is_read_back_as_it_was() {
        let payloads: [&[u8]; 7] =
            [b"", b"null", b"{\"id\": 9007199254740993,\n\"a\":[ ]}", b" 1", b"1\n", b"a\0", b"\xff"];
        let (time, job) = (Duration::from_micros(1_500_250), || NewJob::builder("a.b"));
        let jobs = payloads.map(|payload| job().payload_bytes(payload)).into_iter().chain([
            job().id("i").queue("q").group("g\n").priority(-1).delay(time).timeout(time).header("k", "v"),
            job().run_at(Timestamp(7)).exclusive(Scope::Partition).unique("u").unique_for(time).max_attempts(2),
        ]);
        for job in jobs.map(|job| job.build().unwrap()) {
            let read = NewJob::from_json(&serde_json::to_string(&job).unwrap(), 64).unwrap();
            assert_eq!((read.id, read.start, read.spec), (job.id, job.start, job.spec));
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn damaged_json_is_refused_or_is_a_job_that_reads_back(damage in crate::fuzz::damage()) {
            let json = damage.of(crate::fuzz::JOB.as_bytes());
            if let Ok(job) = NewJob::from_json(&String::from_utf8_lossy(&json), 256) {
                let read = NewJob::from_json(&serde_json::to_string(&job).unwrap(), 256).unwrap();
                proptest::prop_assert_eq!((read.id, read.start, read.spec), (job.id, job.start, job.spec));
            }
        }
    }
}
