//! Keeps jobs in memory during a transaction, so that they are read and written in batches.

use bytes::Bytes;
use foldhash::HashMap;

use super::{JobKey, JobQuery, JobRow, JobWrite, QueueKey, Tables};
use crate::job::JobId;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct JobCache {
    /// `None` means that the shard has no job with this id.
    keys: HashMap<JobId, Option<JobKey>>,
    jobs: HashMap<JobKey, Cached>,
}

enum Cached {
    Stored(JobRow),
    Changed(JobWrite),
    Deleted,
}

impl Cached {
    fn row(&self) -> Option<&JobRow> {
        match self {
            Self::Stored(row) | Self::Changed(JobWrite { row, .. }) => Some(row),
            Self::Deleted => None,
        }
    }
}

impl JobCache {
    /// Loads, in one call, those of these jobs that are not in memory yet.
    pub fn preload_ids<'i>(&mut self, tables: &mut dyn Tables, ids: impl Iterator<Item = &'i JobId>) -> Result<()> {
        let missing: Vec<_> = ids.filter(|id| !self.keys.contains_key(*id)).cloned().collect();
        if !missing.is_empty() {
            self.keys.reserve(missing.len());
            self.jobs.reserve(missing.len());
            for (row, id) in tables.find_jobs(&missing)?.into_iter().zip(missing) {
                self.keys.insert(id, row.as_ref().map(|row| row.key));
                row.into_iter().for_each(|row| self.add_stored(row));
            }
        }
        Ok(())
    }

    pub fn preload_keys(&mut self, tables: &mut dyn Tables, keys: impl IntoIterator<Item = JobKey>) -> Result<()> {
        let missing: Vec<_> = keys.into_iter().filter(|key| !self.jobs.contains_key(key)).collect();
        if !missing.is_empty() {
            self.jobs.reserve(missing.len());
            tables.load_jobs(&missing)?.into_iter().flatten().for_each(|row| self.add_stored(row));
        }
        Ok(())
    }

    /// The job with this id, in whichever queue it is.
    pub fn find(&mut self, tables: &mut dyn Tables, id: &JobId) -> Result<Option<JobRow>> {
        match self.keys.get(id) {
            Some(key) => Ok(key.and_then(|key| self.row(key)).cloned()),
            None => {
                self.preload_ids(tables, [id].into_iter())?;
                Ok(self.keys.get(id).and_then(|key| self.row((*key)?)).cloned())
            }
        }
    }

    /// Those of these preloaded jobs that are in `queue`.
    pub fn preloaded<'i>(
        &self,
        queue: QueueKey,
        ids: impl Iterator<Item = &'i JobId>,
    ) -> impl Iterator<Item = &JobRow> {
        ids.filter_map(|id| self.row((*self.keys.get(id)?)?)).filter(move |row| row.queue == queue)
    }

    /// Those of these preloaded jobs that exist.
    pub fn preloaded_by_key(&self, keys: Vec<JobKey>) -> impl Iterator<Item = &JobRow> {
        keys.into_iter().filter_map(|key| self.row(key))
    }

    /// A job that another row refers to.
    pub fn get(&mut self, tables: &mut dyn Tables, key: JobKey) -> Result<JobRow> {
        self.preload_keys(tables, [key])?;
        let missing = || Error::Unreadable("the store is damaged: a group refers to a job that does not exist".into());
        self.row(key).cloned().ok_or_else(missing)
    }

    pub fn insert(&mut self, row: JobRow, spec: Bytes) {
        self.keys.insert(row.id.clone(), Some(row.key));
        let write = JobWrite { row, is_new: true, spec: Some(spec), history: None, has_only_moved: false };
        self.jobs.insert(write.row.key, Cached::Changed(write));
    }

    pub fn replace_spec(&mut self, mut row: JobRow, spec: Bytes) {
        let key = row.key;
        row.size = row.size.max(spec.len());
        self.update(row, None);
        if let Some(Cached::Changed(write)) = self.jobs.get_mut(&key) {
            (write.spec, write.has_only_moved) = (Some(spec), false);
        }
    }

    /// `history`, if given, replaces the job's.
    pub fn update(&mut self, row: JobRow, history: Option<Bytes>) {
        let cached = self.jobs.entry(row.key).or_insert(Cached::Deleted);
        let has_only_moved = |earlier: &JobRow| history.is_none() && earlier.differs_only_in_position(&row);
        match cached {
            Cached::Changed(write) => {
                write.has_only_moved = write.has_only_moved && has_only_moved(&write.row);
                write.history = history.or(write.history.take());
                write.row = row;
            }
            Cached::Stored(_) | Cached::Deleted => {
                let has_only_moved = matches!(cached, Cached::Stored(earlier) if has_only_moved(earlier));
                *cached = Cached::Changed(JobWrite { row, is_new: false, spec: None, history, has_only_moved });
            }
        }
    }

    /// Takes a row that was read from the tables, unless the job is in memory already.
    fn add_stored(&mut self, row: JobRow) {
        self.jobs.entry(row.key).or_insert(Cached::Stored(row));
    }

    /// Like [`add_stored`](Self::add_stored), for a caller that keeps the row. It copies the row only if it has to.
    pub fn remember(&mut self, row: &JobRow) {
        self.jobs.entry(row.key).or_insert_with(|| Cached::Stored(row.clone()));
    }

    /// Whether the tables have yet to get the job's spec or its latest history.
    pub fn has_unsaved_record(&self, key: JobKey) -> bool {
        matches!(self.jobs.get(&key), Some(Cached::Changed(write)) if write.spec.is_some() || write.history.is_some())
    }

    /// Answers a query, if all `count` jobs of its substate are in memory.
    pub fn select(&self, query: &JobQuery, count: u64) -> Option<Vec<JobRow>> {
        if count == 0 || count > self.jobs.len() as u64 {
            return None;
        }
        let rows: Vec<_> =
            self.jobs.values().filter_map(Cached::row).filter(|row| query.has_substate_of(row)).collect();
        (rows.len() as u64 == count).then(|| query.select_from(rows))
    }

    pub fn delete(&mut self, key: JobKey) {
        self.jobs.insert(key, Cached::Deleted);
    }

    /// Writes the changes, and forgets every job.
    pub fn save(&mut self, tables: &mut dyn Tables) -> Result<()> {
        self.keys.clear();
        let (mut saved, mut deleted) = (Vec::with_capacity(self.jobs.len()), Vec::new());
        for (key, cached) in self.jobs.drain() {
            match cached {
                Cached::Stored(_) => {}
                Cached::Changed(write) => saved.push(write),
                Cached::Deleted => deleted.push(key),
            }
        }
        if saved.is_empty() && deleted.is_empty() {
            return Ok(());
        }
        // Rows with neighbouring keys share a page on the disk.
        saved.sort_by_cached_key(|write| write.row.key);
        deleted.sort_unstable();
        tables.write_jobs(saved, deleted)
    }

    fn row(&self, key: JobKey) -> Option<&JobRow> {
        self.jobs.get(&key)?.row()
    }
}
