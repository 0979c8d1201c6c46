//! Shows where a running job is, and gives a failed job's recording.

use axum::Json;
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;
use thallo_core::admin::{JobStack, StackError};
use thallo_core::job::JobId;

use super::answer::{Read, Responder};
use super::error::{Code, Error, Result};
use super::extract::PathParams;
use super::shared::Node;

/// Show where a running job is, on whichever node
#[utoipa::path(get, path = "/v1/jobs/{id}/stack", tag = "jobs", params(("id" = JobId, Path)),
    responses((status = 200, body = JobStack, description = "The stack")))]
pub(super) async fn show_stack(node: Node, PathParams(id): PathParams<JobId>) -> Result<Json<JobStack>> {
    Ok(Json(node.admin.stack(&id).await?))
}

/// Fetch the recording of a job's last failed attempt
///
/// `thallo job replay --recording` runs the file.
#[utoipa::path(get, path = "/v1/jobs/{id}/recording", tag = "jobs", params(("id" = JobId, Path)),
    responses((status = 200, content_type = "application/octet-stream", description = "The recording")))]
pub(super) async fn get_recording(
    node: Node,
    PathParams(id): PathParams<JobId>,
    responder: Responder,
) -> Result<impl IntoResponse> {
    let _turn = responder.turn(Read::Scan).await?;
    let missing = || {
        let why = "an attempt that fails leaves one if its plugin has `record = true`";
        Error::new(Code::NotFound, format!("there is no recording of job {id}: {why}"))
    };
    let recording = node.admin.recording(&id).await?.ok_or_else(missing)?;
    Ok(([(CONTENT_TYPE, "application/octet-stream")], responder.wait_with(recording).await?))
}

impl From<StackError> for Error {
    fn from(error: StackError) -> Self {
        match error {
            StackError::NoSuchJob(_) => Self::new(Code::NotFound, error),
            StackError::NotRunning(..) => Self::new(Code::Conflict, error),
            StackError::NoAnswer(_) | StackError::Busy => Self::new(Code::Busy, error),
            StackError::Store(error) => error.into(),
        }
    }
}
