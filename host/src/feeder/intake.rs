//! What a feeder asks of the store. An outage is waited out with the source's connection kept,
//! since a quorum queue drops a message that it has had to deliver too often.

use std::collections::VecDeque;
use std::time::Duration;

use thallo_core::cluster::{Event, MemberId};
use thallo_core::job::{JobId, NewJob, State};
use thallo_core::store::{DedupTombstones, Enqueue, MAX_REQUEST_JOBS, Store, split_into_requests};
use thallo_core::{Error, Result};

use super::seat::Seat;
use crate::clock::uptime;

/// How long a mark outlives its acknowledgement: a broker that crashes may not have written that yet.
const LINGER: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(200);

pub(super) struct Intake<'a> {
    seat: &'a Seat<'a>,
    store: &'a Store,
    fence: MemberId,
    /// The marks of acknowledged messages, and from when each may be dropped.
    spent: VecDeque<(Duration, JobId)>,
}

impl<'a> Intake<'a> {
    pub fn new(seat: &'a Seat<'a>, fence: MemberId) -> Self {
        Self { seat, store: &*seat.feeders.shard.store, fence, spent: VecDeque::new() }
    }

    /// Jobs behind their group's head do not count, or one waiting group would hold up all others.
    pub async fn has_room(&self) -> Result<bool> {
        let ahead = self.seat.feeders.source.ahead();
        Ok(self.patiently(|| self.store.count_claimable(&self.seat.queue, ahead)).await? < ahead)
    }

    /// For each job, the id of the job that the store had in its place, if it had one.
    pub async fn enqueue(&mut self, jobs: Vec<NewJob>) -> Result<Vec<Option<JobId>>> {
        let (mut twins, event_publisher) = (Vec::new(), &self.seat.feeders.wiring.event_publisher);
        for jobs in split_into_requests(jobs, |job| job.spec().weight()) {
            let forget = self.take_spent(uptime());
            let send = || async { self.store.enqueue(&self.request(jobs.clone(), forget.clone())).await };
            let mut known = self.patiently(send).await?.duplicates.into_iter().peekable();
            for (position, job) in jobs.iter().enumerate() {
                let twin = known.next_if(|(known, _)| *known == position).map(|(_, id)| id);
                if twin.is_none() && event_publisher.has_listeners() {
                    event_publisher.add([Event::of_job(self.store.now(), "enqueued", job.id(), job.spec())]);
                }
                twins.push(twin);
            }
        }
        Ok(twins)
    }

    /// None for a job that the store does not have.
    pub async fn states(&self, ids: &[JobId]) -> Result<Vec<Option<State>>> {
        let (mut states, mut step) = (Vec::new(), MAX_REQUEST_JOBS);
        while states.len() < ids.len() {
            let some = &ids[states.len()..ids.len().min(states.len() + step)];
            match self.patiently(|| self.store.load(&self.seat.queue, some)).await {
                Ok(jobs) => states.extend(jobs.into_iter().map(|loaded| Some(loaded?.job.state))),
                Err(Error::Unreadable(_)) if step > 1 => step = 1,
                // Its message is the only good copy.
                Err(Error::Unreadable(_)) => states.push(Some(State::Parked)),
                Err(error) => return Err(error),
            }
        }
        Ok(states)
    }

    pub fn acknowledged(&mut self, ids: Vec<JobId>) {
        let due = uptime() + LINGER;
        self.spent.extend(ids.into_iter().map(|id| (due, id)));
    }

    /// Drops the marks that are due by `time`. One that this fails to drop runs out by itself.
    pub async fn forget(&mut self, time: Duration) {
        loop {
            let forget = self.take_spent(time);
            if forget.is_empty() || self.store.enqueue(&self.request(Vec::new(), forget)).await.is_err() {
                return;
            }
        }
    }

    fn take_spent(&mut self, time: Duration) -> Vec<JobId> {
        let count = self.spent.partition_point(|(due, _)| *due <= time).min(MAX_REQUEST_JOBS);
        self.spent.drain(..count).map(|(_, id)| id).collect()
    }

    fn request(&self, jobs: Vec<NewJob>, forget: Vec<JobId>) -> Enqueue {
        let mut request = Enqueue::new(self.seat.queue.clone(), jobs, self.store.now());
        request.tombstones = Some(DedupTombstones { fence: Some(self.fence.clone()), forget });
        request
    }

    /// A revoked lease is waited out too: the next heartbeat ends the session.
    async fn patiently<T, F: Future<Output = Result<T>>>(&self, request: impl Fn() -> F) -> Result<T> {
        let mut failed = false;
        loop {
            match request().await {
                Ok(answer) => {
                    if failed {
                        self.seat.tell(None);
                    }
                    return Ok(answer);
                }
                Err(error) if matches!(error, Error::Unreadable(_)) || !self.seat.is_wanted() => return Err(error),
                Err(error) => self.seat.tell(Some(format!("the store: {error}"))),
            }
            failed = true;
            tokio::time::sleep(RETRY).await;
        }
    }
}
