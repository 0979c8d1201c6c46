//! A clock that repeats the readings of a recording.

use std::collections::VecDeque;
use std::time::Duration;

/// A fixed build may read a clock more often than the recorded one did. So many such readings repeat the last one, which
/// keeps the times in its requests the same. Then the clock runs, so that a loop which watches it ends.
const MAX_REPEATS: u32 = 1000;

/// One clock in a replay.
pub(super) struct ReplayedClock {
    readings: VecDeque<(usize, Duration)>,
    /// What the clock last showed.
    shown: Option<Duration>,
    /// The real time then.
    read_at: Duration,
    repeats: u32,
}

impl ReplayedClock {
    pub fn new(readings: Vec<(usize, Duration)>) -> Self {
        Self {
            shown: readings.first().map(|(_, time)| *time),
            readings: readings.into(),
            read_at: Duration::ZERO,
            repeats: 0,
        }
    }

    /// Gives the next reading that was made after `calls` calls.
    pub fn read(&mut self, calls: usize, now: Duration) -> Duration {
        while let Some((made_after, time)) = self.readings.pop_front_if(|(made_after, _)| *made_after <= calls) {
            self.shown = self.shown.max(Some(time));
            if made_after == calls {
                (self.read_at, self.repeats) = (now, 0);
                return self.shown.unwrap_or(time);
            }
        }
        self.repeats = self.repeats.saturating_add(1);
        let passed = now.saturating_sub(std::mem::replace(&mut self.read_at, now));
        *self.shown.insert(match self.shown {
            Some(shown) if self.repeats > MAX_REPEATS => shown.saturating_add(passed),
            Some(shown) => shown,
            None => now,
        })
    }

    pub fn skip(&mut self, time: Duration) {
        self.shown = self.shown.map(|shown| shown.saturating_add(time));
    }
}
