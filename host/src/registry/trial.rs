//! Keeps the score of a version on probation.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use thallo_core::cluster::Probation;
use thallo_core::job::{Digest, Task};
use tokio::sync::Notify;

use super::history::Status;
use crate::config::ProbationConfig;

pub struct Trial {
    pub version: Digest,
    pub fallback: Digest,
    rules: ProbationConfig,
    score: Mutex<Score>,
    ended: Arc<Notify>,
}

#[derive(Default)]
struct Score {
    successes: u32,
    strikes: u32,
    /// Jobs that are running again on the fallback.
    appeals: u32,
    /// A job has failed on both versions, so something that both depend on may have been down.
    outage: bool,
    /// The tasks that have succeeded on the version.
    proven: BTreeSet<Task>,
    /// For each task, the error of a job that failed on the version and could not be run again on the fallback.
    unconfirmed: BTreeMap<Task, String>,
    /// None until there is something to say.
    status: Option<Status>,
}

/// The number of strikes when a job started.
#[derive(Clone, Copy)]
pub struct Round(u32);

/// A job that failed on the version, and is running again on the fallback.
pub struct Appeal<'a>(&'a Trial, Round);

impl Score {
    fn has_ended(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.verdict().is_some())
    }
}

impl Trial {
    pub fn new(version: Digest, fallback: Digest, rules: ProbationConfig, ended: Arc<Notify>) -> Arc<Self> {
        Arc::new(Self { version, fallback, rules, score: Mutex::default(), ended })
    }

    /// None once the version is refused.
    pub fn begin(&self) -> Option<Round> {
        let score = self.score.lock();
        (!matches!(score.status, Some(Status::Refused(_)))).then_some(Round(score.strikes))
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

    pub fn appeal(&self, round: Round) -> Appeal<'_> {
        self.score.lock().appeals += 1;
        Appeal(self, round)
    }

    pub fn status(&self) -> Option<Status> {
        self.score.lock().status.clone()
    }

    pub fn report(&self) -> Probation {
        let Score { successes, strikes, .. } = *self.score.lock();
        Probation { fallback: self.fallback, successes, needed: self.rules.successes.get(), failures: strikes }
    }

    fn update(&self, change: impl FnOnce(&mut Score)) {
        let score = &mut *self.score.lock();
        if score.has_ended() {
            return;
        }
        change(score);
        if !score.has_ended() {
            // Quick successes must not outrun the appeals that could refuse it.
            let safe = score.strikes + score.appeals < self.rules.failures.get();
            score.status = match () {
                () if safe && score.successes >= self.rules.successes.get() => Some(Status::Passed),
                () if score.strikes > 0 => Some(Status::Untried),
                () => (score.successes > 0).then_some(Status::Promising),
            };
        }
        if score.has_ended() {
            self.ended.notify_one();
        }
    }
}

impl Appeal<'_> {
    /// The fallback succeeded where the version had ended with `error`.
    pub fn upheld(self, task: &Task, error: &str) {
        let Self(trial, Round(round)) = &self;
        trial.update(|score| {
            // When an outage ends, every job that is between its two runs looks like this. They count as one.
            if !score.outage || *round == score.strikes {
                score.strikes += 1;
            }
            if score.strikes >= trial.rules.failures.get() {
                let (version, fallback, count) = (trial.version.short(), trial.fallback.short(), score.strikes);
                let why =
                    format!("{count} jobs failed on {version} where {fallback} succeeded; the last, {task}: {error}");
                score.status = Some(Status::Refused(why));
            }
        });
    }

    pub fn failed_too(self) {
        self.0.score.lock().outage = true;
    }
}

impl Drop for Appeal<'_> {
    fn drop(&mut self) {
        self.0.update(|score| score.appeals -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trial() -> Arc<Trial> {
        Trial::new(Digest([2; 32]), Digest([1; 32]), ProbationConfig::default(), Arc::default())
    }

    /// Jobs that all started before any of them ended.
    fn failing(trial: &Trial, jobs: usize) -> Vec<Appeal<'_>> {
        (0..jobs).map(|_| trial.appeal(trial.begin().unwrap())).collect()
    }

    fn uphold(appeals: Vec<Appeal<'_>>) {
        appeals.into_iter().for_each(|appeal| appeal.upheld(&"p.main".parse().unwrap(), "no"));
    }

    #[test]
    fn the_end_of_an_outage_is_one_strike_and_later_ones_still_count() {
        let trial = trial();
        failing(&trial, 50).into_iter().for_each(Appeal::failed_too);
        assert_eq!(trial.status(), None);
        uphold(failing(&trial, 50));
        assert_eq!((trial.report().failures, trial.status()), (1, Some(Status::Untried)));
        uphold(failing(&trial, 50));
        uphold(failing(&trial, 50));
        assert!(trial.begin().is_none());
    }

    #[test]
    fn quick_successes_wait_for_the_appeals_that_could_refuse_it() {
        for (upheld, passes) in [(2, true), (3, false)] {
            let trial = trial();
            let mut appeals = failing(&trial, 3);
            (0..200).for_each(|_| trial.succeeded(&"p.main".parse().unwrap()));
            assert_eq!(trial.status(), Some(Status::Promising));
            uphold(appeals.drain(..upheld).collect());
            drop(appeals);
            assert_eq!((trial.status() == Some(Status::Passed), trial.begin().is_some()), (passes, passes));
        }
    }
}
