//! How many jobs to claim beyond the free slots: those that the pool will start within milliseconds.

use std::time::Duration;

use thallo_queue::store::BATCH;

/// Only a job that ended this soon suggests that others will.
pub const QUICK: Duration = Duration::from_millis(10);
/// How long the pool should be able to work with no reply, beyond two round trips.
const SLACK: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Appetite {
    /// Quick jobs lately. It decays so as to equal their rate times the horizon.
    recent: f64,
    at: Duration,
    round_trip: Duration,
}

impl Appetite {
    pub fn finished(&mut self, now: Duration, quick_jobs: usize) {
        (self.recent, self.at) = (self.decayed(now) + quick_jobs as f64, now);
    }

    /// For jobs that were claimed in vain.
    pub fn wasted(&mut self, jobs: usize) {
        self.recent = (self.recent - jobs as f64).max(0.0);
    }

    pub fn answered(&mut self, took: Duration) {
        self.round_trip = (self.round_trip * 3 + took.min(Duration::from_millis(20))) / 4;
    }

    pub fn ahead(&self, now: Duration) -> usize {
        (self.decayed(now) as usize).min(2 * BATCH)
    }

    fn decayed(&self, now: Duration) -> f64 {
        self.recent * (-now.saturating_sub(self.at).div_duration_f64(SLACK + self.round_trip * 2)).exp()
    }
}
