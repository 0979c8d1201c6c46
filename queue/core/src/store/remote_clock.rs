//! An estimate of a server's clock, so that times in records agree whatever a node's own says.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

use crate::time::Timestamp;

/// A reply that was slow on its way sets the estimate back. Up to this much is taken for such a delay, and more for a step
/// of the server's clock.
const MAX_DELAY_MILLIS: i64 = 1000;

/// Between two replies the estimate follows the monotonic clock, so setting this machine's time does not move it.
pub(super) struct RemoteClock {
    origin: Instant,
    /// What the server's clock said at `origin`.
    at_origin: AtomicI64,
    /// The last time that [`now`](Self::now) has given.
    latest: AtomicI64,
}

impl Default for RemoteClock {
    /// Uses this machine's time until the first reply.
    fn default() -> Self {
        Self { origin: Instant::now(), at_origin: Timestamp::now().0.into(), latest: 0.into() }
    }
}

impl RemoteClock {
    /// Takes the time in a reply that has just arrived. The estimate lags by that reply's journey.
    pub fn observe(&self, millis: i64) -> Timestamp {
        self.at_origin.store(millis - self.elapsed(), Ordering::Relaxed);
        Timestamp(millis)
    }

    /// After a slow reply it stands still until the estimate has caught up. Otherwise a job could end before it started,
    /// or count as older than one that ended before it.
    pub fn now(&self) -> Timestamp {
        let estimate = self.at_origin.load(Ordering::Relaxed) + self.elapsed();
        let is_news = |latest: i64| !(0..=MAX_DELAY_MILLIS).contains(&latest.saturating_sub(estimate));
        let updated =
            self.latest.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |it| is_news(it).then_some(estimate));
        Timestamp(updated.err().unwrap_or(estimate))
    }

    fn elapsed(&self) -> i64 {
        self.origin.elapsed().as_millis() as i64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_reply_does_not_set_the_time_back_but_a_step_of_the_servers_clock_does() {
        let clock = RemoteClock::default();
        clock.observe(9_000_000);
        let before = clock.now();
        clock.observe(before.0 - 300);
        assert!(clock.now() >= before);
        clock.observe(1_000_000);
        assert!(clock.now() < before);
    }
}
