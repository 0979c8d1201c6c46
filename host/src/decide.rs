//! Decides what becomes of a job. Every settlement is made here, with no I/O.

use std::time::Duration;

use thallo_core::cluster::BarrierScope;
use thallo_core::job::{
    AttemptCounts, AttemptHistory, Digest, Failure, JobId, NodeName, Options, Progress, Scope, Spec, Task, Usage,
};
use thallo_core::store::{PriorityClass, Settlement, StoredJob, Transition};
use thallo_core::time::Timestamp;

use crate::config::{Backoff, BatchConfig, OnDead, PartitionConfig, TaskConfigs};
use crate::sandbox::{Attempt, Outcome};

/// A job that this many nodes held when they died is suspected of killing them. It then runs with no other job on its
/// node, so that it takes none with it.
const SUSPECT_AFTER: u8 = 2;
/// After this many, the job dies.
const GUILTY_AFTER: u8 = SUSPECT_AFTER + 3;
const KEPT_FAILURES: usize = 10;
const KEPT_LOG_BYTES: usize = 64 << 10;
/// What a line of the log counts for beside its text, so that the number of empty lines is bounded too.
const LINE_BYTES: usize = 16;

/// The scope of the barrier that the job needs, if it needs one.
pub fn barrier_scope(options: &Options, counts: AttemptCounts) -> Option<BarrierScope> {
    match (options.exclusive, counts.crashes >= SUSPECT_AFTER) {
        (Some(Scope::Cluster), _) | (Some(Scope::Partition), true) => Some(BarrierScope::Cluster),
        (Some(Scope::Partition), false) => Some(BarrierScope::Partition),
        (None, suspect) => suspect.then_some(BarrierScope::Node),
    }
}

pub fn kills_nodes(counts: AttemptCounts) -> bool {
    counts.crashes >= GUILTY_AFTER
}

fn class(options: &Options, counts: AttemptCounts) -> PriorityClass {
    PriorityClass { priority: options.priority, exclusive: barrier_scope(options, counts).is_some() }
}

/// Returns a job that did not start, or was interrupted, to its queue. It spends no attempt.
pub fn release(id: JobId, options: &Options, counts: AttemptCounts, at: Timestamp) -> Settlement {
    Settlement { class: class(options, counts), ..Settlement::new(id, Transition::Release, at) }
}

/// Parks a job whose record cannot be read, for a task that no node has. The record stays as it is.
pub fn set_aside_unreadable(id: JobId, at: Timestamp) -> Settlement {
    Settlement::new(id, Transition::Park(Task::unreadable()), at)
}

/// The history of a job that ends because its expiry has come.
pub fn expired(history: AttemptHistory) -> AttemptHistory {
    AttemptHistory { error: Some("expired".into()), ..history }
}

/// Ends a claimed job whose expiry has come before it could start.
pub fn expire(id: JobId, counts: AttemptCounts, history: AttemptHistory, at: Timestamp) -> Settlement {
    Settlement { record: Some((counts, expired(history)).into()), ..Settlement::new(id, Transition::Expire, at) }
}

/// Whether a job may share a call with others. One that a node has died under runs alone, in case it was the cause.
pub fn may_join_batch(job: &HeldJob) -> bool {
    job.counts.crashes == 0 && job.spec.options.exclusive.is_none()
}

/// Whether the store must be told before the job starts.
///
/// That takes a request, which is too dear for every job. So nobody knows whether a job had started at its first crash,
/// and one crash has no consequence. Each further one counts only if the job had started.
pub fn must_record_start(counts: AttemptCounts) -> bool {
    counts.crashes > 0
}

/// Releases a job whose node was lost, and counts that crash against it unless it had not started. It spends no attempt.
pub fn after_crash(StoredJob { job, has_started, is_unreadable, .. }: StoredJob, at: Timestamp) -> Settlement {
    if is_unreadable {
        return set_aside_unreadable(job.id, at);
    }
    let may_have_started = has_started || !must_record_start(job.counts);
    let counts = AttemptCounts { crashes: job.counts.crashes.saturating_add(may_have_started.into()), ..job.counts };
    Settlement { record: Some((counts, job.history).into()), ..release(job.id, &job.spec.options, counts, at) }
}

/// A job that this node has claimed.
#[derive(Clone, Debug)]
pub struct HeldJob {
    pub id: JobId,
    pub spec: Spec,
    pub counts: AttemptCounts,
    pub history: AttemptHistory,
    /// It may not start from this time on.
    pub expires: Option<Timestamp>,
}

