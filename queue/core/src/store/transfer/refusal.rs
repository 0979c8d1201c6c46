//! Why a store refuses an import or an export, in the same words for every kind of store.

use crate::job::{JobId, Queue};
use crate::store::request::ClusterSnapshot;
use crate::{Error, Result};

/// Fails if a node is running on the store. One that has crashed counts until its lease has expired.
pub fn require_no_nodes(snapshot: &ClusterSnapshot, action: &str) -> Result<()> {
    let present = snapshot.members.iter().filter(|member| member.is_present(snapshot.now));
    let names: Vec<&str> = present.map(|member| &*member.status.name).collect();
    if names.is_empty() {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "cannot {action} while a node holds a lease: stop {}, or wait for the lease of a crashed node to expire",
        names.join(", ")
    )))
}

/// Fails if nodes or operators are using the store. What nodes write to the cluster's state by themselves is no use.
pub fn require_unused(snapshot: &ClusterSnapshot) -> Result<()> {
    require_no_nodes(snapshot, "import into a store")?;
    if snapshot.cluster.controls.has_orders() { Err(not_empty("operators' orders, such as a pause")) } else { Ok(()) }
}

pub fn not_empty(contents: &str) -> Error {
    Error::Refused(format!("the store is not empty, since it holds {contents}: import into a new store"))
}

/// What nodes and producers get from a store that holds a part of an export.
pub fn unfinished_import() -> Error {
    Error::Refused(
        "an import into this store has not finished: wait for it, or run `thallo store import` again with the same file"
            .into(),
    )
}

pub fn other_import() -> Error {
    Error::Refused(
        "the store holds an unfinished import of another file: import that file again to finish it, or delete the \
         store and start anew"
            .into(),
    )
}

/// The store does not expect the batch that comes next in the file.
pub fn out_of_step() -> Error {
    Error::Refused("another process is importing into this store, or the store has lost its latest writes".into())
}

/// An export has not found as many jobs as their queue counts, so the file would be wrong.
pub fn miscounted(queue: &Queue, found: u64, counted: u64) -> Error {
    Error::Unreadable(format!("the store is damaged: the queue {queue} counts {counted} jobs, but {found} were found"))
}

pub fn unknown_job(id: &JobId) -> Error {
    Error::Unreadable(format!("the export is damaged: it refers to the job {id}, which it does not hold"))
}
