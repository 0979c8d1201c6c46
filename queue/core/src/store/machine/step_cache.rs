//! Keeps the steps that a transaction reads and writes for other jobs in memory, so that it does both in batches.

use bytes::Bytes;
use foldhash::HashMap;

use super::cache::Cache;
use super::{JobKey, Keyed, StepRow, Table, Tables};
use crate::Result;
use crate::job::workflow_steps::END_PREFIX;

type Key = (JobKey, String);

#[derive(Default)]
pub(super) struct StepCache {
    stored: Cache<StepRow>,
    /// Each value, with its place in the order of first writes.
    written: HashMap<Key, (usize, Bytes)>,
}

impl StepCache {
    pub fn preload(&mut self, tables: &mut dyn Tables, keys: impl IntoIterator<Item = Key>) -> Result<()> {
        self.stored.preload(tables, keys)
    }

    /// A step that does not exist is empty.
    pub fn get(&mut self, tables: &mut dyn Tables, job: JobKey, name: &str) -> Result<Bytes> {
        let key = (job, name.to_owned());
        match self.written.get(&key) {
            Some((_, value)) => Ok(value.clone()),
            None => Ok(self.stored.get(tables, &key)?.map(|row| row.value).unwrap_or_default()),
        }
    }

    pub fn set(&mut self, job: JobKey, name: &str, value: Bytes) {
        let place = self.written.len();
        self.written.entry((job, name.to_owned())).or_insert((place, Bytes::new())).1 = value;
    }

    pub fn save(mut self, tables: &mut dyn Tables) -> Result<()> {
        let mut written = Vec::from_iter(self.written);
        if written.is_empty() {
            return Ok(());
        }
        written.sort_unstable_by_key(|(_, (place, _))| *place);
        // A step that is replaced keeps its number. Children's ends are ordered by their names, so they need no look-up.
        let is_ordered_by_number = |(_, name): &Key| !name.starts_with(END_PREFIX);
        self.stored.preload(tables, written.iter().map(|(key, _)| key.clone()).filter(is_ordered_by_number))?;
        let (numbers, mut changes) = (tables.new_keys(Keyed::Steps, written.len())?, Vec::new());
        for ((key, (_, value)), number) in written.into_iter().zip(numbers) {
            let earlier = if is_ordered_by_number(&key) { self.stored.get(tables, &key)? } else { None };
            changes.push((key, Some(StepRow { number: earlier.map_or(number, |row| row.number), value })));
        }
        Table::<StepRow>::write(tables, changes)
    }
}
