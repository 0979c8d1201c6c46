//! Reads and changes the key-value state of plugins.

use axum::extract::{Request, State};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use thallo_core::admin::StateEntry;
use thallo_core::job::{PluginName, Queue, StateKey};
use utoipa::{IntoParams, ToSchema};

use super::answer::{JsonAnswer, Read, Responder};
use super::error::{Code, Error, Result};
use super::extract::{Body, PathParams, QueryParams, SharedState};
use super::shared::Node;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct StateScope {
    /// The state that this queue's jobs see, if its partition has a store of its own.
    queue: Option<Queue>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Keys {
    /// Only keys that start so.
    prefix: Option<String>,
    /// The `next` of the answer before.
    cursor: Option<StateKey>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct StatePage {
    entries: Vec<StateEntry>,
    /// Null at the end.
    next: Option<StateKey>,
}

/// List a plugin's state, in the order of the keys
#[utoipa::path(get, path = "/v1/state/{plugin}", tag = "state", params(("plugin" = PluginName, Path), StateScope, Keys),
    responses((status = 200, body = StatePage, description = "A page")))]
pub(super) async fn list_state(
    Node { admin, .. }: Node,
    PathParams(plugin): PathParams<PluginName>,
    QueryParams(StateScope { queue }): QueryParams<StateScope>,
    QueryParams(Keys { prefix, cursor }): QueryParams<Keys>,
    responder: Responder,
) -> Result<JsonAnswer> {
    let state = admin.state(plugin, queue.as_ref()).await?;
    let load = || async {
        let entries = state.list(prefix.as_deref().unwrap_or_default(), cursor.as_ref()).await?;
        Ok(StatePage { next: entries.last().map(|entry| entry.key.clone()), entries })
    };
    responder.json(Read::Scan, load, |page| page.entries.iter().map(|entry| entry.value.len()).sum()).await
}

/// Read a value
#[utoipa::path(get, path = "/v1/state/{plugin}/{key}", tag = "state",
    params(("plugin" = PluginName, Path), ("key" = StateKey, Path), StateScope),
    responses((status = 200, body = StateEntry, description = "The value")))]
pub(super) async fn get_state(
    Node { admin, .. }: Node,
    PathParams((plugin, key)): PathParams<(PluginName, StateKey)>,
    QueryParams(StateScope { queue }): QueryParams<StateScope>,
    responder: Responder,
) -> Result<JsonAnswer> {
    let state = admin.state(plugin, queue.as_ref()).await?;
    let load = || async { state.get(key.clone()).await?.ok_or_else(|| key_not_found(&key)) };
    responder.json(Read::Lookup, load, |entry| entry.value.len()).await
}

/// Write a value
///
/// The body is stored byte for byte. Handlers read it as JSON unless they ask for raw bytes.
#[utoipa::path(put, path = "/v1/state/{plugin}/{key}", tag = "state",
    request_body(content((serde_json::Value = "application/json"), ("application/octet-stream"))),
    params(("plugin" = PluginName, Path), ("key" = StateKey, Path), StateScope),
    responses((status = 204, description = "Done. Running jobs that have read the key run again")))]
pub(super) async fn set_state(
    State(shared): SharedState,
    Node { admin, .. }: Node,
    PathParams((plugin, key)): PathParams<(PluginName, StateKey)>,
    QueryParams(StateScope { queue }): QueryParams<StateScope>,
    request: Request,
) -> Result<StatusCode> {
    let body = Body::read(request, &shared, shared.max_payload, " (`limits.payload`)").await?;
    admin.state(plugin, queue.as_ref()).await?.write(&key, Some(body.bytes.into())).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Remove a key
#[utoipa::path(delete, path = "/v1/state/{plugin}/{key}", tag = "state",
    params(("plugin" = PluginName, Path), ("key" = StateKey, Path), StateScope),
    responses((status = 204, description = "Done")))]
pub(super) async fn delete_state(
    Node { admin, .. }: Node,
    PathParams((plugin, key)): PathParams<(PluginName, StateKey)>,
    QueryParams(StateScope { queue }): QueryParams<StateScope>,
) -> Result<StatusCode> {
    let existed = admin.state(plugin, queue.as_ref()).await?.write(&key, None).await?;
    existed.then_some(StatusCode::NO_CONTENT).ok_or_else(|| key_not_found(&key))
}

fn key_not_found(key: &StateKey) -> Error {
    Error::new(Code::NotFound, format!("the plugin's state has no key {key:?}"))
}
