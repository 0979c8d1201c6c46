//! `--until-idle`: notices when nothing is running, claimable or waiting for a retry, and the
//! sources have nothing more.

use std::time::Duration;

use futures_util::future::join_all;
use thallo_core::Result;
use thallo_core::job::{Counts, State};

use super::partitions::Partitions;
use super::shards::NodeShards;
use crate::partition::Pool;

const PAUSE: Duration = Duration::from_millis(50);

/// Ready jobs may be stuck behind a parked or halted one, so only a pool's claim can tell whether
/// any is claimable. Equal counts before and after show that no other node moved one meanwhile.
pub(super) async fn wait(shards: &NodeShards, partitions: &Partitions) {
    let mut before = None;
    loop {
        // A letter that is posted after this changes the counts before the next round's end.
        let mut counts = if has_no_letters(shards).await { Vec::new() } else { vec![None] };
        for pool in &partitions.pools() {
            let could_claim = pool.idle().await;
            let count = count(shards, pool).await.ok();
            counts.push(count.filter(|count| {
                count[State::Running] + count[State::Retrying] == 0 && (could_claim || count[State::Ready] == 0)
            }));
        }
        let counts: Option<Vec<Counts>> = counts.into_iter().collect();
        if counts.is_none() {
            tokio::time::sleep(PAUSE).await;
        } else if counts == before {
            return;
        } else {
            join_all(partitions.feeders().iter().map(|feeders| feeders.wait_until_idle())).await;
        }
        before = counts;
    }
}

async fn has_no_letters(shards: &NodeShards) -> bool {
    let looks = shards.all().map(|store| store.outbox_addresses());
    futures_util::future::try_join_all(looks)
        .await
        .is_ok_and(|outbox_addresses| outbox_addresses.iter().all(Vec::is_empty))
}

async fn count(shards: &NodeShards, pool: &Pool) -> Result<Counts> {
    let (queues, mut sum) = (pool.queues(), Counts::default());
    for store in std::iter::once(shards.main()).chain(shards.of(&pool.status().partition)) {
        store
            .counts()
            .await?
            .into_iter()
            .filter(|(queue, _)| queues.contains(queue))
            .for_each(|(_, counts)| sum += counts);
    }
    Ok(sum)
}
