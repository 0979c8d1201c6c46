//! Carries what waits in a shard's outbox to the shards that it is for. Every node does, and each letter counts once.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use thallo_queue::client::Client;
use thallo_queue::store::{Address, Result, Signal, Store};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

/// How often to look when no signal comes.
const POLL: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(500);

pub(super) async fn run(client: Client, from: Arc<dyn Store>, stop: CancellationToken) {
    stop.run_until_cancelled(serve(client, from)).await;
}

async fn serve(client: Client, from: Arc<dyn Store>) {
    // One carrier for each address, so that a shard which is down holds up no other.
    let (mut served, mut carriers) = (HashSet::new(), JoinSet::new());
    loop {
        let mut signals = from.signals();
        let addresses = from.addresses().await;
        for address in addresses.iter().flatten().filter(|address| served.insert((*address).clone())) {
            carriers.spawn(carry(client.clone(), from.clone(), address.clone()));
        }
        tokio::select! {
            Some(Ok(address)) = carriers.join_next() => drop(served.take(&address)),
            () = Signal::wait(&mut signals, Signal::Post, if addresses.is_ok() { POLL } else { PAUSE }) => {}
        }
    }
}

/// Works until nothing waits for `to`.
async fn carry(client: Client, from: Arc<dyn Store>, to: Address) -> Address {
    let mut told = false;
    loop {
        match carry_parcel(&client, &from, &to).await {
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
async fn carry_parcel(client: &Client, from: &Arc<dyn Store>, to: &Address) -> Result<bool> {
    let parcel = from.outgoing(to).await?;
    if parcel.is_empty() {
        return Ok(false);
    }
    let target = client.shard(to.0.as_ref()).await?;
    target.deliver(&parcel).await?;
    // A `then` job may lie where its queue used to be: beside its parent, or on the main shard.
    let releases = parcel.releases();
    for former in [from, client.store()] {
        if !releases.is_empty() && !Arc::ptr_eq(former, &target) {
            former.deliver(&releases).await?;
        }
    }
    from.discard(&parcel).await?;
    Ok(true)
}
