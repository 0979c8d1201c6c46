//! Counts and limits the `wasi:http` requests of one instance.

use std::sync::Arc;

use tokio::sync::Semaphore;

/// Further requests of the job wait, so that one guest cannot use up the node's sockets.
const REQUESTS_AT_ONCE: usize = 64;
/// Guests that collect garbage drop their handles late or never, and an instance has only so many.
const REQUESTS_PER_INSTANCE: usize = 200;

#[derive(Default)]
pub struct Fetches {
    made: usize,
    limits: Option<Limits>,
}

#[derive(Clone)]
pub(super) struct Limits {
    pub(super) turns: Arc<Semaphore>,
    /// A permit for each byte that may wait for the guest to read it.
    pub(super) room: Arc<Semaphore>,
}

impl Fetches {
    /// Counts a new request, and gives the limits that it shares with the others. `memory` bounds their unread bytes.
    pub(super) fn register(&mut self, memory: usize) -> Limits {
        self.made += 1;
        let limits = self.limits.get_or_insert_with(|| Limits {
            turns: Arc::new(Semaphore::new(REQUESTS_AT_ONCE)),
            room: Arc::new(Semaphore::new(memory.min(Semaphore::MAX_PERMITS))),
        });
        limits.clone()
    }

    /// Whether the instance should run no further job. Dropping it ends what its last job left under way or unread.
    pub fn is_spent(&self) -> bool {
        let is_in_use = |limits: &Limits| Arc::strong_count(&limits.room) > 1;
        self.made >= REQUESTS_PER_INSTANCE || self.limits.as_ref().is_some_and(is_in_use)
    }
}
