//! Decides whether a job that has just been claimed may run, and settles at once any that may not.

use thallo_core::cluster::{BarrierScope, Event, EventKind};
use thallo_core::job::{Options, Queue, Spec, Task};
use thallo_core::store::{ClaimedJob, Settlement};
use thallo_core::time::Timestamp;

use super::{PendingSettlement, WorkerPool};
use crate::decide::{self, HeldJob, Policy};

pub(super) struct Triage<'a, W> {
    pub policy: &'a Policy,
    pub workers: &'a W,
    pub queue: &'a Queue,
    pub now: Timestamp,
    /// Whether a job may start that needs a barrier of this scope, or that needs none.
    pub may_start: &'a dyn Fn(Option<BarrierScope>) -> bool,
}

#[expect(clippy::large_enum_variant, reason = "nearly every job runs, and no list holds verdicts")]
pub(super) enum Verdict {
    Run(HeldJob),
    Settle(PendingSettlement),
}

impl<W: WorkerPool> Triage<'_, W> {
    pub fn decide(&self, ClaimedJob { id, counts, record, expires, .. }: ClaimedJob) -> Verdict {
        let (task, history, why) = match record {
            Err(error) => {
                tracing::error!(id = &*id, queue = &**self.queue, "a job is parked, since it cannot be read: {error}");
                return self.settle_with_event(decide::set_aside_unreadable(id, self.now), None);
            }
            Ok((Spec { task, options: Options { malformed: Some(why), .. }, .. }, history)) => (task, history, why),
            Ok((spec, history)) if decide::kills_nodes(counts) => {
                let crashes = counts.crashes;
                let why =
                    format!("{crashes} nodes died while they held this job, the last three with nothing else running");
                (spec.task, history, why)
            }
            Ok((spec, history)) => return self.run_or_set_aside(HeldJob { id, spec, counts, history, expires }),
        };
        self.settle_with_event(self.policy.kill(id, counts, history, why, self.now), Some(task))
    }

    fn run_or_set_aside(&self, job: HeldJob) -> Verdict {
        let scope = decide::barrier_scope(&job.spec.options, job.counts);
        if (self.may_start)(scope) {
            Verdict::Run(job)
        } else if scope.is_some() && !self.workers.tasks().contains(&job.spec.task) {
            // A worker parks any other job whose task is missing. This one would never get as far as a worker.
            let (task, why) = (job.spec.task.clone(), self.workers.why_missing(&job.spec.task));
            self.settle_with_event(self.policy.park(job, why, self.now), Some(task))
        } else {
            Verdict::Settle(decide::release(job.id, &job.spec.options, job.counts, self.now).into())
        }
    }

    fn settle_with_event(&self, settlement: Settlement, task: Option<Task>) -> Verdict {
        let event = Event {
            id: Some(settlement.id.clone()),
            task,
            queue: Some(self.queue.clone()),
            detail: settlement.record.as_deref().and_then(|(_, history)| history.error.clone()),
            ..Event::new(self.now, EventKind::Job, settlement.transition.name())
        };
        Verdict::Settle(PendingSettlement { event: Some(event.into()), ..settlement.into() })
    }
}
