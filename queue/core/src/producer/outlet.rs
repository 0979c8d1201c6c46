//! What every way of sending jobs has in common.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::Result;
use crate::job::{Job, JobId, NewJob, Queue};
use crate::store::split_into_requests;

/// The answer for one job that is safely kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Receipt {
    /// The job's id, or that of the job that it duplicates.
    pub id: JobId,
    /// The store had a job with this id or unique key, and kept that one. A source does not tell.
    pub duplicate: bool,
    /// It is in the spool, and has yet to be forwarded.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub spooled: bool,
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
