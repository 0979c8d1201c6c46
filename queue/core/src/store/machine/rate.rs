//! Holds a partition's claims to its `rate`, over all nodes. Times here are in microseconds.
//!
//! Each unit of a claimed job's cost spends one period. The store keeps the time until which periods have been spent.

use std::time::Duration;

use super::tenants::rate_time;
use super::{RateRow, Transaction};
use crate::Result;
use crate::job::PartitionName;
use crate::store::request::RATE_SLACK;

const SLACK: i64 = RATE_SLACK.as_micros() as i64;

pub(super) struct Allowance<'p> {
    /// A further job may start while those before it have spent fewer units than this.
    pub units: u64,
    partition: &'p PartitionName,
    period: Duration,
    row: RateRow,
}

impl Transaction<'_> {
    pub(super) fn rate_allowance<'p>(
        &mut self,
        partition: &'p PartitionName,
        period: Duration,
    ) -> Result<Allowance<'p>> {
        let now = self.now.0 * 1000;
        let mut row = self.read(partition.clone())?.unwrap_or(RateRow { spent_until: 0, last_cost: 1 });
        // Without the upper bound, a partition whose rate was raised would wait out its last start at the old rate.
        row.spent_until = row.spent_until.clamp(now, now + SLACK + rate_time(row.last_cost, period));
        let units = (((now + SLACK - row.spent_until) as f64 / (period.as_nanos() as f64 / 1e3)).floor() + 1.0) as u64;
        Ok(Allowance { units, partition, period, row })
    }

    /// Spends what a claim has cost. If that was the whole allowance, gives how long to wait for more.
    pub(super) fn spend_rate(
        &mut self,
        Allowance { units: allowed, partition, period, row }: Allowance,
        units: u64,
        last_cost: Option<u32>,
    ) -> Result<Option<Duration>> {
        let spent_until = row.spent_until + rate_time(units as f64, period);
        self.write(partition.clone(), RateRow { spent_until, last_cost: last_cost.unwrap_or(row.last_cost) })?;
        let wait = (spent_until - SLACK / 2 - self.now.0 * 1000).try_into().unwrap_or(0);
        Ok((units >= allowed).then_some(Duration::from_micros(wait)))
    }
}
