//! Signals, calls and run-time schedules.

use std::sync::Arc;

use thallo_core::cluster::{RuntimeSchedule, ScheduleState};
use thallo_core::job::{AttemptHistory, EndReport, JobId, NewJob, ReceivedSignal, WaitKind, workflow_steps};
use thallo_core::store::{
    Effects, FollowUps, Settlement, ShardAddress, Signal, SignalOutcome, StepWait, StoredSchedule, Transition,
};
use thallo_core::time::Timestamp;

use super::{PLUGIN, Shard, TASK, name, settlement};

impl Shard {
    pub async fn send_signal(&self, id: &str, signal: &str, key: &str, value: &str) -> SignalOutcome {
        let signal = Signal::new(name(id), name(TASK), name(signal), Some(key), value.to_owned().into());
        self.signal(&self.queue, &signal).await.unwrap()
    }

    /// The values that a job has got under one name, in order.
    pub async fn signals(&self, id: &str, signal: &str) -> String {
        let mut values = Vec::new();
        while let Some(stored) =
            self.read_step(&name(id), &workflow_steps::signal(&name(signal), values.len())).await.unwrap()
        {
            values.push(String::from_utf8(ReceivedSignal::decode(stored).unwrap().value.into()).unwrap());
        }
        values.join(" ")
    }

    /// The settlement of a parent that calls `children`, on a shard that is the main one. Also gives its wait's key.
    pub fn calling(&self, parent: &str, children: Vec<NewJob>) -> (Settlement, JobId) {
        let (parent, is_local) = (name::<JobId>(parent), children.iter().all(|job| job.spec().queue == self.queue));
        let key = WaitKind::of_call(is_local).key(&parent);
        let step = workflow_steps::end(&key, children.len() as u32 - 1);
        let wait =
            StepWait { step, deadline: None, record: Some((workflow_steps::call(&name("call")), "record".into())) };
        let mut effects = Effects::new(name(PLUGIN));
        effects.follow_ups =
            FollowUps::of_call((&parent, &self.queue, ShardAddress(None)), key.clone(), children, self.now());
        (Settlement { effects: Some(Arc::new(effects)), ..settlement(&parent, Transition::Wait(wait.into())) }, key)
    }

    /// The ends that a wait has collected for a job, such as `"a Succeeded 7"`, in the order of their arrival.
    pub async fn ends(&self, id: &str, wait: &JobId) -> Vec<String> {
        let mut all = Vec::new();
        loop {
            let page = self.read_ends(&name(id), wait, all.len() as u32).await.unwrap();
            if page.is_empty() {
                return all;
            }
            let describe = |EndReport { id, end, value }| format!("{id} {end:?} {}", String::from_utf8_lossy(&value));
            all.extend(page.iter().map(|stored| EndReport::decode(stored).map_or("running".into(), describe)));
        }
    }
}

/// The wait for the signal of this name that has `index` others before it.
pub fn awaiting_signal(signal: &str, index: usize, deadline: Option<Timestamp>) -> Transition {
    Transition::Wait(StepWait { step: workflow_steps::signal(&name(signal), index), deadline, record: None }.into())
}

/// A success with `text` as its result, or a death with it as its error.
pub fn ended_with(id: &str, transition: Transition, text: &str) -> Settlement {
    let (node, digest, started_at) =
        (Some(name("n")), Some(thallo_core::job::Digest([251; 32])), Some(Timestamp::now()));
    let (result, error) =
        (Some(text.to_owned().into()).filter(|_| transition == Transition::Succeed), Some(text.into()));
    let history = AttemptHistory { node, digest, started_at, result, error, ..AttemptHistory::default() };
    Settlement { record: Some((Default::default(), history).into()), ..settlement(&name(id), transition) }
}

pub fn runtime_schedule(schedule: &str, next_run: Option<Timestamp>, job: &str) -> StoredSchedule {
    let (cron, zone, task, queue) = ("* * * * *".into(), "UTC".into(), name(TASK), name("ticks"));
    let (last_run, skipped, replay, node, overlap, missed, planned_at) = Default::default();
    let state = ScheduleState {
        cron,
        zone,
        task,
        queue,
        next_run,
        last_run,
        skipped,
        replay,
        node,
        paused: next_run.is_none(),
    };
    StoredSchedule::new(name(schedule), &RuntimeSchedule { overlap, missed, job: job.into(), planned_at, state })
}
