//! Keeps a step back of the store's clock from holding up retries.
//!
//! A retry is stored with the time at which it is due. After the clock has gone back an hour, a job with
//! a backoff of one second would wait for that hour, and its whole group with it.

use std::time::Duration;

use thallo_core::job::{Job, Queue, State};
use thallo_core::store::{Amendment, Store};
use thallo_core::time::Timestamp;
use thallo_core::{Error, Result};

use crate::clock::uptime;

const POLL_PERIOD: Duration = Duration::from_secs(1);
/// A smaller difference may come from the delay of the reply by which the store's clock was read.
const SMALLEST_STEP: Duration = Duration::from_secs(5);

/// Looks once at the start, since the clock may have stepped while no node ran, and then after each step.
pub(super) async fn run(store: &Store) {
    let (mut must_look, mut before) = (true, (store.now(), uptime()));
    loop {
        tokio::time::sleep(POLL_PERIOD).await;
        let expected = before.0 + uptime().saturating_sub(before.1);
        before = (store.now(), uptime());
        if expected - before.0 >= SMALLEST_STEP {
            tracing::warn!("the store's clock has stepped back {} s", (expected - before.0).as_secs());
            must_look = true;
        }
        if must_look {
            match make_held_up_retries_due(store).await {
                Ok(()) => must_look = false,
                Err(error) => {
                    // The heartbeat logs an outage, and this looks again when that is over.
                    must_look = matches!(error, Error::Unavailable(_));
                    if !must_look {
                        tracing::warn!("cannot check whether a step of the store's clock holds up retries: {error}");
                    }
                }
            }
        }
    }
}

/// Whether the job's last failure is dated so far ahead of `now` that it would wait for more than twice its backoff.
pub fn is_held_up(job: &Job, now: Timestamp) -> bool {
    let times = job.history.failures.last().map(|failure| failure.at).zip(job.at);
    job.state == State::Retrying && times.is_some_and(|(failed, due)| failed - now > SMALLEST_STEP.max(due - failed))
}

async fn make_held_up_retries_due(store: &Store) -> Result<()> {
    for (queue, counts) in store.counts().await? {
        if counts[State::Retrying] > 0 {
            make_due_in(store, &queue).await?;
        }
    }
    Ok(())
}

/// Makes the held-up jobs of a queue due. It goes from the latest due time to the earliest, and stops at the first page
/// that has no job whose failure is dated in the future.
async fn make_due_in(store: &Store, queue: &Queue) -> Result<()> {
    let mut cursor = None;
    loop {
        let page = store.list(queue, State::Retrying, cursor).await?;
        let (mut ids, mut has_stepped) = (&page.ids[..], false);
        while !ids.is_empty() {
            let loaded = store.load(queue, ids).await?;
            ids = &ids[loaded.len()..];
            let (now, jobs) = (store.now(), || loaded.iter().flatten().map(|loaded| &loaded.job));
            has_stepped |= jobs().any(|job| job.history.failures.last().is_some_and(|failure| failure.at > now));
            let held_up: Vec<_> =
                jobs().filter(|job| is_held_up(job, now)).map(|job| (job.id.clone(), Amendment::MakeDue)).collect();
            if !held_up.is_empty() {
                store.amend(queue, &held_up).await?;
            }
        }
        cursor = page.next.filter(|_| has_stepped);
        if cursor.is_none() {
            return Ok(());
        }
    }
}
