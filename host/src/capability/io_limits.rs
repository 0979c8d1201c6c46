//! The limits that one job's streams, background calls and codecs share.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::Budget;

/// Further requests of the job wait, so that one guest cannot use up the node's sockets.
const MAX_CONCURRENT_REQUESTS: usize = 64;

/// Clones count against the same limits.
#[derive(Clone)]
pub struct IoLimits {
    /// A permit for each HTTP request that may be under way.
    pub requests: Arc<Semaphore>,
    /// The budget for codecs, and for the bytes that wait to be sent or to be read by the guest.
    pub buffers: Budget,
}

impl IoLimits {
    /// `memory` is how many bytes the node may buffer for the job.
    pub fn new(memory: usize) -> Self {
        Self { requests: Arc::new(Semaphore::new(MAX_CONCURRENT_REQUESTS)), buffers: Budget::new(memory) }
    }
}
