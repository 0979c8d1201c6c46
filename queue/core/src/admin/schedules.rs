//! The schedules that the cluster runs.

use serde::Serialize;

use super::Admin;
use crate::Result;
use crate::cluster::{Duty, ScheduleState};
use crate::job::ScheduleName;

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ScheduleStatus {
    pub name: ScheduleName,
    /// A live node runs it.
    pub active: bool,
    #[serde(flatten)]
    pub state: ScheduleState,
}

impl Admin {
    /// The schedules that the running nodes have, sorted by name. If no node runs, those that were stored last.
    pub async fn schedules(&self) -> Result<Vec<ScheduleStatus>> {
        let snapshot = self.shards.main.snapshot().await?;
        let running: Vec<_> = snapshot.members.iter().filter(|member| member.is_present(snapshot.now)).collect();
        let listed = snapshot.cluster.schedules.iter().filter_map(|(name, state)| {
            let duty = Duty::Schedule(name.clone());
            let is_listed = running.is_empty() || running.iter().any(|member| member.status.duties.contains(&duty));
            let active = snapshot.holder(&duty).is_some_and(|holder| holder.is_present(snapshot.now));
            is_listed.then(|| ScheduleStatus { name: name.clone(), active, state: state.clone() })
        });
        Ok(listed.collect())
    }
}
