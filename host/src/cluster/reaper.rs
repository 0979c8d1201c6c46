//! Returns the jobs of revoked members to their queues. Any number of nodes may do so at once.

use thallo_core::Result;
use thallo_core::cluster::MemberId;
use thallo_core::job::{JobId, Queue};
use thallo_core::store::{MAX_REQUEST_JOBS, Store};
use tokio::sync::watch;

use crate::decide;

/// `revoked` is sent after each heartbeat, so a recovery that fails is soon tried again.
pub(super) async fn run(store: &Store, mut revoked: watch::Receiver<Vec<MemberId>>) {
    while revoked.changed().await.is_ok() {
        let members = revoked.borrow_and_update().clone();
        for member in members {
            if let Err(error) = reap(store, &member).await {
                tracing::warn!("cannot recover a lost node's jobs yet: {error}");
            }
        }
    }
}

async fn reap(store: &Store, member: &MemberId) -> Result<()> {
    for (queue, ids) in store.orphaned(member).await? {
        for ids in ids.chunks(MAX_REQUEST_JOBS) {
            recover(store, member, &queue, ids).await?;
        }
    }
    // The member is forgotten last, so that if this node dies midway another finds the remaining jobs.
    store.forget(member).await
}

async fn recover(store: &Store, member: &MemberId, queue: &Queue, mut ids: &[JobId]) -> Result<()> {
    while !ids.is_empty() {
        let loaded = store.load(queue, ids).await?;
        ids = &ids[loaded.len()..];
        let held = loaded.into_iter().flatten().filter(|loaded| loaded.holder.as_ref() == Some(member));
        let settlements: Vec<_> = held.map(|loaded| decide::after_crash(loaded, store.now())).collect();
        store.recover(member, queue, &settlements).await?;
    }
    Ok(())
}
