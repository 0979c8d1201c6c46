//! Reads jobs: one, a page, or grouped by their errors.

use axum::extract::{FromRequestParts, State};
use http::StatusCode;
use http::request::Parts;
use serde::{Deserialize, Serialize};
use thallo_core::admin::{Admin, Cause, Filter, Selection, WholeJob};
use thallo_core::job::{self, Group, Job, JobId, Queue, Task, Tenant};
use utoipa::{IntoParams, ToSchema};

use super::answer::{JsonAnswer, Read, Responder, job_weight};
use super::awaited::until_ended;
use super::caller::Caller;
use super::error::{Error, Result, job_not_found};
use super::extract::{PathParams, QueryParams, SharedState, Wait, check_limit, parse_list};
use super::shared::Node;
use crate::config::Scope;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Filters {
    /// Any of these states, with commas between them.
    #[param(value_type = Option<Vec<job::State>>, style = Form, explode = false, min_items = 1, inline)]
    state: Option<String>,
    queue: Option<Queue>,
    /// A task, or a plugin's name for all its tasks.
    task: Option<Task>,
    group: Option<Group>,
    tenant: Option<Tenant>,
    /// Enqueued or called by this job.
    parent: Option<JobId>,
    /// Last run by the plugin version whose digest starts so.
    #[param(min_length = 1)]
    digest: Option<String>,
    /// Enqueued, started or ended since an RFC 3339 time, or within an age such as `2h`.
    #[param(min_length = 1, example = "2h")]
    since: Option<String>,
    /// Text in the id, payload, result or error.
    #[param(min_length = 1)]
    contains: Option<String>,
    /// A `cause` that `/v1/errors` gave.
    cause: Option<String>,
}

/// The request's [`Filters`], within the tasks that its token covers.
pub(super) struct RequestedFilter(pub Filter);

impl<S: Send + Sync> FromRequestParts<S> for RequestedFilter {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let QueryParams::<Filters>(filters) = QueryParams::from_request_parts(parts, state).await?;
        filters.into_filter(&Caller::from_request_parts(parts, state).await?).map(Self)
    }
}

impl Filters {
    fn into_filter(self, caller: &Caller) -> Result<Filter> {
        let Self { state, queue, task, group, tenant, parent, digest, since, contains, cause } = self;
        // An empty filter would match every job, and is most likely a variable that was not set.
        if [&digest, &contains].into_iter().flatten().any(String::is_empty) {
            return Err(Error::invalid("`digest` and `contains` cannot be empty"));
        }
        if contains.is_some() || cause.is_some() {
            // Otherwise a token that may only steer could read payloads and errors by guessing at them.
            caller.require(&[Scope::Read], "a search by `contains` or `cause`")?;
        }
        let since = since.as_deref().map(Filter::since).transpose();
        let since = since.map_err(|why| Error::invalid(format!("the parameter since: {why}")))?;
        let (states, permitted_tasks) = (parse_list(state.as_deref())?, caller.permitted_tasks());
        Ok(Filter {
            states,
            queue,
            task,
            permitted_tasks,
            group,
            tenant,
            parents: parent.into_iter().collect(),
            digest,
            since,
            contains,
            cause,
        })
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Cursor {
    /// The `next` of the answer before, to go on from there with the same filters.
    cursor: Option<String>,
}

impl Cursor {
    async fn select(&self, admin: &Admin, filter: Filter) -> Result<Selection> {
        let bookmark = self.cursor.as_deref().map(str::parse).transpose();
        let bookmark = bookmark.map_err(|why| Error::invalid(format!("the parameter cursor: {why}")))?;
        Ok(admin.select(filter).await?.bounded(bookmark))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Limit {
    #[param(minimum = 1, maximum = 1000, default = 50)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct JobPage {
    jobs: Vec<Job>,
    /// Null at the end. A page may be short or empty before then.
    next: Option<String>,
}

/// List jobs by state, then by queue, newest first
#[utoipa::path(get, path = "/v1/jobs", tag = "jobs", params(Filters, Limit, Cursor),
    responses((status = 200, body = JobPage, description = "A page")))]
pub(super) async fn list_jobs(
    Node { admin, .. }: Node,
    RequestedFilter(filter): RequestedFilter,
    QueryParams(Limit { limit }): QueryParams<Limit>,
    QueryParams(page_start): QueryParams<Cursor>,
    responder: Responder,
) -> Result<JsonAnswer> {
    let limit = check_limit(limit.unwrap_or(50))?;
    let load = || async {
        let mut selection = page_start.select(&admin, filter.clone()).await?;
        Ok(JobPage { jobs: selection.page(limit).await?, next: next_cursor(&selection) })
    };
    responder.json(Read::Scan, load, |page| page.jobs.iter().map(job_weight).sum()).await
}

/// Show a job with its steps
#[utoipa::path(get, path = "/v1/jobs/{id}", tag = "jobs", params(("id" = JobId, Path), Wait), responses(
    (status = 200, body = WholeJob, description = "The job. With `wait`, it has ended"),
    (status = 202, body = WholeJob, description = "With `wait`: the job, which has not ended yet")))]
pub(super) async fn show_job(
    State(shared): SharedState,
    Node { admin, producer, .. }: Node,
    PathParams(id): PathParams<JobId>,
    QueryParams(wait): QueryParams<Wait>,
    caller: Caller,
    responder: Responder,
) -> Result<(StatusCode, JsonAnswer)> {
    let waiting = wait.begin(&shared, 1)?;
    if let Some(waiting) = &waiting {
        waiting.run(until_ended(&producer, std::slice::from_ref(&id))).await.transpose()?;
    }
    let load = || async {
        let job = admin.job(&id).await?.ok_or_else(|| job_not_found(&id))?;
        Ok(admin.whole(job, caller.permitted_tasks()).await?)
    };
    let weigh = |WholeJob { job, steps, signals, .. }: &WholeJob| {
        let values = steps.iter().map(|step| step.result.len()).chain(signals.iter().map(|signal| signal.value.len()));
        job_weight(job) + values.sum::<usize>()
    };
    let (WholeJob { job, .. }, json) = responder.load(Read::Lookup, load, weigh).await?;
    Ok((if waiting.is_some() && !job.state.has_ended() { StatusCode::ACCEPTED } else { StatusCode::OK }, json))
}

#[derive(Serialize, ToSchema)]
pub(super) struct ErrorPage {
    errors: Vec<Cause>,
    /// Null unless jobs are left uncounted.
    next: Option<String>,
}

/// Group jobs by task and error
///
/// With no `state`, the dead ones.
#[utoipa::path(get, path = "/v1/errors", tag = "jobs", params(Filters, Cursor),
    responses((status = 200, body = ErrorPage, description = "Most frequent first")))]
pub(super) async fn list_errors(
    Node { admin, .. }: Node,
    RequestedFilter(mut filter): RequestedFilter,
    QueryParams(page_start): QueryParams<Cursor>,
    responder: Responder,
) -> Result<JsonAnswer> {
    if filter.states.is_empty() {
        filter.states.push(job::State::Dead);
    }
    let load = || async {
        let mut selection = page_start.select(&admin, filter.clone()).await?;
        Ok(ErrorPage { errors: selection.causes().await?, next: next_cursor(&selection) })
    };
    responder.json(Read::Scan, load, |_| 0).await
}

fn next_cursor(selection: &Selection) -> Option<String> {
    selection.bookmark().map(|bookmark| bookmark.to_string())
}
