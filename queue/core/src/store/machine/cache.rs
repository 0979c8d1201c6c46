//! Keeps a table's rows in memory during a transaction, so that rules written job by job read and write in batches.

use std::hash::Hash;

use foldhash::HashMap;

use super::{Row, Tables};
use crate::Result;

pub(super) struct Cache<R: Row>(HashMap<R::Key, Cached<R>>);

struct Cached<R> {
    /// `None` means that there is no such row.
    row: Option<R>,
    has_changed: bool,
}

impl<R: Row> Default for Cache<R> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<R: Row<Key: Hash>> Cache<R> {
    /// Loads, in one call, those of these rows that are not in memory yet.
    pub fn preload(&mut self, tables: &mut dyn Tables, keys: impl IntoIterator<Item = R::Key>) -> Result<()> {
        let mut missing: Vec<_> = keys.into_iter().filter(|key| !self.0.contains_key(key)).collect();
        missing.sort_unstable();
        missing.dedup();
        if !missing.is_empty() {
            let rows = R::table(tables).load(&missing)?;
            self.0.extend(missing.into_iter().zip(rows).map(|(key, row)| (key, Cached { row, has_changed: false })));
        }
        Ok(())
    }

    /// A row that was not preloaded is loaded by itself, so a missed preload costs only time.
    pub fn get(&mut self, tables: &mut dyn Tables, key: &R::Key) -> Result<Option<R>> {
        if let Some(cached) = self.0.get(key) {
            return Ok(cached.row.clone());
        }
        self.preload(tables, [key.clone()])?;
        Ok(self.0.get(key).and_then(|cached| cached.row.clone()))
    }

    /// The row, for a change. If there is none, it starts as the default.
    pub fn change(&mut self, tables: &mut dyn Tables, key: R::Key) -> Result<&mut R>
    where
        R: Default,
    {
        self.preload(tables, [key.clone()])?;
        let cached = self.0.entry(key).or_insert(Cached { row: None, has_changed: true });
        cached.has_changed = true;
        Ok(cached.row.get_or_insert_default())
    }

    /// `None` deletes.
    pub fn set(&mut self, key: R::Key, row: Option<R>) {
        self.0.insert(key, Cached { row, has_changed: true });
    }

    pub fn has_changed(&self, key: &R::Key) -> bool {
        self.0.get(key).is_some_and(|cached| cached.has_changed)
    }

    /// Writes the changed rows, in the order of their keys.
    pub fn save(self, tables: &mut dyn Tables) -> Result<()> {
        let changed = self.0.into_iter().filter(|(_, cached)| cached.has_changed);
        let mut changes: Vec<_> = changed.map(|(key, cached)| (key, cached.row)).collect();
        changes.sort_unstable_by(|(key, _), (other, _)| key.cmp(other));
        if changes.is_empty() { Ok(()) } else { R::table(tables).write(changes) }
    }
}
