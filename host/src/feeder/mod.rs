//! Moves messages from a partition's source into its store.
//!
//! Each queue has one feeder in the cluster, which keeps the order. A message is acknowledged only
//! after the store has its job, and the store's mark on that job's id absorbs a second delivery.

mod holds;
mod intake;
mod message;
mod seat;
mod session;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use thallo_core::admin::Admin;
use thallo_core::cluster::SourceReport;
use thallo_core::job::{PartitionName, Queue};
use thallo_core::source::SourceConfig;
use thallo_core::time::Timestamp;

use self::seat::Seat;
use crate::cluster::ClusterView;
use crate::config::PartitionConfig;
use crate::partition::{OwnShard, Phase, Wiring};

/// How long a feeder waits for a message before it looks at anything else.
pub const PACE: Duration = Duration::from_millis(500);
/// The same on a node that exits once it is idle.
pub const BRISK_PACE: Duration = Duration::from_millis(50);

/// The feeders of one partition's queues on this node.
pub struct Feeders {
    partition: PartitionName,
    config: PartitionConfig,
    source: SourceConfig,
    wiring: Wiring,
    /// Where the partition's jobs are kept.
    shard: OwnShard,
    admin: Admin,
    pace: Duration,
    /// Of the queues whose seat this node has.
    reports: Mutex<BTreeMap<Queue, SourceReport>>,
}

impl Feeders {
    /// None if the partition has no source.
    pub fn new(
        name: &PartitionName,
        config: &PartitionConfig,
        wiring: &Wiring,
        own: Option<OwnShard>,
        admin: Admin,
        pace: Duration,
    ) -> Option<Arc<Self>> {
        Some(Arc::new(Self {
            source: config.source.clone()?,
            partition: name.clone(),
            config: config.clone(),
            wiring: wiring.clone(),
            shard: own.unwrap_or_else(|| OwnShard { store: wiring.main.clone(), view: wiring.view.clone() }),
            reports: Mutex::default(),
            admin,
            pace,
        }))
    }

    /// Feeds until the node stops, and every seat is given up.
    pub async fn run(self: Arc<Self>) {
        let (mut view, mut phase) = (self.wiring.view.clone(), self.wiring.phase.clone());
        let (mut known, mut seats) = (BTreeSet::new(), FuturesUnordered::new());
        while *phase.borrow() == Phase::Running {
            let queues = self.queues(&view.borrow_and_update());
            for queue in queues.into_iter().filter(|queue| known.insert(queue.clone())) {
                seats.push(Seat::new(&self, queue).run());
            }
            tokio::select! {
                Ok(()) = view.changed() => {}
                Ok(()) = phase.changed() => {}
                Some(()) = seats.next() => {}
                else => break,
            }
        }
        seats.count().await;
    }

    pub fn reports(&self) -> Vec<SourceReport> {
        self.reports.lock().values().cloned().collect()
    }

    /// Waits until each queue's feeder, on whichever node, has found nothing more that it could take.
    pub async fn run_dry(&self) {
        let mut asked = self.wiring.main.now();
        while !self.are_dry_since(asked).await {
            tokio::time::sleep(self.pace).await;
            // The store's clock may step back meanwhile.
            asked = asked.min(self.wiring.main.now());
        }
    }

    async fn are_dry_since(&self, asked: Timestamp) -> bool {
        let view = self.wiring.view.borrow().clone();
        let mut queues = self.queues(&view);
        queues.retain(|queue| !view.drained && !view.controls.paused_queues.contains(queue));
        let mut reports = self.reports();
        if reports.len() < queues.len() {
            let others = self.wiring.main.reports().await.unwrap_or_default();
            reports.extend(others.into_iter().flat_map(|(_, report)| report.sources));
        }
        queues.iter().all(|queue| reports.iter().any(|report| report.queue == *queue && report.dry_at > Some(asked)))
    }

    fn queues(&self, view: &ClusterView) -> Vec<Queue> {
        view.controls.queues_of(&self.partition, &self.config.queues_or(&self.partition))
    }
}
