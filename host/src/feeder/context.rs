//! What the feeders of one partition share.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use thallo_core::admin::Admin;
use thallo_core::cluster::SourceReport;
use thallo_core::job::{PartitionName, Queue};
use thallo_core::source::SourceConfig;

use crate::cluster::ClusterView;
use crate::config::PartitionConfig;
use crate::partition::{OwnShard, Wiring};

pub(super) struct FeederContext {
    pub partition: PartitionName,
    pub config: PartitionConfig,
    pub source: SourceConfig,
    pub wiring: Wiring,
    /// Where the partition's jobs are kept.
    pub shard: OwnShard,
    pub admin: Admin,
    pub poll_period: Duration,
    /// One report for each queue whose source lock this node holds.
    pub reports: Mutex<BTreeMap<Queue, SourceReport>>,
}

impl FeederContext {
    /// The partition's queues, with the changes that operators have made to the configured ones.
    pub fn queues(&self, view: &ClusterView) -> Vec<Queue> {
        view.controls.queues_of(&self.partition, &self.config.queues_or(&self.partition))
    }
}
