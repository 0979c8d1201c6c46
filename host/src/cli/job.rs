//! `thallo job`

use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, Subcommand};
use indexmap::IndexMap;
use serde_json::value::RawValue;
use thallo_core::admin::{Action, Admin, BulkOutcome, Filter, JobStack, WholeJob, no_such_job};
use thallo_core::job::{Group, Job, JobId, Queue, State, Task, Tenant, Usage};
use thallo_core::store::MAX_REQUEST_JOBS;
use thallo_core::time::Timestamp;

use super::context::Context;
use super::output;
use super::replay::Replay;
use super::signal::Signal;
use crate::config::UsageError;

const HEADER: [&str; 8] = ["ID", "STATE", "TASK", "QUEUE", "GROUP", "ATTEMPT", "ENQUEUED", "RESULT OR ERROR"];
/// A table is held in memory to align its columns, so a longer list is printed as several.
const MAX_TABLE_ROWS: usize = 10_000;

#[derive(Subcommand)]
pub enum Command {
    /// List jobs by state, newest first
    List {
        #[command(flatten)]
        filters: Filters,
        /// Stop after this many
        #[arg(long, default_value_t = 50)]
        limit: usize,
        /// List every match
        #[arg(long, conflicts_with = "limit")]
        all: bool,
    },
    /// Show a job, or every match, in full
    Show {
        #[arg(conflicts_with = "Filters", required_unless_present = "Filters")]
        id: Option<JobId>,
        #[command(flatten)]
        filters: Filters,
    },
    /// Show where a running job is now
    Stack { id: JobId },
    /// Run a job's last failed attempt again, here, and change nothing
    Replay(Replay),
    /// Send a signal to a job
    Signal(Signal),
    /// Run dead or cancelled jobs again, or retrying ones now. With no --state, only dead ones
    Retry(Targets),
    /// End jobs that have not ended, also running ones
    Cancel {
        /// Also cancel its children and follow-ups, and theirs
        #[arg(long, requires = "id", conflicts_with_all = ["dry_run", "Filters"])]
        children: bool,
        #[command(flatten)]
        targets: Targets,
    },
    /// Remove jobs that are not running
    Delete(Targets),
}

#[derive(Args)]
pub struct Targets {
    /// One job. Without it, every match
    #[arg(conflicts_with = "Filters", required_unless_present = "Filters")]
    id: Option<JobId>,
    /// Print the jobs, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Args)]
#[command(next_help_heading = "Which jobs")]
pub struct Filters {
    /// scheduled, ready, running, retrying, parked, waiting, succeeded, dead or cancelled; several with commas
    #[arg(long, value_delimiter = ',')]
    state: Vec<State>,
    #[arg(long)]
    queue: Option<Queue>,
    /// A task, or a plugin's name for all its tasks
    #[arg(long)]
    task: Option<Task>,
    #[arg(long)]
    group: Option<Group>,
    #[arg(long)]
    tenant: Option<Tenant>,
    /// Enqueued or called by this job
    #[arg(long, value_name = "ID")]
    parent: Option<JobId>,
    /// Last run by the plugin version whose digest starts so
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    digest: Option<String>,
    /// Enqueued, started or ended since then: an RFC 3339 time, or an age such as 2h
    #[arg(long, value_name = "WHEN", value_parser = Filter::since)]
    since: Option<Timestamp>,
    /// With this text in the id, payload, result or error
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    contains: Option<String>,
}

impl From<Filters> for Filter {
    fn from(Filters { state, queue, task, group, tenant, parent, digest, since, contains }: Filters) -> Self {
        Self {
            states: state,
            queue,
            task,
            group,
            tenant,
            parents: parent.into_iter().collect(),
            digest,
            since,
            contains,
            ..Self::default()
        }
    }
}

impl Command {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        // A recording in a file needs no store.
        if let Self::Replay(replay) = self {
            return replay.run(context).await;
        }
        let admin = context.admin().await?;
        match self {
            Self::List { filters, limit, all } => {
                list(context, &admin, filters.into(), if all { usize::MAX } else { limit }).await
            }
            Self::Show { id: Some(id), .. } => show(context, &admin.whole(find(&admin, &id).await?, None).await?),
            Self::Show { filters, .. } => {
                let mut selection = admin.select(filters.into()).await?;
                while !output::reader_has_gone()
                    && let Some(jobs) = selection.next(MAX_REQUEST_JOBS).await?
                {
                    for job in jobs {
                        show(context, &admin.whole(job, None).await?)?;
                    }
                }
                Ok(())
            }
            Self::Stack { id } => show_stack(context, &admin.stack(&id).await?),
            Self::Replay(replay) => replay.run(context).await,
            Self::Retry(targets) => targets.amend(context, &admin, Action::Retry).await,
            Self::Signal(signal) => signal.run(context, &admin).await,
            Self::Cancel { children: true, targets: Targets { id: Some(id), .. } } => {
                cancel_tree(context, &admin, &id).await
            }
            Self::Cancel { targets, .. } => targets.amend(context, &admin, Action::Cancel).await,
            Self::Delete(targets) => targets.amend(context, &admin, Action::Delete).await,
        }
    }
}

