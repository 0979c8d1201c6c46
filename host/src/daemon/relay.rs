//! Carries what waits in a shard's outbox to the shards that it is for. Every node does, and each letter counts once.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use thallo_core::Result;
use thallo_core::shards::Shards;
use thallo_core::store::{Notification, ShardAddress, Store};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

/// How often to look when no signal comes.
const POLL: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(500);

pub(super) async fn run(shards: Arc<Shards>, from: Arc<Store>, stop: CancellationToken) {
    stop.run_until_cancelled(serve(shards, from)).await;
}

async fn serve(shards: Arc<Shards>, from: Arc<Store>) {
    // One carrier for each address, so that a shard which is down holds up no other.
    let (mut served, mut carriers) = (HashSet::new(), JoinSet::new());
    loop {
        let mut notifications = from.notifications();
        let outbox_addresses = from.outbox_addresses().await;
        for address in outbox_addresses.iter().flatten().filter(|address| served.insert((*address).clone())) {
            carriers.spawn(carry(shards.clone(), from.clone(), address.clone()));
        }
        tokio::select! {
            Some(Ok(address)) = carriers.join_next() => drop(served.take(&address)),
            () = Notification::wait(&mut notifications, Notification::Outbox, if outbox_addresses.is_ok() { POLL } else { PAUSE }) => {}
        }
    }
}

/// Works until nothing waits for `to`.
async fn carry(shards: Arc<Shards>, from: Arc<Store>, to: ShardAddress) -> ShardAddress {
    let mut told = false;
    loop {
        match carry_batch(&shards, &from, &to).await {
            Ok(false) => return to,
            Ok(true) => told = false,
            Err(error) => {
                if !std::mem::replace(&mut told, true) {
                    tracing::warn!(queue = to.0.as_deref(), "follow-ups wait in the outbox: {error}");
                }
                tokio::time::sleep(PAUSE).await;
            }
        }
    }
}

/// Says whether there was one.
async fn carry_batch(shards: &Arc<Shards>, from: &Arc<Store>, to: &ShardAddress) -> Result<bool> {
    let batch = from.read_outbox(to).await?;
    if batch.is_empty() {
        return Ok(false);
    }
    let target = shards.of_or_main(to.0.as_ref()).await?;
    target.deliver(&batch).await?;
    // A `then` job may lie where its queue used to be: beside its parent, or on the main shard.
    let releases = batch.releases();
    for former in [from, &shards.main] {
        if !releases.is_empty() && !Arc::ptr_eq(former, &target) {
            former.deliver(&releases).await?;
        }
    }
    from.discard(&batch).await?;
    Ok(true)
}
