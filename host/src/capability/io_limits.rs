//! The limits that one job's streams, background calls and codecs share.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::Budget;

/// Further requests of the job wait, so that one guest cannot use up the node's sockets.
const REQUESTS_AT_ONCE: usize = 64;

/// Clones count against the same limits.
#[derive(Clone)]
pub struct Limits {
    /// A permit for each HTTP request that may be under way.
    pub requests: Arc<Semaphore>,
    /// For the bytes that wait to be sent or to be read by the guest, and for codecs.
    pub buffers: Budget,
}

impl Limits {
    /// `memory` is how many bytes the node may buffer for the job.
    pub fn new(memory: usize) -> Self {
        Self { requests: Arc::new(Semaphore::new(REQUESTS_AT_ONCE)), buffers: Budget::new(memory) }
    }
}
