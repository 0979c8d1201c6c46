//! Counts and limits the `wasi:http` requests of one instance.

use std::sync::Arc;

use tokio::sync::Semaphore;

/// Further requests of the job wait, so that one guest cannot use up the node's sockets.
const MAX_CONCURRENT_REQUESTS: usize = 64;
/// An instance is retired after this many requests. Guests that collect garbage drop their handles late or never, and
/// would otherwise run out of them.
const MAX_REQUESTS_PER_INSTANCE: usize = 200;

#[derive(Default)]
pub struct WasiRequests {
    count: usize,
    limits: Option<WasiLimits>,
}

#[derive(Clone)]
pub(super) struct WasiLimits {
    pub(super) permits: Arc<Semaphore>,
    /// A permit for each byte that may wait for the guest to read it.
    pub(super) buffer_space: Arc<Semaphore>,
}

impl WasiRequests {
    /// Counts a new request, and gives the limits that it shares with the others. `memory` bounds their unread bytes.
    pub(super) fn register(&mut self, memory: usize) -> WasiLimits {
        self.count += 1;
        let limits = self.limits.get_or_insert_with(|| WasiLimits {
            permits: Arc::new(Semaphore::new(MAX_CONCURRENT_REQUESTS)),
            buffer_space: Arc::new(Semaphore::new(memory.min(Semaphore::MAX_PERMITS))),
        });
        limits.clone()
    }

    /// Whether the instance should run no further job: it has made many requests, or its last job left some under way
    /// or unread. Dropping the instance is what ends those.
    pub fn should_retire(&self) -> bool {
        let is_in_use = |limits: &WasiLimits| Arc::strong_count(&limits.buffer_space) > 1;
        self.count >= MAX_REQUESTS_PER_INSTANCE || self.limits.as_ref().is_some_and(is_in_use)
    }
}
