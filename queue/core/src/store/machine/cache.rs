//! Keeps a table's rows in memory during a transaction, so that rules written job by job read and write in batches.

use std::collections::BTreeMap;

use super::{Row, Tables};
use crate::Result;

pub(super) struct Cache<R: Row> {
    /// `None` means that there is no such row.
    stored: BTreeMap<R::Key, Option<R>>,
    changed: BTreeMap<R::Key, Option<R>>,
}

impl<R: Row> Default for Cache<R> {
    fn default() -> Self {
        Self { stored: BTreeMap::new(), changed: BTreeMap::new() }
    }
}

impl<R: Row> Cache<R> {
    /// Loads, in one call, those of these rows that are not in memory yet.
    pub fn preload(&mut self, tables: &mut dyn Tables, keys: impl IntoIterator<Item = R::Key>) -> Result<()> {
        let mut missing: Vec<_> = keys.into_iter().filter(|key| self.known(key).is_none()).collect();
        missing.sort_unstable();
        missing.dedup();
        if !missing.is_empty() {
            let rows = R::table(tables).load(&missing)?;
            self.stored.extend(missing.into_iter().zip(rows));
        }
        Ok(())
    }

    /// A row that was not preloaded is loaded by itself, so a missed preload costs only time.
    pub fn get(&mut self, tables: &mut dyn Tables, key: &R::Key) -> Result<Option<R>> {
        if let Some(row) = self.known(key) {
            return Ok(row.clone());
        }
        self.preload(tables, [key.clone()])?;
        Ok(self.known(key).cloned().flatten())
    }

    /// `None` deletes.
    pub fn set(&mut self, key: R::Key, row: Option<R>) {
        self.changed.insert(key, row);
    }

    pub fn has_changed(&self, key: &R::Key) -> bool {
        self.changed.contains_key(key)
    }

    pub fn save(self, tables: &mut dyn Tables) -> Result<()> {
        if self.changed.is_empty() { Ok(()) } else { R::table(tables).write(self.changed.into_iter().collect()) }
    }

    fn known(&self, key: &R::Key) -> Option<&Option<R>> {
        self.changed.get(key).or_else(|| self.stored.get(key))
    }
}
