//! `thallo schedule`

use clap::Subcommand;
use serde::Serialize;
use thallo_core::Error;
use thallo_core::admin::ScheduleStatus;
use thallo_core::time::Timestamp;

use super::context::Context;
use super::output;
use crate::config::{Pattern, Zone};

const SHOWN_RUNS: usize = 3;

#[derive(Subcommand)]
pub enum Command {
    /// List the cluster's schedules and this configuration's, with their next runs
    List,
}

#[derive(Serialize)]
struct ListedSchedule {
    #[serde(flatten)]
    status: ScheduleStatus,
    next_runs: Vec<Timestamp>,
}

impl Command {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let mut schedules = match context.admin().await {
            Ok(admin) => admin.schedules().await?,
            // The store has not been created yet.
            Err(error) if matches!(error.downcast_ref(), Some(Error::Config(_) | Error::NoSchema(_))) => Vec::new(),
            Err(error) => return Err(error),
        };
        let now = Timestamp::now();
        for (name, configured) in &context.config.schedules {
            let known = schedules.iter_mut().find(|known| known.name == *name);
            let state = configured.resume(known.as_ref().map(|known| known.state.clone()), now);
            match known {
                Some(known) if known.active && known.state != state => {
                    tracing::warn!("the running schedule {name} differs from this configuration's, and it holds");
                }
                Some(known) => known.state = state,
                None => schedules.push(ScheduleStatus { name: name.clone(), active: false, state }),
            }
        }
        let shown: Vec<_> =
            schedules.into_iter().map(|status| ListedSchedule { next_runs: next_runs(&status, now), status }).collect();
        if context.json {
            return shown.iter().try_for_each(output::print_json);
        }
        if shown.is_empty() {
            tracing::info!("there is no schedule: add a [schedule.NAME] table to the configuration");
            return Ok(());
        }
        let header = ["SCHEDULE", "CRON", "ZONE", "TASK", "ACTIVE", "LAST RUN", "NEXT RUNS"];
        Ok(output::print_table(header, shown.into_iter().map(|shown| row(shown, now)))?)
    }
}

/// The schedule's next few ticks. If this program cannot parse the stored pattern or lacks its time zone, it gives
/// only the next run that is stored.
fn next_runs(ScheduleStatus { state, .. }: &ScheduleStatus, now: Timestamp) -> Vec<Timestamp> {
    let (Ok(cron), Ok(zone)) = (Pattern::try_from(state.cron.clone()), Zone::try_from(state.zone.clone())) else {
        return Vec::from_iter(state.next_run);
    };
    std::iter::successors(Some(now), |time| cron.tick_after(&zone, *time)).skip(1).take(SHOWN_RUNS).collect()
}

fn row(
    ListedSchedule { status: ScheduleStatus { name, active, state }, next_runs }: ListedSchedule,
    now: Timestamp,
) -> [String; 7] {
    [
        name.to_string(),
        state.cron,
        state.zone,
        state.task.to_string(),
        if active { "yes" } else { "no node runs it" }.into(),
        output::or_dash(state.last_run.map(|run| output::ago(now, run.tick))),
        next_runs.iter().map(|run| run.to_string().replace(".000", "")).collect::<Vec<_>>().join("  "),
    ]
}
