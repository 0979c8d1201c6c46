//! `thallo enqueue`

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, bail};
use bytesize::ByteSize;
use clap::Args;
use serde_json::value::RawValue;
use thallo_core::Error;
use thallo_core::admin::Admin;
use thallo_core::hint::did_you_mean;
use thallo_core::job::{Group, Job, JobId, JobRequest, NewJob, Queue, Scope, State, Task, Tenant, UniqueKey};
use thallo_core::producer::{Producer, Publisher, Receipt, Spool};
use thallo_core::store::IfMissing;
use thallo_core::time::{Period, Timestamp};

use super::context::Context;
use super::exit::TimedOut;
use super::job_file::JobFile;
use super::output;
use super::relay::Destination;
use crate::config::UsageError;
use crate::telemetry::SendSpans;

#[derive(Args)]
pub struct Enqueue {
    /// The handler: plugin.task, or plugin for its task `main`
    #[arg(required_unless_present = "file")]
    task: Option<Task>,
    /// What the handler receives, as JSON
    #[arg(allow_negative_numbers = true)]
    payload: Option<String>,
    /// Store a file of jobs instead, one JSON object a line or a JSON array; `-` is stdin
    #[arg(long, value_name = "JOBS.jsonl", conflicts_with_all = ["task", "Fields", "wait"])]
    file: Option<PathBuf>,
    /// Wait for the job to end, and print its result
    #[arg(long, conflicts_with_all = ["source", "spool"])]
    wait: bool,
    /// Stop waiting after this long, with exit status 3. The job stays
    #[arg(long, value_name = "DURATION", requires = "wait")]
    wait_timeout: Option<Period>,
    #[command(flatten)]
    destination: Destination,
    /// Refuse jobs that would take the spool past this size [default: 256MiB]
    #[arg(long, value_name = "SIZE", requires = "spool")]
    spool_limit: Option<ByteSize>,
    #[command(flatten)]
    fields: Fields,
}

/// A flag for each field of a job.
#[derive(Args, Default)]
#[command(next_help_heading = "The job")]
pub struct Fields {
    /// A payload of plain text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub payload_text: Option<String>,
    /// A payload of any bytes
    #[arg(long, value_name = "BASE64")]
    pub payload_base64: Option<String>,
    /// The job's id. Sending a known one again changes nothing, and is refused for another task
    #[arg(long)]
    id: Option<JobId>,
    /// [default: default]
    #[arg(long)]
    queue: Option<Queue>,
    /// Jobs of one queue with the same group run one at a time, in order
    #[arg(long)]
    group: Option<Group>,
    /// Run no sooner than after this long, such as 10s
    #[arg(long, value_name = "DURATION")]
    delay: Option<Period>,
    /// Run no sooner than at this RFC 3339 time
    #[arg(long, value_name = "TIME")]
    run_at: Option<Timestamp>,
    /// Higher goes first, never within a group [default: 0]
    #[arg(long, allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Store nothing while the queue has a job with this key that has not ended
    #[arg(long, value_name = "KEY")]
    unique: Option<UniqueKey>,
    /// Nor for this long after that job was enqueued
    #[arg(long, value_name = "DURATION")]
    unique_for: Option<Period>,
    /// With --unique: start this long after the last enqueue of the key, with the last payload
    #[arg(long, value_name = "DURATION")]
    debounce: Option<Period>,
    /// The longest that --debounce puts off the first enqueue
    #[arg(long, value_name = "DURATION")]
    debounce_max: Option<Period>,
    /// Cancel the job if it has not started after this long
    #[arg(long, value_name = "DURATION")]
    expires_in: Option<Period>,
    /// Cancel the job if it has not started by this RFC 3339 time
    #[arg(long, value_name = "TIME")]
    expires_at: Option<Timestamp>,
    /// Whose job it is. A queue's tenants take turns
    #[arg(long)]
    tenant: Option<Tenant>,
    /// How many units of a rate each start spends [default: 1]
    #[arg(long, value_name = "UNITS")]
    cost: Option<u32>,
    /// Run while nothing else does in the `cluster`, or in the job's `partition`
    #[arg(long, value_name = "SCOPE")]
    exclusive: Option<Scope>,
    /// [default: the task's, or the partition's]
    #[arg(long, value_name = "COUNT")]
    max_attempts: Option<u32>,
    /// How long one attempt may take [default: the task's, or the partition's]
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<Period>,
    /// Text for the handler, beside the payload. May be repeated
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = parse_header)]
    headers: Vec<(String, String)>,
}

fn parse_header(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=VALUE")
}

