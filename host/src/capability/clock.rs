//! `thallo:plugin/clock`: the store's time.

use thallo_queue::time::Timestamp;

use super::Capabilities;
use super::bindings::thallo::plugin::clock::Host;

impl Host for Capabilities {
    fn now_ms(&mut self) -> u64 {
        let custody = self.call.as_ref().and_then(|call| call.draft.custody.as_ref());
        custody.map_or_else(Timestamp::now, |custody| custody.keeper.store.now()).0.unsigned_abs()
    }
}
