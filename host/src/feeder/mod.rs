//! Moves messages from a partition's source into its store.
//!
//! Each queue has one feeder in the cluster, which keeps the messages in order. A message is acknowledged only after
//! the store has its job. Until then the store keeps a tombstone of the job's id, so a second delivery of the message
//! makes no second job.

mod context;
mod feeders;
mod held;
mod message;
mod queue_feeder;
mod session;
mod source_lock;
mod store_client;

pub use self::feeders::{Feeders, POLL_PERIOD, UNTIL_IDLE_POLL_PERIOD};
