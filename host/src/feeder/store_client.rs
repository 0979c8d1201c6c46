//! A feeder's requests to the store. They are retried through an outage while the source's connection stays open.
//! Reconnecting would have the broker deliver its messages again, and a quorum queue drops a message that it has
//! delivered too often.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use thallo_core::cluster::{Event, MemberId};
use thallo_core::job::{JobId, Task};
use thallo_core::store::{DedupTombstones, Enqueue, MAX_REQUEST_JOBS, Store, split_into_requests};
use thallo_core::{Error, Result};

use super::message::FedJob;
use super::source_lock::SourceLock;
use crate::clock::uptime;

/// How long a tombstone is kept after its message is acknowledged. A broker that crashes may not have written the
/// acknowledgement yet, and then delivers the message again.
const TOMBSTONE_GRACE: Duration = Duration::from_secs(2);
const RETRY_DELAY: Duration = Duration::from_millis(200);

#[derive(PartialEq)]
pub(super) enum Stored {
    New,
    /// The store has this job, or has had it.
    Already,
    /// Another job holds its unique key.
    KeyTaken,
    /// A job of this other task has its id.
    Conflict(Task),
}

pub(super) struct StoreClient<'a> {
    lock: &'a SourceLock<'a>,
    store: &'a Store,
    fence: MemberId,
    /// The tombstones of acknowledged messages, each with the uptime from which it may be deleted.
    expiring: VecDeque<(Duration, JobId)>,
}

impl<'a> StoreClient<'a> {
    pub fn new(lock: &'a SourceLock<'a>, fence: MemberId) -> Self {
        Self { lock, store: &*lock.context.shard.store, fence, expiring: VecDeque::new() }
    }

    /// Whether fewer than `ahead` jobs wait for a worker. Those that wait for their group's head or their tenant's limits
    /// do not count, or one group or tenant would hold up all others.
    pub async fn has_room(&self) -> Result<bool> {
        let ahead = self.lock.context.source.ahead();
        Ok(self.with_retries(|| self.store.count_claimable(&self.lock.queue, ahead)).await? < ahead)
    }

    pub async fn jobs_of_held_tenants(&self) -> Result<usize> {
        Ok(self.with_retries(|| self.store.tenant_totals(&self.lock.queue)).await?.held_jobs as usize)
    }

    /// Gives an id of its own to each job whose message id belongs to a different message.
    ///
    /// This comes before the jobs are sent, since sending one again under a new id would put it behind later jobs.
    pub async fn separate_shared_ids(&self, jobs: &mut [FedJob]) -> Result<()> {
        let mut unsure: Vec<_> = jobs.iter_mut().filter(|fed| fed.may_share_id()).collect();
        let ids: Vec<_> = unsure.iter().map(|fed| fed.job.id().clone()).collect();
        let (mut first_in_batch, mut done) = (HashMap::new(), 0);
        while done < ids.len() {
            let loaded = self.with_retries(|| self.store.load(&self.lock.queue, &ids[done..])).await?;
            for (fed, stored) in unsure[done..].iter_mut().zip(&loaded) {
                let may_keep_id = match stored {
                    Some(stored) => fed.job.is_stored_as(&stored.job.spec),
                    None => {
                        *first_in_batch.entry(fed.job.id().clone()).or_insert(fed.tombstone.clone()) == fed.tombstone
                    }
                };
                if !may_keep_id {
                    fed.take_own_id();
                }
            }
            done += loaded.len();
        }
        Ok(())
    }

    /// Enqueues the jobs. Gives what became of each.
    ///
    /// Nobody can be told if another task has a job's id, so such a job is kept as a dead one.
    pub async fn enqueue(&mut self, jobs: &[FedJob]) -> Result<Vec<Stored>> {
        let outcomes = self.send(jobs).await?;
        let dead = jobs.iter().zip(&outcomes).filter_map(|(fed, outcome)| match outcome {
            Stored::Conflict(task) => Some(FedJob::from(fed.job.clone().into_conflict(task))),
            _ => None,
        });
        let dead: Vec<_> = dead.collect();
        self.send(&dead).await?;
        self.acknowledged(dead.into_iter().map(|fed| fed.tombstone).collect());
        Ok(outcomes)
    }

    async fn send(&mut self, jobs: &[FedJob]) -> Result<Vec<Stored>> {
        let (mut all, event_publisher) = (Vec::new(), &self.lock.context.wiring.event_publisher);
        for jobs in split_into_requests(jobs, |fed| fed.job.spec().weight()) {
            let forget = self.take_expired(uptime());
            let send = || async { self.store.enqueue(&self.request(&jobs, forget.clone())).await };
            let reply = self.with_retries(send).await?;
            let (mut known, mut others) =
                (HashMap::<_, _>::from_iter(reply.duplicates), HashMap::<_, _>::from_iter(reply.other_tasks));
            for (position, FedJob { job, .. }) in jobs.into_iter().enumerate() {
                all.push(match (known.remove(&position), others.remove(&position)) {
                    (None, _) => Stored::New,
                    (Some(original), _) if original != *job.id() => Stored::KeyTaken,
                    (Some(_), Some(task)) => Stored::Conflict(task),
                    (Some(_), None) => Stored::Already,
                });
                if all.last() == Some(&Stored::New) && event_publisher.has_listeners() {
                    event_publisher.add([Event::of_job(self.store.now(), "enqueued", job.id(), job.spec())]);
                }
            }
        }
        Ok(all)
    }

    /// Those of `ids` whose jobs the store has, and that have not ended.
    pub async fn unfinished(&self, ids: &[JobId]) -> Result<HashSet<JobId>> {
        let mut unfinished = HashSet::new();
        for some in ids.chunks(MAX_REQUEST_JOBS) {
            unfinished.extend(self.with_retries(|| self.store.unfinished(some)).await?);
        }
        Ok(unfinished)
    }

    pub fn acknowledged(&mut self, ids: Vec<JobId>) {
        let due = uptime() + TOMBSTONE_GRACE;
        self.expiring.extend(ids.into_iter().map(|id| (due, id)));
    }

    /// Deletes the tombstones that are due by `time`. An error is only logged, since a tombstone also expires by itself.
    pub async fn delete_tombstones(&mut self, time: Duration) {
        loop {
            let forget = self.take_expired(time);
            if forget.is_empty() {
                return;
            }
            if let Err(error) = self.store.enqueue(&self.request(&[], forget)).await {
                return tracing::debug!(queue = &*self.lock.queue, "some tombstones are left to expire: {error}");
            }
        }
    }

    fn take_expired(&mut self, time: Duration) -> Vec<JobId> {
        let count = self.expiring.partition_point(|(due, _)| *due <= time).min(MAX_REQUEST_JOBS);
        self.expiring.drain(..count).map(|(_, id)| id).collect()
    }

    fn request(&self, jobs: &[&FedJob], forget: Vec<JobId>) -> Enqueue {
        let (jobs, names) = jobs.iter().map(|fed| (fed.job.clone(), fed.tombstone.clone())).unzip();
        let mut request = Enqueue::new(self.lock.queue.clone(), jobs, self.store.now());
        request.tombstones = Some(DedupTombstones { fence: Some(self.fence.clone()), forget, names });
        request
    }

    /// Sends a request until it succeeds, it cannot succeed, or the node no longer wants the lock. It also retries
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
                Err(error) if matches!(error, Error::Unreadable(_) | Error::Internal(_)) || !self.lock.is_wanted() => {
                    return Err(error);
                }
                Err(error) => self.lock.set_error(Some(format!("the store: {error}"))),
            }
            failed = true;
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }
}
