//! Runs one attempt in this process and prints how it went, for `exec` and `job replay`.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::bail;
use thallo_core::job::{AttemptCounts, AttemptHistory, Job, Queue, State};
use thallo_core::store::Transition;
use thallo_core::time::{Period, Timestamp};

use super::context::Context;
use super::output;
use super::profile::Profiler;
use crate::capability::Tape;
use crate::config::{Config, PartitionConfig};
use crate::decide::{CompletedAttempt, Policy};
use crate::sandbox::{Call, Plugin, Sandbox};

pub(super) struct LocalRun<'a> {
    pub sandbox: Arc<Sandbox>,
    pub plugin: Plugin,
    pub call: Call,
    pub tape: Option<Tape>,
    /// The file to write a profile to.
    pub profile: Option<&'a Path>,
    /// What to say if the job has state or follow-ups, which go nowhere.
    pub effects_note: &'static str,
}

/// The settings of tasks, and those of the partition that serves `queue` or else the defaults.
pub(super) fn policy_for(config: &Config, queue: &Queue) -> anyhow::Result<Policy> {
    let serving = config.partitions.iter().find(|(name, partition)| partition.queues_or(name).contains(queue));
    let partition = serving.map_or_else(PartitionConfig::default, |(_, partition)| partition.clone());
    Ok(Policy { node: "exec".parse()?, config: partition, tasks: config.tasks.clone() })
}

impl LocalRun<'_> {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (call, started_at) = (Arc::new(self.call), Timestamp::now());
        let profiler = self.profile.map(|path| Profiler::start(path, self.sandbox, call.clone())).transpose()?;
        let attempt = self.plugin.run_with(call.clone(), self.tape).await;
        let progress = call.progress.lock().map(|(progress, _)| progress);
        let run = CompletedAttempt {
            attempt,
            digest: self.plugin.digest(),
            progress,
            started_at,
            ended_at: Timestamp::now(),
        };
        profiler.map(Profiler::finish).transpose()?;

        // Whatever the job's own settings say, this attempt is its last here.
        let mut spec = call.spec.clone();
        spec.options.max_attempts = Some(call.attempt());
        let policy = policy_for(&context.config, &spec.queue)?;
        let counts = AttemptCounts { attempts: call.attempt().saturating_sub(1), ..AttemptCounts::default() };
        let mut settlement = policy.after_attempt(call.id.clone(), &spec, counts, AttemptHistory::default(), run, 0.0);
        call.attach_effects(&mut settlement);
        if settlement.effects.is_some() {
            tracing::info!("{}", self.effects_note);
        }
        let (state, at) = match settlement.transition {
            Transition::Succeed => (State::Succeeded, settlement.at),
            Transition::Snooze(delay) | Transition::Postpone(delay) | Transition::Throttle(delay, _) => {
                (State::Scheduled, settlement.at + delay)
            }
            Transition::Wait(_) => (State::Waiting, settlement.at),
            _ => (State::Dead, settlement.at),
        };
        let (counts, history) = Arc::unwrap_or_clone(settlement.record.unwrap_or_default());
        let job = Job {
            id: call.id.clone(),
            spec: call.spec.clone(),
            state,
            at: Some(at),
            counts,
            history,
            expires_at: None,
            waiting_for: None,
        };
        print(context, &job)?;
        if let Transition::Wait(wait) = settlement.transition {
            bail!("the job would wait for {}, which only a node can do", wait.subject());
        }
        match job.history.error {
            Some(error) => bail!("the job failed: {error}"),
            None if state == State::Scheduled => bail!("the job snoozed for {}", Period(at - settlement.at)),
            None => Ok(()),
        }
    }
}

fn print(context: &Context, job: &Job) -> anyhow::Result<()> {
    if context.json {
        return output::print_json(job);
    }
    // A closed stderr does not change how the job went.
    let _ = job.history.log.iter().try_for_each(|line| writeln!(io::stderr(), "{}", output::log_line(line)));
    Ok(output::print_result(job.history.result.as_deref().unwrap_or_default())?)
}
