//! How long this node has been up without a gap, which tells a tick that was missed from one that is only late.

use thallo_core::time::Timestamp;

use super::clock::ClockReading;

/// Since when this node has held a lease with no gap, and the store's clock has made no step.
#[derive(Clone, Copy)]
pub(super) struct Presence {
    pub since: Timestamp,
    /// The node has had no such gap or step since it started.
    pub is_since_start: bool,
    /// The clock at the latest heartbeat.
    pub clock: ClockReading,
}
