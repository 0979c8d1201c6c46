//! Sends jobs to their shards, in order and in bounded requests.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Client, Result, persist};
use crate::cluster::Event;
use crate::job::{JobId, NewJob, Queue};
use crate::store::{BATCH, BATCH_BYTES, Enqueue};

/// The store's answer for one job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Receipt {
    /// The job's id, or that of the job that it duplicates.
    pub id: JobId,
    /// The store had a job with this id or unique key, and kept that one.
    pub duplicate: bool,
}

impl Client {
    /// Stores one job. While the store cannot be reached, it tries for 30 seconds.
    pub async fn enqueue(&self, job: NewJob) -> Result<Receipt> {
        Ok(self.send(job.spec.queue.clone(), vec![job]).await?.remove(0))
    }

    /// Stores jobs, each queue's in the order given, and gives their receipts in that order.
    ///
    /// After an error some may be stored. Sending clones of the same jobs again adds only the rest.
    pub async fn enqueue_all(&self, jobs: impl IntoIterator<Item = NewJob>) -> Result<Vec<Receipt>> {
        let mut queues: BTreeMap<Queue, Vec<(usize, NewJob)>> = BTreeMap::new();
        for (position, job) in jobs.into_iter().enumerate() {
            queues.entry(job.spec.queue.clone()).or_default().push((position, job));
        }
        let mut receipts = Vec::new();
        for (queue, jobs) in queues {
            let mut jobs = jobs.into_iter().peekable();
            while jobs.peek().is_some() {
                let (mut positions, mut batch, mut bytes) = (Vec::new(), Vec::new(), 0);
                while let Some((position, job)) = jobs.next_if(|_| batch.len() < BATCH && bytes < BATCH_BYTES) {
                    bytes += job.spec.weight();
                    positions.push(position);
                    batch.push(job);
                }
                receipts.extend(positions.into_iter().zip(self.send(queue.clone(), batch).await?));
            }
        }
        receipts.sort_by_key(|(position, _)| *position);
        Ok(receipts.into_iter().map(|(_, receipt)| receipt).collect())
    }

    async fn send(&self, queue: Queue, jobs: Vec<NewJob>) -> Result<Vec<Receipt>> {
        let store = persist(|| self.shards.of(&queue)).await?;
        let request = Enqueue::new(queue, jobs, store.now());
        let enqueued = persist(|| store.enqueue(&request)).await?;
        let mut receipts: Vec<_> =
            request.jobs.iter().map(|job| Receipt { id: job.id.clone(), duplicate: false }).collect();
        for (position, id) in enqueued.known.into_iter().filter(|(position, _)| *position < request.jobs.len()) {
            receipts[position] = Receipt { id, duplicate: true };
        }
        if enqueued.listening || self.shards.view().await.is_ok_and(|view| view.listening) {
            let new = request.jobs.iter().zip(&receipts).filter(|(_, receipt)| !receipt.duplicate);
            let events: Vec<_> =
                new.map(|(job, _)| Event::of_job(request.sent_at, "enqueued", &job.id, &job.spec)).collect();
            // The jobs are stored, whatever becomes of the news.
            let _ = self.shards.main.publish(&events).await;
        }
        Ok(receipts)
    }
}
