//! Runs a feeder for each queue of a partition.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use thallo_core::admin::Admin;
use thallo_core::cluster::SourceReport;
use thallo_core::job::PartitionName;
use thallo_core::time::Timestamp;

use super::context::FeederContext;
use super::queue_feeder::QueueFeeder;
use crate::config::PartitionConfig;
use crate::partition::{OwnShard, Phase, Wiring};

/// How long a feeder waits for a message before it turns to its other work.
pub const POLL_PERIOD: Duration = Duration::from_millis(500);
/// The poll period under `--until-idle`. It is shorter, so that the node soon notices that its sources are empty.
pub const UNTIL_IDLE_POLL_PERIOD: Duration = Duration::from_millis(50);

/// The feeders of one partition's queues on this node.
pub struct Feeders {
    context: FeederContext,
}

impl Feeders {
    /// Gives None if the partition has no source.
    pub fn new(
        name: &PartitionName,
        config: &PartitionConfig,
        wiring: &Wiring,
        own: Option<OwnShard>,
        admin: Admin,
        poll_period: Duration,
    ) -> Option<Arc<Self>> {
        let context = FeederContext {
            source: config.source.clone()?,
            partition: name.clone(),
            config: config.clone(),
            wiring: wiring.clone(),
            shard: own.unwrap_or_else(|| OwnShard { store: wiring.main.clone(), view: wiring.view.clone() }),
            reports: Mutex::default(),
            admin,
            poll_period,
        };
        Some(Arc::new(Self { context }))
    }

    /// Feeds until the node stops, and then waits for each feeder to release its lock.
    pub async fn run(self: Arc<Self>) {
        let context = &self.context;
        let (mut view, mut phase) = (context.wiring.view.clone(), context.wiring.phase.clone());
        let (mut known, mut running) = (BTreeSet::new(), FuturesUnordered::new());
        while *phase.borrow() == Phase::Running {
            let queues = context.queues(&view.borrow_and_update());
            for queue in queues.into_iter().filter(|queue| known.insert(queue.clone())) {
                running.push(QueueFeeder::new(context, queue).run());
            }
            tokio::select! {
                Ok(()) = view.changed() => {}
                Ok(()) = phase.changed() => {}
                Some(()) = running.next() => {}
                else => break,
            }
        }
        running.count().await;
    }

    pub fn reports(&self) -> Vec<SourceReport> {
        self.context.reports.lock().values().cloned().collect()
    }

    /// Waits until each queue's feeder, on whichever node, has found nothing more that it could take.
    pub async fn wait_until_idle(&self) {
        let store = &self.context.wiring.main;
        let mut asked = store.now();
        while !self.were_idle_after(asked).await {
            tokio::time::sleep(self.context.poll_period).await;
            // The store's clock may step back meanwhile.
            asked = asked.min(store.now());
        }
    }

    async fn were_idle_after(&self, asked: Timestamp) -> bool {
        let view = self.context.wiring.view.borrow().clone();
        let mut queues = self.context.queues(&view);
        queues.retain(|queue| !view.drained && !view.controls.paused_queues.contains(queue));
        let mut reports = self.reports();
        if reports.len() < queues.len() {
            // After an error the answer is no, and the caller asks again. The heartbeat logs an outage of the store.
            let others = self.context.wiring.main.reports().await.unwrap_or_default();
            reports.extend(others.into_iter().flat_map(|(_, report)| report.sources));
        }
        queues.iter().all(|queue| reports.iter().any(|report| report.queue == *queue && report.dry_at > Some(asked)))
    }
}
