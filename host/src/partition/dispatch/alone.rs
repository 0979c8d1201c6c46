//! A pool's side of barriers: asking for one, and running jobs under it.

use std::time::Duration;

use thallo_queue::cluster::{Barrier, Reach};
use thallo_queue::job::JobId;

use super::{Crew, Dispatcher, Hold, Now};
use crate::cluster::{Standing, Want};
use crate::partition::line::{Head, Line, Needs};

/// Further jobs start under the same barrier for as long as its drain took, within these bounds.
const SHORTEST_SLICE: Duration = Duration::from_millis(250);
const LONGEST_SLICE: Duration = Duration::from_secs(2);
/// A pool that cannot start its job this soon, as when its own shard is down, lets the others go on.
const TIME_TO_START: Duration = Duration::from_secs(2);
/// How long a job whose task this node lacks is left for a node that has it, before it is parked.
/// It outlasts the rest between two barriers.
const COURTESY: Duration = Duration::from_secs(3);

/// A barrier under which every node has drained for this pool.
pub(super) struct Grant {
    pub barrier: Barrier,
    /// A job has been claimed under it.
    pub used: bool,
    /// No job is claimed under it after this.
    until: Duration,
}

/// Whether a job that needs `needed` may run under `barrier`.
pub(super) fn suffices(barrier: &Barrier, needed: Reach) -> bool {
    barrier.reach == Reach::Cluster || barrier.reach == needed
}

impl<C: Crew> Dispatcher<C> {
    /// Says whether any barrier covers this pool.
    pub(super) fn follow_barriers(&mut self, now: Now, standing: &Standing) -> bool {
        let me = standing.tenure.as_ref().map(|tenure| &tenure.member);
        let covering =
            standing.barriers.iter().filter(|barrier| me.is_some_and(|me| barrier.covers(me, &self.partition)));
        if !covering.clone().eq(&self.barriers) {
            let lowered = self.barriers.iter().any(|barrier| !standing.barriers.contains(barrier));
            self.barriers = covering.cloned().collect();
            for line in self.lines.iter_mut().filter(|_| lowered) {
                // It may have run under that barrier. If not, it keeps its turn.
                line.head.iter_mut().for_each(|head| head.needs = None);
                line.wake();
            }
        }
        if standing.barriers.iter().any(|barrier| barrier.partition == self.partition) {
            self.barred_at = now.uptime;
        }
        let granted = self.own_barrier().filter(|barrier| standing.granted.contains(&barrier.number));
        if self.grant.as_ref().map(|grant| &grant.barrier) != granted {
            let until = now.uptime + TIME_TO_START;
            self.grant = granted.map(|barrier| Grant { barrier: barrier.clone(), used: false, until });
        }
        !self.barriers.is_empty()
    }

    pub(super) fn want(&self) -> Option<Want> {
        let may_raise = self.hold.is_none() || self.hold == Some(Hold::Barrier) && self.own_barrier().is_some();
        let (_, head, reach) = self.runnable_heads().next().filter(|_| may_raise)?;
        Some(Want { job: head.id.clone(), since: head.since, reach, patience: self.policy.config.exclusive_wait.0 })
    }

    /// A job that is gone or paused holds no barrier, and neither does a pool that may not run it.
    pub(super) fn give_up_unused_barrier(&mut self, now: Now) {
        let Some(barrier) = self.own_barrier() else { return };
        let used = self.grant.as_ref().is_some_and(|grant| grant.used);
        let looking = |line: &Line| {
            line.is_open()
                && (line.stale || line.asked.is_some() || line.head.as_ref().is_some_and(|head| head.needs.is_none()))
        };
        let has_job =
            self.runnable_heads().any(|(.., reach)| suffices(barrier, reach)) || self.lines.iter().any(looking);
        let in_time = self.grant.as_ref().is_none_or(|grant| now.uptime < grant.until);
        let useful = has_job && in_time && matches!(self.hold, Some(Hold::Barrier | Hold::Suspended));
        if !useful && (!used || self.is_empty()) {
            (self.done_with, self.grant) = (barrier.number, None);
        }
    }

    /// The job to claim from the lane of those that run alone, with its line.
    pub(super) fn next_alone(&mut self, now: Now) -> Option<(usize, JobId)> {
        let is_free = |line: &Line| line.asked.is_none() && !line.ledger.is_in_doubt() && line.retry_at <= now.uptime;
        if let (Some(Grant { barrier, .. }), Some(Hold::Barrier), true) = (&self.grant, self.hold, self.is_empty()) {
            let (index, head, _) = self.runnable_heads().find(|(.., reach)| suffices(barrier, *reach))?;
            let next = is_free(&self.lines[index]).then(|| (index, head.id.clone()))?;
            if let Some(grant) = self.grant.as_mut().filter(|grant| !grant.used) {
                let slice = (now.store - grant.barrier.raised_at).clamp(SHORTEST_SLICE, LONGEST_SLICE);
                (grant.used, grant.until) = (true, now.uptime + slice);
            }
            return Some(next);
        }
        let lines =
            self.lines.iter().enumerate().filter(|(_, line)| self.hold.is_none() && line.is_open() && is_free(line));
        lines.filter_map(|(index, line)| Some((index, line.head.as_ref()?))).find_map(|(index, head)| {
            let will_not_run = match head.needs.as_ref()? {
                Needs::Disposal => true,
                Needs::Barrier(_, task) => {
                    now.uptime >= head.since.max(self.barred_at) + COURTESY && !self.crew.tasks().contains(task)
                }
            };
            will_not_run.then(|| (index, head.id.clone()))
        })
    }

    /// The barrier that this pool raised and is not done with.
    fn own_barrier(&self) -> Option<&Barrier> {
        let me = &self.tenure.as_ref()?.member;
        let own = |barrier: &&Barrier| barrier.holder == *me && barrier.partition == self.partition;
        self.barriers.iter().find(own).filter(|barrier| barrier.number > self.done_with)
    }

    /// The lines whose first exclusive job this node can run, the one that has waited longest first.
    fn runnable_heads(&self) -> impl Iterator<Item = (usize, &Head, Reach)> {
        let heads = self.lines.iter().enumerate().filter(|(_, line)| line.is_open());
        let mut heads: Vec<_> = heads.filter_map(|(index, line)| Some((index, line.head.as_ref()?))).collect();
        heads.sort_by_key(|(_, head)| head.since);
        heads.into_iter().filter_map(|(index, head)| match &head.needs {
            Some(Needs::Barrier(reach, task)) if self.crew.tasks().contains(task) => Some((index, head, *reach)),
            _ => None,
        })
    }
}