impl Fields {
    pub fn into_job(self, task: Task, json: Option<String>, max_payload: usize) -> Result<NewJob, UsageError> {
        let not_json = |error| {
            UsageError(format!(
                "the payload is not JSON ({error}); for other bytes use --payload-text or --payload-base64"
            ))
        };
        let request = JobRequest {
            payload: json.map(RawValue::from_string).transpose().map_err(not_json)?,
            headers: Some(self.headers.into_iter().collect()),
            task,
            id: self.id,
            payload_text: self.payload_text,
            payload_base64: self.payload_base64,
            queue: self.queue,
            group: self.group,
            delay: self.delay,
            run_at: self.run_at,
            priority: self.priority,
            unique: self.unique,
            unique_for: self.unique_for,
            debounce: self.debounce,
            debounce_max: self.debounce_max,
            expires_in: self.expires_in,
            expires_at: self.expires_at,
            tenant: self.tenant,
            cost: self.cost,
            exclusive: self.exclusive,
            max_attempts: self.max_attempts,
            timeout: self.timeout,
        };
        request.check(max_payload).map_err(|invalid| UsageError(invalid.to_string()))
    }
}

impl Enqueue {
    pub(super) async fn run(mut self, context: &Context) -> anyhow::Result<()> {
        let (limit, fed) = (self.spool_limit.map(|limit| limit.0), self.destination.fed_queues(context));
        if let Some([only]) = fed.as_deref() {
            self.fields.queue.get_or_insert_with(|| only.clone());
        }
        let open = async {
            let limited = |spool| limit.into_iter().fold(spool, Spool::limit);
            let (publisher, producer) = self.destination.open(context, limited, IfMissing::Create).await?;
            // Jobs that are already in the spool go first. If they cannot be forwarded, the new ones are spooled too.
            match publisher.flush().await {
                Ok(0) => {}
                Ok(count) => tracing::info!("forwarded {count} jobs from the spool"),
                Err(error) => tracing::warn!("jobs go to the spool: {error}"),
            }
            anyhow::Ok((publisher, producer))
        };
        let Some(task) = self.task else {
            let file = JobFile::check(&self.file.unwrap_or_default(), context.config.limits.payload)?;
            refuse_unfed_queues(fed, &file.targets)?;
            return enqueue_file(context, file, open.await?).await;
        };
        let mut job = self.fields.into_job(task, self.payload, context.config.limits.payload)?;
        let (id, targets) = (job.id().clone(), BTreeSet::from([(job.spec().queue.clone(), job.spec().task.clone())]));
        refuse_unfed_queues(fed, &targets)?;
        let (publisher, producer) = open.await?;
        let waiter = producer.as_ref().filter(|_| self.wait);
        if let Some(producer) = waiter {
            producer.reserve_result(&job).await?;
        }
        let spans = SendSpans::start(std::slice::from_mut(&mut job));
        let receipt = spans.end(publisher.enqueue(job).await).map_err(|error| {
            let certainty = if matches!(error, Error::Refused(_) | Error::Conflict(_) | Error::NeedsMigration(_)) {
                "is not"
            } else {
                "may not be"
            };
            anyhow::Error::new(error).context(format!("the job {certainty} stored"))
        })?;
        if waiter.is_some() {
            Receipt::refuse_conflicts(&[receipt.clone().for_waiting()]).context("the job is not stored")?;
        }
        match (receipt.duplicate && !context.json, receipt.id == id) {
            (true, true) => {
                tracing::info!("the {} has this job already", if receipt.spooled { "spool" } else { "store" })
            }
            (true, false) => tracing::info!("job {} has that unique key, and stands in for this one", receipt.id),
            (false, _) => {}
        }
        warn_if_delayed(&publisher, producer.as_ref(), receipt.spooled, &targets).await;
        match waiter {
            Some(producer) => wait(context, producer, &receipt.id, self.wait_timeout).await,
            None => print_receipts(context, &[receipt]),
        }
    }
}

/// Refuses a job for a queue that is not among `fed`, the queues that the partition reads from the source. No node
/// would ever take its message.
fn refuse_unfed_queues(fed: Option<Vec<Queue>>, targets: &BTreeSet<(Queue, Task)>) -> Result<(), UsageError> {
    let Some(fed) = fed else { return Ok(()) };
    targets.iter().find(|(queue, _)| !fed.contains(queue)).map_or(Ok(()), |(queue, _)| {
        let fed = fed.iter().map(|queue| &**queue).collect::<Vec<_>>().join(", ");
        Err(UsageError(format!("--source: that partition does not read queue {queue:?}; give the job one of: {fed}")))
    })
}

async fn enqueue_file(
    context: &Context,
    mut file: JobFile,
    (publisher, producer): (Publisher, Option<Producer>),
) -> anyhow::Result<()> {
    let mut spooled = false;
    let (bar, mut duplicates) = (output::progress("storing", Some(file.count)), 0);
    let (mut printed, mut refused, mut first_conflict) = (Ok(()), 0, None);
    while let Some((position, mut jobs)) = file.next_batch()? {
        let progress_note = || format!("the jobs before {position} are stored, and a few from there on may be");
        let spans = SendSpans::start(&mut jobs);
        let receipts = spans.end(publisher.send_all(jobs).await).with_context(progress_note)?;
        spooled |= receipts.iter().any(|receipt| receipt.spooled);
        duplicates += receipts.iter().filter(|receipt| receipt.duplicate).count() as u64;
        for conflict in receipts.iter().filter_map(|receipt| receipt.conflict.as_ref()) {
            refused += 1;
            first_conflict.get_or_insert_with(|| conflict.clone());
        }
        bar.inc(receipts.len() as u64);
        // The rest is stored even if the ids cannot be written.
        printed = printed.and_then(|()| bar.suspend(|| print_receipts(context, &receipts)));
    }
    drop(bar);
    tracing::info!("stored {} jobs; {} were there already", file.count - duplicates, duplicates - refused);
    warn_if_delayed(&publisher, producer.as_ref(), spooled, &file.targets).await;
    if let Some(first) = first_conflict {
        bail!("{refused} jobs were refused, and the others are stored; the first: {first}");
    }
    printed
}

