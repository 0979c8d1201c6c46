//! A guest's clocks and random numbers while it is recorded or replayed.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use rand::SeedableRng;
use rand::rngs::StdRng;
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtxBuilder};

use super::Tape;
use super::format::Clock;
use crate::capability::MonotonicClock;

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

impl Tape {
    /// Routes WASI's clocks through the tape, and has its random bytes follow from the recording's seed.
    pub fn attach_to(&self, wasi: &mut WasiCtxBuilder, monotonic: MonotonicClock) {
        let mut seeds = StdRng::from_seed(self.seed());
        wasi.secure_random(StdRng::from_rng(&mut seeds)).insecure_random(StdRng::from_rng(&mut seeds));
        wasi.insecure_random_seed(rand::RngExt::random(&mut seeds));
        wasi.wall_clock(self.clone()).monotonic_clock(TapedMonotonicClock(self.clone(), monotonic));
    }
}

impl HostWallClock for Tape {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        self.clock(Clock::Wall, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }
}

struct TapedMonotonicClock(Tape, MonotonicClock);

impl HostMonotonicClock for TapedMonotonicClock {
    fn resolution(&self) -> u64 {
        self.1.resolution()
    }

    fn now(&self) -> u64 {
        self.0.clock(Clock::Monotonic, Duration::from_nanos(self.1.now())).as_nanos() as u64
    }
}
