//! Retries, cancels or deletes one job, or every match.

use std::collections::VecDeque;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use thallo_core::admin::{Action, BulkOutcome, Filter, Selection};
use thallo_core::job::{self, JobId};
use thallo_core::store::MAX_REQUEST_JOBS;
use utoipa::{IntoParams, ToSchema};

use super::answer::{JsonAnswer, Read, Responder, to_json};
use super::caller::Caller;
use super::error::{Code, Error, Result, job_not_found};
use super::extract::{Body, PathParams, QueryParams, SharedState};
use super::jobs::{Filters, RequestedFilter};
use super::list::BoundedList;
use super::shared::{MIN_BODY_LIMIT, Node};

/// The most bytes of ids that a dry run lists. They must fit in the body of the request that then acts on them.
const MAX_LISTED_BYTES: usize = MIN_BODY_LIMIT / 2;
/// The most ids that a dry run lists, and that a request may name.
const MAX_IDS: usize = 1_000_000;

#[derive(Serialize, ToSchema)]
pub(super) struct Amended {
    id: JobId,
    /// Its state before.
    was: job::State,
    /// With `children`: how many of its descendants were cancelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    descendants: Option<usize>,
}

/// Run a dead or cancelled job again, or a retrying one now
#[utoipa::path(post, path = "/v1/jobs/{id}/retry", tag = "jobs", params(("id" = JobId, Path)),
    responses((status = 200, body = Amended, description = "Done")))]
pub(super) async fn retry_job(
    node: Node,
    caller: Caller,
    responder: Responder,
    PathParams(id): PathParams<JobId>,
) -> Result<Json<Amended>> {
    amend(node, caller, responder, id, Action::Retry).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Reach {
    /// Also cancel its children and follow-ups, and theirs. The job itself may then have ended.
    #[serde(default)]
    children: bool,
}

/// End a job that has not ended, also a running one
#[utoipa::path(post, path = "/v1/jobs/{id}/cancel", tag = "jobs", params(("id" = JobId, Path), Reach),
    responses((status = 200, body = Amended, description = "Done. A running job ends once its node has stopped it")))]
pub(super) async fn cancel_job(
    State(shared): SharedState,
    node: Node,
    caller: Caller,
    responder: Responder,
    PathParams(id): PathParams<JobId>,
    QueryParams(Reach { children }): QueryParams<Reach>,
) -> Result<Json<Amended>> {
    if !children {
        return amend(node, caller, responder, id, Action::Cancel).await;
    }
    let (_guard, mut count) = (shared.bulk_lock.lock().await, 0);
    let outcome = node.admin.amend(&id, Action::Cancel).await?.ok_or_else(|| job_not_found(&id))?;
    node.admin.cancel_descendants(&id, caller.permitted_tasks(), |ids| count += ids.len()).await?;
    Ok(Json(Amended { id, was: outcome.was, descendants: Some(count) }))
}

/// Remove a job that is not running
#[utoipa::path(delete, path = "/v1/jobs/{id}", tag = "jobs", params(("id" = JobId, Path)),
    responses((status = 200, body = Amended, description = "Done")))]
pub(super) async fn delete_job(
    node: Node,
    caller: Caller,
    responder: Responder,
    PathParams(id): PathParams<JobId>,
) -> Result<Json<Amended>> {
    amend(node, caller, responder, id, Action::Delete).await
}

