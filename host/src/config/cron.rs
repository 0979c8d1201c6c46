//! A schedule's cron pattern and time zone.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::tz::TimeZone;
use serde::Deserialize;
use thallo_core::time::Timestamp;

const MONTHS: &[&str] = &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
/// The fields of a pattern, from the seconds to the day of the week.
const FIELDS: [Field; 6] = [
    Field { first: 0, last: 59, names: &[] },
    Field { first: 0, last: 59, names: &[] },
    Field { first: 0, last: 23, names: &[] },
    Field { first: 1, last: 31, names: &[] },
    Field { first: 1, last: 12, names: MONTHS },
    Field { first: 0, last: 6, names: WEEKDAYS },
];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    pub(super) text: String,
    cron: Box<Cron>,
}

impl Pattern {
    /// The first tick later than `time`, or `None` if the pattern matches no later time.
    pub fn tick_after(&self, zone: &Zone, time: Timestamp) -> Option<Timestamp> {
        let second = jiff::Timestamp::from_second(time.0.div_euclid(1000)).ok()?;
        let tick = self.cron.find_next_occurrence(&second.to_zoned_datetime(zone.rules.clone()), false).ok()?;
        Some(Timestamp(tick.timestamp().as_millisecond()))
    }

    /// Whether the pattern names times of day, as `30 2 * * *` does, and not an interval, as `*/10 * * * *` does.
    pub fn names_times_of_day(&self) -> bool {
        let is_hourly = self.text.trim().eq_ignore_ascii_case("@hourly");
        !is_hourly && !self.text.split_whitespace().rev().skip(3).any(|field| field.contains(['*', '/']))
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard);
        // "Sloppy" ranges are steps from a start, as in `5/15`.
        let cron =
            parser.sloppy_ranges(true).build().parse(&spell_out_wrapping_ranges(&text)).map_err(|error| {
                format!("{text:?} is not a cron pattern such as \"30 2 * * *\" or \"@daily\": {error}")
            })?;
        let pattern = Self { text, cron: Box::new(cron) };
        match pattern.tick_after(&Zone::default(), Timestamp::now()) {
            Some(_) => Ok(pattern),
            None => Err(format!("{:?} matches no time", pattern.text)),
        }
    }
}

/// The parser refuses a range that wraps round, so `Nov-Mar` is given to it as `11,12,1,2,3`.
fn spell_out_wrapping_ranges(pattern: &str) -> String {
    let mut fields: Vec<String> = pattern.split_whitespace().map(Into::into).collect();
    for (text, field) in fields.iter_mut().rev().zip(FIELDS.iter().rev()) {
        let (prefix, list) = text.split_at(text.starts_with('+').into());
        let parts = list.split(',').map(|part| field.wrapping_range(part).unwrap_or_else(|| part.into()));
        *text = prefix.to_owned() + &parts.collect::<Vec<_>>().join(",");
    }
    fields.join(" ")
}

struct Field {
    first: usize,
    last: usize,
    names: &'static [&'static str],
}

impl Field {
    /// The values of `part` as a list, if it is a range that wraps round.
    fn wrapping_range(&self, part: &str) -> Option<String> {
        let (range, step) = part.split_once('/').unwrap_or((part, "1"));
        let (start, end) = range.split_once('-')?;
        let (start, end, step) = (self.value(start)?, self.value(end)?, step.parse().ok().filter(|step| *step > 0)?);
        let values = (start..=self.last).chain(self.first..=end).step_by(step);
        (start > end).then(|| values.map(|value| value.to_string()).collect::<Vec<_>>().join(","))
    }

    fn value(&self, text: &str) -> Option<usize> {
        let named = self.names.iter().position(|name| name.eq_ignore_ascii_case(text)).map(|at| at + self.first);
        // Sunday is both 0 and 7.
        let last = if self.names == WEEKDAYS { 7 } else { self.last };
        named.or_else(|| text.parse().ok().filter(|value| (self.first..=last).contains(value)))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Zone {
    pub(super) name: String,
    rules: TimeZone,
}

impl Default for Zone {
    fn default() -> Self {
        Self { name: "UTC".into(), rules: TimeZone::UTC }
    }
}

impl TryFrom<String> for Zone {
    type Error = String;
    fn try_from(name: String) -> Result<Self, String> {
        let unknown =
            |_| format!("this machine's time zone database has no {name:?}: expected a name such as \"Europe/Paris\"");
        Ok(Self { rules: TimeZone::get(&name).map_err(unknown)?, name })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first ticks after the start of 2027, which was a Friday.
    fn ticks(pattern: &str) -> Vec<String> {
        let (pattern, start) = (Pattern::try_from(pattern.to_owned()).unwrap(), "2027-01-01T00:00:00Z".parse().ok());
        let ticks = std::iter::successors(start, |time| pattern.tick_after(&Zone::default(), *time));
        ticks.skip(1).take(40).map(|tick| tick.to_string()[5..16].to_owned()).collect()
    }

    #[test]
    fn steps_from_a_start_and_ranges_that_wrap_read_as_in_other_crons() {
        for (pattern, same) in [
            ("5/15 * * * *", "5,20,35,50 * * * *"),
            ("0 6 1 Nov-Mar *", "0 6 1 1,2,3,11,12 *"),
            ("0 6 * * sat-sun", "0 6 * * 0,6"),
            ("0 6 * * FRI-mon,3", "0 6 * * 0,1,3,5,6"),
            ("0 0 1-7 * +fri-mon", "0 0 1-7 * +0,1,5,6"),
            ("0 6 * * 7-2", "0 6 * * 0,1,2"),
            ("0 22-4/2 * * *", "0 0,2,4,22 * * *"),
            ("0 0 0 30-2 * *", "0 0 1,2,30,31 * *"),
        ] {
            assert_eq!(ticks(pattern), ticks(same), "{pattern}");
        }
        for wrong in ["0 25-2 * * *", "0 22-2/0 * * *", "0 6 1 13-2 *"] {
            assert!(Pattern::try_from(wrong.to_owned()).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_day_needs_to_match_only_one_of_two_day_fields_unless_a_plus_joins_them() {
        assert_eq!(ticks("0 0 */2 * 1")[..3], ["01-03T00:00", "01-04T00:00", "01-05T00:00"]);
        assert_eq!(ticks("0 0 */2 * +1")[..2], ["01-11T00:00", "01-25T00:00"]);
    }
}
