//! A model of a pool's workers, whose guests follow their scripts.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use thallo_core::cluster::MemberId;
use thallo_core::job::{Digest, JobId, Task};
use thallo_core::store::{StepWait, TaskSet};

use super::clock::{MS, Time};
use super::network::Network;
use super::scenario::{Flaw, Script};
use crate::decide::{self, CompletedAttempt, HeldJob, Policy};
use crate::partition::dispatch::{Assignment, Finished, Shard, Ticket, WorkerPool};
use crate::sandbox::{Attempt, Outcome};

#[derive(Clone, Default)]
pub struct Workers(pub Rc<RefCell<PoolState>>);

#[derive(Default)]
pub struct PoolState {
    pub tasks: Arc<TaskSet>,
    pub running: Vec<Guest>,
    pub finished: Vec<Finished>,
    /// Each job whose guest has succeeded since the world last looked, with its count of crashes.
    pub succeeded: Vec<(JobId, u8)>,
    /// The jobs that have started since the world last looked: each with its shard, and the lease that holds it there.
    pub started: Vec<(JobId, Shard, MemberId)>,
    /// The node's uptime, as of its latest event.
    pub uptime: Duration,
    /// The dispatcher has given the workers something to do.
    pub called: bool,
    pub ignores_gate: bool,
    concurrency: usize,
    waiting: VecDeque<Assignment>,
    until: Duration,
}

pub struct Guest {
    pub job: HeldJob,
    /// The lease on the main shard under which it started.
    pub member: Option<MemberId>,
    /// The wait for a signal in which its run ends. The world sets it when the guest starts.
    pub wait: Option<Arc<StepWait>>,
    ticket: Ticket,
    ends: Time,
    interrupted: bool,
}

impl PoolState {
    pub fn is_open(&self, uptime: Duration) -> bool {
        uptime < self.until || self.ignores_gate
    }

    /// Ends and starts guests. Gives when to look again, or None if a guest has killed its node.
    pub fn work(&mut self, net: &mut Network, policy: &Policy, member: Option<&MemberId>) -> Option<Time> {
        let (scripts, is_open, at) = (&net.scenario.jobs, self.is_open(self.uptime), net.store_time());
        let script = |job: &HeldJob| &scripts[usize::from(job.spec.payload[0])];
        self.ignores_gate = net.scenario.flaw == Some(Flaw::GuestsIgnoreTheGate);
        for guest in self.running.extract_if(.., |guest| guest.interrupted || is_open && guest.ends <= net.now) {
            let Guest { job, ticket, interrupted, wait, .. } = guest;
            let Script { takes, failures, kills_its_node, throttles, .. } = *script(&job);
            let HeldJob { id, spec, counts, history, .. } = job;
            let settlement = if interrupted {
                decide::release(id, &spec.options, counts, at)
            } else if kills_its_node {
                return None;
            } else {
                let outcome = if throttles && history.started_at.is_none() {
                    Outcome::Throttled(Duration::from_millis(700))
                } else if let Some(wait) = wait {
                    Outcome::Waiting(wait)
                } else if counts.attempts < failures {
                    Outcome::Failed { error: String::new(), retry_after: None }
                } else {
                    self.succeeded.push((id.clone(), counts.crashes));
                    Outcome::Succeeded(Default::default())
                };
                let (attempt, progress) = (Attempt::new(outcome, Vec::new()), history.progress);
                let run = CompletedAttempt { attempt, digest: Digest([0; 32]), progress, started_at: at, ended_at: at };
                policy.after_attempt(id, &spec, counts, history, run, 0.0)
            };
            self.finished.push(Finished { ticket, pending: settlement.into(), quick: takes < 10 * MS });
        }
        while self.running.len() < self.concurrency
            && let Some(Assignment { ticket, job, shard, member: holder, .. }) = self.waiting.pop_front()
        {
            if self.tasks.contains(&job.spec.task) {
                self.started.push((job.id.clone(), shard, holder));
                let ends = net.now + 1 + script(&job).takes;
                self.running.push(Guest { job, member: member.cloned(), wait: None, ticket, ends, interrupted: false });
            } else {
                let settlement = policy.park(job, String::new(), at);
                self.finished.push(Finished { ticket, pending: settlement.into(), quick: true });
            }
        }
        Some(self.running.iter().map(|guest| guest.ends).filter(|ends| *ends > net.now).min().unwrap_or(Time::MAX))
    }
}

impl WorkerPool for Workers {
    fn resize(&self, concurrency: usize) {
        let state = &mut *self.0.borrow_mut();
        (state.concurrency, state.called) = (concurrency, true);
    }

    fn assign(&self, assignments: Vec<Assignment>, _queue_has_more: bool) -> usize {
        let state = &mut *self.0.borrow_mut();
        state.called |= !assignments.is_empty();
        state.waiting.extend(assignments);
        1
    }

    fn recall(&self, chosen: &dyn Fn(&Assignment) -> bool) -> Vec<Assignment> {
        let waiting = &mut self.0.borrow_mut().waiting;
        let (recalled, kept): (Vec<_>, Vec<_>) = waiting.drain(..).partition(chosen);
        waiting.extend(kept);
        recalled
    }

    fn interrupt(&self, chosen: &dyn Fn(Ticket) -> bool) {
        let state = &mut *self.0.borrow_mut();
        for guest in state.running.iter_mut().filter(|guest| chosen(guest.ticket)) {
            (guest.interrupted, state.called) = (true, true);
        }
    }

    fn load(&self) -> usize {
        let state = self.0.borrow();
        state.waiting.len() + state.running.len() + state.finished.len()
    }

    fn slots_taken(&self) -> usize {
        self.load()
    }

    /// The model's jobs and results take no memory.
    fn set_unsettled_bytes(&self, _bytes: usize) {}

    fn has_memory_for_more(&self) -> bool {
        true
    }

    fn next_release(&self) -> Option<Duration> {
        self.0.borrow().waiting.front().map(|assignment| assignment.release_at)
    }

    fn allow_until(&self, until: Duration) {
        let state = &mut *self.0.borrow_mut();
        let was_open = state.uptime < state.until;
        if was_open || !state.running.iter().any(|guest| guest.interrupted) {
            state.called |= !was_open && state.uptime < until;
            state.until = until;
        }
    }

    fn tasks(&self) -> Arc<TaskSet> {
        self.0.borrow().tasks.clone()
    }

    fn why_missing(&self, task: &Task) -> String {
        format!("no plugin has the task {task}")
    }
}
