//! The schedules that the leader runs.

use serde::Serialize;

use super::Admin;
use crate::Result;
use crate::cluster::ScheduleState;
use crate::job::ScheduleName;

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ScheduleStatus {
    pub name: ScheduleName,
    /// A live leader runs it.
    pub active: bool,
    #[serde(flatten)]
    pub state: ScheduleState,
}

impl Admin {
    /// The schedules of the current leader, or else of the last one, sorted by name.
    pub async fn schedules(&self) -> Result<Vec<ScheduleStatus>> {
        let snapshot = self.shards.main.snapshot().await?;
        let active = snapshot.leader().is_some_and(|leader| leader.is_present(snapshot.now));
        Ok(snapshot.cluster.schedules.into_iter().map(|(name, state)| ScheduleStatus { name, active, state }).collect())
    }
}
