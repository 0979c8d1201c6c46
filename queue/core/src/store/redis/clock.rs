//! An estimate of a server's clock, so that times in records agree whatever a node's own says.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

use crate::time::Timestamp;

/// Between two replies the estimate follows the monotonic clock, so setting this machine's time does not move it.
pub(super) struct RemoteClock {
    origin: Instant,
    /// What the server's clock said at `origin`.
    at_origin: AtomicI64,
}

impl Default for RemoteClock {
    /// Uses this machine's time until the first reply.
    fn default() -> Self {
        Self { origin: Instant::now(), at_origin: Timestamp::now().0.into() }
    }
}

impl RemoteClock {
    /// Takes the time in a reply that has just arrived. The estimate lags by that reply's journey.
    pub fn observe(&self, millis: i64) -> Timestamp {
        self.at_origin.store(millis - self.elapsed(), Ordering::Relaxed);
        Timestamp(millis)
    }

    pub fn now(&self) -> Timestamp {
        Timestamp(self.at_origin.load(Ordering::Relaxed) + self.elapsed())
    }

    fn elapsed(&self) -> i64 {
        self.origin.elapsed().as_millis() as i64
    }
}
