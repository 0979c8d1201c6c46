//! The schedules that the leader runs.

use serde::Serialize;

use super::Admin;
use crate::cluster::ScheduleState;
use crate::job::ScheduleName;
use crate::store::Result;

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
    /// Those of the leader, or of the last one, by name.
    pub async fn schedules(&self) -> Result<Vec<ScheduleStatus>> {
        let view = self.client.store().view().await?;
        let active = view.leader().is_some_and(|leader| leader.is_present(view.now));
        Ok(view.board.schedules.into_iter().map(|(name, state)| ScheduleStatus { name, active, state }).collect())
    }
}
