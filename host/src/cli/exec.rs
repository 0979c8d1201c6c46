//! `thallo exec`

use std::path::PathBuf;

use anyhow::Context as _;
use clap::Args;
use thallo_core::job::{PluginName, Task};
use thallo_core::time::Timestamp;

use super::context::Context;
use super::enqueue::Fields;
use super::local_run::{LocalRun, policy_for};
use crate::config::UsageError;
use crate::sandbox::{Call, Grants, Plugin, Sandbox};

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
    /// Write a profile of the handler, in the format `.cpuprofile`
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    #[command(flatten)]
    fields: Fields,
}

impl Exec {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (config, shown) = (&context.config, self.file.display());
        let stem = self.file.file_stem().unwrap_or_default().to_string_lossy();
        let name: PluginName = stem.parse().map_err(|invalid| UsageError(format!("{shown}: {invalid}")))?;
        let bytes = crate::registry::read(&self.file).map_err(|error| UsageError(format!("{shown}: {error}")))?;
        let settings = config.prepared_plugin(&name)?;
        let sandbox = Sandbox::new(config, 1)?;
        let plugin =
            sandbox.load(Grants::new(name, settings), bytes).await.with_context(|| format!("cannot load {shown}"))?;

        let new =
            self.fields.into_job(choose_task(&plugin, self.task.as_deref())?, self.payload, config.limits.payload)?;
        let mut spec = new.spec().clone();
        (spec.enqueued_at, spec.options.max_attempts) = (Timestamp::now(), Some(1));
        let timeout = policy_for(config, &spec.queue)?.timeout(&spec);
        let run = LocalRun {
            sandbox,
            plugin,
            call: Call::standalone(new.id().clone(), spec, timeout, config.limits.payload),
            tape: None,
            profile: self.profile.as_deref(),
            effects_note: "`exec` has no store: the job found no state or steps, and its writes and follow-ups are dropped",
        };
        run.run(context).await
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
