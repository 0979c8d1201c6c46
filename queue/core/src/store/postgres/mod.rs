//! The store in a schema of a PostgreSQL database: an adapter of the state machine.
//!
//! Each request is one transaction, under the advisory lock that its [`Lock`](super::machine::Lock) names. It leaves
//! nothing in its session, so it works through a pooler. `runner.rs` opens and commits it, and `session.rs` carries
//! the machine's reads and writes in between. `runs.rs` says how jobs are stored.

mod adapter;
mod blocking_link;
mod claims;
mod intake;
mod job_links;
mod job_reads;
mod job_writes;
mod layout;
mod link;
mod live_ranges;
mod notifier;
mod packing;
mod pool;
mod queries;
mod queues;
mod run_cache;
mod runner;
mod runs;
mod schema;
mod session;
mod stalls;
mod statement;
mod sweeps;
mod tables;
mod threads;

pub(super) use self::adapter::Postgres;
pub use self::schema::ddl;
