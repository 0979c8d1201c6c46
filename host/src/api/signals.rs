//! Sends a signal to a job.

use axum::Json;
use axum::extract::State;
use http::HeaderMap;
use serde::Serialize;
use thallo_core::job::{JobId, SignalName, signal_value};
use thallo_core::store::SignalOutcome;
use utoipa::ToSchema;

use super::answer::{Read, Responder};
use super::caller::Caller;
use super::enqueue::idempotency_key;
use super::error::{Code, Error, Result, job_not_found};
use super::extract::{Body, PathParams, SharedState};
use super::shared::Node;

#[derive(Serialize, ToSchema)]
pub(super) struct Signalled {
    id: JobId,
    name: SignalName,
    /// The job had a signal of this name with this `Idempotency-Key`, so nothing was added.
    duplicate: bool,
}

/// Send a signal to a job
///
/// The body is the signal's value: any JSON but `null`. With no body, it is `true`.
#[utoipa::path(post, path = "/v1/jobs/{id}/signals/{name}", tag = "jobs", request_body = Option<serde_json::Value>,
    params(("id" = JobId, Path), ("name" = SignalName, Path),
        ("Idempotency-Key" = Option<String>, Header, description = "Makes a resend add nothing, for as long as the job is kept")),
    responses((status = 200, body = Signalled, description = "The job has the signal")))]
pub(super) async fn signal_job(
    State(shared): SharedState,
    Node { admin, .. }: Node,
    PathParams((id, name)): PathParams<(JobId, SignalName)>,
    caller: Caller,
    responder: Responder,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Signalled>> {
    let (key, text) = (idempotency_key(&headers)?, body.text()?);
    let code = if text.len() > shared.max_payload { Code::TooLarge } else { Code::Invalid };
    let value = signal_value(text.to_owned().into(), shared.max_payload).map_err(|why| Error::new(code, why))?;
    // The answer is small, but the whole job is loaded on the way.
    let _turn = responder.turn(Read::Lookup).await?;
    let job = admin.job(&id).await?.filter(|job| caller.covers(job.task())).ok_or_else(|| job_not_found(&id))?;
    let outcome = admin.signal(&job, name.clone(), key, value).await?;
    match outcome.refusal(&id) {
        Some(_) if outcome == SignalOutcome::Unknown => Err(job_not_found(&id)),
        Some(why) => Err(Error::new(Code::Conflict, why)),
        None => Ok(Json(Signalled { id, name, duplicate: outcome == SignalOutcome::Duplicate })),
    }
}
