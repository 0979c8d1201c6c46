//! Several nodes as one: the election, exclusive jobs, suspension, control and events.

mod control;
mod election;
mod events;
mod exclusive;
pub mod rig;
mod suspension;
mod takeover;
