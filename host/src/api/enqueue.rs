//! `POST /v1/jobs`

use axum::Json;
use axum::extract::State;
use futures_util::future::{join_all, try_join_all};
use http::{HeaderMap, StatusCode};
use serde::Serialize;
use serde_json::value::RawValue;
use thallo_queue::client::Receipt;
use thallo_queue::job::{Job, JobRequest, NewJob};
use utoipa::ToSchema;

use super::Node;
use super::error::{Code, Error, Result};
use super::extract::{App, Body, Params, Wait};

const MOST_JOBS: usize = 10_000;
const MOST_AWAITED: usize = 100;
/// Reading a larger body would keep the node's other tasks waiting.
const SMALL_BODY: usize = 64 << 10;

/// A job, or an array of them.
#[derive(ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it describes the body, which is read job by job to keep each payload's text")]
enum Sent {
    One(Box<JobRequest>),
    Many(Vec<JobRequest>),
}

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

/// Store a job, or an array of jobs
///
/// Every job is checked before any is stored.
#[utoipa::path(post, path = "/v1/jobs", tag = "jobs", request_body = Sent,
    params(Wait, ("traceparent" = Option<String>, Header, description = "Given to each job that has none of its own")),
    responses(
        (status = 200, body = Answer, description = "With `wait`: every job has ended, in whatever state"),
        (status = 202, body = Answer, description = "The jobs are stored")))]
pub(super) async fn enqueue(
    State(shared): App,
    Node { client, .. }: Node,
    Params(wait): Params<Wait>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Answer>)> {
    let text = body.text()?.trim();
    let many = text.starts_with('[');
    let read = || read(text, many, &trace(&headers), shared.max_payload);
    let jobs = if text.len() > SMALL_BODY { tokio::task::block_in_place(read) } else { read() }?;
    let waiting = wait.begin(&shared, jobs.len().min(MOST_AWAITED))?;
    if waiting.is_some() {
        if jobs.len() > MOST_AWAITED {
            return Err(Error::new(Code::TooLarge, format!("a request waits for at most {MOST_AWAITED} jobs")));
        }
        try_join_all(jobs.iter().map(|job| client.reserve_result(job))).await?;
    }
    let stored = client.enqueue_all(jobs).await;
    let receipts = stored.map_err(|error| Error::from(error).saying("some jobs may be stored all the same"))?;
    drop(body);

    // From here on no error may cost the caller its ids.
    let answer = async |receipt: Receipt| {
        let Some(waiting) = &waiting else { return Enqueued::Stored(receipt) };
        match waiting.on(client.wait(&receipt.id)).await {
            Some(Ok(Some(job))) => Enqueued::Ended(Box::new(job)),
            _ => Enqueued::Stored(receipt),
        }
    };
    let mut answers = join_all(receipts.into_iter().map(answer)).await;
    let ended = waiting.is_some() && answers.iter().all(|answer| matches!(answer, Enqueued::Ended(_)));
    let answer = answers.pop_if(|_| !many).map_or(Answer::Many(answers), Answer::One);
    Ok((if ended { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(answer)))
}

fn read(text: &str, many: bool, trace: &[(String, String)], max_payload: usize) -> Result<Vec<NewJob>> {
    let one = |json: &str| {
        let mut request = JobRequest::from_json(json)?;
        let headers = request.headers.get_or_insert_default();
        if !headers.keys().any(|name| name.eq_ignore_ascii_case("traceparent")) {
            headers.extend(trace.iter().cloned());
        }
        request.check(max_payload)
    };
    if !many {
        return Ok(vec![one(text).map_err(Error::invalid)?]);
    }
    let all: Vec<&RawValue> = serde_json::from_str(text).map_err(Error::invalid)?;
    if all.len() > MOST_JOBS {
        return Err(Error::new(Code::TooLarge, format!("{} jobs are past the limit of {MOST_JOBS}", all.len())));
    }
    let refuse = |index, why| Error::invalid(format!("the job at index {index}: {why}")).saying("nothing was stored");
    all.iter().enumerate().map(|(index, json)| one(json.get()).map_err(|why| refuse(index, why))).collect()
}

/// The caller's W3C trace context. As that standard asks, a malformed one is left out.
fn trace(headers: &HeaderMap) -> Vec<(String, String)> {
    let read = |name: &str| Some((name.to_owned(), headers.get(name)?.to_str().ok()?.to_owned()));
    let well_formed = |(_, parent): &(String, String)| {
        let hex = |part: &str| part.bytes().all(|byte| byte.is_ascii_hexdigit());
        parent.split('-').take(4).map(|part| if hex(part) { part.len() } else { 0 }).eq([2, 32, 16, 2])
    };
    let Some(parent) = read("traceparent").filter(well_formed) else { return Vec::new() };
    std::iter::once(parent).chain(read("tracestate")).collect()
}
