//! What a node counts of the attempts that it has made.

use std::ops::AddAssign;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The buckets' upper bounds, in microseconds. Nodes add up each other's buckets, so these never change.
const BOUNDS: [u64; 19] = [
    25,
    100,
    500,
    1_000,
    5_000,
    10_000,
    25_000,
    50_000,
    100_000,
    250_000,
    500_000,
    1_000_000,
    2_500_000,
    5_000_000,
    10_000_000,
    30_000_000,
    60_000_000,
    300_000_000,
    1_800_000_000,
];

/// Attempts by how they ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Totals {
    pub succeeded: u64,
    /// Failed, and to be tried again.
    pub failed: u64,
    pub dead: u64,
    /// Snoozed or handed back, with no attempt spent.
    pub deferred: u64,
    /// Those of the deferred that throttled their tenant.
    pub throttles: u64,
    /// Calls that ran several jobs, and how many those were.
    pub batches: u64,
    pub batched_jobs: u64,
    /// Batches that failed as a whole, and were split.
    pub splits: u64,
    /// How long they took.
    pub run: Histogram,
    /// How long first attempts came after their jobs were due.
    pub wait: Histogram,
    /// The sum of their processor time, in microseconds.
    pub cpu_micros: u64,
    /// The sum of the time that their handlers waited in the node.
    pub host_wait_micros: u64,
    /// The most memory that any of them had.
    pub peak_memory_bytes: u64,
}

/// Durations, counted in the buckets that `/metrics` names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Histogram {
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<u64>))]
    counts: [u64; BOUNDS.len() + 1],
    /// Their sum.
    micros: u64,
}

impl Totals {
    /// What was added after `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    fn combine(&self, other: &Self, by: fn(u64, u64) -> u64) -> Self {
        let histogram = |a: &Histogram, b: &Histogram| Histogram {
            counts: std::array::from_fn(|index| by(a.counts[index], b.counts[index])),
            micros: by(a.micros, b.micros),
        };
        Self {
            succeeded: by(self.succeeded, other.succeeded),
            failed: by(self.failed, other.failed),
            dead: by(self.dead, other.dead),
            deferred: by(self.deferred, other.deferred),
            throttles: by(self.throttles, other.throttles),
            batches: by(self.batches, other.batches),
            batched_jobs: by(self.batched_jobs, other.batched_jobs),
            splits: by(self.splits, other.splits),
            run: histogram(&self.run, &other.run),
            wait: histogram(&self.wait, &other.wait),
            cpu_micros: by(self.cpu_micros, other.cpu_micros),
            host_wait_micros: by(self.host_wait_micros, other.host_wait_micros),
            peak_memory_bytes: self.peak_memory_bytes.max(other.peak_memory_bytes),
        }
    }
}

impl AddAssign<&Self> for Totals {
    fn add_assign(&mut self, other: &Self) {
        *self = self.combine(other, u64::saturating_add);
    }
}

impl Histogram {
    pub fn observe(&mut self, duration: Duration) {
        let micros = duration.as_micros() as u64;
        self.counts[BOUNDS.partition_point(|bound| *bound < micros)] += 1;
        self.micros = self.micros.saturating_add(micros);
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Their sum.
    pub fn seconds(&self) -> f64 {
        self.micros as f64 / 1e6
    }

    /// Each bucket's upper bound in seconds, and its own count.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        BOUNDS.into_iter().map(|bound| bound as f64 / 1e6).chain([f64::INFINITY]).zip(self.counts)
    }

    /// In seconds, as if each bucket were filled evenly. None if nothing was counted.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let (mut rank, mut lower) = (share * self.count() as f64, 0.0);
        for (upper, count) in self.buckets() {
            if count > 0 && rank <= count as f64 {
                return Some(if upper.is_finite() { lower + (upper - lower) * rank / count as f64 } else { lower });
            }
            (rank, lower) = (rank - count as f64, upper);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_lies_in_the_bucket_that_holds_it() {
        let mut histogram = Histogram::default();
        assert_eq!(histogram.quantile(0.5), None);
        [1000; 8].into_iter().chain([2000, 9_999_999]).for_each(|ms| histogram.observe(Duration::from_millis(ms)));
        assert_eq!(histogram.quantile(0.4), Some(0.75));
        assert_eq!(histogram.quantile(0.9), Some(2.5));
        assert_eq!(histogram.quantile(1.0), Some(1800.0));
    }
}
