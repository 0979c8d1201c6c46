//! The keys of the jobs that this process has claimed. A settlement names jobs by id, and this spares it a search for each.
//!
//! A key here is only a guess, which the job that has the key must confirm.

use std::collections::HashMap;
use std::sync::Mutex;

use super::pool::locked;
use crate::job::JobId;
use crate::store::machine::JobKey;

/// Keys are left over only if their jobs were taken from this process, so a full map is simply emptied.
const MAX_KEYS: usize = 100_000;

#[derive(Default)]
pub(super) struct ClaimedKeys(Mutex<HashMap<JobId, JobKey>>);

impl ClaimedKeys {
    pub fn add(&self, jobs: impl Iterator<Item = (JobId, JobKey)>) {
        let mut keys = locked(&self.0);
        if keys.len() > MAX_KEYS {
            keys.clear();
        }
        keys.extend(jobs);
    }

    pub fn take(&self, ids: &[JobId]) -> Vec<Option<JobKey>> {
        let mut keys = locked(&self.0);
        ids.iter().map(|id| keys.remove(id)).collect()
    }
}
