//! `thallo exec`

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, bail};
use clap::Args;
use thallo_core::job::{AttemptCounts, AttemptHistory, Job, PluginName, State, Task};
use thallo_core::store::Transition;
use thallo_core::time::{Period, Timestamp};

use super::context::Context;
use super::enqueue::Fields;
use super::output;
use crate::config::{PartitionConfig, UsageError};
use crate::decide::{CompletedAttempt, Policy};
use crate::sandbox::{Call, Gate, Grants, Plugin, Sandbox};

#[derive(Args)]
pub struct Exec {
    /// The plugin. It gets the settings of `[plugin.NAME]`, where NAME is the file's stem
    #[arg(value_name = "FILE.wasm")]
    file: PathBuf,
    /// The task [default: `main`, or the plugin's only task]
    task: Option<String>,
    /// What the handler receives
    #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
    payload: Option<String>,
    #[command(flatten)]
    fields: Fields,
}

impl Exec {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (config, shown) = (&context.config, self.file.display());
        let stem = self.file.file_stem().unwrap_or_default().to_string_lossy();
        let name: PluginName = stem.parse().map_err(|invalid| UsageError(format!("{shown}: {invalid}")))?;
        let bytes = crate::registry::read(&self.file).map_err(|error| UsageError(format!("{shown}: {error}")))?;
        let settings = config.plugins.get(&name).cloned().unwrap_or_default();
        let sandbox = Sandbox::new(config, 1)?;
        let plugin =
            sandbox.load(Grants::new(name, settings), bytes).await.with_context(|| format!("cannot load {shown}"))?;

        let new =
            self.fields.into_job(choose_task(&plugin, self.task.as_deref())?, self.payload, config.limits.payload)?;
        let (id, mut spec) = (new.id().clone(), new.spec().clone());
        let serving_partition =
            config.partitions.iter().find(|(name, partition)| partition.queues_or(name).contains(&spec.queue));
        let partition = serving_partition.map_or_else(PartitionConfig::default, |(_, partition)| partition.clone());
        (spec.enqueued_at, spec.options.max_attempts) = (Timestamp::now(), Some(1));
        let call = Arc::new(Call {
            id: id.clone(),
            spec: spec.clone(),
            attempt: 1.into(),
            max_attempts: 1,
            timeout: spec.options.timeout.unwrap_or(partition.timeout).0,
            max_result: config.limits.payload,
            gate: Gate::always_open(),
            memory_wait: Default::default(),
            progress: None.into(),
            effects: Default::default(),
            observer: None,
        });
        let attempt = plugin.run(call.clone()).await;

        let progress = call.progress.lock().map(|(progress, _)| progress);
        let run = CompletedAttempt {
            attempt,
            digest: plugin.digest(),
            progress,
            started_at: spec.enqueued_at,
            ended_at: Timestamp::now(),
        };
        let policy = Policy { node: "exec".parse()?, config: partition };
        let mut settlement = policy.after_attempt(
            id.clone(),
            &spec.options,
            AttemptCounts::default(),
            AttemptHistory::default(),
            run,
            0.0,
        );
        call.attach_effects(&mut settlement);
        if settlement.effects.is_some() {
            tracing::info!(
                "`exec` has no store: the job found no state or steps, and its writes and follow-ups are dropped"
            );
        }
        let (state, at) = match settlement.transition {
            Transition::Succeed => (State::Succeeded, settlement.at),
            Transition::Snooze(delay) => (State::Scheduled, settlement.at + delay),
            _ => (State::Dead, settlement.at),
        };
        let (counts, history) = settlement.record.unwrap_or_default();
        let job = Job { id, spec, state, at: Some(at), counts, history };
        if context.json {
            output::print_json(&job)?;
        } else {
            // A closed stderr does not change how the job went.
            let _ =
                job.history.log.iter().try_for_each(|line| writeln!(io::stderr(), "{}", super::job::log_line(line)));
            output::print_result(job.history.result.as_deref().unwrap_or_default())?;
        }
        match job.history.error {
            Some(error) => bail!("the job failed: {error}"),
            None if state == State::Scheduled => bail!("the job snoozed for {}", Period(at - settlement.at)),
            None => Ok(()),
        }
    }
}

/// Finds the task by its short or its full name. With no name, it is the plugin's only task, or else `main`.
fn choose_task(plugin: &Plugin, requested: Option<&str>) -> Result<Task, UsageError> {
    let tasks = plugin.tasks();
    let found = match (requested, tasks) {
        (None, [only]) => Some(only),
        _ => tasks.iter().find(|task| task.handler() == requested.unwrap_or("main") || Some(&***task) == requested),
    };
    found.cloned().ok_or_else(|| {
        let names: Vec<_> = tasks.iter().map(Task::handler).collect();
        UsageError(format!(
            "{} has no task `{}`; it has {}",
            plugin.name(),
            requested.unwrap_or("main"),
            names.join(", ")
        ))
    })
}
