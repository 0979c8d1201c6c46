//! What nodes and operators tell each other through a store.

mod board;
mod event;
mod member;

pub use board::{Barrier, BarrierNumber, Board, Controls, Leader, PartitionControl, Reach, Rests, Term};
pub use event::{Event, EventKind};
pub use member::{Member, MemberId, PluginReport, PoolReport, Report, RunningJob, SourceReport, Stance};
