//! What operators do, written once for every front end.

mod control;
mod events;
mod jobs;
mod live;
mod plugins;
mod push;
mod schedules;
mod status;
mod values;
mod versions;

pub use self::control::Control;
pub use self::events::{EventFilter, Follower};
pub use self::jobs::{Action, Filter, Selection};
pub use self::plugins::{Compliance, OrderError, Ordered, PluginOnNode, PluginOrder, PluginStatus};
pub use self::schedules::ScheduleStatus;
pub use self::status::{BarrierStatus, NodeStatus, QueueStatus, Status};
pub use self::values::{PluginState, SavedStep, StateEntry, WholeJob};
pub use self::versions::PluginVersion;
use crate::client::Client;

#[derive(Clone)]
pub struct Admin {
    client: Client,
}

impl From<Client> for Admin {
    fn from(client: Client) -> Self {
        Self { client }
    }
}
