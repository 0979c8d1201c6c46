//! The liveness and readiness probes. Neither waits for the store.

use std::sync::Arc;

use axum::extract::State;
use axum::response::IntoResponse;

use super::default_port::STORE_HEADER;
use super::error::{Code, Error, Result};
use super::shared::{Node, Shared};

/// Whether the process is alive, whatever becomes of its store
#[utoipa::path(get, path = "/healthz", tag = "monitoring", security(()),
    responses((status = 200, body = String, description = "It is")))]
pub(super) async fn healthz(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    ([(STORE_HEADER, shared.store_header.clone())], "ok\n")
}

/// Whether the node can take work
///
/// It cannot while it starts, is drained or stops, or has no lease that it is sure of.
#[utoipa::path(get, path = "/readyz", tag = "monitoring", security(()),
    responses((status = 200, body = String, description = "It can")))]
pub(super) async fn readyz(node: Node) -> Result<&'static str> {
    node.local.not_ready_reason().map_or(Ok("ok\n"), |why| Err(Error::new(Code::NotReady, why)))
}
