//! Spaces a partition's claims. Times are in microseconds.

use std::time::Duration;

use super::fault::Result;
use super::tx::{Tx, value};
use crate::job::PartitionName;
use crate::store::work::PACE_SLACK;

const SLACK: i64 = PACE_SLACK.as_micros() as i64;

pub(super) struct Pace<'a> {
    partition: &'a PartitionName,
    period: f64,
    /// When the jobs claimed so far would all have had their turns.
    booked: i64,
    /// How many may start now.
    pub(super) allowed: usize,
}

impl<'a> Pace<'a> {
    pub(super) fn read(tx: &Tx, partition: &'a PartitionName, period: Duration) -> Result<Self> {
        let (now, period) = (tx.now.0 * 1000, period.as_nanos() as f64 / 1e3);
        let booked = tx.first("SELECT booked FROM paces WHERE pool = ?", [&**partition], value)?.unwrap_or(0);
        // The upper bound frees a partition whose rate was raised.
        let booked = i64::clamp(booked, now, now + SLACK + period.ceil() as i64);
        let allowed = (((now + SLACK - booked) as f64 / period).floor() + 1.0) as usize;
        Ok(Self { partition, period, booked, allowed })
    }

    /// Books `taken` jobs. Gives how long to wait, if that was all it allowed.
    pub(super) fn book(self, tx: &Tx, taken: usize) -> Result<Option<Duration>> {
        let booked = self.booked + (taken as f64 * self.period).ceil() as i64;
        tx.run("REPLACE INTO paces VALUES (?, ?)", (&**self.partition, booked))?;
        let wait = (booked - SLACK / 2 - tx.now.0 * 1000).try_into().unwrap_or(0);
        Ok((taken >= self.allowed).then_some(Duration::from_micros(wait)))
    }
}
