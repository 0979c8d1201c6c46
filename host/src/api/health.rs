//! Probes. Neither waits for the store.

use super::Node;
use super::error::{Code, Error, Result};

/// Whether the process is alive, whatever becomes of its store
#[utoipa::path(get, path = "/healthz", tag = "monitoring", security(()),
    responses((status = 200, body = String, description = "It is")))]
pub(super) async fn healthz() -> &'static str {
    "ok\n"
}

/// Whether the node can take work
///
/// It cannot while it starts, is drained or stops, or has no lease that it is sure of.
#[utoipa::path(get, path = "/readyz", tag = "monitoring", security(()),
    responses((status = 200, body = String, description = "It can")))]
pub(super) async fn readyz(node: Node) -> Result<&'static str> {
    node.local.unready().map_or(Ok("ok\n"), |why| Err(Error::new(Code::NotReady, why)))
}
