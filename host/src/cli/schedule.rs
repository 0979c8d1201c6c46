//! `thallo schedule`

use clap::Subcommand;
use serde::Serialize;
use serde::de::DeserializeOwned;
use thallo_core::Error;
use thallo_core::admin::{Admin, ScheduleStatus};
use thallo_core::cluster::{Missed, Overlap};
use thallo_core::hint::with_suggestion;
use thallo_core::job::ScheduleName;
use thallo_core::store::{IfMissing, MAX_REQUEST_JOBS};
use thallo_core::time::Timestamp;

use super::context::Context;
use super::enqueue::warn_if_unserved;
use super::job::print_id;
use super::output;
use crate::config::{Pattern, ScheduleConfig, UsageError, Zone};
use crate::schedule::{ScheduleError, Schedules};

const SHOWN_RUNS: usize = 3;
const HEADER: [&str; 7] = ["SCHEDULE", "CRON", "ZONE", "TASK", "ACTIVE", "LAST RUN", "NEXT RUNS"];

#[derive(Subcommand)]
pub enum Command {
    /// List the cluster's schedules and this configuration's, with their next runs
    List {
        /// Only those whose names start so
        prefix: Option<ScheduleName>,
    },
    /// Create or change a schedule, which is kept in the store
    Set {
        name: ScheduleName,
        /// Such as "30 2 * * *" or @daily
        #[arg(long, value_parser = from_text::<Pattern>)]
        cron: Pattern,
        #[arg(long, default_value = "UTC", value_parser = from_text::<Zone>)]
        zone: Zone,
        /// The job of each tick
        #[arg(long, value_name = "JSON")]
        job: String,
        /// What a tick does while the last one's job has not ended: skip, queue or allow
        #[arg(long, default_value = "skip", value_parser = from_text::<Overlap>)]
        overlap: Overlap,
        /// How many jobs the ticks of an outage make: once, skip or all
        #[arg(long, default_value = "once", value_parser = from_text::<Missed>)]
        missed: Missed,
    },
    /// Delete a schedule that is kept in the store. Its jobs stay
    Delete { name: ScheduleName },
    /// Let a schedule make no more jobs
    Pause { name: ScheduleName },
    /// Let a schedule make jobs again, from its next tick on
    Resume { name: ScheduleName },
    /// Enqueue a schedule's job now, and print its id
    Run { name: ScheduleName },
}

/// Reads an argument as the configuration reads the key of the same name.
fn from_text<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_value(text.into()).map_err(|error| with_suggestion(&error.to_string()))
}

#[derive(Serialize)]
struct ListedSchedule {
    #[serde(flatten)]
    status: ScheduleStatus,
    next_runs: Vec<Timestamp>,
}

impl Command {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let if_missing = if matches!(self, Self::Set { .. }) { IfMissing::Create } else { IfMissing::Fail };
        let admin: Admin = match (context.shards(if_missing).await, &self) {
            (Ok(shards), _) => shards.into(),
            // The store has not been created yet.
            (Err(error), Self::List { prefix })
                if matches!(error.downcast_ref(), Some(Error::Config(_) | Error::NoSchema(_))) =>
            {
                let configured = context
                    .config
                    .schedules
                    .iter()
                    .filter(|(name, _)| name.starts_with(prefix.as_deref().unwrap_or_default()));
                let status = |(name, it): (&ScheduleName, &ScheduleConfig)| {
                    ScheduleStatus::of_file(name.clone(), false, it.resume(None, Timestamp::now()))
                };
                return print_page(context, configured.map(status).collect(), true);
            }
            (Err(error), _) => return Err(error),
        };
        let schedules = Schedules { admin: &admin, config: &context.config, covers: &|_| true };
        let changed = match self {
            Self::List { prefix } => return list(context, &schedules, prefix.as_deref().unwrap_or_default()).await,
            Self::Set { name, cron, zone, job, overlap, missed } => {
                let schedule = ScheduleConfig::new(cron, zone, (overlap, missed), job.trim_start_matches('\u{feff}'));
                let schedule = schedule.map_err(UsageError)?;
                let (queue, task) = schedule.target();
                warn_if_unserved(&admin, &[(queue.clone(), task.clone())].into()).await;
                schedules.set(&name, &schedule).await
            }
            Self::Delete { name } => {
                let deleted = schedules.delete(&name).await?;
                return if context.json { output::print_json(&deleted) } else { Ok(output::print(name)?) };
            }
            Self::Pause { name } => schedules.set_paused(&name, true).await,
            Self::Resume { name } => schedules.set_paused(&name, false).await,
            Self::Run { name } => return print_id(context, &schedules.run(&name).await?),
        };
        match changed {
            Err(ScheduleError::Invalid(why)) => Err(UsageError(why).into()),
            changed => print_page(context, vec![changed?], false),
        }
    }
}

async fn list(context: &Context, schedules: &Schedules<'_>, prefix: &str) -> anyhow::Result<()> {
    let mut after = None;
    loop {
        let (page, next) = schedules.list(prefix, after.clone(), MAX_REQUEST_JOBS).await?;
        for ScheduleStatus { name, state, .. } in page.iter().filter(|it| it.active) {
            if context
                .config
                .schedules
                .get(name)
                .is_some_and(|it| it.resume(Some(state.clone()), Timestamp::now()) != *state)
            {
                tracing::warn!("the running schedule {name} differs from this configuration's, and it holds");
            }
        }
        print_page(context, page, after.is_none() && next.is_none())?;
        after = next;
        if after.is_none() || output::reader_has_gone() {
            return Ok(());
        }
    }
}

/// `is_all` says that no other page is printed.
fn print_page(context: &Context, page: Vec<ScheduleStatus>, is_all: bool) -> anyhow::Result<()> {
    let now = Timestamp::now();
    let shown: Vec<_> =
        page.into_iter().map(|status| ListedSchedule { next_runs: next_runs(&status, now), status }).collect();
    if context.json {
        shown.iter().try_for_each(output::print_json)?;
    } else if !shown.is_empty() {
        output::print_table(HEADER, shown.into_iter().map(|shown| row(shown, now)))?;
    } else if is_all {
        tracing::info!(
            "there is no schedule: use `thallo schedule set`, or add a [schedule.NAME] table to the configuration"
        );
    }
    Ok(())
}

/// The schedule's next few ticks. If this program cannot parse the stored pattern or lacks its time zone, it gives
/// only the next run that is stored.
fn next_runs(ScheduleStatus { state, .. }: &ScheduleStatus, now: Timestamp) -> Vec<Timestamp> {
    let (Ok(cron), Ok(zone), false) =
        (Pattern::try_from(state.cron.clone()), Zone::try_from(state.zone.clone()), state.paused)
    else {
        return Vec::from_iter(state.next_run);
    };
    std::iter::successors(Some(now), |time| cron.tick_after(&zone, *time)).skip(1).take(SHOWN_RUNS).collect()
}

fn row(
    ListedSchedule { status: ScheduleStatus { name, active, state, .. }, next_runs }: ListedSchedule,
    now: Timestamp,
) -> [String; 7] {
    let active = match (state.paused, active) {
        (true, _) => "paused",
        (false, true) => "yes",
        (false, false) => "no node runs it",
    };
    [
        name.to_string(),
        state.cron,
        state.zone,
        state.task.to_string(),
        active.into(),
        output::or_dash(state.last_run.map(|run| output::ago(now, run.tick))),
        next_runs.iter().map(|run| run.to_string().replace(".000", "")).collect::<Vec<_>>().join("  "),
    ]
}
