//! Inserts, changes and deletes jobs of the locked queue. Their runs change in memory, and are written at the end.

use bytes::Bytes;

use super::layout::Layout;
use super::packing::{Entry, Part};
use super::runs::{JOBS, MAX_INLINE_BYTES, RUN, StoredRun};
use super::session::Session;
use super::statement::{Columns, Statement};
use crate::store::machine::{JobKey, JobWrite, Substate};
use crate::{Error, Result};

pub(super) const LARGE_PARTS: Layout = Layout {
    table: "large_part",
    key: Columns("job int8, kind int8"),
    values: Columns("bytes bytea"),
    has_revisions: false,
};
/// The kinds of large part.
pub(super) const SPEC: i64 = 0;
pub(super) const HISTORY: i64 = 1;

/// The large parts that one call writes. `None` deletes.
#[derive(Default)]
struct PartWrites(Vec<((JobKey, i64), Option<Bytes>)>);

impl PartWrites {
    /// Gives what the job's run keeps of `bytes`, which replace `earlier`.
    fn store(&mut self, key: (JobKey, i64), bytes: Bytes, earlier: Option<&Part<Bytes>>) -> Part<Bytes> {
        if bytes.len() <= MAX_INLINE_BYTES {
            self.delete(key, earlier);
            return Part::Inline(bytes);
        }
        let part = Part::Large(bytes.len());
        self.0.push((key, Some(bytes)));
        part
    }

    fn delete(&mut self, key: (JobKey, i64), part: Option<&Part<Bytes>>) {
        if let Some(Part::Large(_)) = part {
            self.0.push((key, None));
        }
    }
}

impl Session {
    pub fn change_jobs(&mut self, saved: Vec<JobWrite>, deleted: Vec<JobKey>) -> Result<()> {
        let stored = saved.iter().filter(|write| !write.is_new).map(|write| write.row.key);
        self.load_runs(stored.chain(deleted.iter().copied()))?;
        let mut parts = PartWrites::default();
        for entry in deleted.iter().filter_map(|key| self.runs.delete(*key)) {
            parts.delete((entry.row.key, SPEC), Some(&entry.spec));
            parts.delete((entry.row.key, HISTORY), entry.history.as_ref());
        }
        for JobWrite { row, is_new, spec, history, .. } in saved {
            let key = row.key;
            if is_new {
                let spec = parts.store((key, SPEC), spec.unwrap_or_default(), None);
                let history = history.map(|history| parts.store((key, HISTORY), history, None));
                self.runs.insert(Box::new(Entry { row, spec, history, group_link: None, wait_link: None }));
                continue;
            }
            let missing = || Error::Unreadable("the store is damaged: a job has left its run".into());
            let entry = self.runs.change(key).and_then(Option::as_mut).ok_or_else(missing)?;
            entry.row = row;
            if let Some(spec) = spec {
                entry.spec = parts.store((key, SPEC), spec, Some(&entry.spec));
            }
            if let Some(history) = history {
                entry.history = Some(parts.store((key, HISTORY), history, entry.history.as_ref()));
            }
        }
        LARGE_PARTS.write(&parts.0).for_each(|statement| self.run(statement));
        if !deleted.is_empty() {
            let sql = "DELETE FROM thallo.step WHERE job = ANY (ARRAY(SELECT job FROM {given}))";
            self.run(Statement::new(sql).given(&[Columns("job int8")], deleted));
        }
        Ok(())
    }

    /// Changes each job's links. A job that has been deleted is passed over.
    pub fn change_links<T>(&mut self, changes: Vec<(JobKey, T)>, change: impl Fn(&mut Entry, T)) -> Result<()> {
        self.load_runs(changes.iter().map(|(key, _)| *key))?;
        for (key, value) in changes {
            if let Some(Some(entry)) = self.runs.change(key) {
                change(entry, value);
            }
        }
        Ok(())
    }

    /// Writes the runs that have changed, and the ids of the jobs that came and went.
    pub fn save_jobs(&mut self) -> Result<()> {
        let mut cache = std::mem::take(&mut self.runs);
        let (deleted_ids, new_ids) = (std::mem::take(&mut cache.deleted_ids), std::mem::take(&mut cache.new_ids));
        let (replaced, runs) = cache.into_writes();
        if !replaced.is_empty() {
            let sql = "DELETE FROM thallo.run WHERE last_key = ANY (ARRAY(SELECT last_key FROM {given}))";
            self.run(Statement::new(sql).given(&[Columns("last_key int8")], replaced));
        }
        if !deleted_ids.is_empty() {
            let sql = "DELETE FROM thallo.job_id WHERE id = ANY ($1)";
            self.run(Statement::new(sql).with_arrays(&[Columns("id text")], deleted_ids));
        }
        let keep_claimed = |(run, jobs): (StoredRun, _)| {
            if run.substate == Substate::Running {
                self.hints.claims.add(&run, jobs);
            }
            run
        };
        let runs: Vec<_> = runs.into_iter().map(keep_claimed).collect();
        let Some(first) = runs.first() else { return Ok(()) };
        let queue = first.queue;
        self.cover_runs(&runs)?;
        let sql = format!("INSERT INTO thallo.run ({0}, jobs) SELECT {0}, jobs FROM {{given}}", RUN.list(""));
        self.run(Statement::new(sql).given(&[RUN, JOBS], runs));
        if !new_ids.is_empty() {
            // If another queue has just taken one of the ids, this fails, and the request finds that job when it is sent again.
            // In one order, two such requests cannot deadlock.
            let mut ids: Vec<_> = new_ids.into_iter().collect();
            ids.sort_unstable();
            let sql = "INSERT INTO thallo.job_id (id, job, queue) SELECT id, job, $1 FROM {given}";
            self.run(Statement::new(sql).with(queue).given(&[Columns("id text, job int8")], ids));
        }
        Ok(())
    }
}
