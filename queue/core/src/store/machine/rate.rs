//! Holds a partition's claims to its `rate`, over all nodes. Times here are in microseconds.
//!
//! Each claimed job spends one period. The store keeps only the time until which periods have been spent.

use std::time::Duration;

use super::{RateRow, Transaction};
use crate::Result;
use crate::job::PartitionName;
use crate::store::request::RATE_SLACK;

const SLACK: i64 = RATE_SLACK.as_micros() as i64;

pub(super) struct Allowance<'p> {
    /// How many jobs may start now.
    pub jobs: usize,
    partition: &'p PartitionName,
    period: f64,
    spent_until: i64,
}

impl Transaction<'_> {
    pub(super) fn rate_allowance<'p>(
        &mut self,
        partition: &'p PartitionName,
        period: Duration,
    ) -> Result<Allowance<'p>> {
        let (now, period) = (self.now.0 * 1000, period.as_nanos() as f64 / 1e3);
        let stored = self.read::<RateRow>(partition.clone())?.map_or(0, |row| row.spent_until);
        // Without the upper bound, a partition whose rate was raised would wait out a period of its old rate.
        let spent_until = stored.clamp(now, now + SLACK + period.ceil() as i64);
        let jobs = (((now + SLACK - spent_until) as f64 / period).floor() + 1.0) as usize;
        Ok(Allowance { jobs, partition, period, spent_until })
    }

    /// Spends a period for each claimed job. If that was the whole allowance, gives how long to wait for more.
    pub(super) fn spend_rate(&mut self, allowance: Allowance, claimed: usize) -> Result<Option<Duration>> {
        let spent_until = allowance.spent_until + (claimed as f64 * allowance.period).ceil() as i64;
        self.write(allowance.partition.clone(), RateRow { spent_until })?;
        let wait = (spent_until - SLACK / 2 - self.now.0 * 1000).try_into().unwrap_or(0);
        Ok((claimed >= allowance.jobs).then_some(Duration::from_micros(wait)))
    }
}
