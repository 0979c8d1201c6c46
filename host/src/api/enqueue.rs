//! `POST /v1/jobs`

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use futures_util::future::try_join_all;
use http::{HeaderMap, StatusCode};
use serde_json::value::RawValue;
use thallo_core::job::{JobRequest, NewJob, Spec, trace_parent};
use thallo_core::producer::{KeyReused, Receipt, Submission};
use utoipa::ToSchema;

use super::answer::{JsonAnswer, Responder, to_json};
use super::awaited::{Answer, AwaitedJobs};
use super::caller::Caller;
use super::error::{Code, Error, Result};
use super::extract::{Body, QueryParams, SharedState, Wait};
use super::list::BoundedList;
use super::shared::Node;
use crate::config::Scope;
use crate::telemetry::SendSpans;

const MAX_JOBS: usize = 10_000;
const MAX_AWAITED_JOBS: usize = 100;
const MAX_IDEMPOTENCY_KEY_LEN: usize = 256;
/// A larger body is parsed in `block_in_place`, so that it does not hold up the node's other tasks.
const MAX_INLINE_PARSE_BYTES: usize = 64 << 10;

/// A job, or an array of them.
#[derive(ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it describes the body, which is read job by job to keep each payload's text")]
enum Sent {
    One(Box<JobRequest>),
    Many(Vec<JobRequest>),
}

/// Store a job, or an array of jobs
///
/// Every job is checked before any is stored. A job whose id belongs to another task is a conflict (409), and so is one
/// that is waited for while another task holds its unique key. The other jobs of its array are still stored.
#[utoipa::path(post, path = "/v1/jobs", tag = "jobs", request_body = Sent,
    params(
        Wait,
        ("Idempotency-Key" = Option<String>, Header, max_length = 256, pattern = "^[!-~]+$",
            description = "For two minutes, a resend with this key and the same body stores nothing more, and gets the same ids"),
        ("traceparent" = Option<String>, Header, description = "Given to each job that has none of its own")),
    responses(
        (status = 200, body = Answer, description = "With `wait`: every job has ended, in whatever state"),
        (status = 202, body = Answer, description = "The jobs are stored")))]
pub(super) async fn enqueue(
    State(shared): SharedState,
    Node { producer, .. }: Node,
    QueryParams(wait): QueryParams<Wait>,
    caller: Caller,
    headers: HeaderMap,
    responder: Responder,
    body: Body,
) -> Result<Response> {
    let text = body.text()?.trim();
    let is_array = text.starts_with('[');
    // Each token has keys of its own, so that one caller can neither block another's request nor get its answer.
    let key = idempotency_key(&headers)?.map(|key| format!("{} {key}", caller.token_name().unwrap_or_default()));
    let parse = || {
        let submission = key.as_ref().map(|key| Submission::new(key, text.as_bytes()));
        parse_jobs(text, is_array, &trace_context(&headers), submission.as_ref(), shared.max_payload)
            .map(|jobs| (jobs, submission))
    };
    let (mut jobs, submission) =
        if text.len() > MAX_INLINE_PARSE_BYTES { tokio::task::block_in_place(parse) } else { parse() }?;
    jobs.iter().try_for_each(|job| check_allowed(&caller, job))?;
    let own_ids: Vec<_> = jobs.iter().filter(|_| caller.task_rules().is_some()).map(|job| job.id().clone()).collect();
    let waiting = wait.begin(&shared, jobs.len().min(MAX_AWAITED_JOBS))?;
    if waiting.is_some() {
        if jobs.len() > MAX_AWAITED_JOBS {
            return Err(Error::new(Code::TooLarge, format!("a request waits for at most {MAX_AWAITED_JOBS} jobs")));
        }
        try_join_all(jobs.iter().map(|job| producer.reserve_result(job))).await?;
    }
    let spans = SendSpans::start(&mut jobs);
    let stored = match &submission {
        Some(submission) => producer.submit(submission, jobs).await,
        None => producer.publisher.send_all(jobs).await.map(Ok),
    };
    let stored =
        spans.end(stored).map_err(|error| Error::from(error).with_note("some jobs may be stored all the same"))?;
    let mut receipts = stored.map_err(|KeyReused| {
        Error::new(Code::Conflict, "this Idempotency-Key was just used for another body: give each request its own")
    })?;
    for (receipt, own_id) in receipts.iter_mut().zip(own_ids) {
        if receipt.other_task.as_ref().is_some_and(|task| !caller.covers(task)) {
            *receipt = Receipt::concealing_other_job(own_id);
        }
    }
    if waiting.is_some() {
        receipts = receipts.into_iter().map(Receipt::for_waiting).collect();
    }
    if let Err(conflict) = Receipt::refuse_conflicts(&receipts) {
        return Err(Error::from(conflict).with_receipts(if is_array { receipts } else { Vec::new() }));
    }
    let Some(waiting) = waiting else {
        // Receipts do not wait for room among the answers, so callers who read slowly cannot hold up a producer.
        let json = body.replace_with(to_json(&Answer::of_receipts(receipts, is_array))?);
        return Ok((StatusCode::ACCEPTED, JsonAnswer(json)).into_response());
    };
    drop(body);
    AwaitedJobs { producer, responder, stopping: shared.stopping.clone(), receipts, is_array }.answer(waiting).await
}

