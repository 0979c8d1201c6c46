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

use super::Node;
use super::error::{Code, Error, Result};
use super::extract::{App, Params, each};
use super::guard::Admission;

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
/// `missed` stands where events came faster than they were read. The stream ends when the node's token changes.
#[utoipa::path(get, path = "/v1/events", tag = "cluster", params(Filters),
    responses((status = 200, content_type = "text/event-stream", description = "Server-sent events")))]
pub(super) async fn events(
    State(shared): App,
    Extension(admission): Extension<Admission>,
    Node { admin, .. }: Node,
    Params(Filters { kind, event, id, queue, task, group, node }): Params<Filters>,
) -> Result<impl IntoResponse> {
    let (kinds, events) = (each(kind.as_deref())?, each(event.as_deref())?);
    let place = shared.streams.clone().try_acquire_owned();
    let place = place.map_err(|_| Error::new(Code::Busy, "this node serves as many event streams as it can"))?;
    let follower =
        EventStream::follow(admin.shards.main.clone(), EventFilter { kinds, events, id, queue, task, group, node })
            .await?;
    // If the store stays away the stream ends, and the caller connects again.
    let batches = stream::unfold((follower, place), async |(mut follower, place)| {
        let (events, missed) = follower.next().await.ok()?;
        let missed = missed.then(|| Ok(Event::default().event("missed").data("{}")));
        let messages = missed.into_iter().chain(events.into_iter().map(|event| Event::default().json_data(event)));
        Some((stream::iter(messages), (follower, place)))
    });
    let messages = stream::iter([Ok(Event::default().comment("following"))]).chain(batches.flatten());
    let messages = messages.take_until(shared.stopping.clone().run_until_cancelled_owned(admission.revoked()));
    Ok(([("x-accel-buffering", "no")], Sse::new(messages).keep_alive(KeepAlive::new())))
}
