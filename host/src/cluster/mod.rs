//! How nodes act as one: leases, the election, duties, barriers, and the recovery of lost nodes' jobs.
//!
//! [`Protocol`] and its parts do no I/O and read no clock, so a seeded simulation can drive them.

mod barrier;
mod clock_step;
mod duties;
mod election;
mod event_publisher;
mod heartbeat;
mod lease;
mod protocol;
mod reaper;
mod view;

#[cfg(test)]
pub use clock_step::is_held_up;
pub use event_publisher::EventPublisher;
pub use heartbeat::{HeartbeatLoop, NodeInfo};
pub use protocol::{Identity, Protocol};
pub use view::{BarrierRequest, ClusterView, ConfirmedLease, Handover, PoolStatus};
