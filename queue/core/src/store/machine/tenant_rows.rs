//! The rows that a store keeps for tenants. `tenants.rs` explains how they work together.
//!
//! They are stored as bincode, so the order of fields and variants is part of the format.

use serde::{Deserialize, Serialize};

use super::job_row::SortKey;
use crate::store::request::{TenantControls, TenantCounts, TenantKey, TenantTotals};
use crate::time::Timestamp;

/// One tenant of one queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TenantRow {
    pub counts: TenantCounts,
    pub controls: TenantControls,
    pub(super) place: TenantPlace,
    /// The number of its line, while that has jobs.
    pub(super) line: i64,
    /// No job of its line comes before this. A search from here passes none of the rows that earlier claims have deleted.
    pub(super) line_start: SortKey,
}

impl TenantRow {
    /// When the row may be deleted. None while the tenant has jobs, or controls that do not lapse.
    pub fn expires(&self) -> Option<Timestamp> {
        self.controls.lapse_at().filter(|_| self.counts.unfinished == 0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum TenantPlace {
    /// It has no job in line.
    #[default]
    Idle,
    /// It takes turns, with the entry of the ring that has this number.
    Ring(i64),
    /// It has jobs in line, but may not start one.
    Held(WakeTime),
}

/// When a tenant that is held is looked at again, unless one of its jobs or an operator causes that sooner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WakeTime {
    /// The queue's [`Turns::generation`] when the tenant was held. A time of an earlier one has come, whatever `at` says.
    pub generation: i64,
    pub at: Timestamp,
}

/// An entry in the index of held tenants. Its key says all but this.
#[derive(Clone, Copy, Debug)]
pub struct HeldTenant {
    /// When the tenant was held, for whoever looks into the database.
    pub since: Timestamp,
}

/// Consecutive entries of a queue's ring.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RingPage(pub(super) Vec<TenantKey>);

/// The part of a queue's row that concerns its tenants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Turns {
    pub(super) totals: TenantTotals,
    /// The numbers of the ring's first entry, and of the one after its last.
    pub(super) ring_start: i64,
    pub(super) ring_end: i64,
    /// How many jobs the first entry has had in its turn.
    pub(super) dealt: u32,
    /// Whether the ring has the entry that stands for the jobs with no tenant.
    pub(super) has_untenanted_entry: bool,
    /// Rises when `per_tenant` changes or the clock steps back, so that all held tenants are looked at again.
    pub(super) generation: i64,
    /// The latest time at which a tenant was held.
    pub(super) held_at: Timestamp,
    /// No held tenant has an earlier time.
    pub(super) first_wake: WakeTime,
    /// The number for the next new line, and the first number after it that may be in use.
    pub(super) next_line: i64,
    pub(super) free_lines_end: i64,
    /// When the last throttle of a job with no tenant ends.
    pub(super) plugins_throttled_until: Timestamp,
}
