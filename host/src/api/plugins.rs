//! Lists plugins, pushes or pulls one, and sets the controls that decide which version serves.

use std::time::Duration;

use axum::Json;
use axum::extract::{Request, State};
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use thallo_core::admin::{Admin, Obeyed, OrderError, Ordered, PluginOrder, PluginStatus};
use thallo_core::job::{Digest, PluginName};
use utoipa::{IntoParams, ToSchema};

use super::answer::{Read, Responder};
use super::caller::Caller;
use super::error::{Code, Error, Result};
use super::extract::{Body, PathParams, QueryParams, SharedState};
use super::shared::Node;
use crate::registry::{self, MAX_FILE};

/// How long a request waits for the nodes to confirm a change. A node that has to compile may take longer, and is then
/// listed as unconfirmed.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Serialize, ToSchema)]
pub(super) struct PluginList {
    plugins: Vec<PluginStatus>,
}

/// List plugins, and which node runs which version
#[utoipa::path(get, path = "/v1/plugins", tag = "plugins",
    responses((status = 200, body = PluginList, description = "By name")))]
pub(super) async fn list_plugins(node: Node, caller: Caller) -> Result<Json<PluginList>> {
    let mut plugins = node.admin.plugins().await?;
    plugins.retain(|plugin| caller.covers_plugin(&plugin.name));
    Ok(Json(PluginList { plugins }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct WantedVersion {
    /// The start of its digest. By default, the pinned version, or else the newest that was not rolled back.
    #[param(min_length = 1)]
    digest: Option<String>,
}

/// Fetch the file of a pushed version
#[utoipa::path(get, path = "/v1/plugins/{plugin}/file", tag = "plugins",
    params(("plugin" = PluginName, Path), WantedVersion),
    responses((status = 200, content_type = "application/wasm", description = "The file, as it was pushed")))]
pub(super) async fn pull_plugin(
    Node { admin, .. }: Node,
    PathParams(plugin): PathParams<PluginName>,
    QueryParams(WantedVersion { digest }): QueryParams<WantedVersion>,
    responder: Responder,
) -> Result<impl IntoResponse> {
    let pushed = admin.find_pushed(&plugin, digest.as_deref()).await?.map_err(|why| Error::new(Code::NotFound, why))?;
    let _turn = responder.turn(Read::Scan).await?;
    let file = registry::pull(&admin, &pushed).await?;
    Ok(([(CONTENT_TYPE, "application/wasm")], responder.wait_with(file.into()).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Order {
    Pause,
    Resume,
    Rollback,
    Unpin,
    Withdraw,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Version {
    /// For `rollback`: the start of the digest to pin, if not the previous version's.
    #[param(min_length = 1)]
    to: Option<String>,
}

/// Pause, resume, roll back or unpin a plugin, or withdraw its pushed versions
#[utoipa::path(post, path = "/v1/plugins/{plugin}/{order}", tag = "plugins",
    params(("plugin" = PluginName, Path), ("order" = inline(Order), Path), Version),
    responses((status = 200, body = Obeyed, description = "The order is stored")))]
pub(super) async fn steer_plugin(
    Node { admin, .. }: Node,
    PathParams((plugin, order)): PathParams<(PluginName, Order)>,
    QueryParams(Version { to }): QueryParams<Version>,
) -> Result<Json<Obeyed>> {
    let order = match (order, to) {
        (Order::Rollback, to) if to.as_deref() != Some("") => PluginOrder::Rollback { to },
        (_, Some(_)) => return Err(Error::invalid("`to` is the start of a digest, and only `rollback` takes it")),
        (Order::Pause, _) => PluginOrder::Pause,
        (Order::Resume, _) => PluginOrder::Resume,
        (Order::Unpin, _) => PluginOrder::Unpin,
        _ => PluginOrder::Withdraw,
    };
    let unknown = admin.plugin(&plugin).await.err().map(|why| why.to_string());
    let ordered = admin.order_plugin(&plugin, &order).await?;
    let pinned = ordered.control.pinned.filter(|_| matches!(order, PluginOrder::Rollback { .. }));
    await_confirmations(&admin, ordered, pinned, unknown).await
}

/// Check a plugin file, and ship it to every node that has `accept_pushed`
#[utoipa::path(put, path = "/v1/plugins/{plugin}", tag = "plugins", params(("plugin" = PluginName, Path)),
    request_body(content(("application/wasm"))),
    responses((status = 200, body = Obeyed, description = "The version is stored")))]
pub(super) async fn push_plugin(
    State(shared): SharedState,
    Node { admin, local, .. }: Node,
    PathParams(plugin): PathParams<PluginName>,
    request: Request,
) -> Result<Json<Obeyed>> {
    let body = Body::read(request, &shared, MAX_FILE.0 as usize, "").await?;
    let checked = local.check_plugin(&plugin, body.bytes.clone()).await;
    let (digest, provenance) =
        checked.map_err(|why| Error::new(Code::Invalid, format!("the file is not pushed: {why:#}")))?;
    let ordered = admin.push_plugin(&plugin, digest, provenance, body.bytes.into()).await?;
    await_confirmations(&admin, ordered, Some(digest), None).await
}

/// Waits for the nodes to confirm a change, and builds the response. If the change selects a version, `digest` is
/// that version, and the response warns of each node that does not serve it.
async fn await_confirmations(
    admin: &Admin,
    ordered: Ordered,
    digest: Option<Digest>,
    warning: Option<String>,
) -> Result<Json<Obeyed>> {
    let nodes = admin.await_plugin(&ordered, CONFIRM_TIMEOUT).await?;
    let not_serving = nodes.iter().filter(|node| node.confirmed).filter_map(|node| {
        let why = node.why_not_serving(&ordered, digest?)?;
        Some(format!("node {} does not serve it: {why}", node.node))
    });
    let warning = warning.into_iter().chain(not_serving).reduce(|all, one| format!("{all}; {one}"));
    let unconfirmed = nodes.into_iter().filter(|node| !node.confirmed).map(|node| node.node).collect();
    Ok(Json(Obeyed { done: ordered.done, unconfirmed, warning }))
}

impl From<OrderError> for Error {
    fn from(error: OrderError) -> Self {
        match error {
            OrderError::NoSuchPlugin(why) => Self::new(Code::NotFound, why),
            OrderError::NoSuchVersion(why) => Self::new(Code::Conflict, why),
            OrderError::Store(error) => error.into(),
        }
    }
}
