//! Delivers the messages in a shard's outbox to the shards that they are addressed to. Every node does this, which is
//! safe because a shard applies each message only once.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use thallo_core::Error;
use thallo_core::shards::Shards;
use thallo_core::store::{Notification, ShardAddress, Store};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

/// How often to check the outbox when no notification comes.
const POLL_PERIOD: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_millis(500);

pub(super) async fn run(shards: Arc<Shards>, from: Arc<Store>, stop: CancellationToken) {
    stop.run_until_cancelled(watch_outbox(shards, from)).await;
}

async fn watch_outbox(shards: Arc<Shards>, from: Arc<Store>) {
    // Each address gets a task of its own, so that a shard which is down holds up no other.
    let (mut in_progress, mut deliveries) = (HashSet::new(), JoinSet::new());
    let mut has_warned = false;
    loop {
        let mut notifications = from.notifications();
        let addresses = from.outbox_addresses().await;
        match &addresses {
            Ok(_) => has_warned = false,
            // The shard's heartbeat logs an outage.
            Err(Error::Unavailable(_)) => {}
            Err(error) => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!("cannot list the outbox's messages: {error}");
                }
            }
        }
        let timeout = if addresses.is_ok() { POLL_PERIOD } else { RETRY_DELAY };
        for address in addresses.iter().flatten().filter(|address| in_progress.insert((*address).clone())) {
            deliveries.spawn(deliver_all(shards.clone(), from.clone(), address.clone()));
        }
        tokio::select! {
            Some(Ok(address)) = deliveries.join_next() => drop(in_progress.take(&address)),
            () = Notification::wait(&mut notifications, Notification::Outbox, timeout) => {}
        }
    }
}

/// Delivers batches until the outbox has no more for `to`, and tries again after each error. Gives the address back.
async fn deliver_all(shards: Arc<Shards>, from: Arc<Store>, to: ShardAddress) -> ShardAddress {
    let mut has_warned = false;
    loop {
        match shards.relay_batch(&from, &to).await {
            Ok(false) => return to,
            Ok(true) => has_warned = false,
            Err(error) => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!(queue = to.0.as_deref(), "follow-ups wait in the outbox: {error}");
                }
                tokio::time::sleep(RETRY_DELAY).await;
            }
        }
    }
}
