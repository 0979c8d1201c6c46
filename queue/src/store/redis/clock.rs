//! An estimate of a server's clock, so that times in records agree whatever a node's own says.

use std::sync::atomic::{AtomicI64, Ordering};

use crate::time::Timestamp;

#[derive(Default)]
pub(super) struct RemoteClock {
    offset: AtomicI64,
}

impl RemoteClock {
    /// Takes the time in a reply that has just arrived. The estimate lags by that reply's journey.
    pub fn observe(&self, millis: i64) -> Timestamp {
        self.offset.store(millis - Timestamp::now().0, Ordering::Relaxed);
        Timestamp(millis)
    }

    pub fn now(&self) -> Timestamp {
        Timestamp(Timestamp::now().0 + self.offset.load(Ordering::Relaxed))
    }
}
