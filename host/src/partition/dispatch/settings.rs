//! A pool's configuration, with what operators and the election have added to it.

use std::time::Duration;

use thallo_core::cluster::{Controls, Leader};
use thallo_core::job::{PartitionName, Queue, Rate};

use super::Shard;
use crate::cluster::{ClusterView, Handover};
use crate::config::RunOn;
use crate::decide::Policy;

pub(super) struct Settings {
    partition: PartitionName,
    policy: Policy,
    concurrency: usize,
    /// The revision of the operators' controls that has been applied. None makes the pool apply them again.
    applied_revision: Option<u64>,
    /// The sitting leader, if the partition runs only on the leader and this node holds its duty.
    leader_fence: Option<Leader>,
    /// Set while this node waits for the pool's jobs to end, to hand that duty back.
    handover: Option<Handover>,
}

impl Settings {
    pub fn new(partition: PartitionName, policy: Policy) -> Self {
        let concurrency = policy.config.concurrency.get();
        Self { partition, policy, concurrency, applied_revision: None, leader_fence: None, handover: None }
    }

    pub fn partition(&self) -> &PartitionName {
        &self.partition
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn concurrency(&self) -> usize {
        self.concurrency
    }

    pub fn applied_revision(&self) -> Option<u64> {
        self.applied_revision
    }

    pub fn leader_fence(&self) -> Option<&Leader> {
        self.leader_fence.as_ref()
    }

    pub fn runs_on_leader(&self) -> bool {
        self.policy.config.run_on == RunOn::Leader
    }

    /// The current handover, once no job needs the duty: the pool is empty, or a reload lets it run on every node.
    pub fn finished_handover(&self, is_empty: bool) -> Option<Handover> {
        self.handover.filter(|_| is_empty || !(self.runs_on_leader() || self.policy.config.retired))
    }

    pub fn rate_period(&self) -> Option<Duration> {
        self.policy.config.rate.map(Rate::period)
    }

    /// The shards on which the pool consumes each of its queues.
    pub fn shards(&self) -> &'static [Shard] {
        if self.policy.config.store.is_some() { &[Shard::Main, Shard::Own] } else { &[Shard::Main] }
    }

    /// The queues that the pool serves under these controls.
    pub fn queues(&self, controls: &Controls) -> Vec<Queue> {
        let config = &self.policy.config;
        if config.retired {
            Vec::new()
        } else {
            controls.queues_of(&self.partition, &config.queues_or(&self.partition))
        }
    }

    pub fn set_policy(&mut self, policy: Policy) {
        (self.policy, self.applied_revision) = (policy, None);
    }

    pub fn set_controls(&mut self, controls: &Controls) {
        let scaled = controls.partitions.get(&self.partition).and_then(|control| control.concurrency);
        self.concurrency = scaled.unwrap_or(self.policy.config.concurrency.get());
        self.applied_revision = Some(controls.revision);
    }

    pub fn follow_duty(&mut self, view: &ClusterView) {
        let holds_duty = self.runs_on_leader() && view.holds_partition(&self.partition);
        self.leader_fence = view.sitting_leader.as_ref().filter(|_| holds_duty).cloned();
        self.handover = view.handovers.get(&self.partition).copied();
    }
}
