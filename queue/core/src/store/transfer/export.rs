//! Exports a store.

use std::io::Write;

use super::file::Output;
use super::summary::Summary;
use crate::Result;
use crate::job::PartitionName;
use crate::store::handle::{Backend, Store, run};
use crate::store::machine::Access;

/// Writes all that one shard holds to `out`, as it was at one instant. It flushes `out`, but does not sync it.
///
/// Redis has no snapshots. There it is refused while a node holds a lease, and fails if anybody changes the shard
/// before it is done. After any failure, an import refuses what was written as cut short.
///
/// `partition` is the one whose own store this is, or None for a main store. The file records it.
pub async fn export(
    store: &Store,
    partition: Option<PartitionName>,
    out: impl Write + Send + 'static,
) -> Result<Summary> {
    let out = Output { stream: Box::new(out), partition };
    match &store.backend {
        Backend::Machine(adapter) => run(adapter, Access::Read, |tx| tx.export(out)).await,
        #[cfg(feature = "redis")]
        Backend::Redis(redis) => redis.export(out).await,
    }
}
