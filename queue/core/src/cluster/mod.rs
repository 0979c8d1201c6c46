//! What nodes and operators tell each other through a store.

mod blob;
mod duty;
mod event;
mod member;
mod plugin;
mod schedule;
mod stack;
mod state;
mod totals;

pub use blob::BlobId;
pub use duty::Duty;
pub use event::{Event, EventKind};
pub use member::{BarrierNumber, Member, MemberId, MemberStatus, PoolReport, Report, RunningJob, SourceReport};
pub use plugin::{
    KEPT_VERSIONS, Origin, PluginControl, PluginReport, Probation, Provenance, Pushed, Refusal, TaskProbation, Verdict,
};
pub use schedule::{Missed, Overlap, Replay, RuntimeSchedule, ScheduleState, ScheduledRun};
pub use stack::{StackAnswer, StackRequest};
pub use state::{
    Barrier, BarrierScope, ClusterState, Controls, Cooldowns, Leader, PartitionControl, Postponement, Term,
};
pub use totals::{Histogram, Totals};
