//! An operator's controls on queues, nodes and partitions. Each applies to the whole cluster until it is reset.

use axum::Json;
use serde::Deserialize;
use thallo_core::admin::{Control, Obeyed};
use thallo_core::job::{NodeName, PartitionName, Queue};
use utoipa::ToSchema;

use super::error::{Code, Error, Result};
use super::extract::{PathParams, SmallBody};
use super::shared::Node;
use crate::config::MAX_CONCURRENCY;

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum QueueOrder {
    Pause,
    Resume,
}

/// Pause or resume a queue
#[utoipa::path(post, path = "/v1/queues/{queue}/{order}", tag = "control",
    params(("queue" = Queue, Path), ("order" = inline(QueueOrder), Path)),
    responses((status = 200, body = Obeyed, description = "The order is stored")))]
pub(super) async fn steer_queue(
    node: Node,
    PathParams((queue, order)): PathParams<(Queue, QueueOrder)>,
) -> Result<Json<Obeyed>> {
    let control = match order {
        QueueOrder::Pause => Control::PauseQueue(queue),
        QueueOrder::Resume => Control::ResumeQueue(queue),
    };
    apply(node, control).await
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum NodeOrder {
    Drain,
    Resume,
    Stop,
}

/// Drain, resume or stop a node
#[utoipa::path(post, path = "/v1/nodes/{name}/{order}", tag = "control",
    params(("name" = NodeName, Path), ("order" = inline(NodeOrder), Path)),
    responses((status = 200, body = Obeyed, description = "The order is stored")))]
pub(super) async fn steer_node(
    node: Node,
    PathParams((name, order)): PathParams<(NodeName, NodeOrder)>,
) -> Result<Json<Obeyed>> {
    let control = match order {
        NodeOrder::Drain => Control::DrainNode(name),
        NodeOrder::Resume => Control::ResumeNode(name),
        NodeOrder::Stop => Control::StopNode(name),
    };
    apply(node, control).await
}

/// One of the two.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"concurrency": 8})))]
struct Scale {
    #[schema(minimum = 1, maximum = 100000)]
    concurrency: Option<usize>,
    /// Go back to each node's configuration.
    #[serde(default)]
    reset: bool,
}

/// Set how many of a partition's jobs each node runs at once
#[utoipa::path(post, path = "/v1/partitions/{partition}/scale", tag = "control", request_body = Scale,
    params(("partition" = PartitionName, Path)),
    responses((status = 200, body = Obeyed, description = "The order is stored")))]
pub(super) async fn scale_partition(
    node: Node,
    PathParams(name): PathParams<PartitionName>,
    SmallBody(body): SmallBody,
) -> Result<Json<Obeyed>> {
    match body.object()? {
        Scale { concurrency: concurrency @ Some(1..=MAX_CONCURRENCY), reset: false }
        | Scale { concurrency: concurrency @ None, reset: true } => {
            apply(node, Control::Scale(name, concurrency)).await
        }
        _ => Err(Error::invalid(format!("give a `concurrency` from 1 to {MAX_CONCURRENCY}, or `reset`"))),
    }
}

/// Queues to add or remove, or `reset`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"add": ["mail"]})))]
struct Assign {
    /// They leave every other partition.
    #[serde(default)]
    add: Vec<Queue>,
    #[serde(default)]
    remove: Vec<Queue>,
    /// Go back to each node's configuration.
    #[serde(default)]
    reset: bool,
}

/// Add or remove a partition's queues
#[utoipa::path(post, path = "/v1/partitions/{partition}/assign", tag = "control", request_body = Assign,
    params(("partition" = PartitionName, Path)),
    responses((status = 200, body = Obeyed, description = "The order is stored")))]
pub(super) async fn assign_partition(
    node: Node,
    PathParams(partition): PathParams<PartitionName>,
    SmallBody(body): SmallBody,
) -> Result<Json<Obeyed>> {
    let Assign { add, remove, reset } = body.object()?;
    match (add.len() + remove.len(), reset) {
        (0, true) => apply(node, Control::ResetQueues(partition)).await,
        // Assignments are a part of the cluster's state, which must stay small since every heartbeat reads it.
        (1..=100, false) => apply(node, Control::Assign { partition, add, remove }).await,
        _ => Err(Error::invalid("give from 1 to 100 queues to `add` or `remove`, or `reset`")),
    }
}

async fn apply(node: Node, control: Control) -> Result<Json<Obeyed>> {
    node.admin.order(&control).await?.map(Json).map_err(|why| Error::new(Code::NotFound, why))
}
