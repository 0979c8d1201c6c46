//! `thallo:plugin/clock`: the store's time.

use std::time::Duration;

use thallo_core::time::Timestamp;

use super::Capabilities;
use super::bindings::thallo::plugin::clock::Host;
use super::recording::Clock;

impl Host for Capabilities {
    fn now_ms(&mut self) -> u64 {
        let lease = self.call.as_ref().and_then(|call| call.effects.lease.as_ref());
        let now = lease.map_or_else(Timestamp::now, |lease| lease.shard.store.now()).0.unsigned_abs();
        self.tape.as_ref().map_or(now, |tape| tape.clock(Clock::Store, Duration::from_millis(now)).as_millis() as u64)
    }
}
