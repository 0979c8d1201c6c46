//! The schedules that the cluster runs: those of the nodes' configurations, and those that were made at run time.

use serde::Serialize;
use serde_json::value::RawValue;

use super::Admin;
use crate::cluster::{Duty, Event, EventKind, Missed, Overlap, RuntimeSchedule, ScheduleState};
use crate::job::ScheduleName;
use crate::store::{ClusterSnapshot, ScheduleSwap, StoredSchedule};
use crate::{Error, Result};

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ScheduleStatus {
    pub name: ScheduleName,
    pub origin: ScheduleOrigin,
    /// A live node runs it.
    pub active: bool,
    #[serde(flatten)]
    pub state: ScheduleState,
    /// These three are there only if its origin is the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overlap: Option<Overlap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed: Option<Missed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub job: Option<Box<RawValue>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum ScheduleOrigin {
    /// A node's configuration has it.
    File,
    /// It was made at run time.
    Store,
}

impl ScheduleStatus {
    pub fn of_file(name: ScheduleName, active: bool, state: ScheduleState) -> Self {
        Self { name, origin: ScheduleOrigin::File, active, state, overlap: None, missed: None, job: None }
    }

    pub fn of_store(name: ScheduleName, schedule: RuntimeSchedule, snapshot: &ClusterSnapshot) -> Self {
        let RuntimeSchedule { overlap, missed, job, state, planned_at: _ } = schedule;
        let active = snapshot.leader().is_some_and(|leader| leader.is_present(snapshot.now));
        // A schedule is shown on one line. In valid JSON a line break can only be white space.
        let job = RawValue::from_string(job.replace(['\r', '\n'], "")).ok();
        Self { name, origin: ScheduleOrigin::Store, active, state, overlap: Some(overlap), missed: Some(missed), job }
    }

    /// The schedules that the running nodes' files have, sorted by name. If no node runs, those that they had last.
    pub fn of_files(snapshot: &ClusterSnapshot) -> Vec<Self> {
        let running: Vec<_> = snapshot.members.iter().filter(|member| member.is_present(snapshot.now)).collect();
        let listed = snapshot.cluster.schedules.iter().filter_map(|(name, state)| {
            let duty = Duty::Schedule(name.clone());
            let is_listed = running.is_empty() || running.iter().any(|member| member.status.duties.contains(&duty));
            let active = snapshot.holder(&duty).is_some_and(|holder| holder.is_present(snapshot.now));
            is_listed.then(|| Self::of_file(name.clone(), active, state.clone()))
        });
        listed.collect()
    }
}

impl Admin {
    /// Creates, changes or deletes a schedule in the store, and starts over if somebody else has written it meanwhile.
    /// `edit` gets it as it is, or None if there is none or it is damaged. A change is published as `event`.
    pub async fn edit_schedule<E: From<Error>>(
        &self,
        name: &ScheduleName,
        event: &str,
        mut edit: impl FnMut(Option<RuntimeSchedule>) -> Result<Option<RuntimeSchedule>, E>,
    ) -> Result<(), E> {
        let store = &self.shards.main;
        loop {
            let stored = store.load_schedule(name).await?;
            let before = stored.as_ref().and_then(|stored| stored.decode().ok());
            let after = edit(before.clone())?;
            if after == before && stored.is_some() == before.is_some() {
                return Ok(());
            }
            let new = after.map(|after| StoredSchedule::new(name.clone(), &after));
            let swap = ScheduleSwap { name: name.clone(), read: stored.map(|stored| stored.version), new };
            if store.swap_schedules(&[swap]).await? == [true] {
                break;
            }
        }
        if self.has_listeners().await {
            let event = Event::new(store.now(), EventKind::Control, event);
            self.publish(&[Event { detail: Some(name.to_string()), ..event }]).await;
        }
        Ok(())
    }
}
