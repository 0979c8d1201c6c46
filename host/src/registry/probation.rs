//! Keeps the score of a version on probation.
//!
//! The version passes after enough successes of any tasks. A busy task could thus pass it before a rare one has run at
//! all, so each task that the fallback has too stays on probation until it has enough successes of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use thallo_core::cluster::{Probation, TaskProbation};
use thallo_core::job::{Digest, Task};
use tokio::sync::Notify;

use super::history::{Status, TaskScore, TaskScores};
use crate::config::ProbationConfig;

pub struct ProbationTracker {
    pub version: Digest,
    pub fallback: Digest,
    rules: ProbationConfig,
    score: Mutex<Score>,
    /// Notified when the version passes or is refused, and when its last task passes.
    changed: Arc<Notify>,
}

#[derive(Default)]
struct Score {
    successes: u32,
    /// Jobs that failed on the version and succeeded on the fallback, unless their task has passed since.
    failures: u32,
    /// The tasks that both versions have, and that have not passed.
    tasks: TaskScores,
    /// The tasks that both versions have, and that have passed.
    passed_tasks: Vec<Task>,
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
    fn has_passed(&self) -> bool {
        self.status == Some(Status::Passed)
    }

    fn has_ended(&self) -> bool {
        matches!(self.status, Some(Status::Refused(_))) || self.has_passed() && self.tasks.is_empty()
    }

    fn covers(&self, task: &Task) -> bool {
        !self.has_passed() || self.tasks.contains_key(task)
    }

    /// Ends the probation of the tasks that have `needed` successes. Their failures no longer count.
    fn pass_tasks(&mut self, needed: u32) {
        for (task, score) in self.tasks.extract_if(.., |_, score| score.successes >= needed) {
            self.failures -= score.failures;
            self.passed_tasks.push(task);
        }
    }
}

