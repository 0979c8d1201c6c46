//! Runs a job on the version that serves and, if that is on probation and fails, again on its fallback.
//!
//! Both runs happen under one claim, so the job keeps its place in its group. They share one attempt too, unless the
//! first run has had effects outside the node. Others may have seen such a run, so it counts toward `max_attempts`.

use std::sync::Arc;

use thallo_core::job::{Digest, Task};

use super::probation::{FallbackRun, ProbationTracker};
use crate::sandbox::{Attempt, Call, Outcome, Plugin};

pub struct Serving {
    pub plugin: Arc<Plugin>,
    /// Set while the version, or any of its tasks, is on probation: its score, and the version to fall back on.
    pub(super) probation: Option<(Arc<ProbationTracker>, Arc<Plugin>)>,
}

/// The result of serving a job. If the job ran on two versions, this is the run whose outcome is settled.
pub struct Served {
    pub attempt: Attempt,
    pub digest: Digest,
    /// How the other run failed, if there were two.
    pub other_run_error: Option<String>,
}

impl Serving {
    pub async fn run(&self, call: &Arc<Call>) -> Served {
        match &self.probation {
            Some((tracker, fallback)) if tracker.covers(&call.spec.task) => {
                // Boxed, to keep its state out of every other job's future.
                Box::pin(self.run_on_probation(tracker, fallback, call)).await
            }
            _ => run(&self.plugin, call).await,
        }
    }

    /// Whether several jobs of `task` may share a call. On probation they may not, so that each can fall back by itself.
    pub fn takes_batches(&self, task: &Task) -> bool {
        self.plugin.batch_tasks().contains(task)
            && self.probation.as_ref().is_none_or(|(tracker, _)| !tracker.covers(task))
    }

    /// Runs a call that carries a batch, for which [`takes_batches`](Self::takes_batches) must have held.
    pub async fn run_batch(&self, call: &Arc<Call>) -> Served {
        run(&self.plugin, call).await
    }

    /// A value that is equal for two `Serving`s if they point to the same loaded plugin, probation and fallback. The
    /// catalog need not be rebuilt when one replaces the other.
    pub(super) fn identity(&self) -> impl PartialEq {
        (
            Arc::as_ptr(&self.plugin),
            self.probation.as_ref().map(|(tracker, to)| (Arc::as_ptr(tracker), Arc::as_ptr(to))),
        )
    }

    async fn run_on_probation(&self, tracker: &ProbationTracker, fallback: &Plugin, call: &Arc<Call>) -> Served {
        let (task, can_fall_back) = (&call.spec.task, fallback.tasks().contains(&call.spec.task));
        let Some(failures_at_start) = tracker.begin() else {
            return run(if can_fall_back { fallback } else { &self.plugin }, call).await;
        };
        if let Some(error) = tracker.take_unconfirmed(task) {
            return self
                .confirm_failure(tracker, tracker.start_fallback_run(failures_at_start), fallback, call, &error)
                .await;
        }
        let mut first = run(&self.plugin, call).await;
        if matches!(first.attempt.outcome, Outcome::Succeeded(_)) {
            tracker.succeeded(task);
        }
        let Some(error) = first.attempt.outcome.fault().filter(|_| can_fall_back).map(str::to_owned) else {
            return first;
        };
        let was_seen = self.has_reached_outside(call);
        if !self.may_run_again(call, &first) {
            tracker.failed_unconfirmed(task, error);
            return first;
        }
        let fallback_run = tracker.start_fallback_run(failures_at_start);
        call.start_over();
        let mut second = run(fallback, call).await;
        // If both runs fail, the failure that lets the job be retried counts, and otherwise the serving version's. But
        // if the first run has spent an attempt, the second run always counts.
        let second_counts = match &second.attempt.outcome {
            Outcome::Succeeded(_) => {
                tracing::warn!(
                    id = &*call.id,
                    task = &**task,
                    attempt = call.attempt(),
                    error,
                    "a job failed on probation, and succeeded on the previous version"
                );
                fallback_run.succeeded(task, &error);
                true
            }
            // The fallback has read what the new version could not, and has gone on to the job's next wait.
            Outcome::Snoozed(_) | Outcome::Waiting(_) if first.attempt.outcome.cannot_decode_saved() => {
                fallback_run.succeeded(task, &error);
                true
            }
            Outcome::Snoozed(_) | Outcome::Throttled(_) | Outcome::Postponed(_) | Outcome::Waiting(_) => true,
            Outcome::Failed { .. } => {
                fallback_run.failed_too();
                matches!(first.attempt.outcome, Outcome::Fatal(_))
            }
            Outcome::Fatal(_) => false,
        };
        keep_retrying(&first, &mut second);
        first.attempt.log.append(&mut second.attempt.log);
        if !second_counts && !was_seen {
            let other_run_error = second.attempt.outcome.error();
            let other_run_error =
                other_run_error.map(|error| format!("on the previous version {}: {error}", second.digest.short()));
            return Served { other_run_error, ..first };
        }
        second.attempt.log = first.attempt.log;
        Served {
            other_run_error: Some(format!("on probation, on version {}: {error}", first.digest.short())),
            ..second
        }
    }

