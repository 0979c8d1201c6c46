//! Settlements that the store has put off, because they write state that a running job has reserved.
//!
//! They may wait for as long as that job runs. So they have limits of their own, which hold up only their own queue.

use std::collections::HashMap;
use std::time::Duration;

use thallo_core::job::JobId;
use thallo_core::store::MAX_REQUEST_JOBS;

use super::PendingSettlement;

/// They are sent again after a pause that doubles from the first of these to the second.
const MIN_PAUSE: Duration = Duration::from_millis(2);
const MAX_PAUSE: Duration = Duration::from_millis(250);
const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct DeferredSettlements {
    waiting: Vec<PendingSettlement>,
    /// The weight of each, also while it is being sent again.
    weights: HashMap<JobId, usize>,
    bytes: usize,
    pause: Duration,
    until: Duration,
}

impl DeferredSettlements {
    pub fn count(&self) -> usize {
        self.weights.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether there are so many that their queue should start no further job.
    pub fn are_too_many(&self) -> bool {
        self.count() >= MAX_REQUEST_JOBS || self.bytes >= MAX_BYTES
    }

    /// How many wait for their time to be sent again.
    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// When those are to be sent again, if there are any.
    pub fn due_at(&self) -> Option<Duration> {
        (!self.waiting.is_empty()).then_some(self.until)
    }

    pub fn add(&mut self, now: Duration, pending: PendingSettlement) {
        if self.until <= now {
            // The pause grows only while one deferral follows another.
            let is_repeated = now < self.until + MAX_PAUSE;
            self.pause = if is_repeated { (self.pause * 2).clamp(MIN_PAUSE, MAX_PAUSE) } else { MIN_PAUSE };
            self.until = now + self.pause;
        }
        let weight = pending.settlement.weight();
        self.bytes += weight - self.weights.insert(pending.settlement.id.clone(), weight).unwrap_or(0);
        self.waiting.push(pending);
    }

    pub fn take_due(&mut self, now: Duration) -> Vec<PendingSettlement> {
        if self.until <= now { std::mem::take(&mut self.waiting) } else { Vec::new() }
    }

    /// Call it for each job that the pool no longer holds.
    pub fn forget(&mut self, id: &JobId) {
        if !self.weights.is_empty() {
            self.bytes -= self.weights.remove(id).unwrap_or(0);
        }
    }
}
