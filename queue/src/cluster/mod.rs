//! What nodes and operators tell each other through a store.

mod board;
mod event;
mod member;
mod plugin;
mod schedule;
mod totals;

pub use board::{Barrier, BarrierNumber, Board, Controls, Leader, PartitionControl, Reach, Rests, Term};
pub use event::{Event, EventKind};
pub use member::{Member, MemberId, PoolReport, Report, RunningJob, SourceReport, Stance};
pub use plugin::{KEPT_VERSIONS, Origin, PluginControl, PluginReport, Probation, Pushed, Refusal, Verdict};
pub use schedule::{Replay, ScheduleState, ScheduledRun};
pub use totals::{Histogram, Totals};