async fn find(admin: &Admin, id: &JobId) -> anyhow::Result<Job> {
    admin.job(id).await?.ok_or_else(|| job_not_found(id))
}

fn job_not_found(id: &JobId) -> anyhow::Error {
    anyhow::anyhow!(no_such_job(id))
}

async fn list(context: &Context, admin: &Admin, filter: Filter, limit: usize) -> anyhow::Result<()> {
    let (mut selection, mut remaining, mut rows) = (admin.select(filter).await?, limit, Vec::new());
    while remaining > 0
        && !output::reader_has_gone()
        && let Some(jobs) = selection.next(remaining.min(MAX_REQUEST_JOBS)).await?
    {
        remaining -= jobs.len();
        if context.json {
            jobs.iter().try_for_each(output::print_json)?;
        } else {
            rows.extend(jobs.iter().map(row));
        }
        if rows.len() >= MAX_TABLE_ROWS {
            output::print_table(HEADER, rows.drain(..))?;
        }
    }
    if !rows.is_empty() {
        output::print_table(HEADER, rows)?;
    }
    if remaining == 0 && selection.next(1).await?.is_some() {
        tracing::info!("more jobs match: use --limit or --all");
    } else if remaining == limit && !context.json {
        tracing::info!("no job matches");
    }
    Ok(())
}

fn row(job: &Job) -> [String; 8] {
    let result = job.history.result.as_deref().map(String::from_utf8_lossy);
    [
        job.id.to_string(),
        job.state.to_string(),
        job.spec.task.to_string(),
        job.spec.queue.to_string(),
        output::or_dash(job.spec.options.group.as_ref()),
        job.attempt().to_string(),
        output::ago(Timestamp::now(), job.spec.enqueued_at),
        output::short(result.as_deref().or(job.history.error.as_deref()).unwrap_or_default(), 60),
    ]
}

fn show_stack(context: &Context, stack: &JobStack) -> anyhow::Result<()> {
    if context.json {
        return output::print_json(stack);
    }
    output::print(format_args!("job {} runs on node {}", stack.id, output::or_dash(stack.node.as_ref())))?;
    Ok(stack
        .frames
        .iter()
        .try_for_each(|frame| output::print(format_args!("    at {}", output::line(&frame.to_string()))))?)
}

fn describe_usage(usage: &Usage) -> String {
    let [cpu, wait] = [usage.cpu_micros, usage.host_wait_micros].map(Duration::from_micros);
    format!("{cpu:.1?} of CPU, {wait:.1?} of waiting, {} of memory", ByteSize(usage.peak_memory_bytes))
}

