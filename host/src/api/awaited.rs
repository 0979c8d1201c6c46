//! Waits for the jobs of a request, and answers with their results, a few jobs at a time.
//!
//! The jobs are stored by now, so the caller must get their ids whatever happens. A job that has not ended, or cannot be
//! loaded, is answered with its receipt.

use std::sync::Arc;
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::stream::{self, StreamExt};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde::Serialize;
use thallo_core::job::{Job, JobId};
use thallo_core::producer::{Producer, Receipt};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use super::answer::{JsonAnswer, Read, Responder, job_weight, to_json};
use super::error::Result;
use super::extract::Waiting;

/// A part of the answer takes no further jobs from the store once it has this many bytes.
const PART_BYTES: usize = 1 << 20;
/// How long the store is asked to keep the jobs that are still to be sent, and how often that is renewed.
const KEEP_FOR: Duration = Duration::from_secs(120);
const KEEP_PERIOD: Duration = Duration::from_secs(20);
/// How often the loading of a later part is tried. The status is sent by then, and may have promised every result.
const TRIES_OF_LATER_PARTS: usize = 6;
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// How long a node that stops goes on loading results.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

/// The job, if it was waited for and has ended. Else its receipt.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub(super) enum Enqueued {
    Ended(Box<Job>),
    Stored(Receipt),
}

/// An answer for each job, in the form in which they were sent.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub(super) enum Answer {
    One(Enqueued),
    Many(Vec<Enqueued>),
}

impl Answer {
    pub fn of_receipts(receipts: Vec<Receipt>, is_array: bool) -> Self {
        Self::new(receipts.into_iter().map(Enqueued::Stored).collect(), is_array)
    }

    fn new(mut entries: Vec<Enqueued>, is_array: bool) -> Self {
        entries.pop_if(|_| !is_array).map_or(Self::Many(entries), Self::One)
    }

    fn entries(&self) -> &[Enqueued] {
        match self {
            Self::One(entry) => std::slice::from_ref(entry),
            Self::Many(entries) => entries,
        }
    }
}

/// Waits until each of the jobs has ended or is gone, and gives whether all have ended. It reads no record.
pub(super) async fn until_ended(producer: &Producer, ids: &[JobId]) -> Result<bool> {
    let mut have_all_ended = true;
    for id in ids {
        have_all_ended &= producer.wait_until_ended(id).await?.is_some();
    }
    Ok(have_all_ended)
}

pub(super) struct AwaitedJobs {
    pub producer: Producer,
    pub responder: Responder,
    pub stopping: CancellationToken,
    /// Of the jobs that are still to be answered.
    pub receipts: Vec<Receipt>,
    pub is_array: bool,
}

/// The JSON of some of the jobs, as if they were all that the request had.
struct Part {
    json: Bytes,
    have_all_ended: bool,
}

impl AwaitedJobs {
    pub async fn answer(mut self, waiting: Waiting<'_>) -> Result<Response> {
        let ended_in_time = waiting.run(self.wait()).await.unwrap_or(false);
        drop(waiting);
        let first = self.next_part(1).await?;
        let is_whole = self.receipts.is_empty();
        let have_all_ended = first.have_all_ended && (is_whole || ended_in_time);
        let status = if have_all_ended { StatusCode::OK } else { StatusCode::ACCEPTED };
        if is_whole {
            return Ok((status, JsonAnswer(first.json)).into_response());
        }
        let body = axum::body::Body::from_stream(self.stream_after(first.json));
        Ok((status, [(CONTENT_TYPE, "application/json")], body).into_response())
    }

    /// Gives whether all the jobs have ended. No result is held meanwhile, so the store must keep those that end early.
    async fn wait(&self) -> bool {
        let keep_all = async {
            // Only the jobs that this request has stored are reserved already.
            let has_duplicates = self.receipts.iter().any(|receipt| receipt.duplicate);
            let first = Instant::now() + if has_duplicates { Duration::ZERO } else { KEEP_PERIOD };
            let mut ticks = tokio::time::interval_at(first, KEEP_PERIOD);
            loop {
                ticks.tick().await;
                self.keep().await;
            }
        };
        let ids = self.ids();
        let ended = tokio::select! {
            ended = until_ended(&self.producer, &ids) => ended,
            never = keep_all => never,
        };
        ended.inspect_err(|error| tracing::warn!("a caller's wait for its jobs ends early: {error}")).unwrap_or(false)
    }

