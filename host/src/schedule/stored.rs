//! The part of a pass for the schedules that were made at run time, which are rows in the store.
//!
//! Each pass takes one page of them, so that a large backlog does not hold up the configuration's schedules.

use anyhow::anyhow;
use thallo_core::cluster::{Duty, RuntimeSchedule};
use thallo_core::job::ScheduleName;
use thallo_core::store::{DueCursor, DueSchedules, ScheduleSwap, StoredSchedule};
use thallo_core::time::Timestamp;

use super::pass::{Entry, Progress, SchedulePass};
use crate::config::ScheduleConfig;

/// How far the leader has come through the rows.
#[derive(Default)]
pub(super) struct Sweep {
    /// The last due schedule that it has taken. One that fails stays due, and must not keep it from the others.
    after: Option<DueCursor>,
    failure: Option<anyhow::Error>,
    clock_check: ClockCheck,
}

/// If the store's clock has gone back, a schedule's next run may be far too late, and the index would not show that. So
/// each new leader, and one that sees the clock step, reads every row once.
#[derive(Default)]
enum ClockCheck {
    #[default]
    NotBegun,
    After(ScheduleName),
    Done,
}

impl Sweep {
    pub async fn advance(&mut self, pass: &SchedulePass<'_>) -> anyhow::Result<Progress> {
        let (store, at_once) = (&pass.shards.main, Progress { next: Some(Timestamp::default()), failure: None });
        let DueSchedules { schedules, next } = store.due_schedules(self.after.clone()).await?;
        if let Some(last) = schedules.last() {
            let after = (last.due.unwrap_or_default(), last.name.clone());
            let failure = advance_rows(pass, schedules).await?;
            (self.after, self.failure) = (Some(after), self.failure.take().or(failure));
            return Ok(at_once);
        }
        let (has_passed_some, is_checking) = (self.after.take().is_some(), self.check_clock(pass).await?);
        // A schedule that is catching up may be due again, at a place that the sweep has passed.
        Ok(Progress {
            next: if has_passed_some || is_checking { at_once.next } else { next },
            failure: self.failure.take(),
        })
    }

    /// Checks the next page. Says whether there was one.
    async fn check_clock(&mut self, pass: &SchedulePass<'_>) -> anyhow::Result<bool> {
        let after = match &self.clock_check {
            ClockCheck::NotBegun => None,
            ClockCheck::After(name) => Some(name.clone()),
            ClockCheck::Done => return Ok(false),
        };
        let mut page = pass.shards.main.list_schedules("", after).await?;
        let (last, now) = (page.last().map(|last| last.name.clone()), pass.shards.main.now());
        page.retain(|stored| stored.decode().is_ok_and(|schedule| schedule.planned_at > now));
        if !page.is_empty() {
            self.failure = advance_rows(pass, page).await?.or(self.failure.take());
        }
        self.clock_check = last.map_or(ClockCheck::Done, ClockCheck::After);
        Ok(!matches!(self.clock_check, ClockCheck::Done))
    }
}

/// Makes the jobs of these schedules' due ticks, and moves the schedules on. Gives what has held any of them up.
async fn advance_rows(pass: &SchedulePass<'_>, rows: Vec<StoredSchedule>) -> anyhow::Result<Option<anyhow::Error>> {
    let snapshot = pass.shards.main.snapshot().await?;
    let (mut entries, mut read, mut overridden, mut failure) = (Vec::new(), Vec::new(), Vec::new(), None);
    for row in rows {
        let decoded = row.decode().map_err(|error| error.to_string());
        let (schedule, stored) = match decoded.and_then(|stored| Ok((ScheduleConfig::of_stored(&stored)?, stored))) {
            Ok(parsed) => parsed,
            Err(why) => {
                failure = Some(anyhow!("schedule {}: {why}", row.name));
                continue;
            }
        };
        let (name, mut state) = (row.name.clone(), stored.state.clone());
        if snapshot.cluster.duties.contains_key(&Duty::Schedule(name.clone()))
            || pass.config.schedules.contains_key(&name)
        {
            // A configuration has taken the name since. Its schedule runs in place of this one.
            state.next_run = state.next_run.and(schedule.tick_after(snapshot.now));
            overridden.push((state, (row, stored)));
        } else {
            entries.push(Entry { name, schedule, state, duty: None });
            read.push((row, stored));
        }
    }
    let failure = pass.advance(&mut entries, &snapshot).await?.or(failure);
    let all = entries.into_iter().map(|entry| entry.state).zip(read).chain(overridden);
    // A swap fails if an operator has changed the schedule meanwhile. If it is still due, its job is then a duplicate.
    let swaps =
        all.filter(|(state, (_, stored))| state.next_run != stored.state.next_run).map(|(state, (row, stored))| {
            let new =
                StoredSchedule::new(row.name.clone(), &RuntimeSchedule { state, planned_at: snapshot.now, ..stored });
            ScheduleSwap { name: row.name, read: Some(row.version), new: Some(new) }
        });
    let swaps: Vec<_> = swaps.collect();
    if !swaps.is_empty() {
        pass.shards.main.swap_schedules(&swaps).await?;
    }
    Ok(failure)
}
