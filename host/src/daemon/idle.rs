//! `--until-idle`: notices when nothing is running, claimable or waiting for a retry, and the
//! sources have nothing more.

use std::time::Duration;

use futures_util::future::join_all;
use thallo_core::Result;
use thallo_core::job::{Counts, State};

use super::partitions::Partitions;
use super::shards::NodeShards;
use crate::partition::Pool;

const POLL_PERIOD: Duration = Duration::from_millis(50);

/// Waits until two rounds in a row find nothing to do, and find the same counts.
///
/// Ready jobs may be stuck behind a parked or halted one, so only a pool's claim can tell whether any is claimable.
/// Equal counts in both rounds show that no other node moved a job meanwhile. A store that does not answer counts as
/// busy, and its heartbeat logs the outage.
pub(super) async fn wait(shards: &NodeShards, partitions: &Partitions) {
    let mut before = None;
    loop {
        // A `None` stands for work that is left. An outbox message that is written after this check is not missed,
        // since the counts then change before the next round ends.
        let mut counts = if are_outboxes_empty(shards).await { Vec::new() } else { vec![None] };
        for pool in &partitions.pools() {
            let could_claim = pool.idle().await;
            let count = count_jobs(shards, pool).await.ok();
            counts.push(count.filter(|count| {
                count[State::Running] + count[State::Retrying] == 0 && (could_claim || count[State::Ready] == 0)
            }));
        }
        let counts: Option<Vec<Counts>> = counts.into_iter().collect();
        if counts.is_none() {
            tokio::time::sleep(POLL_PERIOD).await;
        } else if counts == before {
            return;
        } else {
            join_all(partitions.feeders().iter().map(|feeders| feeders.wait_until_idle())).await;
        }
        before = counts;
    }
}

async fn are_outboxes_empty(shards: &NodeShards) -> bool {
    let requests = shards.all().map(|store| store.outbox_addresses());
    futures_util::future::try_join_all(requests).await.is_ok_and(|addresses| addresses.iter().all(Vec::is_empty))
}

/// Counts the jobs of the pool's queues, on the main shard and on the partition's own.
async fn count_jobs(shards: &NodeShards, pool: &Pool) -> Result<Counts> {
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