    /// Keeps the jobs from retention.
    async fn keep(&self) {
        let keep = async |receipt: &Receipt| match self.producer.shards.locate(&receipt.id).await? {
            Some((store, _)) => store.watch(std::slice::from_ref(&receipt.id), KEEP_FOR).await,
            None => Ok(()),
        };
        if let Err(error) = try_join_all(self.receipts.iter().map(keep)).await {
            tracing::warn!("the results that a caller waits for may be deleted before it has them: {error}");
        }
    }

    /// Joins the arrays of all parts into one. A part is loaded only once the caller has read most of the one before.
    fn stream_after(self, first: Bytes) -> impl stream::Stream<Item = std::io::Result<Bytes>> + use<> {
        let later = stream::unfold((self, None::<Instant>), |(mut jobs, mut kept_at)| async move {
            if jobs.receipts.is_empty() {
                return None;
            }
            if kept_at.is_none_or(|at| at.elapsed() >= KEEP_PERIOD) {
                jobs.keep().await;
                kept_at = Some(Instant::now());
            }
            let chunks = match jobs.next_part(TRIES_OF_LATER_PARTS).await {
                Ok(Part { json, .. }) => vec![Ok(Bytes::from_static(b",")), Ok(json.slice(1..json.len() - 1))],
                Err(error) => vec![Err(std::io::Error::other(error.to_string()))],
            };
            Some((stream::iter(chunks), (jobs, kept_at)))
        });
        let (start, end) = (first.slice(..first.len() - 1), Bytes::from_static(b"]"));
        stream::iter([Ok(start)]).chain(later.flatten()).chain(stream::iter([Ok(end)]))
    }

    /// Takes the next jobs off the list. If they cannot be loaded, the part has the receipts of all that are left.
    async fn next_part(&mut self, tries: usize) -> Result<Part> {
        let stopped = async {
            self.stopping.cancelled().await;
            tokio::time::sleep(STOP_TIMEOUT).await;
        };
        let loaded = tokio::select! {
            loaded = self.load_part(tries) => loaded,
            () = stopped => None,
        };
        let Some((answer, JsonAnswer(json))) = loaded else {
            let json = to_json(&Answer::of_receipts(std::mem::take(&mut self.receipts), self.is_array))?;
            return Ok(Part { json, have_all_ended: false });
        };
        self.receipts.drain(..answer.entries().len());
        Ok(Part { json, have_all_ended: answer.entries().iter().all(|entry| matches!(entry, Enqueued::Ended(_))) })
    }

    async fn load_part(&self, tries: usize) -> Option<(Answer, JsonAnswer)> {
        for earlier_tries in 0..tries {
            if earlier_tries > 0 {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            match self.responder.load(Read::Lookup, || self.load_next(), |answer| weight(answer.entries())).await {
                Ok(loaded) => return Some(loaded),
                Err(error) => tracing::warn!("the results that a caller waits for cannot be loaded: {error}"),
            }
        }
        None
    }

    /// Loads the first of the jobs, and as many more as make a part.
    async fn load_next(&self) -> Result<Answer> {
        let (ids, mut entries) = (self.ids(), Vec::new());
        let places = try_join_all(ids.iter().map(|id| self.producer.shards.locate(id))).await?;
        while entries.len() < ids.len() && weight(&entries) < PART_BYTES {
            let start = entries.len();
            let loaded = match &places[start] {
                None => vec![None],
                Some((store, queue)) => {
                    let is_beside = |(other, its_queue): &(_, _)| Arc::ptr_eq(other, store) && its_queue == queue;
                    let count =
                        places[start..].iter().take_while(|place| place.as_ref().is_some_and(is_beside)).count();
                    store.load(queue, &ids[start..start + count]).await?
                }
            };
            entries.extend(loaded.into_iter().zip(&self.receipts[start..]).map(|(loaded, receipt)| match loaded {
                Some(loaded) if loaded.job.state.has_ended() => Enqueued::Ended(Box::new(loaded.job)),
                _ => Enqueued::Stored(receipt.clone()),
            }));
        }
        Ok(Answer::new(entries, self.is_array))
    }

    fn ids(&self) -> Vec<JobId> {
        self.receipts.iter().map(|receipt| receipt.id.clone()).collect()
    }
}

fn weight(entries: &[Enqueued]) -> usize {
    let weigh = |entry: &Enqueued| match entry {
        Enqueued::Ended(job) => job_weight(job),
        Enqueued::Stored(receipt) => receipt.id.len(),
    };
    entries.iter().map(weigh).sum()
}
