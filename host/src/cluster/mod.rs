//! How nodes act as one: leases, the election, barriers, and the recovery of lost nodes' jobs.
//!
//! [`Protocol`] and its parts do no I/O and read no clock, so a seeded simulation can drive them.

mod announcer;
mod backoff;
mod barrier;
mod election;
mod heartbeat;
mod lease;
mod protocol;
mod reaper;
mod standing;

pub use announcer::Announcer;
#[cfg(test)]
pub use backoff::is_held_up;
pub use heartbeat::{Heartbeat, Source};
pub use protocol::{Identity, Protocol};
pub use standing::{PoolState, Standing, Tenure, Want};
