//! A pool's side of barriers: asking for one, and choosing the exclusive jobs to run under it.
//!
//! `crate::cluster` raises the barriers that pools ask for, and grants each once every node has drained.

use std::time::Duration;

use thallo_core::cluster::{Barrier, BarrierNumber, BarrierScope};
use thallo_core::job::{JobId, PartitionName};
use thallo_core::store::TaskSet;

use super::consumer::{ExclusiveJob, Needs, QueueConsumer};
use super::consumers::Consumers;
use super::{Now, PauseReason};
use crate::cluster::{BarrierRequest, ClusterView};

/// After the first job, more may start under the same barrier for as long as its drain took, within these bounds.
const SHORTEST_WINDOW: Duration = Duration::from_millis(250);
const LONGEST_WINDOW: Duration = Duration::from_secs(2);
/// A pool that cannot claim its job within this time, as when its own shard is down, gives the barrier up.
const TIME_TO_START: Duration = Duration::from_secs(2);
/// An exclusive job whose task this node lacks is left for this long to a node that has it, and is then parked.
/// This is longer than the cooldown between two barriers.
const TIME_FOR_OTHER_NODES: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct PoolBarriers {
    /// The standing barriers that cover this pool.
    covering: Vec<Barrier>,
    /// The one among them that this pool asked for, until it is done with it.
    own: Option<Barrier>,
    /// Set once every node has drained under `own`.
    grant: Option<Grant>,
    /// The pool has no more use for its barriers up to this one.
    done_with: BarrierNumber,
    /// When any node last had a barrier for a job of this partition.
    partition_seen_at: Duration,
}

struct Grant {
    /// A job has been claimed under it.
    used: bool,
    /// No job is claimed under it after this uptime.
    until: Duration,
}

/// What the rest of the pool looks like.
pub(super) struct PoolFacts<'a> {
    pub consumers: &'a Consumers,
    pub tasks: &'a TaskSet,
    pub pause: Option<PauseReason>,
    /// It holds no job, and none can be on its way.
    pub is_empty: bool,
}

impl PoolBarriers {
    /// Takes the cluster's barriers. Says whether one that covered this pool has been lowered.
    pub fn update(&mut self, now: Duration, partition: &PartitionName, view: &ClusterView) -> bool {
        let me = view.confirmed_lease.as_ref().map(|lease| &lease.member);
        let was_lowered = self.covering.iter().any(|barrier| !view.barriers.contains(barrier));
        let covering = view.barriers.iter().filter(|barrier| me.is_some_and(|me| barrier.covers(me, partition)));
        self.covering = covering.cloned().collect();
        if view.barriers.iter().any(|barrier| barrier.partition == *partition) {
            self.partition_seen_at = now;
        }
        let own = self.covering.iter().find(|barrier| Some(&barrier.holder) == me && barrier.partition == *partition);
        let own = own.filter(|barrier| barrier.number > self.done_with).cloned();
        let earlier_grant = self.grant.take().filter(|_| own == self.own);
        if own.as_ref().is_some_and(|barrier| view.granted.contains(&barrier.number)) {
            self.grant = earlier_grant.or(Some(Grant { used: false, until: now + TIME_TO_START }));
        }
        self.own = own;
        was_lowered
    }

    /// The standing barriers that cover this pool.
    pub fn covering(&self) -> &[Barrier] {
        &self.covering
    }

    pub fn is_granted(&self) -> bool {
        self.grant.is_some()
    }

    pub fn done_with(&self) -> BarrierNumber {
        self.done_with
    }

    /// Whether a job that was claimed under the granted barrier, and needs `scope`, may start.
    pub fn lets_run(&self, scope: BarrierScope) -> bool {
        self.grant.as_ref().is_some_and(|grant| grant.used) && self.own.as_ref().is_some_and(|own| suffices(own, scope))
    }

