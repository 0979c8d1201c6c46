//! The requests and transitions that concern signals, calls and run-time schedules.

use std::sync::Arc;

use thallo_core::job::{AttemptHistory, Caller, Digest, JobId, Queue, State, WaitKind, workflow_steps};
use thallo_core::store::{Effects, FollowUps, ScheduleSwap, Signal, StepWait, StoredJob, Transition};

use super::{Generator, SECOND, retry};
use crate::differential::request::Request;
use crate::differential::stores::{address_of, shard_of};
use crate::harness::{HOUR, PLUGIN, TASK, name, runtime_schedule};

const SIGNALS: [&str; 3] = ["go", "go", "go on"];

impl Generator {
    /// Never, for a seed that has no workflows.
    pub(super) fn workflow_chance(&mut self, percent: u8) -> bool {
        self.uses_workflows && self.chance(percent)
    }

    pub(super) async fn workflow_request(&mut self, queue: Queue) -> Request {
        match self.rng.u8(..10) {
            0..5 => Request::Signal(queue.clone(), self.any_signal(&queue).await),
            5..7 => Request::Relay { from: shard_of(&queue), discards: true },
            7..9 => {
                let ended = self
                    .jobs(&queue)
                    .await
                    .into_iter()
                    .filter(|it| matches!(it.job.state, State::Dead | State::Cancelled));
                Request::Amend(queue, ended.map(|StoredJob { job, .. }| (job.id.clone(), retry(&job.spec))).collect())
            }
            _ => Request::SwapSchedules(vec![self.schedule_swap().await, self.schedule_swap().await]),
        }
    }

    /// Mostly for a job that waits or runs.
    pub(super) async fn any_signal(&mut self, queue: &Queue) -> Signal {
        let mut jobs = self.jobs(queue).await;
        jobs.retain(|it| matches!(it.job.state, State::Waiting | State::Running) || self.chance(15));
        let (id, task) = match self.rng.choice(jobs).filter(|_| self.chance(90)) {
            Some(StoredJob { job, .. }) => (job.id, job.spec.task),
            None => (self.any_id(), name(TASK)),
        };
        let (key, value) = (self.pick([None, None, Some("k")]), self.rng.u8(..).to_string());
        Signal::new(id, task, name(self.pick(SIGNALS)), key, value.into())
    }

    /// Fills the fields that stand before a result and an error in a stored history.
    pub(super) fn add_result(&mut self, history: &mut AttemptHistory) {
        history.node = self.chance(70).then(|| name("n"));
        history.digest = self.chance(70).then(|| Digest([self.rng.u8(..); 32]));
        history.started_at = self.chance(70).then_some(self.now);
        history.result = self.chance(80).then(|| vec![self.rng.u8(..); self.pick([0, 1, 250, 251, 600])].into());
    }

    /// A wait for a signal, or a call with its children.
    pub(super) fn wait(&mut self, queue: &Queue, parent: &JobId) -> (Transition, Option<Arc<Effects>>) {
        if self.chance(50) {
            let (signal, index) = (name(self.pick(SIGNALS)), self.pick([0, 0, 1]));
            let deadline = self.pick([None, Some(self.now - SECOND), Some(self.now + SECOND), Some(self.now + HOUR)]);
            let record = deadline.map(|at| (workflow_steps::signal_wait(&signal, index), at.to_string().into()));
            return (
                Transition::Wait(StepWait { step: workflow_steps::signal(&signal, index), deadline, record }.into()),
                None,
            );
        }
        let caller = Arc::new(Caller { queue: queue.clone(), depth: 1, held_groups: Vec::new() });
        let children = (0..self.rng.usize(1..4)).map(|_| {
            let other = self.rng.choice(&self.queues).unwrap().clone();
            let target = self.pick([queue, queue, &other]).clone();
            self.any_job(&target).called_by(caller.clone())
        });
        let children: Vec<_> = children.collect();
        let key = WaitKind::of_call(children.iter().all(|job| job.spec().queue == *queue)).key(&JobId::generate());
        let (step, record) = (workflow_steps::end(&key, children.len() as u32 - 1), workflow_steps::call(&name("c")));
        let mut effects = Effects::new(name(PLUGIN));
        effects.follow_ups = FollowUps::of_call((parent, queue, address_of(queue)), key, children, self.now);
        let wait = StepWait { step, deadline: None, record: Some((record, vec![self.rng.u8(..); 2].into())) };
        (Transition::Wait(wait.into()), Some(effects.into()))
    }

    async fn schedule_swap(&mut self) -> ScheduleSwap {
        let schedule = self.pick(["s", "s 1", "t"]);
        let stored = self.cluster.shards[0].load_schedule(&name(schedule)).await.unwrap();
        let due = self.pick([None, Some(self.now), Some(self.now + SECOND), Some(self.now + HOUR)]);
        let new = self.chance(80).then(|| runtime_schedule(schedule, due, "{}"));
        ScheduleSwap { name: name(schedule), read: stored.map(|it| it.version).filter(|_| self.chance(80)), new }
    }
}
