//! The runs that a transaction has read or changed. It writes each changed one once, at its end.

use std::collections::{BTreeMap, btree_map};

use foldhash::HashMap;

use super::packing::Entry;
use super::runs::{Jobs, StoredRun};
use crate::Result;
use crate::job::JobId;
use crate::store::machine::{JobKey, JobQuery, JobRow, QueueKey, SortKey, Substate};

#[derive(Default)]
pub(super) struct RunCache {
    /// By the key of each one's first job.
    runs: BTreeMap<JobKey, Run>,
    /// The jobs that this transaction has inserted.
    pub new_ids: HashMap<JobId, JobKey>,
    /// The stored jobs that it has deleted.
    pub deleted_ids: Vec<JobId>,
    /// How many times a job was inserted, changed or deleted.
    changes: usize,
}

struct Run {
    queue: QueueKey,
    /// The substate in which the run is stored. None for new jobs.
    stored_as: Option<Substate>,
    /// The sort key with which its last job is stored.
    stored_at: SortKey,
    jobs: Jobs,
    /// How many times one of its jobs was changed or deleted.
    changes: usize,
}

impl Run {
    fn has_changed(&self) -> bool {
        self.changes > 0
    }
}

/// Tells the sort keys of one tenant's line from those of others.
pub(super) fn line_of(sort_key: SortKey) -> i64 {
    sort_key.rank >> 32
}

impl RunCache {
    pub fn job_count(&self) -> usize {
        self.runs.values().map(|run| run.jobs.len()).sum()
    }

    /// Drops the runs of every queue but `kept`.
    pub fn forget_other_queues(&mut self, kept: Option<QueueKey>) {
        self.runs.retain(|_, run| run.has_changed() || Some(run.queue) == kept);
    }

    /// Takes a run that was read, unless it is here already. `known` are its jobs, if the caller has them.
    pub fn add(&mut self, stored: &StoredRun, known: Option<Jobs>) -> Result<()> {
        if let btree_map::Entry::Vacant(place) = self.runs.entry(stored.first_key()) {
            let (queue, stored_as) = (stored.queue, Some(stored.substate));
            place.insert(Run {
                queue,
                stored_as,
                stored_at: stored.last_position,
                jobs: known.map_or_else(|| stored.unpack(), Ok)?,
                changes: 0,
            });
        }
        Ok(())
    }

    /// None if the job's run has not been read. `Some(None)` if the job has been deleted.
    pub fn get(&self, key: JobKey) -> Option<Option<&Entry>> {
        let (first, run) = self.runs.range(..=key).next_back()?;
        run.jobs.get((key.0 - first.0) as usize).map(Option::as_deref)
    }

    /// The place of a job whose run has been read. The run will be written.
    pub fn change(&mut self, key: JobKey) -> Option<&mut Option<Box<Entry>>> {
        let (first, run) = self.runs.range_mut(..=key).next_back()?;
        let place = run.jobs.get_mut((key.0 - first.0) as usize)?;
        (run.changes, self.changes) = (run.changes + 1, self.changes + 1);
        Some(place)
    }

    pub fn insert(&mut self, entry: Box<Entry>) {
        let JobRow { key, queue, .. } = entry.row;
        self.new_ids.insert(entry.row.id.clone(), key);
        self.changes += 1;
        match self.runs.range_mut(..key).next_back() {
            Some((first, run)) if run.stored_as.is_none() && first.0 + run.jobs.len() as i64 == key.0 => {
                run.jobs.push(Some(entry));
            }
            _ => {
                let (stored_at, jobs) = (SortKey::default(), vec![Some(entry)]);
                self.runs.insert(key, Run { queue, stored_as: None, stored_at, jobs, changes: 1 });
            }
        }
    }

    /// Gives the job, if it was there.
    pub fn delete(&mut self, key: JobKey) -> Option<Box<Entry>> {
        let entry = self.change(key)?.take()?;
        if self.new_ids.get(&entry.row.id) == Some(&key) {
            self.new_ids.remove(&entry.row.id);
        } else {
            self.deleted_ids.push(entry.row.id.clone());
        }
        Some(entry)
    }

    /// At most this many of the jobs that the database has in the query's substate have left it in this transaction.
    pub fn most_that_left(&self, query: &JobQuery) -> usize {
        let changed = self.runs.values().filter(|run| run.has_changed() && run.stored_as == Some(query.substate));
        changed.map(|run| run.jobs.len()).sum()
    }

    /// Runs a query on the runs that the database has `found` for it, and on those that have changed since.
    pub fn select(&self, query: &JobQuery, found: &[StoredRun]) -> Vec<JobRow> {
        let unchanged = found.iter().filter_map(|run| self.runs.get(&run.first_key())).filter(|run| !run.has_changed());
        let runs = unchanged.chain(self.runs.values().filter(|run| run.has_changed()));
        query.select_from(runs.flat_map(|run| run.jobs.iter().flatten()).map(|it| &it.row))
    }

    /// For each line, at most this many of the jobs that the database has there have left it in this transaction.
    pub fn changed_lines(&self) -> HashMap<i64, usize> {
        let mut lines = HashMap::default();
        for run in self.runs.values().filter(|run| run.has_changed() && run.stored_as == Some(Substate::InLine)) {
            *lines.entry(line_of(run.stored_at)).or_default() += run.jobs.len();
        }
        lines
    }

    /// Like [`select`](Self::select), for queries that each concern one line.
    pub fn select_from_lines(&self, queries: &[JobQuery], found: &[StoredRun]) -> Vec<Vec<JobRow>> {
        let unchanged = found.iter().filter_map(|run| self.runs.get(&run.first_key())).filter(|run| !run.has_changed());
        let runs = unchanged.chain(self.runs.values().filter(|run| run.has_changed()));
        let mut lines = HashMap::<i64, Vec<&JobRow>>::default();
        for job in
            runs.flat_map(|run| run.jobs.iter().flatten()).filter(|it| it.row.position.substate == Substate::InLine)
        {
            lines.entry(line_of(job.row.position.sort_key)).or_default().push(&job.row);
        }
        queries.iter().map(|query| query.select_from(lines.remove(&line_of(query.first)).unwrap_or_default())).collect()
    }

    /// Gives the last keys of the stored runs to delete, and the runs to insert in their place.
    ///
    /// No new run is longer than the number of changes. So where jobs move a few at a time, a long run is rewritten once,
    /// into short ones, and not again for each of its jobs. A claim may take a few jobs from each of many lines, so there
    /// the number of changes to that one line's run counts.
    pub fn into_writes(self) -> (Vec<JobKey>, Vec<(StoredRun, Jobs)>) {
        let mut line_changes = HashMap::<i64, usize>::default();
        for run in self.runs.values().filter(|run| run.has_changed() && run.stored_as == Some(Substate::InLine)) {
            *line_changes.entry(line_of(run.stored_at)).or_default() += run.changes;
        }
        let max_jobs = |first: &JobRow| match first.position.substate {
            Substate::InLine => line_changes.get(&line_of(first.position.sort_key)).copied().unwrap_or(self.changes),
            _ => self.changes,
        };
        let changed: Vec<_> = self.runs.into_iter().filter(|(_, run)| run.has_changed()).collect();
        let stored = changed.iter().filter(|(_, run)| run.stored_as.is_some());
        let replaced = stored.map(|(first, run)| JobKey(first.0 + run.jobs.len() as i64 - 1)).collect();
        (replaced, StoredRun::divide(changed.into_iter().flat_map(|(_, run)| run.jobs).flatten(), max_jobs))
    }
}