/// One run of a job, as its node saw it.
pub struct CompletedAttempt {
    pub attempt: Attempt,
    pub digest: Digest,
    pub progress: Option<Progress>,
    pub started_at: Timestamp,
    pub ended_at: Timestamp,
}

/// One partition's rules on one node. A job's own options beat its task's settings, and those beat the partition's.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub node: NodeName,
    pub config: PartitionConfig,
    pub tasks: TaskConfigs,
}

impl Policy {
    pub fn max_attempts(&self, spec: &Spec) -> u32 {
        let configured = || self.tasks.get(&spec.task).and_then(|task| task.max_attempts);
        spec.options.max_attempts.unwrap_or_else(|| configured().unwrap_or(self.config.max_attempts).get())
    }

    pub fn timeout(&self, spec: &Spec) -> Duration {
        spec.options.timeout.or_else(|| self.tasks.get(&spec.task)?.timeout).unwrap_or(self.config.timeout).0
    }

    /// How to gather the jobs of a task that takes batches.
    pub fn batch(&self, task: &Task) -> BatchConfig {
        self.tasks.get(task).and_then(|task| task.batch).unwrap_or_default()
    }

    fn backoff(&self, task: &Task) -> Backoff {
        self.tasks
            .get(task)
            .and_then(|task| task.backoff)
            .map_or(self.config.backoff, |own| own.or(self.config.backoff))
    }

    /// Decides whether a job has succeeded, snoozes, is retried or dies. `jitter` is between 0 and 1.
    pub fn after_attempt(
        &self,
        id: JobId,
        spec: &Spec,
        mut counts: AttemptCounts,
        mut history: AttemptHistory,
        run: CompletedAttempt,
        jitter: f64,
    ) -> Settlement {
        let (attempt, at) = (counts.attempts.saturating_add(1), run.ended_at);
        add_usage(&mut history, Usage { attempt, ..run.attempt.usage });
        (history.node, history.digest) = (Some(self.node.clone()), Some(run.digest));
        (history.started_at, history.progress) = (Some(run.started_at), run.progress);
        history.log.extend(run.attempt.log);
        keep_newest_lines(&mut history);
        let (transition, error) = match run.attempt.outcome {
            Outcome::Succeeded(result) => {
                history.result = Some(result);
                (Transition::Succeed, None)
            }
            Outcome::Snoozed(delay) => (Transition::Snooze(delay), None),
            Outcome::Throttled(delay) => (Transition::Throttle(delay, spec.task.plugin_name()), None),
            Outcome::Waiting(wait) => (Transition::Wait(wait), None),
            Outcome::Postponed(delay) => (Transition::Postpone(delay), None),
            Outcome::Failed { error, retry_after } if attempt < self.max_attempts(spec) => (
                Transition::Retry(retry_after.unwrap_or_else(|| backoff(self.backoff(&spec.task), attempt, jitter))),
                Some(error),
            ),
            Outcome::Failed { error, .. } | Outcome::Fatal(error) => (self.die(), Some(error)),
        };
        if transition == Transition::Succeed || error.is_some() {
            counts.attempts = attempt;
        }
        if let Some(error) = &error {
            add_failure(&mut history, Failure { attempt, at, error: error.clone() });
        }
        history.error = error;
        Settlement {
            id,
            transition,
            class: class(&spec.options, counts),
            at,
            record: Some((counts, history).into()),
            effects: None,
            tenant: None,
        }
    }

    /// Parks a job whose task this node lacks.
    pub fn park(
        &self,
        HeldJob { id, spec, counts, mut history, .. }: HeldJob,
        why: String,
        at: Timestamp,
    ) -> Settlement {
        history.error = Some(format!("node {}: {why}", self.node));
        Settlement {
            id,
            class: class(&spec.options, counts),
            transition: Transition::Park(spec.task),
            at,
            record: Some((counts, history).into()),
            effects: None,
            tenant: None,
        }
    }

    /// Ends a job as dead because it cannot be run at all.
    pub fn kill(
        &self,
        id: JobId,
        counts: AttemptCounts,
        history: AttemptHistory,
        why: String,
        at: Timestamp,
    ) -> Settlement {
        let history = AttemptHistory { error: Some(why), ..history };
        Settlement { record: Some((counts, history).into()), ..Settlement::new(id, self.die(), at) }
    }

    fn die(&self) -> Transition {
        Transition::Die { halt: self.config.on_dead == OnDead::Halt }
    }
}

/// Keeps the latest few failures.
pub fn add_failure(history: &mut AttemptHistory, failure: Failure) {
    history.failures.drain(..history.failures.len().saturating_sub(KEPT_FAILURES - 1));
    history.failures.push(failure);
}

