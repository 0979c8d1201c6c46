//! `GET /v1/events`

use axum::Extension;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::stream::{self, StreamExt};
use serde::Deserialize;
use thallo_core::events::{EventFilter, EventStream};
use thallo_core::job::{Group, JobId, NodeName, Queue, Task};
use utoipa::IntoParams;

use super::caller::Caller;
use super::error::{Code, Error, Result};
use super::extract::{QueryParams, SharedState, parse_list};
use super::guard::Access;
use super::shared::Node;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Filters {
    /// `job`, `node`, `leader`, `plugin`, `barrier` or `control`; several with commas.
    kind: Option<String>,
    /// What happened, such as `dead`; several with commas.
    event: Option<String>,
    id: Option<JobId>,
    queue: Option<Queue>,
    /// A task, or a plugin's name for all its tasks.
    task: Option<Task>,
    group: Option<Group>,
    node: Option<NodeName>,
}

/// Follow the cluster's events
///
/// Each message's data is an event as `thallo events --json` prints it. A message of the type
/// `missed` stands where events came faster than they were read. The stream ends when its token changes.
#[utoipa::path(get, path = "/v1/events", tag = "cluster", params(Filters),
    responses((status = 200, content_type = "text/event-stream", description = "Server-sent events")))]
pub(super) async fn events(
    State(shared): SharedState,
    Extension(access): Extension<Access>,
    caller: Caller,
    Node { admin, .. }: Node,
    QueryParams(Filters { kind, event, id, queue, task, group, node }): QueryParams<Filters>,
) -> Result<impl IntoResponse> {
    let (kinds, events) = (parse_list(kind.as_deref())?, parse_list(event.as_deref())?);
    let permit = shared.stream_permits.clone().try_acquire_owned();
    let permit = permit.map_err(|_| Error::new(Code::Busy, "this node serves as many event streams as it can"))?;
    let event_stream =
        EventStream::follow(admin.shards.main.clone(), EventFilter { kinds, events, id, queue, task, group, node })
            .await?;
    let revoked = access.revoked(caller.clone());
    // If the store stays unavailable the stream ends, and the caller must connect again.
    let batches = stream::unfold((event_stream, caller, permit), async |(mut event_stream, caller, permit)| {
        let (mut events, missed) =
            event_stream.next().await.inspect_err(|error| tracing::warn!("an event stream ends: {error}")).ok()?;
        events.retain(|event| may_see(&caller, event));
        let missed = missed.then(|| Ok(Event::default().event("missed").data("{}")));
        let messages = missed.into_iter().chain(events.into_iter().map(|event| Event::default().json_data(event)));
        Some((stream::iter(messages), (event_stream, caller, permit)))
    });
    let messages = stream::iter([Ok(Event::default().comment("following"))]).chain(batches.flatten());
    let messages = messages.take_until(shared.stopping.clone().run_until_cancelled_owned(revoked));
    Ok(([("x-accel-buffering", "no")], Sse::new(messages).keep_alive(KeepAlive::new())))
}

/// A token with `tasks` sees the events of its jobs and plugins, and none of the cluster's own.
fn may_see(caller: &Caller, event: &thallo_core::cluster::Event) -> bool {
    match (&event.task, &event.plugin) {
        (Some(task), _) => caller.covers(task),
        (None, Some(plugin)) => caller.covers_plugin(plugin),
        (None, None) => caller.task_rules().is_none(),
    }
}
