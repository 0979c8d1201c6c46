//! `--until-idle`: notices when nothing is running, claimable, or waiting for a retry or for its tenant's rate, and
//! the sources have nothing more.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use thallo_core::Result;
use thallo_core::job::{Counts, Queue, State};
use thallo_core::store::{Store, TenantPage};

use super::partitions::Partitions;
use super::shards::NodeShards;
use crate::partition::Pool;

const POLL_PERIOD: Duration = Duration::from_millis(50);

type QueueCounts = BTreeMap<Queue, Counts>;

/// Waits until two rounds in a row find nothing to do, and find the same counts.
///
/// Ready jobs may be stuck behind a parked or halted one, so only a pool's claim can tell whether any is claimable.
/// Equal counts in both rounds show that no other node moved a job meanwhile. A store that does not answer counts as
/// busy, and its heartbeat logs the outage.
pub(super) async fn wait(shards: &NodeShards, partitions: &Partitions) {
    let mut before: Option<Vec<QueueCounts>> = None;
    loop {
        // A `None` stands for work that is left. An outbox message that is written after this check is not missed,
        // since the counts then change before the next round ends.
        let is_all_delivered = are_intakes_empty(shards).await && are_outboxes_empty(shards).await;
        let mut counts = if is_all_delivered { Vec::new() } else { vec![None] };
        for (number, pool) in partitions.pools().iter().enumerate() {
            let last_counts = before.iter().filter_map(|before| before.get(number)).flatten();
            let with_jobs = last_counts.filter(|(_, counts)| counts.unfinished() > 0).map(|(queue, _)| queue.clone());
            let could_claim = pool.idle(with_jobs.collect()).await;
            let is_idle = |count: &Counts| {
                count[State::Running] + count[State::Retrying] == 0 && (could_claim || count[State::Ready] == 0)
            };
            let idle = count_jobs(shards, pool).await.ok().filter(|queues| queues.values().all(is_idle));
            let is_waiting = match &idle {
                Some(queues) => any_tenant_will_go_on(shards, pool, queues).await.unwrap_or(true),
                None => false,
            };
            counts.push(idle.filter(|_| !is_waiting));
        }
        let counts: Option<Vec<QueueCounts>> = counts.into_iter().collect();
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

async fn are_intakes_empty(shards: &NodeShards) -> bool {
    let requests = shards.all().map(|store| shards.router.take_in(store));
    futures_util::future::try_join_all(requests).await.is_ok_and(|all| all.iter().all(|taken| taken.rows == 0))
}

async fn are_outboxes_empty(shards: &NodeShards) -> bool {
    let requests = shards.all().map(|store| store.outbox_addresses());
    futures_util::future::try_join_all(requests).await.is_ok_and(|addresses| addresses.iter().all(Vec::is_empty))
}

/// Counts the jobs of the pool's queues, on the main shard and on the partition's own.
async fn count_jobs(shards: &NodeShards, pool: &Pool) -> Result<QueueCounts> {
    let mut sums: QueueCounts = pool.queues().iter().map(|queue| (queue.clone(), Counts::default())).collect();
    for store in std::iter::once(shards.main()).chain(shards.of(&pool.status().partition)) {
        for (queue, counts) in store.counts().await? {
            sums.entry(queue).and_modify(|sum| *sum += counts);
        }
    }
    Ok(sums)
}

/// Whether a tenant of the pool's `queues` has ready jobs that only its rate or a throttle holds.
async fn any_tenant_will_go_on(shards: &NodeShards, pool: &Pool, queues: &QueueCounts) -> Result<bool> {
    let store = shards.of(&pool.status().partition).unwrap_or(shards.main());
    for (queue, _) in queues.iter().filter(|(_, counts)| counts[State::Ready] > 0) {
        if has_unpaused_held_tenant(store, queue).await?
            && !shards.main().snapshot().await?.cluster.controls.paused_queues.contains(queue)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn has_unpaused_held_tenant(store: &Store, queue: &Queue) -> Result<bool> {
    let (mut has_more, mut cursor) = (store.tenant_totals(queue).await?.held > 0, None);
    while has_more {
        let TenantPage { tenants, next } = store.list_tenants(queue, cursor).await?;
        if tenants.iter().any(|tenant| tenant.counts.in_line > 0 && tenant.controls.paused_until <= store.now()) {
            return Ok(true);
        }
        (has_more, cursor) = (next.is_some(), next);
    }
    Ok(false)
}
