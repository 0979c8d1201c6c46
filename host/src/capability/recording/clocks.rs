//! A guest's clocks and random numbers while it is recorded or replayed.

use std::time::{Duration, SystemTime};

use rand::SeedableRng;
use rand::rngs::StdRng;
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtxBuilder};

use super::Tape;
use super::format::Clock;
use crate::capability::MonotonicClock;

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
