//! What operators do, written once for every front end.

mod barriers;
mod causes;
mod control;
mod filter;
mod groups;
mod handle;
mod jobs;
mod node_reports;
mod order;
mod plugins;
mod push;
mod routes;
mod schedules;
mod selection;
mod stack;
mod status;
mod targets;
mod values;
mod versions;

pub use self::barriers::{BarrierStatus, PostponedJob};
pub use self::causes::Cause;
pub use self::control::Control;
pub use self::filter::Filter;
pub use self::groups::GroupList;
pub use self::handle::Admin;
pub use self::jobs::{Action, BulkOutcome, no_such_job};
pub use self::order::Obeyed;
pub use self::plugins::{Compliance, OrderError, Ordered, PluginOnNode, PluginOrder, PluginStatus};
pub use self::schedules::ScheduleStatus;
pub use self::selection::Selection;
pub use self::stack::{JobStack, StackError};
pub use self::status::{NodeStatus, QueueStatus, Status, UnfedRows};
pub use self::values::{PluginState, SavedStep, StateEntry, WholeJob};
pub use self::versions::PluginVersion;
