//! What holds up exclusive jobs, as the status shows it.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Admin;
use crate::cluster::{Barrier, BarrierScope, Member, PoolReport, Postponement, RunningJob};
use crate::job::{JobId, NodeName, PartitionName, Queue, State};
use crate::store::ClusterSnapshot;
use crate::time::Timestamp;

/// The most jobs that a barrier is shown to wait for.
const MAX_SHOWN_JOBS: usize = 20;

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct BarrierStatus {
    pub job: JobId,
    pub scope: BarrierScope,
    pub partition: PartitionName,
    pub node: Option<NodeName>,
    pub raised_at: Timestamp,
    /// The nodes that have not drained yet.
    pub waiting_for_nodes: Vec<NodeName>,
    /// The longest-running of the jobs that must end first.
    pub waiting_for: Vec<RunningJob>,
}

/// An exclusive job whose barrier has given way, and has not been raised again yet.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PostponedJob {
    pub job: JobId,
    pub scope: BarrierScope,
    pub partition: PartitionName,
    pub postponed_at: Timestamp,
    /// How many of the partition's barriers in a row have given way.
    pub count: u32,
    /// No barrier is raised for it before then.
    pub next_barrier_at: Timestamp,
    /// The nodes that had not drained.
    pub waiting_for_nodes: Vec<NodeName>,
    /// The longest-running of their jobs.
    pub waiting_for: Vec<RunningJob>,
}

// A store's errors are skipped here, since the status shows a shard that is down in its queue's row.
impl Admin {
    pub(super) async fn barriers(&self, snapshot: &ClusterSnapshot, pools: &[&PoolReport]) -> Vec<BarrierStatus> {
        let mut barriers = Vec::new();
        for barrier in snapshot.barriers() {
            let pending: Vec<_> = snapshot.undrained(barrier).collect();
            barriers.push(BarrierStatus {
                job: barrier.job.clone(),
                scope: barrier.scope,
                partition: barrier.partition.clone(),
                node: snapshot.member(&barrier.holder).map(|member| member.status.name.clone()),
                raised_at: barrier.raised_at,
                waiting_for_nodes: names(&pending),
                waiting_for: self.jobs_in_the_way(barrier, &pending, pools).await,
            });
        }
        barriers
    }

    pub(super) async fn postponed(&self, snapshot: &ClusterSnapshot, pools: &[&PoolReport]) -> Vec<PostponedJob> {
        let (cooldowns, mut jobs) = (&snapshot.cluster.cooldowns, Vec::new());
        for (partition, Postponement { barrier, at, count, held_by }) in &cooldowns.postponed {
            let is_raised_again = snapshot.barriers().any(|standing| standing.partition == *partition);
            if is_raised_again || !self.is_ready(&barrier.job, queues(pools, Some(partition))).await {
                continue;
            }
            let pending: Vec<_> = held_by.iter().filter_map(|id| snapshot.member(id)).collect();
            jobs.push(PostponedJob {
                job: barrier.job.clone(),
                scope: barrier.scope,
                partition: partition.clone(),
                postponed_at: *at,
                count: *count,
                next_barrier_at: cooldowns.partitions.get(partition).copied().unwrap_or(snapshot.now),
                waiting_for_nodes: names(&pending),
                waiting_for: self.jobs_in_the_way(barrier, &pending, pools).await,
            });
        }
        jobs
    }

    /// Whether the job still waits in one of `queues`. An operator may have cancelled it.
    async fn is_ready(&self, id: &JobId, queues: BTreeSet<&Queue>) -> bool {
        for queue in queues {
            let Ok(store) = self.shards.of(queue).await else { continue };
            let loaded = store.load(queue, std::slice::from_ref(id)).await.unwrap_or_default();
            if loaded.iter().flatten().any(|loaded| loaded.job.state == State::Ready) {
                return true;
            }
        }
        false
    }

    /// The longest-running of the jobs that the `pending` members run in the barrier's scope.
    async fn jobs_in_the_way(&self, barrier: &Barrier, pending: &[&Member], pools: &[&PoolReport]) -> Vec<RunningJob> {
        let mut jobs = Vec::new();
        for queue in queues(pools, (barrier.scope == BarrierScope::Partition).then_some(&barrier.partition)) {
            let Ok(store) = self.shards.of(queue).await else { continue };
            let Ok(running) = store.list(queue, State::Running, None).await else { continue };
            for loaded in store.load(queue, &running.ids).await.unwrap_or_default().into_iter().flatten() {
                let holder = pending
                    .iter()
                    .find(|member| loaded.holder.as_ref().is_some_and(|id| id.node() == member.id.node()));
                if let Some(holder) = holder.filter(|_| loaded.job.id != barrier.job) {
                    let (job, node) = (loaded.job, Some(holder.status.name.clone()));
                    jobs.push(RunningJob {
                        id: job.id,
                        task: job.spec.task,
                        queue: queue.clone(),
                        node,
                        started_at: job.at,
                    });
                }
            }
        }
        jobs.sort_by_key(|job| job.started_at);
        jobs.truncate(MAX_SHOWN_JOBS);
        jobs
    }
}

/// The queues that the pools of `partition` serve, or those of every partition.
fn queues<'a>(pools: &[&'a PoolReport], partition: Option<&PartitionName>) -> BTreeSet<&'a Queue> {
    let chosen = pools.iter().filter(|pool| partition.is_none_or(|partition| pool.partition == *partition));
    chosen.flat_map(|pool| &pool.queues).collect()
}

fn names(members: &[&Member]) -> Vec<NodeName> {
    members.iter().map(|member| member.status.name.clone()).collect()
}
