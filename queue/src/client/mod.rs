//! What a producer calls: enqueue jobs, look at them, and wait for them to end.

mod events;
mod publisher;
#[cfg(feature = "sqlite")]
mod spool;
mod staged;
mod store;
mod trace;

pub use thallo_core::cluster::{Event, EventKind};
pub use thallo_core::config::{Secret, StoreConfig, Tls};
pub use thallo_core::producer::Receipt;
pub use thallo_core::source::{SourceConfig, Table};
pub use thallo_core::{Error, Result};

pub use self::events::Events;
pub use self::publisher::Publisher;
#[cfg(feature = "sqlite")]
pub use self::spool::Spool;
pub use self::staged::StagedJobs;
pub use self::store::Client;
