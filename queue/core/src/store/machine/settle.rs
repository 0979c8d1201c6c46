//! Applies what a node has decided about the jobs that it holds.

use super::effects::{Commit, StateChanges};
use super::expiry::suspend_expiry;
use super::queue::{QueueTransaction, ReservedOrders};
use super::{JobRow, Keyed, Position, Substate, TaskRow};
use crate::Result;
use crate::job::{JobId, Task};
use crate::store::codec::encode_history;
use crate::store::request::{FollowUps, MAX_THROTTLE, Settlement, TenantKey, Transition};

#[derive(Default)]
pub(super) struct Settled<'s> {
    /// The jobs that none of the holders had.
    pub refused: Vec<JobId>,
    /// The jobs that were released, because state that they read has changed.
    pub conflicted: Vec<JobId>,
    /// The jobs that stay held, because they write state that a running job has reserved.
    pub deferred: Vec<JobId>,
    /// The follow-ups of the jobs that succeeded, and the children of those that wait. They have yet to be stored.
    pub follow_ups: Vec<&'s FollowUps>,
}

impl QueueTransaction<'_, '_> {
    /// Applies, in order, each settlement whose job is held by one of `holders`.
    pub(super) fn settle_all<'s>(&mut self, holders: &[i64], settlements: &'s [Settlement]) -> Result<Settled<'s>> {
        self.preload_jobs(settlements.iter().map(|settlement| &settlement.id))?;
        let mut state = StateChanges::prepare(self, settlements.iter().filter_map(Settlement::effects_to_commit))?;
        self.preload_waits(settlements)?;
        let mut applied = Vec::with_capacity(settlements.len());
        let (mut settled, mut tenants, mut throttles) = (Settled::default(), Vec::new(), Vec::new());
        for (orders, settlement) in self.reserve_orders(settlements.len()).zip(settlements) {
            let is_held = |job: &JobRow| job.position.holder().is_some_and(|holder| holders.contains(&holder));
            let Some(mut job) = self.find(&settlement.id)?.filter(is_held) else {
                settled.refused.push(settlement.id.clone());
                continue;
            };
            // A job that an operator has cancelled ends in place of its wait, and starts no children.
            let is_cancelled =
                job.position.substate == Substate::CancelRequested && settlement.transition != Transition::Succeed;
            let effects = settlement.effects_to_commit().filter(|_| !is_cancelled);
            let commit = effects.map_or(Ok(Commit::Done), |effects| state.commit(self, &job.id, effects))?;
            tenants.extend(job.tenant().filter(|_| !matches!(commit, Commit::Deferred)).cloned());
            if let Transition::Throttle(delay, plugin) = &settlement.transition {
                throttles.push((job.tenant().cloned().unwrap_or_else(|| TenantKey::of_plugin(plugin)), *delay));
            }
            match commit {
                Commit::Done => {
                    settled.follow_ups.extend(effects.map(|effects| &effects.follow_ups));
                    applied.push(settlement);
                    self.settle(job, settlement, orders)?;
                }
                Commit::Conflict => {
                    settled.conflicted.push(settlement.id.clone());
                    job.counts.conflicts = job.counts.conflicts.saturating_add(1);
                    let release = Settlement::new(settlement.id.clone(), Transition::Release, settlement.at);
                    self.settle(job, &Settlement { class: settlement.class, ..release }, orders)?;
                }
                Commit::Deferred => settled.deferred.push(settlement.id.clone()),
            }
        }
        for (key, delay) in throttles {
            self.throttle(&key, self.tx.now + delay.min(MAX_THROTTLE))?;
            tenants.push(key);
        }
        self.mark_tenants_first(tenants)?;
        state.save(self.tx)?;
        // The claim of this same request may look for the jobs that were just parked.
        std::mem::take(&mut self.tasks).save(self.tx.tables)?;
        self.process_ended_jobs(&applied)?;
        Ok(settled)
    }

    /// Moves one running job.
    fn settle(&mut self, mut job: JobRow, settlement: &Settlement, orders: ReservedOrders) -> Result<()> {
        job.class = settlement.class;
        let history = settlement.record.as_deref().map(|(counts, history)| {
            job.counts = *counts;
            encode_history(history).into()
        });
        let end = match &settlement.transition {
            Transition::Succeed => Substate::Succeeded,
            Transition::Die { halt: true } if job.in_group => Substate::Halted,
            Transition::Die { .. } => Substate::Dead,
            Transition::Expire => Substate::Cancelled,
            _ if job.position.substate == Substate::CancelRequested => Substate::Cancelled,
            transition => {
                let position = self.position_to_wait_at(&mut job, transition, orders.front)?;
                return self.move_to(job, position, history);
            }
        };
        self.end(job, Position::timed(end, settlement.at, orders.back), history)
    }

    /// Where a job goes after a transition that does not end it.
    fn position_to_wait_at(&mut self, job: &mut JobRow, transition: &Transition, front: i64) -> Result<Position> {
        let now = self.tx.now;
        Ok(match transition {
            Transition::Retry(delay) => {
                suspend_expiry(job, false);
                Position::timed(Substate::Retrying, now + *delay, self.next_order())
            }
            Transition::Snooze(delay) => {
                suspend_expiry(job, true);
                Position::timed(Substate::Scheduled, now + *delay, self.next_order())
            }
            Transition::Wait(wait) => {
                suspend_expiry(job, true);
                Position::timed(Substate::Waiting, self.begin_wait(job.key, wait)?, self.next_order())
            }
            Transition::Postpone(delay) | Transition::Throttle(delay, _) => {
                Position::timed(Substate::Scheduled, now + *delay, self.next_order())
            }
            Transition::Park(task) => {
                // It follows the clock, so that it does not repeat after the queue has been empty.
                self.parked_version = (self.parked_version + 1).max(now.0 * 1000);
                self.refund_tenant_rate(job)?;
                self.parked_position(job, task)?
            }
            _ => {
                self.must_notify_pools = true;
                self.ready_position(job, front)?
            }
        })
    }

    pub(super) fn parked_position(&mut self, job: &JobRow, task: &Task) -> Result<Position> {
        let number = self.task_key(task)? * if job.tenant().is_some() { -1 } else { 1 };
        Ok(Position::parked(number, job.class.priority, self.next_order()))
    }

    /// The number of a task. It gets one when the first job is parked for it.
    fn task_key(&mut self, task: &Task) -> Result<i64> {
        let name = task.to_string();
        if let Some(TaskRow { key }) = self.tasks.get(self.tx.tables, &name)? {
            return Ok(key);
        }
        let key = self.tx.new_key(Keyed::Tasks)?;
        self.tasks.set(name, Some(TaskRow { key }));
        Ok(key)
    }
}
