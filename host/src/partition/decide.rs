//! What becomes of a job: every settlement is made here, with no I/O.

use std::time::Duration;

use thallo_queue::cluster::Reach;
use thallo_queue::job::{Digest, Failure, Job, JobId, NodeName, Options, Progress, Scope, Spec, Tally, Trail};
use thallo_queue::store::{Lane, Settlement, Step};
use thallo_queue::time::Timestamp;

use crate::config::{Backoff, OnDead, PartitionConfig};
use crate::sandbox::{Attempt, Outcome};

/// A job that was on this many dying nodes runs alone, so that it takes no others with it.
const SUSPECT_AFTER: u8 = 2;
const GUILTY_AFTER: u8 = SUSPECT_AFTER + 3;
const KEPT_FAILURES: usize = 10;
const KEPT_LOG_BYTES: usize = 64 << 10;
/// What a kept line costs beside its text, so that empty lines are bounded too.
const LINE_BYTES: usize = 16;

/// What must stand still for the job to run, if anything.
pub fn reach(options: &Options, tally: Tally) -> Option<Reach> {
    match (options.exclusive, tally.crashes >= SUSPECT_AFTER) {
        (Some(Scope::Cluster), _) | (Some(Scope::Partition), true) => Some(Reach::Cluster),
        (Some(Scope::Partition), false) => Some(Reach::Partition),
        (None, suspect) => suspect.then_some(Reach::Node),
    }
}

pub fn kills_nodes(tally: Tally) -> bool {
    tally.crashes >= GUILTY_AFTER
}

fn lane(options: &Options, tally: Tally) -> Lane {
    Lane { priority: options.priority, alone: reach(options, tally).is_some() }
}

/// For a job that did not start, or was stopped from outside. It spends no attempt.
pub fn hand_back(id: JobId, options: &Options, tally: Tally, at: Timestamp) -> Settlement {
    Settlement { lane: lane(options, tally), ..hand_back_unread(id, at) }
}

/// The same, for a job whose record is not at hand.
pub fn hand_back_unread(id: JobId, at: Timestamp) -> Settlement {
    Settlement::new(id, Step::Release, at)
}

/// For a job whose node was lost. It spends no attempt.
pub fn after_crash(job: Job, at: Timestamp) -> Settlement {
    let tally = Tally { crashes: job.tally.crashes.saturating_add(1), ..job.tally };
    Settlement { record: Some((tally, job.trail)), ..hand_back(job.id, &job.spec.options, tally, at) }
}

/// A claimed job's records.
#[derive(Debug)]
pub struct Held {
    pub id: JobId,
    pub spec: Spec,
    pub tally: Tally,
    pub trail: Trail,
}

/// One run of a job, as its node saw it.
pub struct Run {
    pub attempt: Attempt,
    pub digest: Digest,
    pub progress: Option<Progress>,
    pub started_at: Timestamp,
    pub ended_at: Timestamp,
}

/// One partition's rules on one node.
#[derive(Clone, Debug)]
pub struct Policy {
    pub node: NodeName,
    pub config: PartitionConfig,
}

impl Policy {
    pub fn max_attempts(&self, options: &Options) -> u32 {
        options.max_attempts.unwrap_or(self.config.max_attempts.get())
    }

    /// `jitter` is between 0 and 1.
    pub fn after_run(
        &self,
        id: JobId,
        options: &Options,
        mut tally: Tally,
        mut trail: Trail,
        run: Run,
        jitter: f64,
    ) -> Settlement {
        let (attempt, at) = (tally.attempts.saturating_add(1), run.ended_at);
        (trail.node, trail.digest) = (Some(self.node.clone()), Some(run.digest));
        (trail.started_at, trail.progress) = (Some(run.started_at), run.progress);
        trail.log.extend(run.attempt.log);
        keep_newest_lines(&mut trail);
        let (step, error) = match run.attempt.outcome {
            Outcome::Succeeded(result) => {
                trail.result = Some(result);
                (Step::Succeed, None)
            }
            Outcome::Snoozed(delay) => (Step::Snooze(delay), None),
            Outcome::Failed { error, retry_after } if attempt < self.max_attempts(options) => {
                (Step::Retry(retry_after.unwrap_or_else(|| backoff(self.config.backoff, attempt, jitter))), Some(error))
            }
            Outcome::Failed { error, .. } | Outcome::Fatal(error) => (self.die(), Some(error)),
        };
        if !matches!(step, Step::Snooze(_)) {
            tally.attempts = attempt;
        }
        if let Some(error) = &error {
            note_failure(&mut trail, Failure { attempt, at, error: error.clone() });
        }
        trail.error = error;
        Settlement { id, step, lane: lane(options, tally), at, record: Some((tally, trail)), effects: None }
    }

