//! Unique keys: while one is taken, its queue stores no other job with that key.

use super::queue::QueueTransaction;
use super::{JobRow, UniqueKeyRow};
use crate::Result;
use crate::job::{JobId, Task};
use crate::store::request::{UniqueClaim, UniqueSlot};

impl QueueTransaction<'_, '_> {
    /// Loads what it takes to check and to take these keys.
    pub(super) fn preload_unique_keys(&mut self, claims: impl Iterator<Item = UniqueClaim>) -> Result<()> {
        let slots = claims.flat_map(|claim| [claim.plugin_slot(), claim.shared_slot()]);
        self.unique_keys.preload(self.tx.tables, slots.map(|slot| (self.name.clone(), slot)))
    }

    /// The jobs whose hold on the key concerns a job with this claim.
    pub(super) fn unique_key_holders(&mut self, claim: &UniqueClaim) -> Result<Vec<UniqueKeyRow>> {
        let concerns = |row: &UniqueKeyRow| {
            !claim.is_follow_up || row.task.plugin() == claim.task.plugin() || row.task == Task::unreadable()
        };
        let rows = [self.unique_row(&claim.plugin_slot())?, self.unique_row(&claim.shared_slot())?.filter(concerns)];
        Ok(rows.into_iter().flatten().filter(|row| row.is_live || row.expires > self.tx.now).collect())
    }

    /// Gives the slot that the job now holds. If an ended job still has it for `unique_for`, that time keeps running.
    pub(super) fn take_unique_key(&mut self, id: &JobId, claim: &UniqueClaim) -> Result<UniqueSlot> {
        let slot = claim.own_slot();
        let expires = self.unique_row(&slot)?.map_or(claim.until, |earlier| earlier.expires.max(claim.until));
        let row = UniqueKeyRow { id: id.clone(), task: claim.task.clone(), is_live: true, expires };
        self.unique_keys.set((self.name.clone(), slot.clone()), Some(row));
        Ok(slot)
    }

    /// Frees the key of a job that ends. A key with `unique_for` stays taken until that has run out.
    pub(super) fn release_unique_key(&mut self, job: &mut JobRow) -> Result<()> {
        let Some(slot) = job.unique.take() else { return Ok(()) };
        let outlasting = self.unique_row(&slot)?.filter(|row| row.expires > self.tx.now);
        self.unique_keys.set((self.name.clone(), slot), outlasting.map(|row| UniqueKeyRow { is_live: false, ..row }));
        Ok(())
    }

    /// Frees the key of a job that an operator has deleted, whatever `unique_for` says.
    pub(super) fn forget_unique_key(&mut self, id: &JobId, claim: &UniqueClaim) -> Result<()> {
        let slot = claim.own_slot();
        if self.unique_row(&slot)?.is_some_and(|row| row.id == *id) {
            self.unique_keys.set((self.name.clone(), slot), None);
        }
        Ok(())
    }

    fn unique_row(&mut self, slot: &UniqueSlot) -> Result<Option<UniqueKeyRow>> {
        self.unique_keys.get(self.tx.tables, &(self.name.clone(), slot.clone()))
    }
}