    /// An earlier job of this task failed with `error` and could not run again, so this one tries the fallback first.
    /// If it fails there, the serving version still gets its turn.
    async fn confirm_failure(
        &self,
        tracker: &ProbationTracker,
        fallback_run: FallbackRun<'_>,
        fallback: &Plugin,
        call: &Arc<Call>,
        error: &str,
    ) -> Served {
        let mut first = run(fallback, call).await;
        match first.attempt.outcome {
            Outcome::Succeeded(_) => fallback_run.succeeded(&call.spec.task, error),
            Outcome::Failed { .. } => fallback_run.failed_too(),
            _ => drop(fallback_run),
        }
        let Some(error) = first.attempt.outcome.error().filter(|_| self.may_run_again(call, &first)) else {
            return first;
        };
        let other_run_error = Some(format!("on the previous version {}: {error}", first.digest.short()));
        call.start_over();
        let mut second = run(&self.plugin, call).await;
        if matches!(second.attempt.outcome, Outcome::Succeeded(_)) {
            tracker.succeeded(&call.spec.task);
        } else if second.attempt.outcome.fault().is_some() {
            keep_retrying(&first, &mut second);
        }
        first.attempt.log.append(&mut second.attempt.log);
        second.attempt.log = first.attempt.log;
        Served { other_run_error, ..second }
    }

    /// The host does not see single writes to a folder, so a plugin that may write is taken to have written.
    fn has_reached_outside(&self, call: &Call) -> bool {
        call.has_reached_outside() || self.plugin.config().dirs.iter().any(|folder| folder.write)
    }

    /// Whether the job can run at once after `failed`. It spends an attempt if that run has reached outside.
    fn may_run_again(&self, call: &Call, failed: &Served) -> bool {
        let asks_for_delay = matches!(failed.attempt.outcome, Outcome::Failed { retry_after: Some(_), .. });
        !self.has_reached_outside(call) || (!asks_for_delay && call.spend_attempt())
    }
}

/// Turns a fatal second failure into a retry if the first failure allowed one. A version that cannot read a job must
/// not end it while the other version would retry it.
fn keep_retrying(first: &Served, second: &mut Served) {
    if let (Outcome::Failed { .. }, Outcome::Fatal(error)) = (&first.attempt.outcome, &second.attempt.outcome) {
        second.attempt.outcome = Outcome::Failed { error: error.clone(), retry_after: None };
    }
}

async fn run(plugin: &Plugin, call: &Arc<Call>) -> Served {
    let mut attempt = plugin.run(call.clone()).await;
    // Such a failure is the node's fault. It spends no attempt, and does not count against a new version.
    if call.take_lost_transaction() {
        let failures = attempt.outcomes_mut().filter(|outcome| outcome.error().is_some());
        failures.for_each(|outcome| *outcome = Outcome::Postponed(std::time::Duration::ZERO));
    }
    Served { attempt, digest: plugin.digest(), other_run_error: None }
}
