//! Estimates how many jobs to claim beyond the free workers: as many as the pool will start within milliseconds.

use std::time::Duration;

use thallo_core::store::MAX_REQUEST_JOBS;

/// Only a job that ends within this time counts. A slower one says nothing about how soon a worker will be free.
pub const QUICK: Duration = Duration::from_millis(10);
/// The pool should be able to work for two round trips and this long without a reply from the store.
const SLACK: Duration = Duration::from_millis(5);
/// A slower reply counts as this slow, so that one stall of the store does not make the pool hoard jobs.
const LONGEST_ROUND_TRIP: Duration = Duration::from_millis(20);

/// A claim has room for at least this many tenants' turns before those are made longer.
const TURNS_PER_CLAIM: usize = 100;
const LONGEST_TURN: usize = 8;

/// How many jobs a tenant gets in its turn, in a claim of `jobs` for a pool whose workers each take `jobs_per_slot`.
///
/// A pool claims hundreds beyond its concurrency only when its jobs take microseconds. Going from one tenant to the next
/// then costs the store more than a job does, and a few more jobs in each turn delay nobody for long.
pub(super) fn turn_size(jobs: usize, jobs_per_slot: usize, concurrency: usize) -> u32 {
    let prefetched = (jobs / jobs_per_slot).saturating_sub(concurrency);
    (jobs_per_slot * (prefetched / TURNS_PER_CLAIM).clamp(1, LONGEST_TURN)) as u32
}

#[derive(Default)]
pub(super) struct PrefetchEstimator {
    /// A count of quick jobs that decays exponentially. At a steady rate it equals the number of them that finish
    /// within two round trips and [`SLACK`].
    quick_jobs: f64,
    counted_at: Duration,
    /// A moving average.
    round_trip: Duration,
}

impl PrefetchEstimator {
    pub fn add_quick_jobs(&mut self, now: Duration, count: usize) {
        (self.quick_jobs, self.counted_at) = (self.decayed(now) + count as f64, now);
    }

    pub fn add_round_trip(&mut self, took: Duration) {
        self.round_trip = (self.round_trip * 3 + took.min(LONGEST_ROUND_TRIP)) / 4;
    }

    pub fn estimate(&self, now: Duration) -> usize {
        (self.decayed(now) as usize).min(2 * MAX_REQUEST_JOBS)
    }

    fn decayed(&self, now: Duration) -> f64 {
        self.quick_jobs * (-now.saturating_sub(self.counted_at).div_duration_f64(SLACK + self.round_trip * 2)).exp()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_get_longer_only_with_what_is_claimed_beyond_the_workers() {
        assert_eq!([0, 10, 209, 210, 510, 5000].map(|jobs| turn_size(jobs, 1, 10)), [1, 1, 1, 2, 5, 8]);
        assert_eq!(turn_size(1000, 1, 1000), 1);
    }

    #[test]
    fn a_turn_fills_a_batch() {
        assert_eq!([50, 1000].map(|jobs| turn_size(jobs, 50, 2)), [50, 50]);
    }
}
