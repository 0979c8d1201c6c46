//! What operators and applications do with schedules, for the command line and the API.

use thallo_core::admin::{Admin, Control, ScheduleOrigin, ScheduleStatus};
use thallo_core::cluster::RuntimeSchedule;
use thallo_core::job::{JobId, ScheduleName, Task};
use thallo_core::producer::Producer;
use thallo_core::store::{ClusterSnapshot, MAX_REQUEST_BYTES};

use crate::config::{Config, ScheduleConfig, set_paused};

/// The most bytes of JSON that a run-time schedule's job may have. Its row is written again at each tick.
const MAX_JOB_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ScheduleError {
    #[error("there is no schedule {0}")]
    NotFound(ScheduleName),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Store(#[from] thallo_core::Error),
}

type Result<T> = std::result::Result<T, ScheduleError>;

/// One caller's access to the schedules.
pub struct Schedules<'a> {
    pub admin: &'a Admin,
    /// The configuration of this program, which may differ from those of the nodes.
    pub config: &'a Config,
    /// Whether the caller may see and change the schedules of a task. To it, there are no others.
    pub covers: &'a (dyn Fn(&Task) -> bool + Sync),
}

impl Schedules<'_> {
    /// Up to `limit` schedules whose names start with `prefix` and come after `after`. Also gives where to go on.
    pub async fn list(
        &self,
        prefix: &str,
        mut after: Option<ScheduleName>,
        limit: usize,
    ) -> Result<(Vec<ScheduleStatus>, Option<ScheduleName>)> {
        loop {
            let (mut page, last_read) = self.read_page(prefix, after, limit).await?;
            if !page.is_empty() || last_read.is_none() {
                let has_more = page.len() > limit || last_read.is_some();
                page.truncate(limit);
                // The cursor is a name that the caller may see.
                let next = page.last().filter(|_| has_more).map(|last| last.name.clone());
                return Ok((page, next));
            }
            after = last_read;
        }
    }

    /// The caller's schedules among one page of the store's. Also gives that page's last name, if more may follow.
    async fn read_page(
        &self,
        prefix: &str,
        after: Option<ScheduleName>,
        limit: usize,
    ) -> Result<(Vec<ScheduleStatus>, Option<ScheduleName>)> {
        let (store, snapshot) = (&self.admin.shards.main, self.snapshot().await?);
        let rows = store.list_schedules(prefix, after.clone()).await?;
        let is_full = rows.len() >= limit || rows.iter().map(|row| row.weight()).sum::<usize>() >= MAX_REQUEST_BYTES;
        let last_read = rows.last().filter(|_| is_full).map(|last| last.name.clone());
        let mut all = self.of_files(&snapshot);
        all.retain(|ScheduleStatus { name, .. }| {
            name.starts_with(prefix)
                && Some(name) > after.as_ref()
                && last_read.as_ref().is_none_or(|last| name <= last)
        });
        for row in rows {
            match row.decode() {
                Ok(schedule) => all.push(ScheduleStatus::of_store(row.name, schedule, &snapshot)),
                Err(error) => tracing::warn!("the schedule {} cannot be read: {error}", row.name),
            }
        }
        // The sort is stable, so a file's schedule hides a stored one of the same name.
        all.sort_by(|one, other| one.name.cmp(&other.name));
        all.dedup_by(|later, earlier| later.name == earlier.name);
        all.retain(|schedule| (self.covers)(&schedule.state.task));
        Ok((all, last_read))
    }

    pub async fn get(&self, name: &ScheduleName) -> Result<ScheduleStatus> {
        let snapshot = self.snapshot().await?;
        let found = match self.of_files(&snapshot).into_iter().find(|it| it.name == *name) {
            Some(of_file) => Some(of_file),
            None => self.stored(name).await?.map(|stored| ScheduleStatus::of_store(name.clone(), stored, &snapshot)),
        };
        found.filter(|it| (self.covers)(&it.state.task)).ok_or_else(|| ScheduleError::NotFound(name.clone()))
    }

    /// Creates or changes a schedule. If its times are unchanged, it keeps its next run.
    pub async fn set(&self, name: &ScheduleName, schedule: &ScheduleConfig) -> Result<ScheduleStatus> {
        let snapshot = self.snapshot().await?;
        self.refuse_name_of_file(name, &snapshot)?;
        let invalid = |why| ScheduleError::Invalid(format!("schedule {name}: {why}"));
        schedule.job(name, snapshot.now, None, self.config.limits.payload).map_err(|why| invalid(why.to_string()))?;
        let mut new = schedule.to_stored(None, snapshot.now);
        if new.job.len() > MAX_JOB_BYTES {
            return Err(invalid(format!("its job is {} bytes, past the limit of {MAX_JOB_BYTES}", new.job.len())));
        }
        let edit = |before: Option<RuntimeSchedule>| {
            if before.as_ref().is_some_and(|before| !(self.covers)(&before.state.task)) {
                return Err(ScheduleError::Conflict(format!("a schedule of another task has the name {name}")));
            }
            new = schedule.to_stored(before, snapshot.now);
            Ok(Some(new.clone()))
        };
        self.admin.edit_schedule(name, "schedule_set", edit).await?;
        Ok(ScheduleStatus::of_store(name.clone(), new, &snapshot))
    }

    /// Gives the schedule as it was. Jobs that it has made stay.
    pub async fn delete(&self, name: &ScheduleName) -> Result<ScheduleStatus> {
        let (snapshot, mut deleted) = (self.snapshot().await?, None);
        let edit = |before: Option<RuntimeSchedule>| {
            deleted = before.clone().filter(|before| (self.covers)(&before.state.task));
            Ok::<_, ScheduleError>(before.filter(|_| deleted.is_none()))
        };
        self.admin.edit_schedule(name, "schedule_deleted", edit).await?;
        let Some(deleted) = deleted else {
            self.get(name).await?;
            return self.refuse_name_of_file(name, &snapshot).and(Err(ScheduleError::NotFound(name.clone())));
        };
        Ok(ScheduleStatus::of_store(name.clone(), deleted, &snapshot))
    }

    pub async fn set_paused(&self, name: &ScheduleName, paused: bool) -> Result<ScheduleStatus> {
        if self.get(name).await?.origin == ScheduleOrigin::File {
            let control = if paused { Control::PauseSchedule } else { Control::ResumeSchedule };
            self.admin.order(&control(name.clone())).await?.map_err(ScheduleError::Conflict)?;
            return self.get(name).await;
        }
        let edit = |before: Option<RuntimeSchedule>| {
            let before = before.filter(|before| (self.covers)(&before.state.task));
            let (mut schedule, now) =
                (before.ok_or_else(|| ScheduleError::NotFound(name.clone()))?, self.admin.shards.main.now());
            if schedule.state.paused != paused {
                set_paused(&mut schedule.state, paused, now).map_err(ScheduleError::Invalid)?;
                schedule.planned_at = now;
            }
            Ok::<_, ScheduleError>(Some(schedule))
        };
        self.admin.edit_schedule(name, if paused { "schedule_paused" } else { "schedule_resumed" }, edit).await?;
        self.get(name).await
    }

    /// Enqueues the schedule's job now, even if it is paused. Its next run stays as it is.
    pub async fn run(&self, name: &ScheduleName) -> Result<JobId> {
        let schedule = match (self.get(name).await?.origin, self.config.schedules.get(name)) {
            (ScheduleOrigin::File, Some(configured)) if (self.covers)(configured.target().1) => configured.clone(),
            (ScheduleOrigin::File, _) => {
                return Err(ScheduleError::Conflict(format!(
                    "the schedule {name} is in another node's configuration: ask that node, or use its file"
                )));
            }
            (ScheduleOrigin::Store, _) => {
                let stored = self.stored(name).await?.filter(|stored| (self.covers)(&stored.state.task));
                let stored = stored.ok_or_else(|| ScheduleError::NotFound(name.clone()))?;
                ScheduleConfig::of_stored(&stored).map_err(ScheduleError::Invalid)?
            }
        };
        let job = schedule.job_by_hand(name, self.admin.shards.main.now(), self.config.limits.payload);
        let job = job.map_err(|why| ScheduleError::Invalid(format!("schedule {name}: {why}")))?;
        Ok(Producer::new(self.admin.shards.clone()).publisher.enqueue(job).await?.id)
    }

    async fn snapshot(&self) -> Result<ClusterSnapshot> {
        Ok(self.admin.shards.main.snapshot().await?)
    }

    async fn stored(&self, name: &ScheduleName) -> Result<Option<RuntimeSchedule>> {
        Ok(self.admin.shards.main.load_schedule(name).await?.map(|stored| stored.decode()).transpose()?)
    }

    /// The schedules of the nodes' configurations and of this program's. Where a node runs one, its definition holds.
    fn of_files(&self, snapshot: &ClusterSnapshot) -> Vec<ScheduleStatus> {
        let mut all = ScheduleStatus::of_files(snapshot);
        for (name, configured) in &self.config.schedules {
            match all.iter_mut().find(|known| known.name == *name) {
                Some(known) if known.active => {}
                Some(known) => known.state = configured.resume(Some(known.state.clone()), snapshot.now),
                None => all.push(ScheduleStatus::of_file(name.clone(), false, configured.resume(None, snapshot.now))),
            }
        }
        for ScheduleStatus { name, state, .. } in &mut all {
            // The node that runs it may have yet to see the order. A zone that this machine lacks only hides the next run.
            if set_paused(state, snapshot.cluster.controls.paused_schedules.contains(name), snapshot.now).is_err() {
                state.paused = false;
            }
        }
        all
    }

    fn refuse_name_of_file(&self, name: &ScheduleName, snapshot: &ClusterSnapshot) -> Result<()> {
        let refuse =
            || ScheduleError::Conflict(format!("the schedule {name} is in a configuration file: change it there"));
        if self.of_files(snapshot).iter().any(|it| it.name == *name) { Err(refuse()) } else { Ok(()) }
    }
}