async fn amend(node: Node, caller: Caller, responder: Responder, id: JobId, action: Action) -> Result<Json<Amended>> {
    // The answer is small, but the whole job is loaded on the way.
    let _turn = responder.turn(Read::Lookup).await?;
    let outcome = node.admin.amend(&id, action).await?.ok_or_else(|| job_not_found(&id))?;
    if outcome.key_holder.is_some() && caller.task_rules().is_some() {
        // The holder may be a job that this token must not learn of.
        let why = format!("job {id} cannot be retried while another job holds its unique key");
        return Err(Error::new(Code::Conflict, why));
    }
    action.check_outcome(&id, &outcome).map_err(|why| Error::new(Code::Conflict, why))?;
    Ok(Json(Amended { id, was: outcome.was, descendants: None }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct DryRun {
    /// Count the matches, and change nothing.
    #[serde(default)]
    dry_run: bool,
    /// With `dry_run`: also give the matches' `ids`.
    #[serde(default)]
    list: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Among {
    /// Only these jobs, and only those of them that still match.
    #[schema(value_type = Vec<JobId>, max_items = 1000000)]
    ids: BoundedList<JobId, MAX_IDS>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Count {
    count: usize,
    /// With `list`: the ids of the matches, or of the oldest ones if there are more than 1,000,000 or they take more than 8 MiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<JobId>>)]
    ids: Option<VecDeque<JobId>>,
    /// If there are any: how many more matches were not retried, because other jobs hold their unique keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    unique_key_held: Option<usize>,
}

/// Retry, cancel or delete every match
///
/// It needs a filter. With no `state`, `retry` takes only dead jobs. To change just the jobs that a
/// dry run has found, send their `ids` with the same filters.
#[utoipa::path(post, path = "/v1/bulk/{action}", tag = "jobs", params(("action" = inline(Action), Path), Filters, DryRun),
    request_body = Option<Among>, responses((status = 200, body = Count, description = "How many jobs were changed")))]
pub(super) async fn amend_jobs(
    State(shared): SharedState,
    Node { admin, .. }: Node,
    PathParams(action): PathParams<Action>,
    RequestedFilter(filter): RequestedFilter,
    QueryParams(DryRun { dry_run, list }): QueryParams<DryRun>,
    responder: Responder,
    body: Body,
) -> Result<JsonAnswer> {
    if filter == (Filter { permitted_tasks: filter.permitted_tasks.clone(), ..Filter::default() }) {
        return Err(Error::invalid("say which jobs, as in ?state=dead"));
    } else if list && !dry_run {
        return Err(Error::invalid("`list` needs `dry_run=true`"));
    }
    let filter = action.narrow(filter).map_err(Error::invalid)?;
    let among = match body.text()?.trim() {
        "" | "{}" | "null" => None,
        _ => Some(tokio::task::block_in_place(|| body.object::<Among>())?.ids.within_limit("ids")?),
    };
    let _guard = shared.bulk_lock.lock().await;
    let mut selection = admin.select(filter).await?;
    if let Some(ids) = among {
        selection = selection.among(ids);
    }
    let json = if dry_run {
        to_json(&count(selection, list).await?)?
    } else {
        let BulkOutcome { changed, key_held } = admin.amend_all(selection, action, |_| {}).await?;
        to_json(&Count { count: changed, ids: None, unique_key_held: (key_held > 0).then_some(key_held) })?
    };
    // The lock is still held, so no other list waits for room meanwhile.
    responder.wait_with(json).await
}

/// Counts the matches of a dry run. With `list`, it also gives as many of their ids as fit.
async fn count(mut selection: Selection, list: bool) -> Result<Count> {
    let size = |id: &JobId| serde_json::Value::from(&**id).to_string().len() + 1;
    let (mut count, mut ids, mut bytes) = (0, VecDeque::new(), 0);
    while let Some(jobs) = selection.next(MAX_REQUEST_JOBS).await? {
        count += jobs.len();
        for job in jobs.into_iter().filter(|_| list) {
            bytes += size(&job.id);
            ids.push_back(job.id);
        }
        // Jobs come newest first, and the newest ids are the ones to drop. A caller who retries a long list in
        // several rounds then starts with the oldest jobs, which keeps their order.
        while (bytes > MAX_LISTED_BYTES || ids.len() > MAX_IDS)
            && let Some(newest) = ids.pop_front()
        {
            bytes -= size(&newest);
        }
    }
    Ok(Count { count, ids: list.then_some(ids), unique_key_held: None })
}
