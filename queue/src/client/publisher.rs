//! Sends jobs on their way, each queue's in order and in bounded requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::destination::Destination;
use super::{Batch, Result, SourceConfig};
use crate::job::{Job, JobId, NewJob, Queue};
use crate::store::{BATCH, BATCH_BYTES};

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
    /// As many jobs of `queue` as one request takes.
    async fn send(&self, queue: Queue, jobs: Vec<NewJob>) -> Result<Vec<Receipt>>;

    async fn flush(&self) -> Result<u64> {
        Ok(0)
    }

    /// The job, if the spool has it.
    async fn spooled(&self, _: &JobId) -> Result<Option<Job>> {
        Ok(None)
    }
}

/// Sends jobs to a source, such as RabbitMQ, and needs no access to the store. Clones share it.
#[derive(Clone)]
pub struct Publisher(pub(super) Arc<dyn Outlet>);

impl Publisher {
    /// For a source given as a URL or as a [`SourceConfig`]. It connects when it first sends.
    pub fn new(source: impl Into<SourceConfig>) -> Result<Self> {
        Ok(Self(Arc::new(Destination::source(source.into())?)))
    }

    /// The same, with a spool for the times when the source cannot be reached.
    #[cfg(feature = "sqlite")]
    pub async fn with_spool(source: impl Into<SourceConfig>, spool: super::Spool) -> Result<Self> {
        spool.in_front_of(Destination::source(source.into())?).await
    }

    /// Sends one job. While there is no answer and no spool, it tries for 30 seconds.
    pub async fn enqueue(&self, job: NewJob) -> Result<Receipt> {
        Ok(self.0.send(job.spec.queue.clone(), vec![job]).await?.remove(0))
    }

    /// Sends jobs, each queue's in the order given, and gives their receipts in that order.
    ///
    /// After an error some may be kept. Sending clones of the same jobs again adds only the rest.
    pub async fn enqueue_all(&self, jobs: impl IntoIterator<Item = NewJob>) -> Result<Vec<Receipt>> {
        let mut receipts = Vec::new();
        for (queue, request) in requests(jobs) {
            let (positions, jobs): (Vec<_>, _) = request.into_iter().unzip();
            receipts.extend(positions.into_iter().zip(self.0.send(queue, jobs).await?));
        }
        receipts.sort_by_key(|(position, _)| *position);
        Ok(receipts.into_iter().map(|(_, receipt)| receipt).collect())
    }

    /// Starts a batch, whose jobs are sent only when it is committed.
    pub fn batch(&self) -> Batch {
        Batch::new(self.clone())
    }

    /// Forwards all that the spool holds, now, and gives the number of jobs. It fails if they
    /// cannot be sent yet; they then stay in the spool. Call it before the program ends.
    pub async fn flush(&self) -> Result<u64> {
        self.0.flush().await
    }
}

/// Splits jobs into requests for one queue each. Each job comes with its position.
pub(super) fn requests(jobs: impl IntoIterator<Item = NewJob>) -> Vec<(Queue, Vec<(usize, NewJob)>)> {
    let mut queues: BTreeMap<Queue, Vec<(usize, NewJob)>> = BTreeMap::new();
    for (position, job) in jobs.into_iter().enumerate() {
        queues.entry(job.spec.queue.clone()).or_default().push((position, job));
    }
    let split = |(queue, jobs): (Queue, _)| {
        batches(jobs, |(_, job): &(usize, NewJob)| job.spec.weight()).map(move |batch| (queue.clone(), batch))
    };
    queues.into_iter().flat_map(split).collect()
}

/// Splits `items` into runs that each fit in one request.
#[doc(hidden)]
pub fn batches<T>(items: Vec<T>, weight: impl Fn(&T) -> usize) -> impl Iterator<Item = Vec<T>> {
    let mut items = items.into_iter().peekable();
    std::iter::from_fn(move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while let Some(item) = items.next_if(|_| batch.len() < BATCH && bytes < BATCH_BYTES) {
            bytes += weight(&item);
            batch.push(item);
        }
        (!batch.is_empty()).then_some(batch)
    })
}
