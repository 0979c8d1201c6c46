//! Reads the cluster: its nodes, its queues and its groups.

use axum::Json;
use serde::Deserialize;
use thallo_core::admin::{GroupList, Status};
use thallo_core::job::Queue;
use utoipa::IntoParams;

use super::answer::{JsonAnswer, Read, Responder};
use super::error::Result;
use super::extract::QueryParams;
use super::shared::Node;

/// Show the nodes, the queues and any barrier
#[utoipa::path(get, path = "/v1/status", tag = "cluster",
    responses((status = 200, body = Status, description = "As `thallo status --json` prints it")))]
pub(super) async fn status(node: Node) -> Result<Json<Status>> {
    Ok(Json(node.admin.status().await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct QueueFilter {
    /// Only this queue's.
    queue: Option<Queue>,
}

/// List the ten longest groups
#[utoipa::path(get, path = "/v1/groups/longest", tag = "cluster", params(QueueFilter),
    responses((status = 200, body = GroupList, description = "Longest first")))]
pub(super) async fn longest_groups(
    node: Node,
    QueryParams(filter): QueryParams<QueueFilter>,
    responder: Responder,
) -> Result<JsonAnswer> {
    responder.json(Read::Scan, || async { Ok(node.admin.longest_groups(filter.queue.clone()).await?) }, |_| 0).await
}

/// List up to a hundred groups that wait behind a dead job
#[utoipa::path(get, path = "/v1/groups/halted", tag = "cluster", params(QueueFilter),
    responses((status = 200, body = GroupList, description = "Longest first")))]
pub(super) async fn halted_groups(
    node: Node,
    QueryParams(filter): QueryParams<QueueFilter>,
    responder: Responder,
) -> Result<JsonAnswer> {
    responder.json(Read::Scan, || async { Ok(node.admin.halted_groups(filter.queue.clone()).await?) }, |_| 0).await
}