/// Prints a job in full. As text, it has the same fields as its JSON, one on each line.
fn show(context: &Context, whole: &WholeJob) -> anyhow::Result<()> {
    let job = &whole.job;
    if context.json {
        return output::print_json(whole);
    }
    let fields: IndexMap<String, Box<RawValue>> = serde_json::from_str(&serde_json::to_string(whole)?)?;
    for (name, value) in fields {
        let text = match &*name {
            "payload" | "result" => None,
            "waiting_for" => job.waiting_for.as_ref().map(|it| it.message.clone()),
            _ => serde_json::from_str::<String>(value.get()).ok(),
        };
        if !matches!(
            (&*name, value.get()),
            ("log" | "failures" | "steps" | "signals" | "calls" | "usage", _)
                | ("headers", "{}")
                | ("payload_text", r#""""#)
        ) && (value.get() != "null" || name == "result")
        {
            let text = output::lines(text.as_deref().unwrap_or(value.get()));
            output::print(format_args!("{name:15}{}", text.replace('\n', &format!("\n{:15}", ""))))?;
        }
    }
    for step in &whole.steps {
        let result = output::short(&String::from_utf8_lossy(&step.result), 200);
        output::print(format_args!("{:15}{}: {result}", "step", step.name))?;
    }
    for signal in &whole.signals {
        let value = output::short(&String::from_utf8_lossy(&signal.value), 200);
        output::print(format_args!("{:15}{} {}: {value}", "signal", signal.at, signal.name))?;
    }
    for call in &whole.calls {
        let more = if call.count > 3 { format!(" and {} more", call.count - 3) } else { String::new() };
        output::print(format_args!(
            "{:15}{}: {}{more}",
            "call",
            call.name,
            call.first[..call.count.min(3)].join(", ")
        ))?;
    }
    for usage in &job.history.usage {
        output::print(format_args!("{:15}attempt {}: {}", "used", usage.attempt, describe_usage(usage)))?;
    }
    for failure in &job.history.failures {
        output::print(format_args!(
            "{:15}{} attempt {}: {}",
            "failed",
            failure.at,
            failure.attempt,
            output::short(&failure.error, 200)
        ))?;
    }
    for line in &job.history.log {
        output::print(format_args!("{:15}{} attempt {}: {}", "log", line.at, line.attempt, output::log_line(line)))?;
    }
    Ok(output::print("")?)
}

pub(super) fn print_id(context: &Context, id: &JobId) -> anyhow::Result<()> {
    if context.json { output::print_json(&serde_json::json!({ "id": id })) } else { Ok(output::print(id)?) }
}

/// Cancels a job, unless it has ended, and its descendants.
async fn cancel_tree(context: &Context, admin: &Admin, id: &JobId) -> anyhow::Result<()> {
    let outcome = admin.amend(id, Action::Cancel).await?.ok_or_else(|| job_not_found(id))?;
    let (mut count, mut printed) = (0, Ok(()));
    let mut cancelled = |ids: &[JobId]| {
        count += ids.len();
        // The rest is cancelled even if the ids cannot be written.
        if printed.is_ok() {
            printed = ids.iter().try_for_each(|id| print_id(context, id));
        }
    };
    if !outcome.was.has_ended() {
        cancelled(std::slice::from_ref(id));
    }
    admin.cancel_descendants(id, None, cancelled).await?;
    tracing::info!("{count} jobs cancelled");
    printed
}

impl Targets {
    async fn amend(self, context: &Context, admin: &Admin, action: Action) -> anyhow::Result<()> {
        let done = action.past_tense();
        let print = |id: &JobId| print_id(context, id);
        if let Some(id) = &self.id {
            let checked = if self.dry_run {
                action.check(id, find(admin, id).await?.state)
            } else {
                action.check_outcome(id, &admin.amend(id, action).await?.ok_or_else(|| job_not_found(id))?)
            };
            checked.map_err(anyhow::Error::msg)?;
            return print(id);
        }
        let filter = action.narrow(self.filters.into()).map_err(UsageError)?;
        let (mut selection, mut count) = (admin.select(filter).await?, 0);
        if self.dry_run {
            while let Some(jobs) = selection.next(MAX_REQUEST_JOBS).await? {
                count += jobs.len();
                jobs.iter().try_for_each(|job| print(&job.id))?;
            }
            tracing::info!("{count} jobs would be {done}");
            return Ok(());
        }
        let (bar, mut printed) = (output::progress(done, None), Ok(()));
        let changed = |ids: &[JobId]| {
            // The rest is amended even if the ids cannot be written.
            if printed.is_ok() {
                printed = bar.suspend(|| ids.iter().try_for_each(print));
            }
            bar.inc(ids.len() as u64);
        };
        let BulkOutcome { changed, key_held } = admin.amend_all(selection, action, changed).await?;
        drop(bar);
        tracing::info!("{changed} jobs {done}");
        if key_held > 0 {
            tracing::warn!("{key_held} jobs were not retried, since other jobs hold their unique keys");
        }
        printed
    }
}
