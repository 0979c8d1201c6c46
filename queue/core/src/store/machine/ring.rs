//! The ring: the order in which a queue's tenants take turns. Tenants join at its end, and a claim deals from its start.
//!
//! Entries are numbered as they join, and stored in pages. None is ever taken from the middle. An entry counts only
//! while its tenant's row has its number, and a claim drops the others when it reaches them.

use super::queue::QueueTransaction;
use super::{RingPage, Turns};
use crate::store::request::TenantKey;
use crate::{Error, Result};

const PAGE_ENTRIES: i64 = 64;

impl QueueTransaction<'_, '_> {
    pub(super) fn ring_length(&self) -> usize {
        (self.turns.ring_end - self.turns.ring_start) as usize
    }

    /// Gives the new entry's number.
    pub(super) fn push_to_ring(&mut self, key: TenantKey) -> Result<i64> {
        let (number, page) = (self.turns.ring_end, (self.key, self.turns.ring_end / PAGE_ENTRIES));
        if number % PAGE_ENTRIES == 0 {
            self.ring.set(page, Some(RingPage::default()));
        }
        self.ring.change(self.tx.tables, page)?.0.push(key);
        self.turns.ring_end += 1;
        Ok(number)
    }

    /// The first `count` entries, or all if there are fewer.
    pub(super) fn first_in_ring(&mut self, count: usize) -> Result<Vec<TenantKey>> {
        let (start, count) = (self.turns.ring_start, count.min(self.ring_length()));
        let pages = (start / PAGE_ENTRIES..=(start + count as i64 - 1) / PAGE_ENTRIES).map(|page| (self.key, page));
        // The last page comes along, since most claims add to it.
        let last = (self.key, (self.turns.ring_end - 1) / PAGE_ENTRIES);
        self.ring.preload(self.tx.tables, pages.clone().chain([last]))?;
        let mut entries = Vec::with_capacity(count + 2 * PAGE_ENTRIES as usize);
        for page in pages {
            entries.extend(self.ring.get(self.tx.tables, &page)?.unwrap_or_default().0);
        }
        let entries: Vec<_> = entries.into_iter().skip((start % PAGE_ENTRIES) as usize).take(count).collect();
        let damaged = || Error::Unreadable("the store is damaged: a queue has lost the order of its tenants".into());
        if entries.len() == count { Ok(entries) } else { Err(damaged()) }
    }

    pub(super) fn pop_from_ring(&mut self) {
        self.turns.ring_start += 1;
        if self.turns.ring_start % PAGE_ENTRIES == 0 {
            self.ring.set((self.key, self.turns.ring_start / PAGE_ENTRIES - 1), None);
        }
    }

    pub(super) fn clear_ring(&mut self) {
        let Turns { ring_start, ring_end, .. } = self.turns;
        (ring_start / PAGE_ENTRIES..(ring_end + PAGE_ENTRIES - 1) / PAGE_ENTRIES)
            .for_each(|page| self.ring.set((self.key, page), None));
        self.turns = Turns { ring_start: 0, ring_end: 0, dealt: 0, has_untenanted_entry: false, ..self.turns };
    }

    /// Once no tenant takes turns, drops the entries that no longer count.
    ///
    /// The entry of the jobs with no tenant stays until the next claim. Otherwise a tenant that always has just one job
    /// would go ahead of them every time.
    pub(super) fn tidy_ring(&mut self) -> Result<()> {
        let keeps_entry = self.turns.has_untenanted_entry;
        if self.turns.totals.active == 0 && (!keeps_entry || self.ring_length() > 1) {
            self.clear_ring();
            if keeps_entry {
                self.add_untenanted_entry()?;
            }
        }
        Ok(())
    }

    pub(super) fn add_untenanted_entry(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.turns.has_untenanted_entry, true) {
            self.push_to_ring(TenantKey::none())?;
        }
        Ok(())
    }
}
