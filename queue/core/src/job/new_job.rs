//! A job that has been checked, and is ready to enqueue.

use std::time::Duration;

use base64::prelude::*;
use bytes::Bytes;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::{Caller, GroupTags, JobId, JobRequest, Options, Queue, Spec, TRACE_HEADERS, Task, Tenant};
use crate::time::{Period, Timestamp};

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
    /// Stands for a message that is not a job: it dies with `reason`, and keeps `bytes` as its payload.
    #[doc(hidden)]
    pub fn malformed(id: JobId, queue: Queue, bytes: Bytes, reason: String) -> Self {
        let task = "thallo.malformed".parse().expect("a valid name");
        let options = Options { malformed: Some(reason), ..Options::default() };
        let spec = Spec { task, queue, payload: bytes, enqueued_at: Timestamp::default(), options };
        Self { id, start: Start::Now, spec }
    }

    /// The reason for [`malformed`](Self::malformed). The cause is cut short, since it may quote the message.
    #[doc(hidden)]
    pub fn why_malformed(what: &str, cause: &dyn std::fmt::Display) -> String {
        let cause = cause.to_string();
        format!("{what} is not a job: {}", &cause[..cause.floor_char_boundary(1000)])
    }

    /// Gives it `id`, unless its sender chose one.
    #[doc(hidden)]
    pub fn with_default_id(self, id: impl FnOnce() -> JobId) -> Self {
        if self.has_chosen_id() { self } else { Self { id: id(), ..self } }
    }

    #[doc(hidden)]
    pub fn has_chosen_id(&self) -> bool {
        self.spec.options.has_chosen_id.is_some()
    }

    /// Marks it as a plugin's follow-up, whose group and unique key reach only as far as `sender` says.
    #[doc(hidden)]
    pub fn sent_by(mut self, sender: impl FnOnce() -> GroupTags) -> Self {
        let options = &mut self.spec.options;
        options.sender = (options.group.is_some() || options.unique.is_some()).then(sender);
        self
    }

    /// Marks it as a child whose result its parent waits for.
    #[doc(hidden)]
    pub fn called_by(mut self, caller: std::sync::Arc<Caller>) -> Self {
        self.spec.options.caller = Some(caller);
        self
    }

    /// Says whether this `then` job gets the results of the jobs that it waits for.
    #[doc(hidden)]
    pub fn getting_results(mut self, gets_results: bool) -> Self {
        self.spec.options.gets_results = gets_results.then_some(());
        self
    }

    /// Gives it `tenant`, unless it names one itself.
    #[doc(hidden)]
    pub fn with_default_tenant(mut self, tenant: Option<&Tenant>) -> Self {
        self.spec.options.tenant = self.spec.options.tenant.or_else(|| tenant.cloned());
        self
    }

    /// Stands for this job when `other_task` has its id, and there is no sender to tell. It dies with that reason, and
    /// keeps the job's JSON as its payload. Its id depends only on the job, so sending it again adds nothing.
    #[doc(hidden)]
    pub fn into_conflict(self, other_task: &Task) -> Self {
        let json = serde_json::to_vec(&self).expect("a job is plain data with string keys");
        let id = format!("conflict-{:x}", Sha256::digest(&json)).parse().expect("digits make an id");
        Self::malformed(id, self.spec.queue, json.into(), id_conflict(&self.id, other_task))
    }

    /// Whether `stored` is this same job, as a store keeps it.
    #[doc(hidden)]
    pub fn is_stored_as(&self, stored: &Spec) -> bool {
        let (own, options) = (&self.spec, Options { due: self.due(stored.enqueued_at), ..self.spec.options.clone() });
        (&own.task, &own.payload, &options) == (&stored.task, &stored.payload, &stored.options)
    }

    /// When it is due if it is stored at `now`, unless that is at once.
    pub(crate) fn due(&self, now: Timestamp) -> Option<Timestamp> {
        match self.start {
            Start::Now => self.spec.options.debounce.map(|debounce| now + debounce.0),
            Start::After(delay) => Some(now + delay),
            Start::At(time) => Some(time),
        }
    }

    /// Replaces the job's W3C trace context, unless its headers have no room for that.
    #[doc(hidden)]
    pub fn set_trace(&mut self, trace: &[(String, String)]) {
        let options = &mut self.spec.options;
        let added: usize = trace.iter().map(|(name, value)| name.len() + value.len()).sum();
        if options.header_bytes() + added <= super::MAX_HEADERS {
            options.headers.retain(|name, _| !TRACE_HEADERS.contains(&&*name.to_ascii_lowercase()));
            options.headers.extend(trace.iter().cloned());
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

/// Why a job was not stored under `id`.
pub fn id_conflict(id: &JobId, other_task: &Task) -> String {
    format!("the id {id} belongs to a job of another task, {other_task}: give this job an id of its own")
}

/// Writes the JSON form, for a source to carry. [`NewJob::from_json`] reads it back as the same job.
impl Serialize for NewJob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Spec { task, queue, payload, options, enqueued_at: _ } = &self.spec;
        let mut request = JobRequest::new(task.clone());
        (request.id, request.queue) = (Some(self.id.clone()), Some(queue.clone()));
        request.set_options(options);
        match str::from_utf8(payload).map(|text| (text, serde_json::from_str::<Box<RawValue>>(text))) {
            // JSON with white space around it travels as text, since a reader of JSON would drop that space.
            Ok((text, Ok(json))) if json.get() == text => request.payload = Some(json),
            Ok(("", _)) => {}
            Ok((text, _)) => request.payload_text = Some(text.into()),
            Err(_) => request.payload_base64 = Some(BASE64_STANDARD.encode(payload)),
        }
        match self.start {
            Start::Now => {}
            Start::After(delay) => request.delay = Some(Period(delay)),
            Start::At(time) => request.run_at = Some(time),
        }
        request.serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::Scope;

    #[test]
    fn every_field_and_payload_is_read_back_as_it_was() {
        let payloads: [&[u8]; 7] =
            [b"", b"null", b"{\"id\": 9007199254740993,\n\"a\":[ ]}", b" 1", b"1\n", b"a\0", b"\xff"];
        let (time, job) = (Duration::from_micros(1_500_250), || NewJob::builder("a.b"));
        let jobs = payloads.map(|payload| job().id("p").payload_bytes(payload)).into_iter().chain([
            job().id("i").queue("q").group("g\n").priority(-1).delay(time).timeout(time).header("k", "v"),
            job().id("e").run_at(Timestamp(7)).exclusive(Scope::Partition).unique("u").unique_for(time).max_attempts(2),
            job().id("d").unique("u").debounce(time).debounce_max(2 * time).expires_in(3 * time),
            job().id("t").tenant("acme").cost(7).expires_at(Timestamp(7)),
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
                // The JSON form always has an id, so the job that is read from it has a chosen one.
                let spec = Spec { options: Options { has_chosen_id: Some(()), ..job.spec.options }, ..job.spec };
                proptest::prop_assert_eq!((read.id, read.start, read.spec), (job.id, job.start, spec));
            }
        }
    }
}
