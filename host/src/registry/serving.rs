//! Runs a job on the version that serves and, if that is on probation and fails, again on its fallback.
//!
//! Both runs happen under one claim, so the job keeps its place in its group. They share one attempt too, unless
//! the first has reached outside: others may have seen that run, so it counts toward `max_attempts`.

use std::sync::Arc;

use thallo_core::job::Digest;

use super::trial::{Appeal, Trial};
use crate::sandbox::{Attempt, Call, Outcome, Plugin};

pub struct Serving {
    pub plugin: Arc<Plugin>,
    /// With the fallback.
    pub(super) probation: Option<(Arc<Trial>, Arc<Plugin>)>,
}

/// The run that counts.
pub struct Served {
    pub attempt: Attempt,
    pub digest: Digest,
    /// How the other run failed, if there were two.
    pub set_aside: Option<String>,
}

impl Serving {
    pub async fn run(&self, call: &Arc<Call>) -> Served {
        match &self.probation {
            None => run(&self.plugin, call).await,
            // Boxed, to keep its state out of every other job's future.
            Some((trial, fallback)) => Box::pin(self.try_out(trial, fallback, call)).await,
        }
    }

    /// The same for two that do the same.
    pub(super) fn parts(&self) -> impl PartialEq {
        (Arc::as_ptr(&self.plugin), self.probation.as_ref().map(|(trial, to)| (Arc::as_ptr(trial), Arc::as_ptr(to))))
    }

    async fn try_out(&self, trial: &Trial, fallback: &Plugin, call: &Arc<Call>) -> Served {
        let (task, can_fall_back) = (&call.spec.task, fallback.tasks().contains(&call.spec.task));
        let Some(round) = trial.begin() else {
            return run(if can_fall_back { fallback } else { &self.plugin }, call).await;
        };
        if let Some(error) = trial.take_unconfirmed(task) {
            return self.confirm_failure(trial, trial.appeal(round), fallback, call, &error).await;
        }
        let mut first = run(&self.plugin, call).await;
        if matches!(first.attempt.outcome, Outcome::Succeeded(_)) {
            trial.succeeded(task);
        }
        let Some(error) = first.attempt.outcome.fault().filter(|_| can_fall_back).map(str::to_owned) else {
            return first;
        };
        let was_seen = self.has_reached_outside(call);
        if !self.may_run_again(call, &first) {
            trial.failed_unconfirmed(task, error);
            return first;
        }
        let appeal = trial.appeal(round);
        call.start_over();
        let mut second = run(fallback, call).await;
        // Of two failures, the one that lets the job be retried counts, and else the serving version's.
        // Of two attempts, the later one always does.
        let second_counts = match &second.attempt.outcome {
            Outcome::Succeeded(_) => {
                tracing::warn!(
                    id = &*call.id,
                    task = &**task,
                    attempt = call.attempt(),
                    error,
                    "a job failed on probation, and succeeded on the previous version"
                );
                appeal.upheld(task, &error);
                true
            }
            Outcome::Snoozed(_) => true,
            Outcome::Failed { .. } => {
                appeal.failed_too();
                matches!(first.attempt.outcome, Outcome::Fatal(_))
            }
            Outcome::Fatal(_) => false,
        };
        keep_retrying(&first, &mut second);
        first.attempt.log.append(&mut second.attempt.log);
        if !second_counts && !was_seen {
            let set_aside = second.attempt.outcome.error();
            let set_aside =
                set_aside.map(|error| format!("on the previous version {}: {error}", second.digest.short()));
            return Served { set_aside, ..first };
        }
        second.attempt.log = first.attempt.log;
        Served { set_aside: Some(format!("on probation, on version {}: {error}", first.digest.short())), ..second }
    }

    /// An earlier job of this task failed with `error` and could not run again, so this one tries the fallback first.
    /// If it fails there, the serving version still gets its turn.
    async fn confirm_failure(
        &self,
        trial: &Trial,
        appeal: Appeal<'_>,
        fallback: &Plugin,
        call: &Arc<Call>,
        error: &str,
    ) -> Served {
        let mut first = run(fallback, call).await;
        match first.attempt.outcome {
            Outcome::Succeeded(_) => appeal.upheld(&call.spec.task, error),
            Outcome::Failed { .. } => appeal.failed_too(),
            Outcome::Snoozed(_) | Outcome::Fatal(_) => drop(appeal),
        }
        let Some(error) = first.attempt.outcome.error().filter(|_| self.may_run_again(call, &first)) else {
            return first;
        };
        let set_aside = Some(format!("on the previous version {}: {error}", first.digest.short()));
        call.start_over();
        let mut second = run(&self.plugin, call).await;
        if matches!(second.attempt.outcome, Outcome::Succeeded(_)) {
            trial.succeeded(&call.spec.task);
        } else if second.attempt.outcome.fault().is_some() {
            keep_retrying(&first, &mut second);
        }
        first.attempt.log.append(&mut second.attempt.log);
        second.attempt.log = first.attempt.log;
        Served { set_aside, ..second }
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

/// One version may be unable to read a job that the other would retry, and must not end it.
fn keep_retrying(first: &Served, second: &mut Served) {
    if let (Outcome::Failed { .. }, Outcome::Fatal(error)) = (&first.attempt.outcome, &second.attempt.outcome) {
        second.attempt.outcome = Outcome::Failed { error: error.clone(), retry_after: None };
    }
}

async fn run(plugin: &Plugin, call: &Arc<Call>) -> Served {
    Served { attempt: plugin.run(call.clone()).await, digest: plugin.digest(), set_aside: None }
}
