//! Deletes a partition's ended jobs once they are past `keep_finished` or `keep_dead`, and keeps room in its stores.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use thallo_core::job::Queue;
use thallo_core::store::{ExchangeReply, Retention, Store};
use tokio::time::Instant;

use super::Pool;
use super::dispatch::Shard;
use crate::config::PartitionConfig;

/// How often to prune the queues that exchanges have shown to be past a limit.
const BUSY_PERIOD: Duration = Duration::from_secs(1);
/// How often to prune every queue, since jobs grow old and operators cancel them.
const SWEEP_PERIOD: Duration = Duration::from_secs(30);
/// With many queues a sweep comes less often, so that an idle node's cost does not grow with them.
const SWEEP_TIME_PER_QUEUE: Duration = Duration::from_millis(200);

pub(super) struct Pruner {
    main: Arc<Store>,
    own: Option<Arc<Store>>,
    /// What the current round has yet to trim. If a stopping node cuts the round short, its last round goes on here.
    left: VecDeque<(Shard, Queue)>,
    /// The error of the last round, so that an outage is logged once.
    failure: Option<String>,
}

/// Whether the queue that sent `reply` may have jobs that are to be deleted before the next sweep.
pub(super) fn needs_pruning(config: &PartitionConfig, reply: &ExchangeReply) -> bool {
    let is_past = |count: u64, keep: Retention| count > keep.count || count > 0 && keep.age < SWEEP_PERIOD;
    is_past(reply.finished, config.keep_finished.into())
        || config.keep_dead.is_some_and(|it| is_past(reply.dead, it.into()))
}

impl Pruner {
    pub fn new(main: Arc<Store>, own: Option<Arc<Store>>) -> Self {
        Self { main, own, left: VecDeque::new(), failure: None }
    }

    pub async fn run(&mut self, pool: &Pool) {
        let (mut attempts, mut next_sweep) = (0, Instant::now());
        loop {
            let is_sweep = next_sweep <= Instant::now();
            if is_sweep {
                let (queues, (finished, dead)) = (pool.queues(), retention(pool));
                let period = finished.age.min(dead.map_or(SWEEP_PERIOD, |dead| dead.age)).min(SWEEP_PERIOD);
                next_sweep = Instant::now() + period.max(SWEEP_TIME_PER_QUEUE * queues.len() as u32);
                let all = self.shards().flat_map(|(shard, _)| queues.iter().map(move |queue| (shard, queue.clone())));
                pool.to_prune.lock().extend(all);
            }
            if std::mem::replace(&mut attempts, pool.workers.attempts()) != attempts
                || is_sweep
                || !pool.to_prune.lock().is_empty()
            {
                self.prune(pool).await;
            }
            tokio::time::sleep(BUSY_PERIOD).await;
        }
    }

    /// Trims the queues in turns, so that a busy one does not keep the others waiting.
    pub async fn prune(&mut self, pool: &Pool) {
        let ((finished, dead), mut failure) = (retention(pool), None);
        self.left.extend(pool.to_prune.lock().drain());
        while let Some((shard, queue)) = self.left.front() {
            let store = self.own.as_ref().filter(|_| *shard == Shard::Own).unwrap_or(&self.main);
            match store.trim(queue, finished, dead).await {
                Ok(trimmed) if trimmed.has_more => self.left.rotate_left(1),
                trimmed => {
                    failure = failure.or(trimmed.err().map(|error| error.to_string()));
                    self.left.pop_front();
                }
            }
        }
        for (_, store) in self.shards() {
            failure = failure.or(store.keep_room().await.err().map(|error| error.to_string()));
        }
        if let Some(error) = failure.as_ref().filter(|_| failure != self.failure) {
            tracing::warn!(
                partition = &*pool.status().partition,
                "cannot delete finished jobs, so they pile up: {error}"
            );
        }
        self.failure = failure;
    }

    fn shards(&self) -> impl Iterator<Item = (Shard, &Arc<Store>)> {
        std::iter::once((Shard::Main, &self.main)).chain(self.own.as_ref().map(|own| (Shard::Own, own)))
    }
}

/// What the partition keeps of its finished jobs, and of its dead ones.
fn retention(pool: &Pool) -> (Retention, Option<Retention>) {
    let config = &pool.workers.policy().load().config;
    (config.keep_finished.into(), config.keep_dead.map(Into::into))
}
