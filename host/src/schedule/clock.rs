//! What schedules do when the store's clock is set forward or back, with no I/O.

use std::time::Duration;

use thallo_core::cluster::{Replay, ScheduleState};
use thallo_core::time::Timestamp;

use crate::config::ScheduleConfig;

/// When the clock steps back by up to this much, a time of day that comes again does not fire again. A longer step is
/// taken to be the correction of a wrong clock.
const MAX_STEP_FOR_TIMES_OF_DAY: Duration = Duration::from_secs(3 * 3600);
/// A schedule that fires at an interval waits out a step back of up to this much, such as the difference between two
/// servers' clocks.
const MAX_STEP_FOR_INTERVALS: Duration = Duration::from_secs(60);

/// The store's time and the node's uptime at one moment. Uptime is never set, so comparing the two shows a step.
#[derive(Clone, Copy)]
pub(super) struct ClockReading {
    pub time: Timestamp,
    pub uptime: Duration,
}

impl ClockReading {
    /// How far the store's clock was set forward since `earlier`.
    pub fn ahead_of(self, earlier: Self) -> Duration {
        self.time - earlier.expected_at(self.uptime)
    }

    /// How far the store's clock was set back since `earlier`.
    pub fn behind(self, earlier: Self) -> Duration {
        earlier.expected_at(self.uptime) - self.time
    }

    fn expected_at(self, uptime: Duration) -> Timestamp {
        self.time + uptime.saturating_sub(self.uptime)
    }
}

/// Brings the next run nearer if the clock has gone back, so that the schedule does not wait for the time to return.
pub(super) fn rewind(schedule: &ScheduleConfig, state: &mut ScheduleState, now: Timestamp) {
    let max_step = if schedule.cron.names_times_of_day() { MAX_STEP_FOR_TIMES_OF_DAY } else { MAX_STEP_FOR_INTERVALS };
    let last_tick = state.last_run.as_ref().map_or(now, |last| last.tick.max(now));
    let repeats_ticks = last_tick - now > max_step;
    let next_run = schedule.tick_after(if repeats_ticks { now } else { last_tick });
    if next_run.is_none() || next_run >= state.next_run {
        return;
    }
    state.next_run = next_run;
    if repeats_ticks {
        let (count, until) = state.replay.map_or((0, last_tick), |earlier| (earlier.count, earlier.until));
        state.replay = Some(Replay { count: count + 1, until: until.max(last_tick) });
    }
    if let Some(last) = &mut state.last_run {
        last.enqueued_at = last.enqueued_at.min(now);
    }
}

#[cfg(test)]
mod tests {
    use thallo_core::cluster::ScheduledRun;

    use super::*;

    /// The next run and the id of its job, when the clock is set to `now` just after the tick of 12:00.
    fn after_step(cron: &str, now: &str) -> String {
        let schedule: ScheduleConfig = toml::from_str(&format!("job = {{ task = 'a' }}\ncron = '{cron}'")).unwrap();
        let (tick, now) = ("2027-01-02T12:00:00Z".parse().unwrap(), format!("2027-01-{now}Z").parse().unwrap());
        let mut state = schedule.resume(None, tick);
        state.last_run = Some(ScheduledRun { tick, enqueued_at: tick, job: "j".parse().unwrap() });
        rewind(&schedule, &mut state, now);
        let once = state.clone();
        rewind(&schedule, &mut state, now);
        assert_eq!(state, once);
        let job = schedule.job(&"s".parse().unwrap(), state.next_run.unwrap(), state.replay, 1).unwrap();
        job.id().replace("s@2027-01-", "").replace(":00.000Z", "")
    }

    #[test]
    fn an_interval_goes_on_after_a_step_back_and_its_jobs_get_new_ids() {
        assert_eq!(after_step("*/10 * * * *", "02T11:00:01"), "02T11:10#1");
        assert_eq!(after_step("@hourly", "02T11:00:01"), "02T12:00#1");
    }

    #[test]
    fn a_small_step_back_repeats_no_tick() {
        assert_eq!(after_step("*/10 * * * *", "02T11:59:58"), "02T12:10");
        assert_eq!(after_step("*/10 * * * *", "02T12:00:01"), "02T12:10");
    }

    #[test]
    fn a_time_of_day_is_repeated_only_after_a_correction_of_hours() {
        assert_eq!(after_step("0 12 * * *", "02T11:00:00"), "03T12:00");
        assert_eq!(after_step("0 12 * * *", "01T09:00:00"), "01T12:00#1");
    }
}
