//! Ends a shard's waiting jobs when they expire, also in queues that are paused or that nobody serves. Every node does
//! this, which is safe because a job ends only once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use thallo_core::cluster::Event;
use thallo_core::job::{JobId, Queue, State};
use thallo_core::store::{Amendment, EXPIRY_HORIZON, ExpiredJobs, Notification, Store, StoredJob};
use thallo_core::{Error, Result};

use crate::decide;
use crate::partition::Wiring;

const POLL_PERIOD: Duration = Duration::from_secs(EXPIRY_HORIZON.as_secs() / 2);
/// A stream of jobs with near expiries sends a stream of notifications. This bounds the requests that they cause.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub(super) async fn run(store: Arc<Store>, wiring: Wiring) {
    let mut has_warned = false;
    loop {
        let mut notifications = store.notifications();
        let outcome = end_expired_jobs(&store, &wiring).await;
        match &outcome {
            Ok(_) => has_warned = false,
            // The shard's heartbeat logs an outage.
            Err(Error::Unavailable(_)) => {}
            Err(error) => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!("cannot end the jobs that have expired: {error}");
                }
            }
        }
        let next_expiry = Notification::wait(&mut notifications, Notification::Expiry, outcome.unwrap_or(RETRY_DELAY));
        tokio::join!(next_expiry, tokio::time::sleep(SHORTEST_PAUSE));
    }
}

/// Gives how long until it should be called again.
async fn end_expired_jobs(store: &Store, wiring: &Wiring) -> Result<Duration> {
    loop {
        let ExpiredJobs { jobs, next } = store.expired_jobs().await?;
        let (mut by_queue, mut ended) = (BTreeMap::<Queue, Vec<JobId>>::new(), 0);
        jobs.into_iter().for_each(|(queue, id)| by_queue.entry(queue).or_default().push(id));
        for (queue, ids) in &by_queue {
            ended += end_jobs(store, wiring, queue, ids).await?;
        }
        if by_queue.is_empty() {
            return Ok(next.map_or(POLL_PERIOD, |next| POLL_PERIOD.min(next - store.now())));
        } else if ended == 0 {
            // Another node is at work on the same jobs.
            return Ok(Duration::ZERO);
        }
    }
}

/// Ends the first of these jobs, as many as fit in a request. Gives how many that were.
async fn end_jobs(store: &Store, wiring: &Wiring, queue: &Queue, ids: &[JobId]) -> Result<usize> {
    let (mut amendments, mut events) = (Vec::new(), Vec::new());
    for StoredJob { job, is_unreadable, .. } in store.load(queue, ids).await?.into_iter().flatten() {
        events.push(Event::of_expiry(store.now(), &job.id, &job.spec));
        amendments.push((job.id, Amendment::Expire((!is_unreadable).then(|| decide::expired(job.history).into()))));
    }
    let outcomes = store.amend(queue, &amendments).await?;
    let was_waiting = |was: State| !was.has_ended() && was != State::Running;
    let ended = events.into_iter().zip(outcomes).filter(|(_, it)| it.as_ref().is_some_and(|it| was_waiting(it.was)));
    let events: Vec<_> = ended.map(|(event, _)| event).collect();
    let (count, publisher) = (events.len(), &wiring.event_publisher);
    wiring.expired.fetch_add(count as u64, Ordering::Relaxed);
    publisher.add(events.into_iter().filter(|_| publisher.has_listeners()));
    Ok(count)
}