fn check_allowed(caller: &Caller, job: &NewJob) -> Result<()> {
    let Spec { task, options, .. } = job.spec();
    let allowed = if !caller.covers(task) {
        Err(caller.forbid(&format!("does not cover the task {task}")))
    } else if options.exclusive.is_some() {
        caller.require(&[Scope::Steer], "an exclusive job")
    } else {
        Ok(())
    };
    allowed.map_err(|error| error.with_note("nothing was stored"))
}

pub(super) fn idempotency_key(headers: &HeaderMap) -> Result<Option<&str>> {
    let Some(value) = headers.get("idempotency-key") else { return Ok(None) };
    let is_valid =
        |key: &&str| (1..=MAX_IDEMPOTENCY_KEY_LEN).contains(&key.len()) && key.bytes().all(|it| it.is_ascii_graphic());
    let refuse =
        || Error::invalid(format!("an Idempotency-Key has 1 to {MAX_IDEMPOTENCY_KEY_LEN} visible ASCII characters"));
    value.to_str().ok().filter(is_valid).ok_or_else(refuse).map(Some)
}

/// Parses and checks the body's job, or its array of jobs. A job with no trace context of its own gets `trace`.
fn parse_jobs(
    text: &str,
    is_array: bool,
    trace: &[(String, String)],
    submission: Option<&Submission>,
    max_payload: usize,
) -> Result<Vec<NewJob>> {
    let parse_one = |index: usize, json: &str| {
        let mut request = JobRequest::from_json(json)?;
        let headers = request.headers.get_or_insert_default();
        if trace_parent(headers).is_none() {
            headers.extend(trace.iter().cloned());
        }
        request.check(max_payload).map(|job| match submission {
            Some(submission) => job.with_default_id(|| submission.job_id(index)),
            None => job,
        })
    };
    if !is_array {
        return Ok(vec![parse_one(0, text).map_err(Error::invalid)?]);
    }
    let all: BoundedList<&RawValue, MAX_JOBS> = serde_json::from_str(text).map_err(Error::invalid)?;
    let all = all.within_limit("jobs")?;
    let refuse =
        |index, why| Error::invalid(format!("the job at index {index}: {why}")).with_note("nothing was stored");
    all.iter().enumerate().map(|(index, json)| parse_one(index, json.get()).map_err(|why| refuse(index, why))).collect()
}

/// The caller's W3C trace context. As that standard asks, a malformed one is left out.
fn trace_context(headers: &HeaderMap) -> Vec<(String, String)> {
    let read = |name: &str| Some((name.to_owned(), headers.get(name)?.to_str().ok()?.to_owned()));
    let well_formed = |(_, parent): &(String, String)| {
        let hex = |part: &str| part.bytes().all(|byte| byte.is_ascii_hexdigit());
        parent.split('-').take(4).map(|part| if hex(part) { part.len() } else { 0 }).eq([2, 32, 16, 2])
    };
    let Some(parent) = read("traceparent").filter(well_formed) else { return Vec::new() };
    std::iter::once(parent).chain(read("tracestate")).collect()
}
