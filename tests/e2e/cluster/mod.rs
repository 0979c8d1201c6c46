//! Several nodes as one: the election, exclusive jobs, suspension, control, events and releases.

mod clock;
mod control;
mod election;
mod events;
mod exclusive;
mod releases;
pub mod rig;
mod suspension;
mod takeover;