/// Keeps what the latest few attempts have used. A job that snoozes runs more than once in one attempt.
fn add_usage(history: &mut AttemptHistory, usage: Usage) {
    // An operator's retry counts from 1 again, so the same number may also be that of an attempt which has failed.
    let has_failed = history.failures.last().is_some_and(|failure| Some(failure.at) >= history.started_at);
    match history.usage.last_mut() {
        Some(last) if last.attempt == usage.attempt && !has_failed => last.add(usage),
        _ => {
            history.usage.drain(..history.usage.len().saturating_sub(KEPT_FAILURES - 1));
            history.usage.push(usage);
        }
    }
}

/// Doubles with each attempt. Jitter takes off up to a quarter, so `max` is never passed.
fn backoff(Backoff { initial, max }: Backoff, attempt: u32, jitter: f64) -> Duration {
    let doubled = initial.0.as_secs_f64() * 2f64.powi(attempt.min(64) as i32 - 1);
    Duration::from_secs_f64(doubled.min(max.0.as_secs_f64()) * (1.0 - jitter / 4.0))
}

fn keep_newest_lines(history: &mut AttemptHistory) {
    let mut bytes = 0;
    let fit = history.log.iter().rev().take_while(|line| {
        bytes += line.message.len() + LINE_BYTES;
        bytes <= KEPT_LOG_BYTES
    });
    let dropped = history.log.len() - fit.count().max(1).min(history.log.len());
    history.log.drain(..dropped);
}

#[cfg(test)]
mod tests {
    use thallo_core::time::Period;

    use super::*;

    fn spec(json: &str) -> Spec {
        thallo_core::job::NewJob::from_json(json, 99).unwrap().spec().clone()
    }

    fn settle(outcome: Outcome, attempts: u32) -> (Transition, u32) {
        let policy =
            Policy { node: "n".parse().unwrap(), config: PartitionConfig::default(), tasks: TaskConfigs::default() };
        let (attempt, at) = (Attempt::new(outcome, Vec::new()), Timestamp(0));
        let run = CompletedAttempt { attempt, digest: Digest([0; 32]), progress: None, started_at: at, ended_at: at };
        let counts = AttemptCounts { attempts, ..AttemptCounts::default() };
        let settled = policy.after_attempt(
            JobId::generate(),
            &spec(r#"{"task":"a"}"#),
            counts,
            AttemptHistory::default(),
            run,
            0.0,
        );
        (settled.transition, settled.record.unwrap().0.attempts)
    }

    #[test]
    fn a_failure_retries_until_the_last_attempt_and_a_snooze_spends_none() {
        let failed = || Outcome::Failed { error: "no".into(), retry_after: None };
        assert_eq!(settle(failed(), 2), (Transition::Retry(Duration::from_secs(4)), 3));
        assert_eq!(settle(failed(), 24), (Transition::Die { halt: false }, 25));
        assert_eq!(settle(Outcome::Fatal("no".into()), 0), (Transition::Die { halt: false }, 1));
        assert_eq!(settle(Outcome::Snoozed(Duration::ZERO), 24), (Transition::Snooze(Duration::ZERO), 24));
    }

    #[test]
    fn a_job_beats_its_task_and_that_beats_the_partition() {
        let tasks = toml::from_str("a = { max_attempts = 3, timeout = '7s', backoff = { initial = '9s' } }").unwrap();
        let policy = Policy { node: "n".parse().unwrap(), config: PartitionConfig::default(), tasks };
        let settings = |json| (policy.max_attempts(&spec(json)), policy.timeout(&spec(json)).as_secs());
        assert_eq!(settings(r#"{"task":"a","max_attempts":2,"timeout":"1s"}"#), (2, 1));
        assert_eq!([settings(r#"{"task":"a"}"#), settings(r#"{"task":"a.b"}"#)], [(3, 7), (25, 300)]);
        let Backoff { initial, max } = policy.backoff(&"a.main".parse().unwrap());
        assert_eq!((initial.0.as_secs(), max.0.as_secs()), (9, 3600));
    }

    #[test]
    fn backoff_stays_below_its_maximum_at_any_attempt() {
        let limits = Backoff { initial: Period(Duration::from_secs(1)), max: Period(Duration::from_secs(3600)) };
        assert_eq!(backoff(limits, u32::MAX, 0.0), Duration::from_secs(3600));
        assert_eq!(backoff(limits, u32::MAX, 1.0), Duration::from_secs(2700));
    }
}
