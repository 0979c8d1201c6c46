//! Jobs that are stored with this job's success.

use serde::Serialize;

use crate::{Context, HostError, NewJob, sys};

impl Context {
    /// Adds a job that is stored when this one succeeds, and gives its id. Refused inside a step.
    pub fn enqueue(&self, job: NewJob) -> Result<String, HostError> {
        let (json, payload) = job.into_parts(self.job())?;
        sys::follow_ups::enqueue(&json, &payload)
    }

    /// Adds the one job that runs once all of this job's follow-ups have ended, in whatever way, and
    /// gives its id. It takes no `delay` or `run_at`. Refused inside a step.
    pub fn then(&self, job: NewJob) -> Result<String, HostError> {
        if job.is_delayed() {
            return Err(HostError::Invalid("a `then` job takes no `delay` or `run_at`".into()));
        }
        let (json, payload) = job.into_parts(self.job())?;
        sys::follow_ups::then(&json, &payload)
    }

    /// In a job that [`then`](Self::then) made, how the follow-ups ended.
    pub fn awaited(&self) -> Result<Option<Ends>, HostError> {
        sys::follow_ups::awaited()
    }

    /// The id of the job that enqueued this one.
    pub fn parent(&self) -> Option<String> {
        sys::follow_ups::parent()
    }
}

/// How a job's follow-ups ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Ends {
    /// How many succeeded.
    pub succeeded: u64,
    /// How many died.
    pub dead: u64,
    /// How many were cancelled, or deleted before they ended.
    pub cancelled: u64,
    /// How many were never stored, because another job had their `id` or `unique` key.
    pub duplicates: u64,
}
