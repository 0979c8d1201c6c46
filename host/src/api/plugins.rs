//! Lists plugins, pushes one, and gives the orders that decide which version serves.

use std::time::Duration;

use axum::Json;
use axum::extract::{Request, State};
use serde::{Deserialize, Serialize};
use thallo_core::admin::{Admin, Obeyed, OrderError, Ordered, PluginOrder, PluginStatus};
use thallo_core::job::{Digest, PluginName};
use utoipa::{IntoParams, ToSchema};

use super::Node;
use super::error::{Code, Error, Result};
use super::extract::{App, Body, Named, Params};
use crate::registry::MAX_FILE;

/// How long an answer waits for the nodes. One that has to compile may take longer.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Serialize, ToSchema)]
pub(super) struct PluginList {
    plugins: Vec<PluginStatus>,
}

/// List plugins, and which node runs which version
#[utoipa::path(get, path = "/v1/plugins", tag = "plugins",
    responses((status = 200, body = PluginList, description = "By name")))]
pub(super) async fn list_plugins(node: Node) -> Result<Json<PluginList>> {
    Ok(Json(PluginList { plugins: node.admin.plugins().await? }))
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
    Named((plugin, order)): Named<(PluginName, Order)>,
    Params(Version { to }): Params<Version>,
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
    conclude(&admin, ordered, pinned, unknown).await
}

/// Check a plugin file, and ship it to every node that has `accept_pushed`
#[utoipa::path(put, path = "/v1/plugins/{plugin}", tag = "plugins", params(("plugin" = PluginName, Path)),
    request_body(content(("application/wasm"))),
    responses((status = 200, body = Obeyed, description = "The version is stored")))]
pub(super) async fn push_plugin(
    State(shared): App,
    Node { admin, local, .. }: Node,
    Named(plugin): Named<PluginName>,
    request: Request,
) -> Result<Json<Obeyed>> {
    let body = Body::read(request, &shared, MAX_FILE.0 as usize).await?;
    let _turn = shared.pushes.lock().await;
    let checked = local.check(&plugin, body.bytes.clone()).await;
    let digest = checked.map_err(|why| Error::invalid(format!("the file is not pushed: {why:#}")))?;
    let ordered = admin.push_plugin(&plugin, digest, body.bytes.into()).await?;
    conclude(&admin, ordered, Some(digest), None).await
}

/// Warns of the nodes that do not serve `digest`, if the order is about one.
async fn conclude(
    admin: &Admin,
    ordered: Ordered,
    digest: Option<Digest>,
    warning: Option<String>,
) -> Result<Json<Obeyed>> {
    let nodes = admin.await_plugin(&ordered, PATIENCE).await?;
    let astray = nodes.iter().filter(|node| node.confirmed).filter_map(|node| {
        let why = node.why_not_serving(&ordered, digest?)?;
        Some(format!("node {} does not serve it: {why}", node.node))
    });
    let warning = warning.into_iter().chain(astray).reduce(|all, one| format!("{all}; {one}"));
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
