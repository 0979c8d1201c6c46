//! Lists schedules, and sets, pauses, runs and deletes them.

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use thallo_core::admin::ScheduleStatus;
use thallo_core::cluster::{Missed, Overlap};
use thallo_core::job::{JobId, JobRequest, ScheduleName};
use thallo_core::store::MAX_REQUEST_JOBS;
use utoipa::{IntoParams, ToSchema};

use super::answer::{JsonAnswer, Read, Responder};
use super::caller::Caller;
use super::error::{Code, Error, Result};
use super::extract::{Body, PathParams, QueryParams, check_limit};
use super::shared::Node;
use crate::config::{Pattern, ScheduleConfig, Scope, Zone};
use crate::schedule::{ScheduleError, Schedules};

impl From<ScheduleError> for Error {
    fn from(error: ScheduleError) -> Self {
        match error {
            ScheduleError::NotFound(_) => Self::new(Code::NotFound, error),
            ScheduleError::Conflict(why) => Self::new(Code::Conflict, why),
            ScheduleError::Invalid(why) => Self::invalid(why),
            ScheduleError::Store(error) => error.into(),
        }
    }
}

/// The schedules as `caller` sees them on `node`. It is a macro since the result borrows from temporaries.
macro_rules! schedules {
    ($node:ident, $caller:ident) => {
        Schedules { admin: &$node.admin, config: &$node.local.config(), covers: &|task| $caller.covers(task) }
    };
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Page {
    /// Only those whose names start so.
    prefix: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 1000)]
    limit: Option<usize>,
    /// The `next` of the answer before.
    cursor: Option<ScheduleName>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct ScheduleList {
    schedules: Vec<ScheduleStatus>,
    /// Null at the end. A page may be short before then.
    next: Option<ScheduleName>,
}

/// List the schedules, each with its last and its next run
#[utoipa::path(get, path = "/v1/schedules", tag = "schedules", params(Page),
    responses((status = 200, body = ScheduleList, description = "A page, by name")))]
pub(super) async fn list_schedules(
    node: Node,
    caller: Caller,
    QueryParams(Page { prefix, limit, cursor }): QueryParams<Page>,
    responder: Responder,
) -> Result<JsonAnswer> {
    let limit = check_limit(limit.unwrap_or(MAX_REQUEST_JOBS))?;
    let prefix = prefix.unwrap_or_default();
    if prefix.contains(char::is_control) {
        return Err(Error::invalid("the parameter prefix holds a control character, which no name has"));
    }
    let load = || async {
        let (schedules, next) = schedules!(node, caller).list(&prefix, cursor.clone(), limit).await?;
        Ok(ScheduleList { schedules, next })
    };
    let weigh = |list: &ScheduleList| list.schedules.iter().flat_map(|it| &it.job).map(|job| job.get().len()).sum();
    responder.json(Read::Scan, load, weigh).await
}

/// Show a schedule
#[utoipa::path(get, path = "/v1/schedules/{name}", tag = "schedules", params(("name" = ScheduleName, Path)),
    responses((status = 200, body = ScheduleStatus, description = "The schedule")))]
pub(super) async fn show_schedule(
    node: Node,
    caller: Caller,
    PathParams(name): PathParams<ScheduleName>,
) -> Result<Json<ScheduleStatus>> {
    Ok(Json(schedules!(node, caller).get(&name).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"cron": "0 9 * * *", "zone": "Europe/Paris", "job": {"task": "reports.daily"}})))]
struct NewSchedule {
    #[schema(value_type = String)]
    cron: Pattern,
    /// UTC if unset.
    #[schema(value_type = Option<String>)]
    zone: Option<Zone>,
    overlap: Option<Overlap>,
    missed: Option<Missed>,
    /// It has no `id`, `run_at` or `expires_at`.
    #[schema(value_type = JobRequest)]
    job: Box<RawValue>,
}

