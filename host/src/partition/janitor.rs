//! Deletes a partition's finished jobs once they are past `keep_finished`.

use std::sync::Arc;
use std::time::Duration;

use thallo_queue::store::{Retention, Store};
use tokio::time::Instant;

use super::Pool;

const ROUND: Duration = Duration::from_secs(1);
/// The longest pause while the pool is idle: jobs age, and operators cancel them.
const IDLE_ROUND: Duration = Duration::from_secs(30);

pub(super) struct Janitor {
    pub stores: Vec<Arc<dyn Store>>,
}

impl Janitor {
    pub async fn run(&self, pool: &Pool) {
        let (mut attempts, mut due) = (0, Instant::now());
        loop {
            let now_attempts = pool.workers.load(Duration::MAX).attempts;
            if now_attempts != attempts || due <= Instant::now() {
                (attempts, due) = (now_attempts, Instant::now() + retention(pool).age.min(IDLE_ROUND));
                self.sweep(pool).await;
            }
            tokio::time::sleep(ROUND).await;
        }
    }

    /// Trims in turns, so that one busy queue does not keep the others waiting.
    pub async fn sweep(&self, pool: &Pool) {
        let (queues, keep) = (pool.queues(), retention(pool));
        let mut untidy: Vec<_> =
            self.stores.iter().flat_map(|store| queues.iter().map(move |queue| (store, queue))).collect();
        while !untidy.is_empty() {
            for (store, queue) in std::mem::take(&mut untidy) {
                match store.trim(queue, keep).await {
                    Ok(true) => untidy.push((store, queue)),
                    Ok(false) => {}
                    Err(error) => tracing::debug!(queue = &**queue, "cannot delete finished jobs yet: {error}"),
                }
            }
        }
    }
}

fn retention(pool: &Pool) -> Retention {
    pool.workers.policy().load().config.keep_finished.into()
}
