//! What every way of sending jobs has in common.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::job::{Job, JobId, NewJob, Queue, Task, id_conflict};
use crate::store::split_into_requests;
use crate::{Error, Result};

/// The answer for one job that is safely kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Receipt {
    /// The job's id, or that of the job that it duplicates.
    pub id: JobId,
    /// The store had a job with this id or unique key, and kept that one. A source does not tell.
    pub duplicate: bool,
    /// Set if that job belongs to another task, so its result is not this job's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_task: Option<Task>,
    /// Set if the job was refused, to the reason. Only the HTTP API's status 409 has such receipts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conflict: Option<String>,
    /// It is in the spool, and has yet to be forwarded.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub spooled: bool,
}

impl Receipt {
    pub(super) fn stored(id: JobId) -> Self {
        Self { id, duplicate: false, other_task: None, conflict: None, spooled: false }
    }

    /// Notes that the job which this one met belongs to `task`. That is a conflict if the two share `own_id`.
    pub(super) fn met_other_task(&mut self, own_id: &JobId, task: &Task) {
        self.conflict = (self.id == *own_id).then(|| id_conflict(own_id, task));
        self.other_task = Some(task.clone());
    }

    /// For a caller who wants the job's result. Another task's job cannot stand in for it, so that is a conflict too.
    #[doc(hidden)]
    pub fn for_waiting(self) -> Self {
        let held = |task| {
            format!("job {} of another task, {task}, holds that unique key, so there is no result to wait for", self.id)
        };
        Self { conflict: self.conflict.clone().or(self.other_task.as_ref().map(held)), ..self }
    }

    /// For a caller who may not know of the other task's job. `own_id` is the id of the job that was sent.
    #[doc(hidden)]
    pub fn concealing_other_job(own_id: JobId) -> Self {
        let conflict = "a job of a task that this token does not cover has that id or unique key".into();
        Self { conflict: Some(conflict), ..Self::stored(own_id) }
    }

    /// Fails if any of the jobs was refused.
    #[doc(hidden)]
    pub fn refuse_conflicts(receipts: &[Self]) -> Result<()> {
        let mut conflicts = receipts.iter().filter_map(|receipt| receipt.conflict.as_ref());
        let Some(first) = conflicts.next() else { return Ok(()) };
        Err(Error::Conflict(match (receipts.len(), 1 + conflicts.count()) {
            (1, _) => first.clone(),
            (all, refused) => {
                format!("{refused} of {all} jobs were refused, and the others are stored; the first: {first}")
            }
        }))
    }
}

/// A destination, with or without a spool in front of it.
#[async_trait::async_trait]
pub(super) trait Outlet: Send + Sync {
    /// Sends as many jobs of `queue` as one request takes.
    async fn send(&self, queue: Queue, jobs: Vec<NewJob>) -> Result<Vec<Receipt>>;

    /// Forwards what the spool holds, and gives the number of jobs.
    async fn flush(&self) -> Result<u64> {
        Ok(0)
    }

    /// The job, if the spool has it.
    async fn spooled(&self, _: &JobId) -> Result<Option<Job>> {
        Ok(None)
    }
}

/// Splits jobs into requests for one queue each. Each job comes with its position.
pub(super) fn requests(jobs: impl IntoIterator<Item = NewJob>) -> Vec<(Queue, Vec<(usize, NewJob)>)> {
    let mut queues: BTreeMap<Queue, Vec<(usize, NewJob)>> = BTreeMap::new();
    for (position, job) in jobs.into_iter().enumerate() {
        queues.entry(job.spec.queue.clone()).or_default().push((position, job));
    }
    let split = |(queue, jobs): (Queue, _)| {
        split_into_requests(jobs, |(_, job): &(usize, NewJob)| job.spec.weight()).map(move |run| (queue.clone(), run))
    };
    queues.into_iter().flat_map(split).collect()
}
