//! Several nodes as one: the election, exclusive jobs, suspension, control, events and releases.

mod clock;
mod control;
mod duties;
mod election;
mod events;
mod exclusive;
pub mod helpers;
mod releases;
mod suspension;
mod takeover;
