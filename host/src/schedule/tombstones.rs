//! The tombstones that this node has created for ticks' jobs, so that it can delete them later.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use thallo_core::job::{JobId, Queue};
use thallo_core::store::{MAX_REQUEST_JOBS, REQUEST_MEMORY};

use crate::clock::uptime;

/// For each queue, each id with the uptime of its creation. The oldest is first.
#[derive(Default)]
pub(super) struct Tombstones(Mutex<BTreeMap<Queue, VecDeque<(Duration, JobId)>>>);

impl Tombstones {
    pub fn add(&self, queue: &Queue, ids: Vec<JobId>) {
        self.0.lock().entry(queue.clone()).or_default().extend(ids.into_iter().map(|id| (uptime(), id)));
    }

    /// Takes some tombstones that no request can need any more, except those of the jobs that are being `sent` again.
    /// It takes more than a request adds, so they do not pile up.
    pub fn take_old(&self, queue: &Queue, sent: &[JobId]) -> Vec<JobId> {
        let (mut all, sent) = (self.0.lock(), HashSet::<_>::from_iter(sent));
        let tombstones = all.entry(queue.clone()).or_default();
        let old = tombstones.partition_point(|(at, _)| *at + REQUEST_MEMORY * 2 < uptime());
        tombstones.drain(..old.min(2 * MAX_REQUEST_JOBS)).map(|(_, id)| id).filter(|id| !sent.contains(id)).collect()
    }
}