fn print_receipts(context: &Context, receipts: &[Receipt]) -> anyhow::Result<()> {
    let line =
        |receipt: &Receipt| if context.json { serde_json::to_string(receipt) } else { Ok(receipt.id.to_string()) };
    let lines = receipts.iter().map(line).collect::<Result<Vec<_>, _>>()?;
    output::print(lines.join("\n")).context("the jobs are stored")
}

/// Warns if the jobs will not run yet, because they wait in the spool or no live node serves them.
async fn warn_if_delayed(
    publisher: &Publisher,
    producer: Option<&Producer>,
    spooled: bool,
    targets: &BTreeSet<(Queue, Task)>,
) {
    if spooled {
        tracing::warn!("jobs wait in the spool for `thallo relay`, or for the next `thallo enqueue` with it");
    } else if let Some(producer) = producer {
        // With a spool, flushing removes the tombstones that the store keeps in case these jobs are sent again. The
        // jobs are stored already, so an error here does not affect them.
        let _ = publisher.flush().await;
        warn_if_unserved(&producer.shards.clone().into(), targets).await;
    }
}

async fn wait(context: &Context, producer: &Producer, id: &JobId, limit: Option<Period>) -> anyhow::Result<()> {
    let admin = Admin::from(producer.shards.clone());
    let ended = tokio::select! {
        ended = producer.wait(id) => ended?,
        never = show_progress(&admin, id) => never,
        () = tokio::time::sleep(limit.map_or(Duration::MAX, |limit| limit.0)) => {
            // The job's state only adds to the message, so it is left out if it cannot be read.
            let state = admin.job(id).await.ok().flatten().map_or_else(String::new, |job| format!("; it is {}", describe_state(&job)));
            return Err(TimedOut(format!("job {id} has not ended after {}{state}", limit.unwrap_or_default())).into());
        }
    };
    let Some(job) = ended else { bail!("job {id} was deleted, by an operator or as `keep_finished` says") };
    if context.json {
        output::print_json(&job)?;
    } else if job.state == State::Succeeded {
        output::print_result(job.history.result.as_deref().unwrap_or_default())?;
    }
    if job.state != State::Succeeded {
        bail!("job {id} is {}", describe_state(&job));
    }
    Ok(())
}

fn describe_state(job: &Job) -> String {
    job.history.error.as_ref().map_or_else(|| job.state.to_string(), |error| format!("{}: {error}", job.state))
}

/// On a terminal, shows how a job that takes a while is doing. It never returns.
async fn show_progress(admin: &Admin, id: &JobId) -> Option<Job> {
    const POLL_PERIOD: Duration = Duration::from_millis(500);
    tokio::time::sleep(POLL_PERIOD).await;
    let mut bar = output::progress("waiting", None).with_style(indicatif::ProgressStyle::default_spinner());
    while !bar.is_hidden() {
        // If the store fails, the bar just stays as it is. The wait that runs beside this reports the error.
        if let Ok(Some(job)) = admin.job(id).await {
            if let Some(progress) = job.history.progress {
                if bar.length() != Some(progress.total) {
                    bar = output::progress("running", Some(progress.total));
                }
                bar.set_position(progress.done);
            }
            bar.set_message(output::short(&describe_state(&job), 70));
        }
        tokio::time::sleep(POLL_PERIOD).await;
    }
    std::future::pending().await
}

/// Warns of queues and tasks that no live node serves. This is only advice, so it is skipped if the store fails.
pub(super) async fn warn_if_unserved(admin: &Admin, targets: &BTreeSet<(Queue, Task)>) {
    let Ok(nodes) = admin.nodes().await else { return };
    let mut warnings = BTreeSet::new();
    for (queue, task) in targets {
        let serving: Vec<_> =
            nodes.iter().filter(|node| node.report.pools.iter().any(|pool| pool.queues.contains(queue))).collect();
        let plugins = || serving.iter().flat_map(|node| &node.report.plugins);
        if serving.is_empty() {
            let queues = nodes.iter().flat_map(|node| &node.report.pools).flat_map(|pool| &pool.queues);
            let hint = did_you_mean(queue, queues.map(|queue| &**queue));
            warnings.insert(format!("no live node serves queue {queue:?}, so its jobs wait for `thallo run`{hint}"));
        } else if !plugins().any(|plugin| plugin.takes(task)) {
            let hint = did_you_mean(task, plugins().flat_map(|plugin| &plugin.tasks).map(|task| &**task));
            warnings.insert(format!("no live node has the task {task}, so its jobs are parked until one does{hint}"));
        }
    }
    warnings.iter().take(10).for_each(|warning| tracing::warn!("{warning}"));
}
