//! Unique keys: while one is taken, its queue stores no other job with that key.

use super::queue::QueueTransaction;
use super::{JobKey, UniqueKeyRow};
use crate::Result;
use crate::job::{JobId, UniqueKey};

impl QueueTransaction<'_, '_> {
    /// The job that has taken `key`, if it is taken.
    pub(super) fn unique_key_owner(&mut self, key: &UniqueKey) -> Result<Option<JobId>> {
        let row = self.unique_keys.get(self.tx.tables, &(self.key, key.clone()))?;
        Ok(row.filter(|row| row.job.is_some() || row.expires > self.tx.now).map(|row| row.id))
    }

    /// Frees the keys of jobs that have ended. A key with `unique_for` stays taken until that has run out.
    pub(super) fn release_unique_keys(&mut self, jobs: &[JobKey]) -> Result<()> {
        for (key, row) in self.tx.tables.unique_keys_of(self.key, jobs)? {
            let outlasting = (row.expires > self.tx.now).then_some(UniqueKeyRow { job: None, ..row });
            self.unique_keys.set((self.key, key), outlasting);
        }
        Ok(())
    }
}
