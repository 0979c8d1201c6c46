//! Makes answers out of stored records, within the node's budget for answers.
//!
//! A record's size is known only once it is loaded, so only a few requests load at a time. One whose answer has no room
//! drops what it has loaded, waits for the room, and loads again. So a request that waits holds no record, and no turn
//! at loading is ever kept waiting by a caller who does not read.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::Uri;
use http::header::CONTENT_TYPE;
use hyper::body::Body as _;
use serde::Serialize;
use thallo_core::job::Job;
use tokio::time::{Instant, timeout_at};

use super::answer_budget::{AnswerBudget, Disconnect, MAX_SMALL_ANSWER, Room};
use super::error::{Code, Error, Result};
use super::fair_semaphore::{FairSemaphore, Permit};

/// How long a request waits for its turn and for room, before it is refused.
const ROOM_TIMEOUT: Duration = Duration::from_secs(10);
/// About how long a job's JSON is without its payload, result, headers, log and failures.
const JOB_OVERHEAD: usize = 512;

/// What all of a node's answers share.
pub(super) struct AnswerLimits {
    budget: AnswerBudget,
    lookups: FairSemaphore,
    scans: FairSemaphore,
}

impl AnswerLimits {
    pub fn new(budget: usize, max_payload: usize) -> Self {
        // What is being loaded takes about as much as the budget, if each job has the largest payload and result.
        let lookups = (budget / (2 * max_payload).max(1)).clamp(2, 16);
        let scans = (lookups / 4).max(2);
        Self {
            budget: AnswerBudget::new(budget),
            lookups: FairSemaphore::new(lookups),
            scans: FairSemaphore::new(scans),
        }
    }
}

/// How a request reads the store. Scans may take long, so they take turns apart from lookups.
#[derive(Clone, Copy)]
pub(super) enum Read {
    Lookup,
    Scan,
}

/// Makes the answer to one request.
#[derive(Clone)]
pub(super) struct Responder {
    limits: Arc<AnswerLimits>,
    connection: Disconnect,
    uri: Uri,
}

impl Responder {
    pub fn new(limits: Arc<AnswerLimits>, connection: Disconnect, uri: Uri) -> Self {
        Self { limits, connection, uri }
    }

    /// Waits for a turn at loading records, which lasts until the result is dropped.
    pub async fn turn(&self, read: Read) -> Result<Permit> {
        self.turn_by(read, Instant::now() + ROOM_TIMEOUT).await
    }

    async fn turn_by(&self, read: Read, deadline: Instant) -> Result<Permit> {
        let turns = match read {
            Read::Lookup => &self.limits.lookups,
            Read::Scan => &self.limits.scans,
        };
        let turn = timeout_at(deadline, turns.acquire(self.uri.path())).await;
        turn.map_err(|_| Error::new(Code::Busy, "this node reads its store for as many requests as it can"))
    }

    /// Gives what `load` gives, and its JSON. `load` may run more than once. `weigh` tells about how many bytes of
    /// records it has loaded, which spares making JSON that has no room.
    pub async fn load<T: Serialize, F: Future<Output = Result<T>>>(
        &self,
        read: Read,
        load: impl Fn() -> F,
        weigh: impl Fn(&T) -> usize,
    ) -> Result<(T, JsonAnswer)> {
        let (budget, deadline) = (&self.limits.budget, Instant::now() + ROOM_TIMEOUT);
        let mut held = Room::default();
        loop {
            let turn = self.turn_by(read, deadline).await?;
            let value = load().await?;
            // This leaves enough for base64. Text that is full of escapes needs more, which is asked for below.
            let mut size = weigh(&value) * 3 / 2;
            if let Some(room) = budget.try_take(size, held) {
                let json = to_json(&value)?;
                size = json.len();
                if let Some(room) = budget.try_take(size, room) {
                    return Ok((value, JsonAnswer(room.fill(json, &self.connection))));
                }
            }
            drop((value, turn));
            held = timeout_at(deadline, budget.take(size)).await.map_err(|_| self.no_room())?;
        }
    }

    /// Like [`load`](Self::load), for a handler that needs only the JSON.
    pub async fn json<T: Serialize, F: Future<Output = Result<T>>>(
        &self,
        read: Read,
        load: impl Fn() -> F,
        weigh: impl Fn(&T) -> usize,
    ) -> Result<JsonAnswer> {
        Ok(self.load(read, load, weigh).await?.1)
    }

    /// Waits for room with the answer in memory. The caller must see to it that only one request does so at a time.
    pub async fn wait_with(&self, json: Bytes) -> Result<JsonAnswer> {
        let room = tokio::time::timeout(ROOM_TIMEOUT, self.limits.budget.take(json.len())).await;
        Ok(JsonAnswer(room.map_err(|_| self.no_room())?.fill(json, &self.connection)))
    }

    fn no_room(&self) -> Error {
        let bytes = self.limits.budget.bytes;
        Error::new(Code::Busy, format!("this node is at its limit of {bytes} bytes for all answers at once"))
    }
}

/// JSON whose memory is already counted.
pub(super) struct JsonAnswer(pub Bytes);

/// Marks a response that [`count_other_answers`] is to leave alone.
#[derive(Clone)]
struct Counted;

impl IntoResponse for JsonAnswer {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "application/json")], axum::Extension(Counted), self.0).into_response()
    }
}

/// Counts the answer to a `GET` whose handler loads no record, such as the status, and refuses it if there is no room.
pub(super) async fn count_other_answers(responder: Responder, request: Request, next: Next) -> Result<Response> {
    let is_read_only = request.method().is_safe();
    let response = next.run(request).await;
    let is_exempt = !is_read_only || response.extensions().get::<Counted>().is_some();
    let size = response.body().size_hint().exact().map(|size| size as usize);
    let Some(size) = size.filter(|size| *size > MAX_SMALL_ANSWER && !is_exempt) else { return Ok(response) };
    let room = responder.limits.budget.try_take(size, Room::default()).ok_or_else(|| responder.no_room())?;
    let (head, body) = response.into_parts();
    let body = axum::body::to_bytes(body, size).await.map_err(|error| Error::new(Code::Unreadable, error))?;
    Ok(Response::from_parts(head, room.fill(body, &responder.connection).into()))
}

pub(super) fn to_json(value: &impl Serialize) -> Result<Bytes> {
    let json = serde_json::to_vec(value).map_err(|error| Error::new(Code::Unreadable, error))?;
    // A boxed slice has no spare capacity, which would go uncounted.
    Ok(json.into_boxed_slice().into())
}

pub(super) fn job_weight(job: &Job) -> usize {
    JOB_OVERHEAD + job.spec.weight() + job.history.weight()
}
