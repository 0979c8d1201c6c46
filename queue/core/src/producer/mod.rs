//! Sends jobs to a store or a source, reads them, and waits for them to end.

mod destination;
mod handle;
mod idempotency;
mod outlet;
mod publisher;
#[cfg(feature = "sqlite")]
mod spool;
mod wait;
mod waiters;

pub use self::handle::Producer;
pub use self::idempotency::{KeyReused, Submission};
pub use self::outlet::Receipt;
pub use self::publisher::Publisher;
#[cfg(feature = "sqlite")]
pub use self::spool::Spool;
