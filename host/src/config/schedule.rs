//! The `[schedule.NAME]` table. A schedule that is made at run time has the same keys.

use serde::Deserialize;
use serde_json::Value as Json;
use thallo_core::cluster::{Missed, Overlap, Replay, RuntimeSchedule, ScheduleState};
use thallo_core::job::{Invalid, JobId, JobRequest, NewJob, Queue, ScheduleName, Task};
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

impl ScheduleConfig {
    /// `job` is JSON.
    pub fn new(cron: Pattern, zone: Zone, (overlap, missed): (Overlap, Missed), job: &str) -> Result<Self, String> {
        Ok(Self { cron, zone, overlap, missed, job: Template::from_json(job)? })
    }

    pub fn of_stored(RuntimeSchedule { overlap, missed, job, state, .. }: &RuntimeSchedule) -> Result<Self, String> {
        Self::new(state.cron.clone().try_into()?, state.zone.clone().try_into()?, (*overlap, *missed), job)
    }

    /// Its row in the store, carried over from `before` as by [`resume`](Self::resume).
    pub fn to_stored(&self, before: Option<RuntimeSchedule>, now: Timestamp) -> RuntimeSchedule {
        let (planned_at, before) = before.map(|before| (before.planned_at, before.state)).unzip();
        let state = self.resume(before.clone(), now);
        let planned_at = planned_at.filter(|_| before.is_some_and(|before| before.next_run == state.next_run));
        let (overlap, missed, job) = (self.overlap, self.missed, self.job.json.clone());
        RuntimeSchedule { overlap, missed, job, planned_at: planned_at.unwrap_or(now), state }
    }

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
        let suffix = replay.filter(|replay| tick <= replay.until).map(|replay| format!("#{}", replay.count));
        let id = format!("{name}@{tick}{}", suffix.unwrap_or_default()).parse();
        let too_long = |why: Invalid| why.context("its name is too long, since each job's id is that and a time");
        self.job_with_id(name, Some(id.map_err(too_long)?), tick, max_payload)
    }

    /// The job of a run that an operator has asked for. It gets an id as any job does, so it takes no tick's place.
    pub fn job_by_hand(&self, name: &ScheduleName, now: Timestamp, max_payload: usize) -> Result<NewJob, Invalid> {
        self.job_with_id(name, None, now, max_payload)
    }

    fn job_with_id(
        &self,
        name: &ScheduleName,
        id: Option<JobId>,
        tick: Timestamp,
        max_payload: usize,
    ) -> Result<NewJob, Invalid> {
        let mut job = JobRequest { id, ..JobRequest::from_json(&self.job.json)? };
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
        let keeps_place = |before: &&ScheduleState| before.paused || (&before.cron, &before.zone) == (&cron, &zone);
        let next_run =
            before.as_ref().filter(keeps_place).map_or_else(|| self.tick_after(now), |before| before.next_run);
        let (last_run, skipped, replay, node, paused) =
            before.map(|it| (it.last_run, it.skipped, it.replay, it.node, it.paused)).unwrap_or_default();
        let (task, queue) = (self.job.task.clone(), self.job.queue.clone());
        ScheduleState { cron, zone, task, queue, next_run, last_run, skipped, replay, node, paused }
    }
}

/// Pauses or resumes a schedule. It resumes from `now`, so the ticks of its pause make no jobs.
pub fn set_paused(state: &mut ScheduleState, paused: bool, now: Timestamp) -> Result<(), String> {
    if paused {
        state.next_run = None;
    } else if state.paused {
        state.next_run = Pattern::try_from(state.cron.clone())?.tick_after(&state.zone.clone().try_into()?, now);
    }
    state.paused = paused;
    Ok(())
}

/// A job with no id yet.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Table")]
struct Template {
    json: String,
    task: Task,
    queue: Queue,
}

impl Template {
    fn from_json(json: &str) -> Result<Self, String> {
        Self::new(
            JobRequest::from_json(json).map_err(|invalid| format!("the schedule's job: {invalid}"))?,
            json.trim().into(),
        )
    }

    fn new(job: JobRequest, json: String) -> Result<Self, String> {
        let own =
            [("id", job.id.is_some()), ("run_at", job.run_at.is_some()), ("expires_at", job.expires_at.is_some())];
        if let Some((field, _)) = own.into_iter().find(|(_, is_set)| *is_set) {
            return Err(format!("a schedule's job takes no `{field}`: each tick has its own"));
        }
        let task = job.task.in_full().map_err(|invalid| invalid.to_string())?;
        Ok(Self { json, task, queue: job.queue.unwrap_or_default() })
    }
}

impl TryFrom<toml::Table> for Template {
    type Error = String;
    fn try_from(table: toml::Table) -> Result<Self, String> {
        let json = to_json(table.into())?;
        Self::new(JobRequest::deserialize(&json).map_err(|error| error.to_string())?, json.to_string())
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