    /// The barrier that the pool wants raised, for the exclusive job that has waited longest.
    pub fn request(&self, pool: &PoolFacts, max_wait: Duration) -> Option<BarrierRequest> {
        let may_ask = pool.pause.is_none() || pool.pause == Some(PauseReason::Barrier) && self.own.is_some();
        let (_, job, scope) = runnable_jobs(pool).next().filter(|_| may_ask)?;
        Some(BarrierRequest { job: job.id.clone(), since: job.since, scope, max_wait })
    }

    /// Gives up the pool's barrier once no job will start under it, and any that did has been settled. A job may be
    /// cancelled or its queue paused while the other nodes drain.
    pub fn give_up_if_useless(&mut self, now: Duration, pool: &PoolFacts) {
        let Some(own) = &self.own else { return };
        let has_job = runnable_jobs(pool).any(|(.., scope)| suffices(own, scope))
            || pool.consumers.all().iter().any(QueueConsumer::may_find_exclusive);
        let is_in_time = self.grant.as_ref().is_none_or(|grant| now < grant.until);
        let is_useful =
            has_job && is_in_time && matches!(pool.pause, Some(PauseReason::Barrier | PauseReason::Suspended));
        let may_be_running = self.grant.as_ref().is_some_and(|grant| grant.used) && !pool.is_empty;
        if !is_useful && !may_be_running {
            (self.done_with, self.own, self.grant) = (own.number, None, None);
        }
    }

    /// The exclusive job to claim now, with the index of its consumer.
    pub fn next_claim(&mut self, now: Now, pool: &PoolFacts) -> Option<(usize, JobId)> {
        match (&self.own, &mut self.grant, pool.pause) {
            (Some(own), Some(grant), Some(PauseReason::Barrier)) if pool.is_empty => {
                let (index, job, _) = runnable_jobs(pool).find(|(.., scope)| suffices(own, *scope))?;
                if !pool.consumers[index].can_exchange(now.uptime) {
                    return None;
                }
                if !grant.used {
                    let window = (now.store - own.raised_at).clamp(SHORTEST_WINDOW, LONGEST_WINDOW);
                    *grant = Grant { used: true, until: now.uptime + window };
                }
                Some((index, job.id.clone()))
            }
            (.., None) => self.job_that_will_not_run(now.uptime, pool),
            _ => None,
        }
    }

    /// An exclusive job that needs no barrier after all, because it is claimed only to be parked or to die.
    fn job_that_will_not_run(&self, now: Duration, pool: &PoolFacts) -> Option<(usize, JobId)> {
        let mut jobs = first_exclusive_jobs(pool).filter(|(index, _)| pool.consumers[*index].can_exchange(now));
        let (index, job) = jobs.find(|(_, job)| match &job.needs {
            None => false,
            Some(Needs::Disposal) => true,
            Some(Needs::Barrier(_, task)) => {
                now >= job.since.max(self.partition_seen_at) + TIME_FOR_OTHER_NODES && !pool.tasks.contains(task)
            }
        })?;
        Some((index, job.id.clone()))
    }
}

/// Whether a job that needs `scope` may run under `barrier`.
fn suffices(barrier: &Barrier, scope: BarrierScope) -> bool {
    barrier.scope == BarrierScope::Cluster || barrier.scope == scope
}

/// Each open queue's first exclusive job, with the index of its consumer.
fn first_exclusive_jobs<'a>(pool: &PoolFacts<'a>) -> impl Iterator<Item = (usize, &'a ExclusiveJob)> + use<'a> {
    let consumers = pool.consumers;
    consumers.active_indexes().filter_map(move |index| Some((index, consumers[index].first_exclusive()?)))
}

/// Those of them that this node can run, each with the scope that it needs. The one that has waited longest is first.
fn runnable_jobs<'a>(pool: &PoolFacts<'a>) -> impl Iterator<Item = (usize, &'a ExclusiveJob, BarrierScope)> + use<'a> {
    let (mut jobs, tasks) = (Vec::from_iter(first_exclusive_jobs(pool)), pool.tasks);
    jobs.sort_by_key(|(_, job)| job.since);
    jobs.into_iter().filter_map(move |(index, job)| match &job.needs {
        Some(Needs::Barrier(scope, task)) if tasks.contains(task) => Some((index, job, *scope)),
        _ => None,
    })
}
