//! Keeps the score of a version on probation.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use thallo_core::cluster::Probation;
use thallo_core::job::{Digest, Task};
use tokio::sync::Notify;

use super::history::Status;
use crate::config::ProbationConfig;

pub struct ProbationTracker {
    pub version: Digest,
    pub fallback: Digest,
    rules: ProbationConfig,
    score: Mutex<Score>,
    /// Notified when the version passes or is refused.
    ended: Arc<Notify>,
}

#[derive(Default)]
struct Score {
    successes: u32,
    /// Jobs that failed on the version and succeeded on the fallback.
    failures: u32,
    /// Jobs that are running again on the fallback.
    fallback_runs: u32,
    /// A job has failed on both versions, so something that both depend on may have been down.
    outage: bool,
    /// The tasks that have succeeded on the version.
    proven: BTreeSet<Task>,
    /// For each task, the error of a job that failed on the version and could not be run again on the fallback.
    unconfirmed: BTreeMap<Task, String>,
    /// None until a success or a failure has been counted.
    status: Option<Status>,
}

/// How many failures had been counted when a job started.
#[derive(Clone, Copy)]
pub struct FailuresAtStart(u32);

/// A job that failed on the version, and is running again on the fallback.
pub struct FallbackRun<'a>(&'a ProbationTracker, FailuresAtStart);

impl Score {
    fn has_ended(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.verdict().is_some())
    }
}

impl ProbationTracker {
    pub fn new(version: Digest, fallback: Digest, rules: ProbationConfig, ended: Arc<Notify>) -> Arc<Self> {
        Arc::new(Self { version, fallback, rules, score: Mutex::default(), ended })
    }

    /// Notes that a job starts. Gives None once the version is refused.
    pub fn begin(&self) -> Option<FailuresAtStart> {
        let score = self.score.lock();
        (!matches!(score.status, Some(Status::Refused(_)))).then_some(FailuresAtStart(score.failures))
    }

    pub fn succeeded(&self, task: &Task) {
        self.update(|score| {
            score.successes = score.successes.saturating_add(1);
            score.proven.insert(task.clone());
            score.unconfirmed.remove(task);
        });
    }

    /// Notes a failure whose job cannot run again. The task's next job then tries the fallback in its place.
    /// If the task has succeeded on the version, the job itself is the likelier cause, and nothing is noted.
    pub fn failed_unconfirmed(&self, task: &Task, error: String) {
        let mut score = self.score.lock();
        if !score.proven.contains(task) {
            score.unconfirmed.insert(task.clone(), error);
        }
    }

    pub fn take_unconfirmed(&self, task: &Task) -> Option<String> {
        self.score.lock().unconfirmed.remove(task)
    }

    pub fn start_fallback_run(&self, failures_at_start: FailuresAtStart) -> FallbackRun<'_> {
        self.score.lock().fallback_runs += 1;
        FallbackRun(self, failures_at_start)
    }

    pub fn status(&self) -> Option<Status> {
        self.score.lock().status.clone()
    }

    pub fn report(&self) -> Probation {
        let Score { successes, failures, .. } = *self.score.lock();
        Probation { fallback: self.fallback, successes, needed: self.rules.successes.get(), failures }
    }

    fn update(&self, change: impl FnOnce(&mut Score)) {
        let score = &mut *self.score.lock();
        if score.has_ended() {
            return;
        }
        change(score);
        if !score.has_ended() {
            // The version cannot pass while enough fallback runs are under way to refuse it. Otherwise quick successes
            // would always beat slow failures.
            let safe = score.failures + score.fallback_runs < self.rules.failures.get();
            score.status = match () {
                () if safe && score.successes >= self.rules.successes.get() => Some(Status::Passed),
                () if score.failures > 0 => Some(Status::Untried),
                () => (score.successes > 0).then_some(Status::Healthy),
            };
        }
        if score.has_ended() {
            self.ended.notify_one();
        }
    }
}

impl FallbackRun<'_> {
    /// The fallback succeeded where the version had ended with `error`.
    pub fn succeeded(self, task: &Task, error: &str) {
        let Self(tracker, FailuresAtStart(failures_at_start)) = &self;
        tracker.update(|score| {
            // When an outage ends, every job that is between its two runs seems to have failed only on the new version.
            // So after an outage, jobs that ran at the same time count as one failure.
            if !score.outage || *failures_at_start == score.failures {
                score.failures += 1;
            }
            if score.failures >= tracker.rules.failures.get() {
                let (version, fallback, count) = (tracker.version.short(), tracker.fallback.short(), score.failures);
                let why =
                    format!("{count} jobs failed on {version} where {fallback} succeeded; the last, {task}: {error}");
                score.status = Some(Status::Refused(why));
            }
        });
    }

    /// The fallback failed too, which says nothing against the version.
    pub fn failed_too(self) {
        self.0.score.lock().outage = true;
    }
}

impl Drop for FallbackRun<'_> {
    fn drop(&mut self) {
        self.0.update(|score| score.fallback_runs -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tracker() -> Arc<ProbationTracker> {
        ProbationTracker::new(Digest([2; 32]), Digest([1; 32]), ProbationConfig::default(), Arc::default())
    }

    /// Jobs that all started before any of them ended.
    fn start_failing_jobs(tracker: &ProbationTracker, jobs: usize) -> Vec<FallbackRun<'_>> {
        (0..jobs).map(|_| tracker.start_fallback_run(tracker.begin().unwrap())).collect()
    }

    fn succeed_on_fallback(fallback_runs: Vec<FallbackRun<'_>>) {
        fallback_runs.into_iter().for_each(|fallback_run| fallback_run.succeeded(&"p.main".parse().unwrap(), "no"));
    }

    #[test]
    fn the_end_of_an_outage_is_one_failure_and_later_ones_still_count() {
        let tracker = tracker();
        start_failing_jobs(&tracker, 50).into_iter().for_each(FallbackRun::failed_too);
        assert_eq!(tracker.status(), None);
        succeed_on_fallback(start_failing_jobs(&tracker, 50));
        assert_eq!((tracker.report().failures, tracker.status()), (1, Some(Status::Untried)));
        succeed_on_fallback(start_failing_jobs(&tracker, 50));
        succeed_on_fallback(start_failing_jobs(&tracker, 50));
        assert!(tracker.begin().is_none());
    }

    #[test]
    fn quick_successes_wait_for_the_fallback_runs_that_could_refuse_the_version() {
        for (confirmed, passes) in [(2, true), (3, false)] {
            let tracker = tracker();
            let mut fallback_runs = start_failing_jobs(&tracker, 3);
            (0..200).for_each(|_| tracker.succeeded(&"p.main".parse().unwrap()));
            assert_eq!(tracker.status(), Some(Status::Healthy));
            succeed_on_fallback(fallback_runs.drain(..confirmed).collect());
            drop(fallback_runs);
            assert_eq!((tracker.status() == Some(Status::Passed), tracker.begin().is_some()), (passes, passes));
        }
    }
}
