//! Stores: the requests that they take, the state machine that applies those, and the databases behind it.
//!
//! One [`Store`] is one shard, which is what a single transaction can touch. A store decides nothing about a job's
//! fate; it applies each request atomically.

mod codec;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod columns;
mod handle;
mod intake;
pub mod machine;
mod memory;
mod migrate;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "redis")]
mod redis;
#[cfg(any(feature = "postgres", feature = "redis"))]
mod remote_clock;
mod request;
mod room;
#[cfg(feature = "sqlite")]
mod sqlite;
pub mod transfer;

pub use self::handle::Store;
pub use self::intake::TakenIn;
pub use self::memory::MemoryTables;
pub use self::migrate::MigrationProgress;
#[cfg(feature = "postgres")]
pub use self::postgres::ddl as postgres_ddl;
#[cfg(feature = "redis")]
pub use self::redis::primaries as redis_primaries;
#[cfg(feature = "list")]
pub(crate) use self::redis::{ListWriter, connect_for_key};
pub use self::request::*;
#[cfg(feature = "sqlite")]
pub(crate) use self::sqlite::SpoolFile;
