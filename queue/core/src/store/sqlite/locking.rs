//! How a connection waits for the file's write lock.
//!
//! SQLite keeps no queue of waiters: whoever asks first after the lock is released gets it. So nodes ask very often and
//! producers ever less often. Then any number of producers cannot keep a node from renewing its lease.

use std::time::Duration;

/// The pause between a node's tries. SQLite's own backoff grows to 100 ms, and during such a pause a busy process would
/// take the lock again and again.
pub(super) const SHORT_PAUSE: Duration = Duration::from_micros(250);
/// About five seconds of short pauses.
pub(super) const SHORT_TRIES: i32 = 16_000;
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// About five seconds of growing pauses.
const GROWING_TRIES: i32 = 125;

/// A busy handler that asks for the lock at short intervals.
pub(super) fn wait_eagerly(tries: i32) -> bool {
    std::thread::sleep(SHORT_PAUSE);
    tries < SHORT_TRIES
}

/// A busy handler whose pauses grow, and vary so that waiters do not wake together.
pub(super) fn wait_patiently(tries: i32) -> bool {
    let longest = SHORT_PAUSE.mul_f64(1.2_f64.powi(tries.min(50))).min(LONGEST_PAUSE);
    std::thread::sleep(longest.mul_f64(0.1 + 0.9 * fastrand::f64()));
    tries < GROWING_TRIES
}