    /// For a job whose task this node lacks.
    pub fn park(&self, Held { id, spec, tally, mut trail }: Held, why: String, at: Timestamp) -> Settlement {
        trail.error = Some(format!("node {}: {why}", self.node));
        Settlement {
            id,
            lane: lane(&spec.options, tally),
            step: Step::Park(spec.task),
            at,
            record: Some((tally, trail)),
            effects: None,
        }
    }

    /// For a job that cannot be run at all.
    pub fn condemn(&self, id: JobId, tally: Tally, trail: Trail, why: String, at: Timestamp) -> Settlement {
        let trail = Trail { error: Some(why), ..trail };
        Settlement { record: Some((tally, trail)), ..Settlement::new(id, self.die(), at) }
    }

    fn die(&self) -> Step {
        Step::Die { halt: self.config.on_dead == OnDead::Halt }
    }
}

pub fn note_failure(trail: &mut Trail, failure: Failure) {
    trail.failures.drain(..trail.failures.len().saturating_sub(KEPT_FAILURES - 1));
    trail.failures.push(failure);
}

/// Doubles with each attempt. Jitter takes off up to a quarter, so `max` is never passed.
fn backoff(Backoff { initial, max }: Backoff, attempt: u32, jitter: f64) -> Duration {
    let doubled = initial.0.as_secs_f64() * 2f64.powi(attempt.min(64) as i32 - 1);
    Duration::from_secs_f64(doubled.min(max.0.as_secs_f64()) * (1.0 - jitter / 4.0))
}

fn keep_newest_lines(trail: &mut Trail) {
    let mut bytes = 0;
    let fit = trail.log.iter().rev().take_while(|line| {
        bytes += line.message.len() + LINE_BYTES;
        bytes <= KEPT_LOG_BYTES
    });
    let dropped = trail.log.len() - fit.count().max(1).min(trail.log.len());
    trail.log.drain(..dropped);
}

#[cfg(test)]
mod tests {
    use thallo_queue::time::Period;

    use super::*;

    fn settle(outcome: Outcome, attempts: u32) -> (Step, u32) {
        let policy = Policy { node: "n".parse().unwrap(), config: PartitionConfig::default() };
        let (attempt, at) = (Attempt { outcome, log: Vec::new() }, Timestamp(0));
        let run = Run { attempt, digest: Digest([0; 32]), progress: None, started_at: at, ended_at: at };
        let tally = Tally { attempts, crashes: 0 };
        let settled = policy.after_run(JobId::generate(), &Options::default(), tally, Trail::default(), run, 0.0);
        (settled.step, settled.record.unwrap().0.attempts)
    }

    #[test]
    fn a_failure_retries_until_the_last_attempt_and_a_snooze_spends_none() {
        let failed = || Outcome::Failed { error: "no".into(), retry_after: None };
        assert_eq!(settle(failed(), 2), (Step::Retry(Duration::from_secs(4)), 3));
        assert_eq!(settle(failed(), 24), (Step::Die { halt: false }, 25));
        assert_eq!(settle(Outcome::Fatal("no".into()), 0), (Step::Die { halt: false }, 1));
        assert_eq!(settle(Outcome::Snoozed(Duration::ZERO), 24), (Step::Snooze(Duration::ZERO), 24));
    }

    #[test]
    fn backoff_stays_below_its_maximum_at_any_attempt() {
        let limits = Backoff { initial: Period(Duration::from_secs(1)), max: Period(Duration::from_secs(3600)) };
        assert_eq!(backoff(limits, u32::MAX, 0.0), Duration::from_secs(3600));
        assert_eq!(backoff(limits, u32::MAX, 1.0), Duration::from_secs(2700));
    }
}
