//! A pool's decisions: what to ask of the store, and what its workers may run.
//!
//! Nothing here does I/O or reads a clock, so a seeded simulation can drive it. Start at [`Dispatcher`], which passes
//! each input to the part that owns the state for it.

mod barriers;
mod consumer;
mod consumers;
mod deferred;
mod dispatcher;
mod in_flight;
mod inputs;
mod leases;
mod parked;
mod planner;
mod prefetch;
mod requests;
mod settings;
mod triage;
mod worker_pool;

pub use dispatcher::Dispatcher;
pub use inputs::{DesiredState, Now, PauseReason, Phase};
pub use prefetch::QUICK;
pub use requests::{Reply, Request, RequestKind, Shard};
pub use worker_pool::{Assignment, Finished, LONGEST_PREFETCH, PendingSettlement, Ticket, WorkerPool};
