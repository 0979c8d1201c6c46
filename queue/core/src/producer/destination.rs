//! Where jobs are sent: to the shard of their queue, or to a source.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, Semaphore};

use super::outlet::{Outlet, Receipt};
use crate::cluster::Event;
use crate::job::{NewJob, Queue};
use crate::retry::{RETRY_PERIOD, retry, retry_for};
use crate::shards::Shards;
use crate::source::{Source, SourceConfig};
use crate::store::{Enqueue, EnqueueReply};
use crate::time::Timestamp;
use crate::{Error, Result};

/// The most requests that are on their way to a source at once, each on a connection of its own.
const CONNECTIONS: usize = 8;

pub(super) enum Destination {
    Store(Arc<Shards>),
    Source(Box<Connections>),
}

pub(super) struct Connections {
    config: SourceConfig,
    permits: Semaphore,
    /// The most recently used one comes last.
    idle: Mutex<Vec<(Queue, Source)>>,
}

impl Destination {
    pub fn source(config: SourceConfig) -> Result<Self> {
        config.kind()?;
        if config.task.is_some() {
            return Err(Error::Config(format!("source {config} has a `task`, so it takes bare payloads and not jobs")));
        }
        Ok(Self::Source(Box::new(Connections { config, permits: Semaphore::new(CONNECTIONS), idle: Mutex::default() })))
    }

    /// What a spool records, so that its jobs are never forwarded elsewhere.
    #[cfg(feature = "sqlite")]
    pub fn identity(&self) -> String {
        match self {
            Self::Store(shards) => format!("the store {}", shards.config.identity()),
            Self::Source(connections) => format!("the source {}", connections.config.identity()),
        }
    }
}

#[async_trait::async_trait]
impl Outlet for Destination {
    async fn send(&self, queue: Queue, jobs: Vec<NewJob>) -> Result<Vec<Receipt>> {
        match self {
            Self::Store(shards) => {
                let make = |now| Enqueue::new(queue.clone(), jobs, now);
                let (request, enqueued) = store_request(shards, &queue, RETRY_PERIOD, make).await?;
                Ok(conclude(shards, &request, enqueued).await)
            }
            Self::Source(connections) => retry(|| connections.publish(&queue, &jobs)).await,
        }
    }
}

impl Connections {
    pub async fn publish(&self, queue: &Queue, jobs: &[NewJob]) -> Result<Vec<Receipt>> {
        let json = |job| serde_json::to_string(job).expect("a job is plain data with string keys");
        let messages: Vec<_> = jobs.iter().map(json).collect();
        let _permit = self.permits.acquire().await;
        let idle = self.idle.lock().await.extract_if(.., |(served, _)| served == queue).next();
        let mut source = match idle {
            Some((_, source)) => source,
            None => Source::open(&self.config, queue).await?,
        };
        let published = source.publish(&messages).await;
        let mut idle = self.idle.lock().await;
        // After a failure the idle connections are most likely broken too.
        published.inspect_err(|_| idle.clear())?;
        idle.push((queue.clone(), source));
        if idle.len() > 2 * CONNECTIONS {
            idle.remove(0);
        }
        Ok(jobs.iter().map(|job| Receipt::stored(job.id.clone())).collect())
    }
}

/// Sends a request to the shard of `queue` until it is answered. `make` is given the time on that shard's clock.
pub(super) async fn store_request(
    shards: &Shards,
    queue: &Queue,
    retry_period: Duration,
    make: impl FnOnce(Timestamp) -> Enqueue,
) -> Result<(Enqueue, EnqueueReply)> {
    let store = retry_for(retry_period, || shards.of(queue)).await?;
    let mut request = make(store.now());
    let mut enqueued = retry_for(retry_period, || store.enqueue(&request)).await;
    if matches!(enqueued, Err(Error::Stale)) {
        // The store's clock has stepped forward since the request was dated.
        request.sent_at = store.now();
        enqueued = retry_for(retry_period, || store.enqueue(&request)).await;
    }
    Ok((request, enqueued?))
}

pub(super) fn receipts(request: &Enqueue, enqueued: &EnqueueReply) -> Vec<Receipt> {
    let new = request.jobs.iter().map(|job| Receipt::stored(job.id.clone()));
    let mut receipts: Vec<_> = new.collect();
    for (position, id) in enqueued.duplicates.iter().filter(|(position, _)| *position < request.jobs.len()) {
        receipts[*position] = Receipt { duplicate: true, ..Receipt::stored(id.clone()) };
    }
    for (position, task) in enqueued.other_tasks.iter().filter(|(position, _)| *position < request.jobs.len()) {
        receipts[*position].met_other_task(&request.jobs[*position].id, task);
    }
    receipts
}

/// Publishes the events of the new jobs, and gives the receipts.
pub(super) async fn conclude(shards: &Shards, request: &Enqueue, enqueued: EnqueueReply) -> Vec<Receipt> {
    let receipts = receipts(request, &enqueued);
    if enqueued.listening || shards.snapshot().await.is_ok_and(|snapshot| snapshot.listening) {
        let new = request.jobs.iter().zip(&receipts).filter(|(_, receipt)| !receipt.duplicate);
        let events: Vec<_> =
            new.map(|(job, _)| Event::of_job(request.sent_at, "enqueued", &job.id, &job.spec)).collect();
        // The jobs are stored, so this failure must not look like theirs.
        if let Err(error) = shards.main.publish(&events).await {
            tracing::warn!("cannot publish the events of new jobs: {error}");
        }
    }
    receipts
}
