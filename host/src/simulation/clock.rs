//! Simulated time.

use std::time::Duration;

/// Microseconds since a run began.
pub type Time = u64;

pub const MS: Time = 1000;
pub const SECOND: Time = 1000 * MS;

pub fn duration(time: Time) -> Duration {
    Duration::from_micros(time)
}