/// Create or change a schedule
///
/// If its `cron` and `zone` are unchanged, it keeps its next run. A token needs the scope `enqueue` too.
#[utoipa::path(put, path = "/v1/schedules/{name}", tag = "schedules", params(("name" = ScheduleName, Path)),
    request_body = NewSchedule, responses((status = 200, body = ScheduleStatus, description = "It is stored")))]
pub(super) async fn set_schedule(
    node: Node,
    caller: Caller,
    PathParams(name): PathParams<ScheduleName>,
    body: Body,
) -> Result<Json<ScheduleStatus>> {
    caller.require(&[Scope::Enqueue], "a schedule")?;
    let NewSchedule { cron, zone, overlap, missed, job } = body.object()?;
    let rules = (overlap.unwrap_or_default(), missed.unwrap_or_default());
    let schedule = ScheduleConfig::new(cron, zone.unwrap_or_default(), rules, job.get()).map_err(Error::invalid)?;
    let (_, task) = schedule.target();
    if !caller.covers(task) {
        return Err(caller.forbid(&format!("does not cover the task {task}")));
    }
    Ok(Json(schedules!(node, caller).set(&name, &schedule).await?))
}

/// Delete a schedule that was made at run time
#[utoipa::path(delete, path = "/v1/schedules/{name}", tag = "schedules", params(("name" = ScheduleName, Path)),
    responses((status = 200, body = ScheduleStatus, description = "The schedule as it was")))]
pub(super) async fn delete_schedule(
    node: Node,
    caller: Caller,
    PathParams(name): PathParams<ScheduleName>,
) -> Result<Json<ScheduleStatus>> {
    Ok(Json(without_secret_job(&caller, schedules!(node, caller).delete(&name).await?)))
}

/// Let a schedule make no more jobs
#[utoipa::path(post, path = "/v1/schedules/{name}/pause", tag = "schedules", params(("name" = ScheduleName, Path)),
    responses((status = 200, body = ScheduleStatus, description = "It is paused")))]
pub(super) async fn pause_schedule(
    node: Node,
    caller: Caller,
    PathParams(name): PathParams<ScheduleName>,
) -> Result<Json<ScheduleStatus>> {
    Ok(Json(without_secret_job(&caller, schedules!(node, caller).set_paused(&name, true).await?)))
}

/// Let a schedule make jobs again, from its next tick on
#[utoipa::path(post, path = "/v1/schedules/{name}/resume", tag = "schedules", params(("name" = ScheduleName, Path)),
    responses((status = 200, body = ScheduleStatus, description = "The pause is lifted")))]
pub(super) async fn resume_schedule(
    node: Node,
    caller: Caller,
    PathParams(name): PathParams<ScheduleName>,
) -> Result<Json<ScheduleStatus>> {
    Ok(Json(without_secret_job(&caller, schedules!(node, caller).set_paused(&name, false).await?)))
}

#[derive(Serialize, ToSchema)]
pub(super) struct ScheduledJob {
    id: JobId,
}

/// Enqueue a schedule's job now
///
/// A token needs the scope `enqueue` too.
#[utoipa::path(post, path = "/v1/schedules/{name}/run", tag = "schedules", params(("name" = ScheduleName, Path)),
    responses((status = 200, body = ScheduledJob, description = "The job is stored")))]
pub(super) async fn run_schedule(
    node: Node,
    caller: Caller,
    PathParams(name): PathParams<ScheduleName>,
) -> Result<Json<ScheduledJob>> {
    caller.require(&[Scope::Enqueue], "a schedule's job")?;
    Ok(Json(ScheduledJob { id: schedules!(node, caller).run(&name).await? }))
}

/// A token that may only steer does not get to read a payload.
fn without_secret_job(caller: &Caller, schedule: ScheduleStatus) -> ScheduleStatus {
    let may_read = caller.require(&[Scope::Read, Scope::Enqueue], "").is_ok();
    ScheduleStatus { job: schedule.job.filter(|_| may_read), ..schedule }
}