impl ProbationTracker {
    /// `tasks` are those that both versions have. `saved` is set if the version has passed already.
    pub fn new<'a>(
        (version, fallback): (Digest, Digest),
        tasks: impl Iterator<Item = &'a Task>,
        saved: Option<&TaskScores>,
        rules: ProbationConfig,
        changed: Arc<Notify>,
    ) -> Arc<Self> {
        let saved_score = |task| saved.and_then(|saved| saved.get(task)).copied().unwrap_or_default();
        let tasks: TaskScores = tasks.map(|task| (task.clone(), saved_score(task))).collect();
        let mut score = Score {
            failures: tasks.values().map(|task| task.failures).sum(),
            proven: tasks.iter().filter(|(_, score)| score.successes > 0).map(|(task, _)| task.clone()).collect(),
            status: saved.map(|_| Status::Passed),
            tasks,
            ..Score::default()
        };
        score.pass_tasks(rules.successes.get());
        Arc::new(Self { version, fallback, rules, score: Mutex::new(score), changed })
    }

    /// Whether the jobs of `task` are still on probation.
    pub fn covers(&self, task: &Task) -> bool {
        self.score.lock().covers(task)
    }

    /// Notes that a job starts. Gives None once the version is refused.
    pub fn begin(&self) -> Option<FailuresAtStart> {
        let score = self.score.lock();
        (!matches!(score.status, Some(Status::Refused(_)))).then_some(FailuresAtStart(score.failures))
    }

    pub fn succeeded(&self, task: &Task) {
        self.update(|score| {
            score.successes = score.successes.saturating_add(1);
            if let Some(own) = score.tasks.get_mut(task) {
                own.successes = own.successes.saturating_add(1);
            }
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

    /// The version's status, and the scores to keep if it has passed but some of its tasks have not.
    pub fn status(&self) -> Option<(Status, Option<TaskScores>)> {
        let score = self.score.lock();
        let task_scores = (score.has_passed() && !score.has_ended()).then(|| {
            let passed = TaskScore { successes: self.rules.successes.get(), failures: 0 };
            score.passed_tasks.iter().map(|task| (task.clone(), passed)).chain(score.tasks.clone()).collect()
        });
        Some((score.status.clone()?, task_scores))
    }

    /// The probation of the version or, once that has passed, of its remaining tasks.
    pub fn report(&self) -> (Option<Probation>, Option<TaskProbation>) {
        let score = self.score.lock();
        let (fallback, needed, failures) = (self.fallback, self.rules.successes.get(), score.failures);
        if !score.has_passed() {
            return (Some(Probation { fallback, successes: score.successes, needed, failures }), None);
        }
        let successes = score.tasks.iter().map(|(task, own)| (task.clone(), own.successes)).collect();
        (None, (!score.has_ended()).then_some(TaskProbation { fallback, successes, needed, failures }))
    }

    fn update(&self, change: impl FnOnce(&mut Score)) {
        let score = &mut *self.score.lock();
        if score.has_ended() {
            return;
        }
        let (had_passed, needed) = (score.has_passed(), self.rules.successes.get());
        change(score);
        if !score.has_ended() {
            // Nothing passes while enough fallback runs are under way to refuse the version. Otherwise quick successes
            // would always beat slow failures. Failures that a restart has brought back may be past a limit that was
            // lowered meanwhile, so with no such run it is always safe.
            let safe = score.fallback_runs == 0 || score.failures + score.fallback_runs < self.rules.failures.get();
            score.status = match () {
                () if had_passed || safe && score.successes >= needed => Some(Status::Passed),
                () if score.failures > 0 => Some(Status::Untried),
                () => (score.successes > 0).then_some(Status::Healthy),
            };
            if safe && score.has_passed() {
                score.pass_tasks(needed);
            }
        }
        if score.has_ended() || score.has_passed() != had_passed {
            self.changed.notify_one();
        }
    }
}

impl FallbackRun<'_> {
    /// The fallback succeeded where the version had ended with `error`.
    pub fn succeeded(self, task: &Task, error: &str) {
        let Self(tracker, FailuresAtStart(failures_at_start)) = &self;
        tracker.update(|score| {
            // The task may have passed while this job was running.
            if !score.covers(task) {
                return;
            }
            // When an outage ends, every job that is between its two runs seems to have failed only on the new version.
            // So after an outage, jobs that ran at the same time count as one failure.
            if !score.outage || *failures_at_start == score.failures {
                score.failures += 1;
                score.tasks.entry(task.clone()).and_modify(|own| own.failures += 1);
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

    fn tasks() -> [Task; 2] {
        ["p.main", "p.rare"].map(|task| task.parse().unwrap())
    }

    fn resumed(saved: Option<&TaskScores>) -> Arc<ProbationTracker> {
        let versions = (Digest([2; 32]), Digest([1; 32]));
        ProbationTracker::new(versions, tasks().iter(), saved, ProbationConfig::default(), Arc::default())
    }

    fn tracker() -> Arc<ProbationTracker> {
        resumed(None)
    }

    fn status(tracker: &ProbationTracker) -> Option<Status> {
        tracker.status().map(|(status, _)| status)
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
        assert_eq!(status(&tracker), None);
        succeed_on_fallback(start_failing_jobs(&tracker, 50));
        assert_eq!((tracker.report().0.unwrap().failures, status(&tracker)), (1, Some(Status::Untried)));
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
            assert_eq!(status(&tracker), Some(Status::Healthy));
            succeed_on_fallback(fallback_runs.drain(..confirmed).collect());
            drop(fallback_runs);
            assert_eq!((status(&tracker) == Some(Status::Passed), tracker.begin().is_some()), (passes, passes));
        }
    }

    #[test]
    fn a_task_that_passes_takes_its_failures_along_and_the_last_one_ends_the_probation() {
        let (tracker, [main, rare]) = (tracker(), tasks());
        succeed_on_fallback(start_failing_jobs(&tracker, 2));
        (0..100).for_each(|_| tracker.succeeded(&main));
        start_failing_jobs(&tracker, 1).remove(0).succeeded(&rare, "no");
        (0..99).for_each(|_| tracker.succeeded(&rare));

        let tracker = resumed(tracker.status().unwrap().1.as_ref());
        let left = tracker.report().1.unwrap();
        assert_eq!((left.successes, left.failures), ([(rare.clone(), 99)].into(), 1));
        assert!(!tracker.covers(&main) && tracker.covers(&rare));
        tracker.succeeded(&rare);
        assert_eq!((tracker.status(), tracker.report()), (Some((Status::Passed, None)), (None, None)));
    }
}
