//! Runs several jobs in one call of a batch handler, and gives each its share of what came of that.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use thallo_core::job::{LogLine, Spec, Usage};

use super::dispatch::{Assignment, Finished};
use super::executor::{Executor, RunningJob};
use crate::capability::{JobLease, PendingEffects};
use crate::registry::Served;
use crate::sandbox::{Attempt, Call, Outcome};

/// How much of a batch's log each of its jobs keeps.
const KEPT_LOG_BYTES: usize = 4 << 10;
/// What a line counts for beside its text.
const LINE_BYTES: usize = 16;

/// A batch that a worker has taken.
pub(super) struct RunningBatch {
    /// The call that carries them all.
    pub call: Arc<Call>,
    pub jobs: Vec<RunningJob>,
}

impl Executor {
    /// Gives None if there are no jobs.
    pub fn prepare_batch(&self, assignments: &[Assignment], now: Duration) -> Option<RunningBatch> {
        let jobs: Vec<_> = assignments.iter().map(|job| self.prepare(job.clone(), now).0).collect();
        let (Assignment { shard, member, .. }, first) = (assignments.first()?, &jobs.first()?.call);
        let (spec, lease) = (
            Spec { payload: Bytes::new(), ..first.spec.clone() },
            JobLease { shard: self.shard(*shard).clone(), member: member.clone() },
        );
        let timeout = jobs.iter().map(|job| job.call.timeout).min()?;
        let call = Call {
            attempt: first.attempt().into(),
            max_attempts: first.max_attempts,
            gate: self.gate.clone(),
            effects: PendingEffects::new(lease, None, 0),
            observer: first.observer.clone(),
            trace: first.trace.as_ref().and_then(|trace| trace.of_batch(jobs.len())),
            batch: jobs.iter().map(|job| job.call.clone()).collect(),
            ..Call::standalone(first.id.clone(), spec, timeout, self.max_result)
        };
        Some(RunningBatch { call: call.into(), jobs })
    }

    /// Gives None if the batch has to be split.
    pub async fn run_batch(&self, batch: &RunningBatch, jobs: Vec<Assignment>) -> Option<Vec<Finished>> {
        let task = &batch.call.spec.task;
        // The plugin may have been replaced since these jobs were gathered.
        let plugin = self.registry.find(task).filter(|plugin| plugin.takes_batches(task))?;
        batch.jobs.iter().for_each(|job| self.observers.started(&job.call));
        let Served { attempt, digest, .. } = plugin.run_batch(&batch.call).await;
        let (count, whole) = (jobs.len(), &attempt.outcome);
        let outcomes = match whole {
            Outcome::Succeeded(_) if attempt.batch_outcomes.len() == count => attempt.batch_outcomes,
            // Any one job may have caused these.
            Outcome::Succeeded(_) | Outcome::Failed { retry_after: None, .. } | Outcome::Fatal(_) => {
                self.observers.split(&batch.call, whole.error().unwrap_or("it gave no outcomes"), attempt.usage);
                return None;
            }
            _ => vec![whole.clone(); count],
        };
        self.observers.ran_batch(&batch.call);
        let (log, usage, progress) =
            (newest_lines(&attempt.log), share(attempt.usage, count), *batch.call.progress.lock());
        let conclude = |((job, assignment), outcome): ((&RunningJob, Assignment), Outcome)| {
            let log = log.iter().map(|line| LogLine { attempt: job.call.attempt(), ..line.clone() }).collect();
            *job.call.progress.lock() = progress;
            let served =
                Served { attempt: Attempt { usage, ..Attempt::new(outcome, log) }, digest, other_run_error: None };
            // A quick batch says nothing about how many single jobs the pool could start at once.
            Finished { quick: false, ..self.conclude(job, assignment.job.history, served).0 }
        };
        Some(batch.jobs.iter().zip(jobs).zip(outcomes).map(conclude).collect())
    }
}

fn newest_lines(log: &[LogLine]) -> &[LogLine] {
    let mut bytes = 0;
    let fit = log.iter().rev().take_while(|line| {
        bytes += line.message.len() + LINE_BYTES;
        bytes <= KEPT_LOG_BYTES
    });
    &log[log.len() - fit.count()..]
}

/// Each job's part of the time that a batch of `count` jobs has used.
fn share(usage: Usage, count: usize) -> Usage {
    let count = count as u64;
    Usage { cpu_micros: usage.cpu_micros / count, host_wait_micros: usage.host_wait_micros / count, ..usage }
}
