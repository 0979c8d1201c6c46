//! Remembers how a pool has split the batches that failed.
//!
//! The jobs of such a batch go back to the store, so that other tenants get their turns and a pause or a limit applies.
//! When the pool claims them again, it gathers each half apart.

use std::time::Duration;

use thallo_core::job::JobId;

/// A job that has not come back after this long has probably gone to another node.
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);

/// One half of a batch that failed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Half {
    number: u64,
    pub size: usize,
}

#[derive(Default)]
pub(super) struct Halves {
    /// Each job's half, and the uptime of the split.
    by_job: foldhash::HashMap<JobId, (Half, Duration)>,
    last_number: u64,
}

impl Halves {
    pub fn split(&mut self, jobs: &[JobId], now: Duration) {
        // It is swept when it is full, and then gets room for as many again. So each addition costs the same on average.
        if self.by_job.len() + jobs.len() > self.by_job.capacity() {
            self.by_job.retain(|_, (_, split_at)| now < *split_at + REMEMBERED_FOR);
            self.by_job.reserve(self.by_job.len() + jobs.len());
        }
        let (first, second) = jobs.split_at(jobs.len() / 2);
        for ids in [first, second] {
            self.last_number += 1;
            let half = Half { number: self.last_number, size: ids.len() };
            self.by_job.extend(ids.iter().map(|id| (id.clone(), (half, now))));
        }
    }

    pub fn of(&self, job: &JobId) -> Option<Half> {
        self.by_job.get(job).map(|(half, _)| *half)
    }

    /// Call it when a job starts.
    pub fn forget(&mut self, job: &JobId) {
        if !self.by_job.is_empty() {
            self.by_job.remove(job);
        }
    }
}
