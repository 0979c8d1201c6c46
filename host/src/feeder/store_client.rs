//! A feeder's requests to the store. They are retried through an outage while the source's connection stays open.
//! Reconnecting would have the broker deliver its messages again, and a quorum queue drops a message that it has
//! delivered too often.

use std::collections::VecDeque;
use std::time::Duration;

use thallo_core::cluster::{Event, MemberId};
use thallo_core::job::{JobId, NewJob, State};
use thallo_core::store::{DedupTombstones, Enqueue, MAX_REQUEST_JOBS, Store, split_into_requests};
use thallo_core::{Error, Result};

use super::source_lock::SourceLock;
use crate::clock::uptime;

/// How long a tombstone is kept after its message is acknowledged. A broker that crashes may not have written the
/// acknowledgement yet, and then delivers the message again.
const TOMBSTONE_GRACE: Duration = Duration::from_secs(2);
const RETRY_DELAY: Duration = Duration::from_millis(200);

pub(super) struct StoreClient<'a> {
    lock: &'a SourceLock<'a>,
    store: &'a Store,
    fence: MemberId,
    /// The ids of acknowledged messages' jobs, each with the uptime from which its tombstone may be deleted.
    expiring: VecDeque<(Duration, JobId)>,
}

impl<'a> StoreClient<'a> {
    pub fn new(lock: &'a SourceLock<'a>, fence: MemberId) -> Self {
        Self { lock, store: &*lock.context.shard.store, fence, expiring: VecDeque::new() }
    }

    /// Whether fewer than `ahead` jobs wait for a worker. Jobs behind their group's head do not count, or one waiting
    /// group would hold up all others.
    pub async fn has_room(&self) -> Result<bool> {
        let ahead = self.lock.context.source.ahead();
        Ok(self.with_retries(|| self.store.count_claimable(&self.lock.queue, ahead)).await? < ahead)
    }

    /// Enqueues the jobs. Gives for each the id of the job that it duplicates, or None if it is new.
    pub async fn enqueue(&mut self, jobs: Vec<NewJob>) -> Result<Vec<Option<JobId>>> {
        let (mut duplicate_of, event_publisher) = (Vec::new(), &self.lock.context.wiring.event_publisher);
        for jobs in split_into_requests(jobs, |job| job.spec().weight()) {
            let forget = self.take_expired(uptime());
            let send = || async { self.store.enqueue(&self.request(jobs.clone(), forget.clone())).await };
            let mut known = self.with_retries(send).await?.duplicates.into_iter().peekable();
            for (position, job) in jobs.iter().enumerate() {
                let original = known.next_if(|(known, _)| *known == position).map(|(_, id)| id);
                if original.is_none() && event_publisher.has_listeners() {
                    event_publisher.add([Event::of_job(self.store.now(), "enqueued", job.id(), job.spec())]);
                }
                duplicate_of.push(original);
            }
        }
        Ok(duplicate_of)
    }

    /// Gives the state of each job, or None for a job that the store does not have.
    pub async fn states(&self, ids: &[JobId]) -> Result<Vec<Option<State>>> {
        let (mut states, mut step) = (Vec::new(), MAX_REQUEST_JOBS);
        while states.len() < ids.len() {
            let some = &ids[states.len()..ids.len().min(states.len() + step)];
            match self.with_retries(|| self.store.load(&self.lock.queue, some)).await {
                Ok(jobs) => states.extend(jobs.into_iter().map(|loaded| Some(loaded?.job.state))),
                Err(Error::Unreadable(_)) if step > 1 => step = 1,
                // The record is damaged, so the message is the only good copy. A state that has not ended keeps the
                // message at the source.
                Err(Error::Unreadable(_)) => states.push(Some(State::Parked)),
                Err(error) => return Err(error),
            }
        }
        Ok(states)
    }

    pub fn acknowledged(&mut self, ids: Vec<JobId>) {
        let due = uptime() + TOMBSTONE_GRACE;
        self.expiring.extend(ids.into_iter().map(|id| (due, id)));
    }

    /// Deletes the tombstones that are due by `time`. An error is ignored, since a tombstone also expires by itself.
    pub async fn delete_tombstones(&mut self, time: Duration) {
        loop {
            let forget = self.take_expired(time);
            if forget.is_empty() || self.store.enqueue(&self.request(Vec::new(), forget)).await.is_err() {
                return;
            }
        }
    }

    fn take_expired(&mut self, time: Duration) -> Vec<JobId> {
        let count = self.expiring.partition_point(|(due, _)| *due <= time).min(MAX_REQUEST_JOBS);
        self.expiring.drain(..count).map(|(_, id)| id).collect()
    }

    fn request(&self, jobs: Vec<NewJob>, forget: Vec<JobId>) -> Enqueue {
        let mut request = Enqueue::new(self.lock.queue.clone(), jobs, self.store.now());
        request.tombstones = Some(DedupTombstones { fence: Some(self.fence.clone()), forget });
        request
    }

    /// Sends a request until it succeeds, a record is unreadable, or the node no longer wants the lock. It also retries
    /// when the lease is revoked, since the next heartbeat then ends the session.
    async fn with_retries<T, F: Future<Output = Result<T>>>(&self, request: impl Fn() -> F) -> Result<T> {
        let mut failed = false;
        loop {
            match request().await {
                Ok(answer) => {
                    if failed {
                        self.lock.set_error(None);
                    }
                    return Ok(answer);
                }
                Err(error) if matches!(error, Error::Unreadable(_)) || !self.lock.is_wanted() => return Err(error),
                Err(error) => self.lock.set_error(Some(format!("the store: {error}"))),
            }
            failed = true;
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }
}
