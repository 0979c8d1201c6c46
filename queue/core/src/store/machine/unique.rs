//! Unique keys: while one is taken, its queue stores no other job with that key.

use super::queue::QueueTransaction;
use super::{JobRow, UniqueKeyRow};
use crate::Result;
use crate::job::{JobId, Task};
use crate::store::request::{UniqueClaim, UniqueSlot};
use crate::time::Timestamp;

impl QueueTransaction<'_, '_> {
    /// Loads what it takes to check and to take these keys.
    pub(super) fn preload_unique_keys(&mut self, claims: impl Iterator<Item = UniqueClaim>) -> Result<()> {
        let slots = claims.flat_map(|claim| [claim.plugin_slot(), claim.shared_slot()]);
        self.unique_keys.preload(self.tx.tables, slots.map(|slot| (self.name.clone(), slot)))
    }

    /// The rows that concern a job with this claim, each with its slot.
    fn concerning_rows(
        &mut self,
        claim: &UniqueClaim,
    ) -> Result<impl Iterator<Item = (UniqueSlot, UniqueKeyRow)> + use<>> {
        let concerns = |row: &UniqueKeyRow| {
            !claim.is_follow_up || row.task.plugin() == claim.task.plugin() || row.task == Task::unreadable()
        };
        let slots = [claim.plugin_slot(), claim.shared_slot()];
        let rows = [self.unique_row(&slots[0])?, self.unique_row(&slots[1])?.filter(concerns)];
        Ok(slots.into_iter().zip(rows).filter_map(|(slot, row)| Some((slot, row?))))
    }

    /// The jobs whose hold on the key concerns a job with this claim.
    pub(super) fn unique_key_holders(&mut self, claim: &UniqueClaim) -> Result<Vec<UniqueKeyRow>> {
        let rows = self.concerning_rows(claim)?.map(|(_, row)| row);
        Ok(rows.filter(|row| row.is_live || row.expires > self.tx.now).collect())
    }

    /// The first of those that has not ended, with its slot.
    pub(super) fn live_key_holder(&mut self, claim: &UniqueClaim) -> Result<Option<(UniqueSlot, UniqueKeyRow)>> {
        Ok(self.concerning_rows(claim)?.find(|(_, row)| row.is_live))
    }

    pub(super) fn set_successor(&mut self, slot: &UniqueSlot, successor: Option<JobId>) -> Result<()> {
        let row = self.unique_row(slot)?.map(|row| UniqueKeyRow { successor, ..row });
        self.unique_keys.set((self.name.clone(), slot.clone()), row);
        Ok(())
    }

    /// Gives the slot that the job now holds. If an ended job still has it for `unique_for`, that time keeps running.
    pub(super) fn take_unique_key(&mut self, id: &JobId, claim: &UniqueClaim) -> Result<UniqueSlot> {
        let slot = claim.own_slot();
        let expires = self.unique_row(&slot)?.map_or(claim.until, |earlier| earlier.expires.max(claim.until));
        let row = UniqueKeyRow { id: id.clone(), task: claim.task.clone(), is_live: true, expires, successor: None };
        self.unique_keys.set((self.name.clone(), slot.clone()), Some(row));
        Ok(slot)
    }

    /// Passes the key of a job that ends to its successor, or else frees it. A key with `unique_for` stays taken until
    /// that has run out.
    pub(super) fn release_unique_key(&mut self, job: &mut JobRow) -> Result<()> {
        let Some(slot) = job.unique.take() else { return Ok(()) };
        let Some(mut row) = self.unique_row(&slot)? else { return Ok(()) };
        match row.successor.take().map(|id| self.find(&id)).transpose()?.flatten() {
            Some(successor) if row.id == job.id => {
                self.debounces.promoted.push(successor.id.clone());
                (row.id, row.task) = (successor.id, successor.task);
            }
            // If the job is the successor itself, the holder stays.
            _ => row.is_live &= row.id != job.id,
        }
        self.unique_keys.set((self.name.clone(), slot), Some(row).filter(|it| it.is_live || it.expires > self.tx.now));
        Ok(())
    }

    /// Ends the `unique_for` of a job that an operator is deleting.
    pub(super) fn forget_unique_key(&mut self, id: &JobId, claim: &UniqueClaim) -> Result<()> {
        let slot = claim.own_slot();
        if let Some(row) = self.unique_row(&slot)?.filter(|row| row.id == *id) {
            let row = row.is_live.then(|| UniqueKeyRow { expires: Timestamp::default(), ..row });
            self.unique_keys.set((self.name.clone(), slot), row);
        }
        Ok(())
    }

    pub(super) fn unique_row(&mut self, slot: &UniqueSlot) -> Result<Option<UniqueKeyRow>> {
        self.unique_keys.get(self.tx.tables, &(self.name.clone(), slot.clone()))
    }
}
