//! Brings a pool in line with its leases, the board and the node's phase.

use std::time::Duration;

use thallo_queue::cluster::Controls;

use super::{Assignment, Crew, Dispatcher, Hold, Now, Orders, Phase, Ticket};
use crate::config::RunOn;
use crate::partition::decide::{self, Policy};
use crate::partition::line::{Line, Shard};

/// A job that was claimed ahead and has not started by then goes back, for other nodes to take.
pub(super) const HOARDED: Duration = Duration::from_millis(100);

impl<C: Crew> Dispatcher<C> {
    pub(super) fn obey(&mut self, now: Now, orders: &Orders<'_>) {
        let standing = orders.standing;
        if standing.tenure.is_some() && self.obeys != Some(standing.controls.revision) {
            self.apply(&standing.controls);
        }
        let confirmed = self.follow_leases(now, orders);
        let barred = self.follow_barriers(now, standing);
        self.leader = standing.leader.clone().filter(|_| self.policy.config.run_on == RunOn::Leader);
        let hold = match () {
            () if orders.phase != Phase::Running => Some(Hold::Stopping),
            () if standing.drained => Some(Hold::Drained),
            () if !confirmed => Some(Hold::Suspended),
            () if self.policy.config.run_on == RunOn::Leader && self.leader.is_none() => Some(Hold::Standby),
            () => barred.then_some(Hold::Barrier),
        };
        if std::mem::replace(&mut self.hold, hold) != hold {
            self.wake(None);
        }
        self.give_up_unused_barrier(now);

        if let Some(oldest) = self.crew.waiting_since() {
            let (lines, granted) = (&self.lines, self.grant.is_some());
            let barred = hold.is_some_and(|hold| hold != Hold::Barrier || !granted);
            let hoarded = |claimed_at| !granted && now.uptime >= claimed_at + HOARDED;
            if barred || hoarded(oldest) || !lines.iter().all(Line::is_open) {
                let back =
                    self.crew.recall(&|job| barred || hoarded(job.claimed_at) || !lines[job.ticket.line].is_open());
                self.hand_back(now, back);
            }
        }
        if orders.phase == Phase::Aborting {
            self.crew.interrupt(&|_| true);
        }
    }

    /// Takes the operators' choice of queues and of concurrency.
    /// Takes new settings, from the next step on. Its `store` stays.
    pub fn retune(&mut self, policy: Policy) {
        (self.policy, self.obeys, self.throttled_until) = (policy, None, Duration::ZERO);
    }

    pub(super) fn apply(&mut self, controls: &Controls) {
        let config = &self.policy.config;
        let mut queues = controls.queues_of(&self.partition, &config.queues_or(&self.partition));
        queues.retain(|_| !config.retired);
        let shards: &[Shard] = if config.store.is_some() { &[Shard::Main, Shard::Own] } else { &[Shard::Main] };
        for queue in &queues {
            if !self.lines.iter().any(|line| line.queue == *queue) {
                self.lines.extend(shards.iter().map(|shard| Line::new(*shard, queue.clone())));
            }
        }
        for line in &mut self.lines {
            (line.served, line.paused) = (queues.contains(&line.queue), controls.paused_queues.contains(&line.queue));
            line.wake();
        }
        let scaled = controls.partitions.get(&self.partition).and_then(|control| control.concurrency);
        self.concurrency = scaled.unwrap_or(config.concurrency.get());
        self.crew.resize(self.concurrency);
        self.obeys = Some(controls.revision);
    }

    /// Drops the jobs of lost leases. Says whether guests may run.
    fn follow_leases(&mut self, now: Now, orders: &Orders<'_>) -> bool {
        let (main, own) = (orders.standing.tenure.as_ref(), orders.own_tenure);
        if self.tenure.as_ref().map(|tenure| &tenure.member) != main.map(|tenure| &tenure.member) {
            // Others have stopped waiting for this node at barriers, so jobs of other shards stop too.
            self.drop_jobs(now, &|_| true);
        }
        self.tenure = main.cloned();
        for index in 0..self.lines.len() {
            let line = &mut self.lines[index];
            let member = if line.shard == Shard::Main { main } else { own }.map(|tenure| &tenure.member);
            if line.member.as_ref() != member {
                (line.member, line.unconfirmed, line.head) = (member.cloned(), false, None);
                line.ledger.clear();
                line.events.clear();
                line.wake();
                self.drop_jobs(now, &|ticket| ticket.line == index);
            }
        }

        let until = |tenure: Option<&crate::cluster::Tenure>| tenure.map_or(Duration::ZERO, |tenure| tenure.until);
        let safe_until = if self.policy.config.store.is_some() { until(main).min(until(own)) } else { until(main) };
        if self.safe_until <= now.uptime && now.uptime < safe_until {
            // A failover may have lost a claim, and a job may have been cancelled meanwhile.
            for line in self.lines.iter_mut().filter(|line| !line.ledger.is_empty()) {
                line.unconfirmed = true;
                line.ledger.doubt();
            }
        }
        self.safe_until = safe_until;
        let confirmed = now.uptime < safe_until && !self.lines.iter().any(|line| line.unconfirmed);
        self.crew.allow_until(if confirmed { safe_until } else { Duration::ZERO });
        confirmed
    }

    /// Stops the chosen jobs, started or not, and hands back those that the pool still holds.
    pub(super) fn drop_jobs(&mut self, now: Now, chosen: &dyn Fn(Ticket) -> bool) {
        let recalled = self.crew.recall(&|assignment| chosen(assignment.ticket));
        self.hand_back(now, recalled);
        self.crew.interrupt(chosen);
    }

    fn hand_back(&mut self, now: Now, recalled: Vec<Assignment>) {
        self.load -= recalled.len();
        for Assignment { ticket, job, .. } in recalled {
            let settlement = decide::hand_back(job.id, &job.spec.options, job.tally, now.store);
            self.lines[ticket.line].ledger.finish(ticket.claim, settlement);
        }
    }
}
