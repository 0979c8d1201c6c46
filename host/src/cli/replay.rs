//! `thallo job replay`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail, ensure};
use clap::Args;
use thallo_core::admin::no_such_job;
use thallo_core::job::{Digest, Job, JobId, PluginName};

use super::context::Context;
use super::local_run::{LocalRun, policy_for};
use crate::capability::recording::Recording;
use crate::capability::{PendingEffects, Tape};
use crate::config::{Config, UsageError};
use crate::registry;
use crate::sandbox::{Call, Grants, Sandbox, Signers};

#[derive(Args)]
pub struct Replay {
    #[arg(required_unless_present = "recording")]
    id: Option<JobId>,
    /// Run this build [default: the version that failed]
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
    /// Use no recording, and let the job reach what its plugin is granted. Its effects there are real
    #[arg(long)]
    live: bool,
    /// Write a profile of the handler, in the format `.cpuprofile`
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Replay a recording that was fetched over HTTP, in place of the store's
    #[arg(long, value_name = "FILE", conflicts_with_all = ["id", "live"])]
    recording: Option<PathBuf>,
}

/// What a replay starts from.
enum Source {
    Recording(Box<Recording>),
    /// A job with no recording, and what it may read of its store.
    Job(Box<Job>, PendingEffects),
}

impl Replay {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        // It holds the copies of recorded files, until the replay has ended.
        let scratch = tempfile::tempdir().context("cannot make a folder for the recorded files")?;
        let (call, grants, tape, digest) = match self.source(context).await? {
            Source::Recording(recording) => {
                let digest = recording.digest;
                let (call, tape) = from_recording(*recording, &context.config, scratch.path())?;
                (call, tape.grants().clone(), Some(tape), Some(digest))
            }
            Source::Job(job, effects) => {
                let digest = job.history.digest;
                let (call, grants) = self.without_recording(*job, effects, &context.config)?;
                (call, grants, None, digest)
            }
        };
        let (sandbox, name) = (Sandbox::new(&context.config, 1)?, grants.plugin.clone());
        let plugin = if let Some(path) = &self.plugin {
            let file = registry::read(path).map_err(|error| UsageError(format!("{}: {error}", path.display())))?;
            sandbox.load(grants, file).await.with_context(|| format!("cannot load {}", path.display()))?
        } else {
            let file = find_version(context, &name, digest).await?;
            // Whoever reaches the store can choose this file, and it gets this machine's values of the plugin's variables.
            let signers = Signers::read(&context.config.loader.signers)?;
            let refused =
                |why| anyhow!("cannot load the version that ran: {why}; `--plugin` runs a file of your choice");
            sandbox.load_signed(grants, file, signers.into()).await.map_err(refused)?
        };
        ensure!(
            plugin.tasks().contains(&call.spec.task),
            UsageError(format!("this build has no task {}", call.spec.task))
        );
        let effects_note = "a replay changes nothing: the job's writes to state and its follow-ups are dropped";
        LocalRun { sandbox, plugin, call, tape, profile: self.profile.as_deref(), effects_note }.run(context).await
    }

    async fn source(&self, context: &Context) -> anyhow::Result<Source> {
        let Some(id) = &self.id else {
            let path = self.recording.clone().unwrap_or_default();
            let read = std::fs::read(&path).map_err(Into::into).and_then(|bytes| Recording::decode(&bytes));
            return Ok(Source::Recording(
                read.map_err(|error| UsageError(format!("{}: {error}", path.display())))?.into(),
            ));
        };
        let admin = context.admin().await?;
        let job = admin.job(id).await?.with_context(|| no_such_job(id))?;
        if !self.live
            && let Some(bytes) = admin.recording(id).await?
        {
            let recording = Recording::decode(&bytes).with_context(|| format!("cannot replay job {id}"))?;
            return Ok(Source::Recording(recording.into()));
        }
        let store = admin.shards.locate(id).await?.map(|(store, _)| store);
        let effects = PendingEffects::read_only(store, job.history.awaited.clone());
        Ok(Source::Job(job.into(), effects))
    }

    fn without_recording(
        &self,
        job: Job,
        effects: PendingEffects,
        config: &Config,
    ) -> anyhow::Result<(Call, Arc<Grants>)> {
        let name: PluginName = job.task().plugin().parse()?;
        let settings = config.prepared_plugin(&name)?;
        ensure!(
            settings.app.is_none(),
            UsageError(format!("{} runs in an application, so it has no replay", job.task()))
        );
        if !self.live {
            tracing::info!(
                "job {} has no recording, so it gets its steps and today's state, and nothing from outside",
                job.id
            );
        }
        let policy = policy_for(config, &job.spec.queue)?;
        let call = Call {
            attempt: job.history.failures.last().map_or(job.attempt(), |failure| failure.attempt).max(1).into(),
            max_attempts: policy.max_attempts(&job.spec),
            effects,
            ..Call::standalone(job.id.clone(), job.spec.clone(), policy.timeout(&job.spec), config.limits.payload)
        };
        Ok((call, Grants::new(name, if self.live { settings } else { settings.offline() })))
    }
}

fn from_recording(recording: Recording, config: &Config, scratch: &Path) -> anyhow::Result<(Call, Tape)> {
    let Recording { id, spec, attempt, max_attempts, timeout, max_result, awaited, .. } = &recording;
    tracing::info!("replaying attempt {attempt} of job {id} from its recording");
    let call = Call {
        attempt: (*attempt).into(),
        max_attempts: *max_attempts,
        effects: PendingEffects::read_only(None, awaited.clone()),
        ..Call::standalone(id.clone(), spec.clone(), *timeout, *max_result)
    };
    let settings = config.plugins.get(spec.task.plugin()).cloned().unwrap_or_default();
    Ok((call, recording.into_tape(settings, scratch)?))
}

/// Looks for a version in the plugin folder, among the copies of this machine's nodes, and in the store.
async fn find_version(context: &Context, name: &PluginName, digest: Option<Digest>) -> anyhow::Result<Vec<u8>> {
    let Some(digest) = digest else { bail!(UsageError("no plugin has run this job: name one with `--plugin`".into())) };
    if let Some(file) = registry::find_on_this_machine(&context.config, name, digest) {
        return Ok(file);
    }
    let missing = format!(
        "the version that ran, {}, is not on this machine and not pushed: name that file or another build with `--plugin`",
        digest.short()
    );
    let admin = context
        .admin()
        .await
        .map_err(|error| UsageError(format!("{missing} (the store was not searched: {error:#})")))?;
    let pushed = admin.find_pushed(name, Some(&digest.to_string())).await?.ok().context(missing)?;
    Ok(registry::pull(&admin, &pushed).await?)
}
