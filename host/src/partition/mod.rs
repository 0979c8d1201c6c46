//! A partition on one node: a pool that claims, runs and settles the jobs of some queues.
//!
//! The `driver` carries requests between the store and the `dispatch`er, which decides what to claim. `workers` hand
//! each claimed job to the `executor`, which runs it.
//!
//! A pool's guests run on threads of their own, so they can stall neither another pool nor the heartbeat. Its requests
//! to the store are made from the node's threads.

mod batch;
pub mod dispatch;
mod driver;
mod executor;
mod halves;
mod handle;
mod metrics;
mod observers;
mod pruner;
mod throttles;
mod waiting;
mod workers;

pub use self::dispatch::Phase;
pub use self::driver::{Driver, OwnShard, Wiring};
pub use self::handle::Pool;
pub use self::metrics::TaskTotals;
