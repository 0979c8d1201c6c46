//! `thallo:plugin/clock`: the store's time.

use thallo_core::time::Timestamp;

use super::Capabilities;
use super::bindings::thallo::plugin::clock::Host;

impl Host for Capabilities {
    fn now_ms(&mut self) -> u64 {
        let lease = self.call.as_ref().and_then(|call| call.effects.lease.as_ref());
        lease.map_or_else(Timestamp::now, |lease| lease.shard.store.now()).0.unsigned_abs()
    }
}
