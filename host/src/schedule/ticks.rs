//! Which of a schedule's ticks make jobs, with no I/O.

use thallo_core::cluster::Missed;
use thallo_core::store::MAX_REQUEST_JOBS;
use thallo_core::time::Timestamp;

use crate::config::ScheduleConfig;

/// Gives the ticks that are due, from `next` on, and moves `next` past them. A tick is missed if it came before
/// `up_since`. A later one is only late, as after a change of leader.
pub(super) fn take_due(
    schedule: &ScheduleConfig,
    next: &mut Option<Timestamp>,
    up_since: Timestamp,
    now: Timestamp,
) -> Vec<Timestamp> {
    let (mut ticks, up_since) = (Vec::new(), up_since.min(now));
    if let Some(first_missed) = next.filter(|tick| *tick <= up_since && schedule.missed != Missed::All) {
        ticks.extend((schedule.missed == Missed::Once).then_some(first_missed));
        *next = schedule.tick_after(up_since);
    }
    while let Some(tick) = next.filter(|tick| *tick <= now && ticks.len() < MAX_REQUEST_JOBS) {
        ticks.push(tick);
        *next = schedule.tick_after(tick);
    }
    ticks
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(keys: &str) -> ScheduleConfig {
        toml::from_str(&format!("job = {{ task = 'a.b' }}\n{keys}")).unwrap()
    }

    /// The ticks from `from` to `to` of a node that is up all that time.
    fn between(cron: &str, from: &str, to: &str) -> Vec<String> {
        let (schedule, from) =
            (schedule(&format!("cron = '{cron}'\nzone = 'America/New_York'")), from.parse().unwrap());
        let ticks = take_due(&schedule, &mut schedule.tick_after(from), from, to.parse().unwrap());
        ticks.iter().map(|tick| tick.to_string()[8..16].to_owned()).collect()
    }

    #[test]
    fn a_daily_time_fires_once_a_day_across_both_clock_changes() {
        let spring = |cron| between(cron, "2027-03-13T00:00:00Z", "2027-03-16T00:00:00Z");
        assert_eq!(spring("30 1 * * *"), ["13T06:30", "14T06:30", "15T05:30"]);
        assert_eq!(spring("30 2 * * *"), ["13T07:30", "14T07:00", "15T06:30"]);
        let autumn = |cron| between(cron, "2027-11-06T00:00:00Z", "2027-11-09T00:00:00Z");
        assert_eq!(autumn("30 1 * * *"), ["06T05:30", "07T05:30", "08T06:30"]);
        assert_eq!(autumn("30 2 * * *"), ["06T06:30", "07T07:30", "08T07:30"]);
        assert_eq!(autumn("30 1,2 * * *").len(), 6);
    }

    #[test]
    fn an_interval_keeps_its_pace_through_a_repeated_hour() {
        let ticks = between("*/30 * * * *", "2027-11-07T05:00:00Z", "2027-11-07T07:00:00Z");
        assert_eq!(ticks, ["07T05:30", "07T06:00", "07T06:30", "07T07:00"]);
    }

    #[test]
    fn missed_says_what_becomes_of_an_outage_and_late_ticks_all_fire() {
        let seconds = |missed: &str| {
            let (schedule, mut next) = (schedule(&format!("cron = '* * * * * *'\n{missed}")), Some(Timestamp(1000)));
            let ticks = take_due(&schedule, &mut next, Timestamp(100_500), Timestamp(103_200));
            assert_eq!(next, Some(Timestamp(104_000)));
            ticks.iter().map(|tick| tick.0 / 1000).collect::<Vec<_>>()
        };
        assert_eq!(seconds(""), [1, 101, 102, 103]);
        assert_eq!(seconds("missed = 'skip'"), [101, 102, 103]);
        assert_eq!(seconds("missed = 'all'"), Vec::from_iter(1..=103));
    }
}
