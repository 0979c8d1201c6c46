//! Retries, cancels or deletes one job, or every match.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use thallo_queue::admin::{Action, Filter};
use thallo_queue::job::{self, JobId};
use thallo_queue::store::BATCH;
use utoipa::{IntoParams, ToSchema};

use super::Node;
use super::error::{Code, Error, Result};
use super::extract::{App, Named, Params};
use super::jobs::{Filters, missing};

#[derive(Serialize, ToSchema)]
pub(super) struct Amended {
    id: JobId,
    /// Its state before.
    was: job::State,
}

/// Run a dead or cancelled job again, or a retrying one now
#[utoipa::path(post, path = "/v1/jobs/{id}/retry", tag = "jobs", params(("id" = JobId, Path)),
    responses((status = 200, body = Amended, description = "Done")))]
pub(super) async fn retry_job(node: Node, Named(id): Named<JobId>) -> Result<Json<Amended>> {
    amend(node, id, Action::Retry).await
}

/// End a job that has not ended, also a running one
#[utoipa::path(post, path = "/v1/jobs/{id}/cancel", tag = "jobs", params(("id" = JobId, Path)),
    responses((status = 200, body = Amended, description = "Done. A running job ends once its node has stopped it")))]
pub(super) async fn cancel_job(node: Node, Named(id): Named<JobId>) -> Result<Json<Amended>> {
    amend(node, id, Action::Cancel).await
}

/// Remove a job that is not running
#[utoipa::path(delete, path = "/v1/jobs/{id}", tag = "jobs", params(("id" = JobId, Path)),
    responses((status = 200, body = Amended, description = "Done")))]
pub(super) async fn delete_job(node: Node, Named(id): Named<JobId>) -> Result<Json<Amended>> {
    amend(node, id, Action::Delete).await
}

async fn amend(node: Node, id: JobId, action: Action) -> Result<Json<Amended>> {
    let was = node.admin.amend(&id, action).await?.ok_or_else(|| missing(&id))?;
    action.check(&id, was).map_err(|why| Error::new(Code::Conflict, why))?;
    Ok(Json(Amended { id, was }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct DryRun {
    /// Count the matches, and change nothing.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Count {
    count: usize,
}

/// Retry, cancel or delete every match
///
/// It needs a filter. With no `state`, `retry` takes only dead jobs.
#[utoipa::path(post, path = "/v1/bulk/{action}", tag = "jobs", params(("action" = inline(Action), Path), Filters, DryRun),
    responses((status = 200, body = Count, description = "How many jobs were changed")))]
pub(super) async fn amend_jobs(
    State(shared): App,
    Node { admin, .. }: Node,
    Named(action): Named<Action>,
    Params(filters): Params<Filters>,
    Params(DryRun { dry_run }): Params<DryRun>,
) -> Result<Json<Count>> {
    let filter = filters.read()?;
    if filter == Filter::default() {
        return Err(Error::invalid("say which jobs, as in ?state=dead"));
    }
    let filter = action.narrow(filter).map_err(Error::invalid)?;
    let _turn = shared.bulk.lock().await;
    let (mut selection, mut count) = (admin.select(filter).await?, 0);
    if !dry_run {
        return Ok(Json(Count { count: admin.amend_all(selection, action, |_| {}).await? }));
    }
    while let Some(jobs) = selection.next(BATCH).await? {
        count += jobs.len();
    }
    Ok(Json(Count { count }))
}
