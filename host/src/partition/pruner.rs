//! Deletes a partition's finished jobs once they are past `keep_finished`.

use std::sync::Arc;
use std::time::Duration;

use thallo_core::store::Store;
use tokio::time::Instant;

use super::Pool;

/// How often to prune while jobs are finishing.
const BUSY_PERIOD: Duration = Duration::from_secs(1);
/// An idle pool prunes too, since jobs grow old and operators cancel them.
const IDLE_PERIOD: Duration = Duration::from_secs(30);

pub(super) struct Pruner {
    stores: Vec<Arc<Store>>,
    /// The error of the last round, so that an outage is logged once.
    failure: Option<String>,
}

impl Pruner {
    pub fn new(stores: Vec<Arc<Store>>) -> Self {
        Self { stores, failure: None }
    }

    pub async fn run(&mut self, pool: &Pool) {
        let (mut attempts, mut due) = (0, Instant::now());
        loop {
            if pool.workers.attempts() != attempts || due <= Instant::now() {
                (attempts, due) = (pool.workers.attempts(), Instant::now() + pool.retention().age.min(IDLE_PERIOD));
                self.prune(pool).await;
            }
            tokio::time::sleep(BUSY_PERIOD).await;
        }
    }

    /// Trims the queues in turns, so that a busy one does not keep the others waiting.
    pub async fn prune(&mut self, pool: &Pool) {
        let (queues, keep, mut failure) = (pool.queues(), pool.retention(), None);
        let mut left: Vec<_> =
            self.stores.iter().flat_map(|store| queues.iter().map(move |queue| (store, queue))).collect();
        while !left.is_empty() {
            for (store, queue) in std::mem::take(&mut left) {
                match store.trim(queue, keep).await {
                    Ok(true) => left.push((store, queue)),
                    Ok(false) => {}
                    Err(error) => _ = failure.get_or_insert((queue, error.to_string())),
                }
            }
        }
        if let Some((queue, error)) = failure.as_ref().filter(|(_, error)| Some(error) != self.failure.as_ref()) {
            tracing::warn!(queue = &***queue, "cannot delete finished jobs, so they pile up: {error}");
        }
        self.failure = failure.map(|(_, error)| error);
    }
}
