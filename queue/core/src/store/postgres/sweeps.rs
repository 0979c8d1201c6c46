//! Remembers how far this process has deleted the expired rows of each table.
//!
//! While an older transaction is open, PostgreSQL keeps deleted rows in the index, and a sweep from the start would pass
//! them all each time. A row that a sweep misses does no harm, since an expired row counts as absent.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::pool::locked;
use crate::store::machine::Expiring;
use crate::time::Timestamp;

/// How often a sweep starts from the beginning, for the rows that were locked or whose deletion was rolled back.
const RESTART_PERIOD: Duration = Duration::from_secs(60);
const MIN_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Sweeps(Mutex<Vec<Sweep>>);

struct Sweep {
    table: Expiring,
    reached: Timestamp,
    restarts_at: Instant,
}

impl Sweeps {
    /// The earliest expiry that a sweep should look for, or None if the last one was too recent for another to pay.
    pub fn start(&self, table: Expiring, now: Timestamp) -> Option<Timestamp> {
        let mut sweeps = locked(&self.0);
        sweeps.retain(|sweep| sweep.restarts_at > Instant::now());
        let reached = sweeps.iter().find(|sweep| sweep.table == table).map(|sweep| sweep.reached);
        reached.map_or(Some(Timestamp(i64::MIN)), |reached| (reached + MIN_PERIOD <= now).then_some(reached))
    }

    pub fn advance(&self, table: Expiring, reached: Timestamp) {
        let mut sweeps = locked(&self.0);
        match sweeps.iter_mut().find(|sweep| sweep.table == table) {
            Some(sweep) => sweep.reached = reached,
            None => sweeps.push(Sweep { table, reached, restarts_at: Instant::now() + RESTART_PERIOD }),
        }
    }
}
