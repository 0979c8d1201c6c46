//! The `[schedule.NAME]` table.

use serde::Deserialize;
use serde_json::Value as Json;
use thallo_core::cluster::{Replay, ScheduleState};
use thallo_core::job::{Invalid, JobRequest, NewJob, Queue, ScheduleName, Task};
use thallo_core::time::Timestamp;

use super::cron::{Pattern, Zone};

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

    /// The job of one tick. Its id is the same on every node, so a tick that two nodes make is stored only once.
    pub fn job(
        &self,
        name: &ScheduleName,
        tick: Timestamp,
        replay: Option<Replay>,
        max_payload: usize,
    ) -> Result<NewJob, Invalid> {
        let mut job = JobRequest::from_json(&self.job.json)?;
        let suffix = replay.filter(|replay| tick <= replay.until).map(|replay| format!("#{}", replay.count));
        job.id = Some(format!("{name}@{tick}{}", suffix.unwrap_or_default()).parse()?);
        job.headers.get_or_insert_default().insert("scheduled_for".into(), tick.to_string());
        if self.overlap != Overlap::Allow && job.exclusive.is_none() && job.group.is_none() {
            job.group = Some(format!("schedule:{name}").parse()?);
        }
        job.check(max_payload)
    }

    /// The schedule's state, carried over from `before`, which is the stored state under the same name. If the pattern
    /// or the zone has changed, the next run is the first tick after `now`.
    pub fn resume(&self, before: Option<ScheduleState>, now: Timestamp) -> ScheduleState {
        let (cron, zone) = (self.cron.text.clone(), self.zone.name.clone());
        let same_times = before.as_ref().filter(|before| (&before.cron, &before.zone) == (&cron, &zone));
        let next_run = same_times.map_or_else(|| self.tick_after(now), |before| before.next_run);
        let (last_run, skipped, replay, node) =
            before.map(|before| (before.last_run, before.skipped, before.replay, before.node)).unwrap_or_default();
        let (task, queue) = (self.job.task.clone(), self.job.queue.clone());
        ScheduleState { cron, zone, task, queue, next_run, last_run, skipped, replay, node }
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
        if let Some(field) = ["id", "run_at", "expires_at"].into_iter().find(|field| table.contains_key(*field)) {
            return Err(format!("a schedule's job takes no `{field}`: each tick has its own"));
        }
        let json = to_json(table.into())?;
        let job = JobRequest::deserialize(&json).map_err(|error| error.to_string())?;
        let task = job.task.in_full().map_err(|invalid| invalid.to_string())?;
        Ok(Self { json: json.to_string(), task, queue: job.queue.unwrap_or_default() })
    }
}

/// Converts TOML to JSON. A date or a time becomes its text, since JSON has no such type.
fn to_json(value: toml::Value) -> Result<Json, String> {
    use toml::Value::{Array, Boolean, Datetime, Float, Integer, String, Table};
    Ok(match value {
        String(text) => text.into(),
        Integer(number) => number.into(),
        Float(number) if number.is_finite() => number.into(),
        Float(number) => return Err(format!("a job is JSON, which has no number {number}")),
        Boolean(value) => value.into(),
        Datetime(time) => time.to_string().into(),
        Array(values) => values.into_iter().map(to_json).collect::<Result<_, _>>()?,
        Table(table) => {
            let entries = table.into_iter().map(|(key, value)| to_json(value).map(|value| (key, value)));
            entries.collect::<Result<_, _>>()?
        }
    })
}
