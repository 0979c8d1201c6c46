//! Who has sent a request, and what their token allows.

use std::sync::Arc;

use axum::extract::{FromRequestParts, RawPathParams, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::request::Parts;
use thallo_core::job::{JobId, Task};

use super::answer::{Read, Responder};
use super::error::{Code, Error, Result, job_not_found};
use super::shared::{Node, Shared};
use crate::config::{Scope, ScopedToken, TaskRule};

/// A caller whom the guard has let in. On a node with no tokens, a caller has none and may do everything.
#[derive(Clone)]
pub(super) struct Caller(pub Option<Arc<ScopedToken>>);

/// What a route asks of a token: any one of these scopes, and a subject that the token's `tasks` cover.
#[derive(Clone, Copy)]
pub(super) struct Permission(pub &'static [Scope], pub Subject);

/// What a route is about.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    /// The job whose `id` is in the path. To a token that does not cover it, there is no such job.
    Job,
    /// The `plugin` in the path. The token must cover all its tasks.
    Plugin,
    /// Several jobs, plugins or events, or schedules. The handler itself keeps to those that the token covers.
    Many,
    /// What all tasks share, so only a token that covers them all may use the route.
    Cluster,
}

impl Caller {
    pub fn token_name(&self) -> Option<&str> {
        self.0.as_ref().map(|token| token.name.as_str())
    }

    /// The rules that bound the token, or none if it covers every task.
    pub fn task_rules(&self) -> Option<&[TaskRule]> {
        self.0.as_ref()?.tasks.as_deref().filter(|rules| !rules.contains(&TaskRule::Any))
    }

    /// The same rules as a filter of jobs has them, where a plugin's name stands for all its tasks.
    pub fn permitted_tasks(&self) -> Option<Vec<Task>> {
        let as_task = |rule: &TaskRule| rule.to_string().trim_end_matches(".*").parse().ok();
        Some(self.task_rules()?.iter().filter_map(as_task).collect())
    }

    pub fn covers(&self, task: &Task) -> bool {
        self.task_rules().is_none_or(|rules| rules.iter().any(|rule| rule.covers(task)))
    }

    pub fn covers_plugin(&self, plugin: &str) -> bool {
        self.task_rules().is_none_or(|rules| rules.iter().any(|rule| rule.covers_plugin(plugin)))
    }

    /// Fails unless the token has one of `scopes`. `what` is the thing that needs it.
    pub fn require(&self, scopes: &[Scope], what: &str) -> Result<()> {
        if self.0.as_ref().is_none_or(|token| scopes.iter().any(|scope| token.allow.contains(scope))) {
            return Ok(());
        }
        Err(self.forbid(&format!("lacks the scope {}, which {what} needs", list_scopes(scopes))))
    }

    /// `why` completes "the token NAME ...".
    pub fn forbid(&self, why: &str) -> Error {
        Error::new(Code::Forbidden, format!("the token {:?} {why}", self.token_name().unwrap_or_default()))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts.extensions.get().cloned().ok_or_else(|| Error::new(Code::Internal, "this route has no guard"))
    }
}

pub(super) fn list_scopes(scopes: &[Scope]) -> String {
    scopes.iter().map(|scope| format!("`{scope}`")).collect::<Vec<_>>().join(" or ")
}

/// Refuses a request that its token does not allow, before anything reads its body.
pub(super) async fn check_permission(
    State((shared, Permission(scopes, subject))): State<(Arc<Shared>, Permission)>,
    caller: Caller,
    request: Request,
    next: Next,
) -> Result<Response> {
    caller.require(scopes, "this route")?;
    if caller.task_rules().is_none() {
        return Ok(next.run(request).await);
    }
    let (mut parts, body) = request.into_parts();
    match subject {
        Subject::Job => check_job(&shared, &caller, &mut parts).await?,
        Subject::Plugin if !caller.covers_plugin(&path_parameter(&mut parts, "plugin").await?) => {
            return Err(caller.forbid("does not cover all the tasks of this plugin"));
        }
        Subject::Plugin | Subject::Many => {}
        Subject::Cluster => return Err(caller.forbid("covers only some `tasks`, and this route concerns them all")),
    }
    Ok(next.run(Request::from_parts(parts, body)).await)
}

async fn check_job(shared: &Arc<Shared>, caller: &Caller, parts: &mut Parts) -> Result<()> {
    let id: JobId = path_parameter(parts, "id").await?.parse().map_err(Error::invalid)?;
    let node = Node::from_request_parts(parts, shared).await?;
    let _turn = Responder::from_request_parts(parts, shared).await?.turn(Read::Lookup).await?;
    let is_covered = node.admin.job(&id).await?.is_some_and(|job| caller.covers(job.task()));
    is_covered.then_some(()).ok_or_else(|| job_not_found(&id))
}

async fn path_parameter(parts: &mut Parts, name: &str) -> Result<String> {
    let all = RawPathParams::from_request_parts(parts, &()).await.map_err(|it| Error::invalid(it.body_text()))?;
    let value = all.iter().find_map(|(key, value)| (key == name).then(|| value.to_owned()));
    value.ok_or_else(|| Error::new(Code::Internal, format!("this route has no `{name}`")))
}
