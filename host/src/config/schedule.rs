//! The `[schedule.NAME]` table.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::tz::TimeZone;
use serde::Deserialize;
use thallo_queue::cluster::ScheduleState;
use thallo_queue::job::{Invalid, JobRequest, NewJob, Queue, ScheduleName, Task};
use thallo_queue::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScheduleConfig {
    pub cron: Pattern,
    #[serde(default)]
    pub zone: Zone,
    #[serde(default)]
    pub overlap: Overlap,
    #[serde(default)]
    pub missed: Missed,
    job: Template,
}

/// What a tick does while the last one's job has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Overlap {
    #[default]
    Skip,
    /// Its job waits its turn.
    Queue,
    Allow,
}

/// How many jobs the ticks of an outage make.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Missed {
    #[default]
    Once,
    Skip,
    All,
}

impl ScheduleConfig {
    /// The first tick later than `time`.
    pub fn tick_after(&self, time: Timestamp) -> Option<Timestamp> {
        self.cron.tick_after(&self.zone, time)
    }

    pub fn target(&self) -> (&Queue, &Task) {
        (&self.job.queue, &self.job.task)
    }

    /// The job of one tick. Whichever node makes it, it has the same id.
    pub fn job(&self, name: &ScheduleName, tick: Timestamp, max_payload: usize) -> Result<NewJob, Invalid> {
        let mut job = JobRequest::from_json(&self.job.json)?;
        job.id = Some(format!("{name}@{tick}").parse()?);
        job.headers.get_or_insert_default().insert("scheduled_for".into(), tick.to_string());
        if self.overlap != Overlap::Allow && job.exclusive.is_none() && job.group.is_none() {
            job.group = Some(format!("schedule:{name}").parse()?);
        }
        job.check(max_payload)
    }

    /// Where it stands, given where a schedule of its name stood. One with other times starts from `now`.
    pub fn resume(&self, before: Option<ScheduleState>, now: Timestamp) -> ScheduleState {
        let (cron, zone) = (self.cron.text.clone(), self.zone.name.clone());
        let same_times = before.as_ref().filter(|before| (&before.cron, &before.zone) == (&cron, &zone));
        let next_run = same_times.map_or_else(|| self.tick_after(now), |before| before.next_run);
        let (last_run, skipped) = before.map(|before| (before.last_run, before.skipped)).unwrap_or_default();
        let (task, queue) = (self.job.task.clone(), self.job.queue.clone());
        ScheduleState { cron, zone, task, queue, next_run, last_run, skipped }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    text: String,
    cron: Box<Cron>,
}

impl Pattern {
    pub fn tick_after(&self, zone: &Zone, time: Timestamp) -> Option<Timestamp> {
        let second = jiff::Timestamp::from_second(time.0.div_euclid(1000)).ok()?;
        let tick = self.cron.find_next_occurrence(&second.to_zoned_datetime(zone.rules.clone()), false).ok()?;
        Some(Timestamp(tick.timestamp().as_millisecond()))
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let cron = parser
            .parse(&text)
            .map_err(|error| format!("{text:?} is not a cron pattern such as \"30 2 * * *\" or \"@daily\": {error}"))?;
        let pattern = Self { text, cron: Box::new(cron) };
        match pattern.tick_after(&Zone::default(), Timestamp::now()) {
            Some(_) => Ok(pattern),
            None => Err(format!("{:?} matches no time", pattern.text)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Zone {
    name: String,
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

/// A job with no id yet.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Table")]
struct Template {
    json: String,
    task: Task,
    queue: Queue,
}

impl TryFrom<toml::Table> for Template {
    type Error = String;
    fn try_from(table: toml::Table) -> Result<Self, String> {
        if let Some(field) = ["id", "run_at"].into_iter().find(|field| table.contains_key(*field)) {
            return Err(format!("a schedule's job takes no `{field}`: each tick has its own"));
        }
        let json = serde_json::to_string(&table).map_err(|error| error.to_string())?;
        let job: JobRequest = serde_json::from_value(serde_json::json!(table)).map_err(|error| error.to_string())?;
        Ok(Self { json, task: job.task, queue: job.queue.unwrap_or_default() })
    }
}
