//! The machine's jobs and look-ups, in SQL.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::error::SqliteResult;
use super::sql::Sql;
use crate::Result;
use crate::cluster::BlobId;
use crate::job::{JobId, Queue};
use crate::store::columns::{Bind, NoParameters, Read};
use crate::store::machine::{
    self, Expiring, JobKey, JobQuery, JobRow, JobWrite, Keyed, Position, Queries, QueueKey, Record, SortKey,
    StateRowKey, Transaction,
};
use crate::store::request::{Blob, Version};
use crate::time::Timestamp;

/// The columns of a [`JobRow`].
macro_rules! job_columns {
    () => {
        "key, id, queue, task, has_chosen_id, substate, rank, sort_order, at, priority, is_exclusive, job_group, \
         in_group, unique_slot, flow, attempts, crashes, conflicts, has_started, size"
    };
}

/// A statement whose rows are [`JobRow`]s.
macro_rules! select_jobs {
    ($($rest:expr),+) => {
        concat!("SELECT ", job_columns!(), " FROM job WHERE ", $($rest),+)
    };
}

/// Starting a statement costs more than searching an index, so one statement looks up this many ids.
const IDS_AT_ONCE: usize = 50;

/// Takes [`IDS_AT_ONCE`] ids. Gives each job that it finds, after the position of its id among them.
static FIND_MANY_JOBS: LazyLock<String> = LazyLock::new(|| {
    let ids: Vec<_> = (0..IDS_AT_ONCE).map(|position| format!("({position}, ?)")).collect();
    let (columns, ids) = (job_columns!(), ids.join(", "));
    format!("SELECT column1, {columns} FROM (VALUES {ids}) CROSS JOIN job ON id = column2")
});

/// The condition of a [`JobQuery`], which takes [`range`].
macro_rules! in_range {
    () => {
        "queue = ? AND substate = ? AND (rank, sort_order) >= (?, ?) AND (rank, sort_order) <= (?, ?)"
    };
}

impl Sql<'_> {
    /// Runs a request of the state machine in this transaction.
    pub(super) fn apply<T>(&mut self, request: impl FnOnce(&mut Transaction) -> Result<T>) -> SqliteResult<T> {
        let now = self.now;
        let (reply, notifications) = machine::apply(self, now, request)?;
        self.notifications.extend(notifications);
        Ok(reply)
    }

    /// Runs one statement for each key, and gives its first row.
    fn look_up<T: Read>(&mut self, sql: &str, keys: &[impl Bind]) -> Result<Vec<Option<T>>> {
        self.for_machine(|this| {
            let mut select = this.prepare(sql)?;
            keys.iter().map(|key| select.first(key)).collect()
        })
    }

    fn save_jobs(&self, saved: &[JobWrite]) -> SqliteResult<()> {
        let mut save_spec = self.prepare("REPLACE INTO spec (job, spec) VALUES (?, ?)")?;
        let mut insert = self.prepare(concat!(
            "INSERT INTO job (",
            job_columns!(),
            ", history) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        ))?;
        let mut update = self.prepare(
            "UPDATE job SET substate = ?, rank = ?, sort_order = ?, at = ?, priority = ?, is_exclusive = ?,
                job_group = ?, in_group = ?, unique_slot = ?, flow = ?, attempts = ?, crashes = ?, conflicts = ?,
                has_started = ?, size = ?, history = coalesce(?, history)
             WHERE key = ?",
        )?;
        for JobWrite { row, is_new, spec, history, .. } in saved.iter().filter(|write| !write.has_only_moved) {
            spec.iter().try_for_each(|spec| save_spec.run((row.key, spec)).map(drop))?;
            match is_new {
                true => insert.run((row, history))?,
                false => update.run((
                    (&row.position, &row.class, &row.group, row.in_group),
                    ((&row.unique, &row.flow), &row.counts, row.has_started, row.size),
                    history,
                    row.key,
                ))?,
            };
        }
        Ok(())
    }

    /// Jobs that were stored together mostly move together, and one statement then moves them all.
    fn move_jobs(&self, saved: &[JobWrite]) -> SqliteResult<()> {
        // Without `OR FAIL`, SQLite would copy each page so that it could undo this one statement.
        let mut update = self.prepare(
            "UPDATE OR FAIL job SET substate = ?1, rank = ?2, sort_order = ?3 + key - ?5, at = ?4
             WHERE key BETWEEN ?5 AND ?6",
        )?;
        let moved: Vec<_> = saved.iter().filter(|write| write.has_only_moved).map(|write| &write.row).collect();
        let follows = |job: &&JobRow, next: &&JobRow| {
            let sort_key = SortKey { order: job.position.sort_key.order + 1, ..job.position.sort_key };
            next.key.0 == job.key.0 + 1 && next.position == Position { sort_key, ..job.position }
        };
        moved
            .chunk_by(follows)
            .try_for_each(|run| update.run((&run[0].position, run[0].key, run[run.len() - 1].key)).map(drop))
    }

    fn delete_jobs(&self, keys: &[JobKey]) -> SqliteResult<()> {
        for (table, column) in [("job", "key"), ("spec", "job"), ("step", "job")] {
            if !keys.is_empty() && self.exists(&format!("SELECT 1 FROM {table}"), NoParameters)? {
                let mut delete = self.prepare(&format!("DELETE FROM {table} WHERE {column} = ?"))?;
                keys.iter().try_for_each(|key| delete.run(key).map(drop))?;
            }
        }
        Ok(())
    }
}

/// The first and the last key of each run of consecutive ones.
fn runs(keys: &[JobKey]) -> impl Iterator<Item = (JobKey, JobKey)> {
    keys.chunk_by(|key, next| next.0 == key.0 + 1).map(|run| (run[0], run[run.len() - 1]))
}

impl Queries for Sql<'_> {
    fn find_jobs(&mut self, ids: &[JobId]) -> Result<Vec<Option<JobRow>>> {
        let (chunks, rest) = ids.as_chunks::<IDS_AT_ONCE>();
        let mut found = vec![None; chunks.len() * IDS_AT_ONCE];
        for (ids, found) in chunks.iter().zip(found.chunks_mut(IDS_AT_ONCE)) {
            for (position, job) in
                self.for_machine(|sql| sql.all::<(usize, JobRow)>(&FIND_MANY_JOBS, Vec::from_iter(ids)))?
            {
                found[position] = Some(job);
            }
        }
        found.extend(self.look_up(select_jobs!("id = ?"), rest)?);
        Ok(found)
    }

    fn load_jobs(&mut self, keys: &[JobKey]) -> Result<Vec<Option<JobRow>>> {
        let mut sorted = keys.to_vec();
        sorted.sort_unstable();
        let mut found = HashMap::with_capacity(keys.len());
        self.for_machine(|sql| {
            let mut select = sql.prepare(select_jobs!("key BETWEEN ? AND ?"))?;
            runs(&sorted).try_for_each(|run| {
                select.visit(run, |job: JobRow| {
                    found.insert(job.key, job);
                    Ok(true)
                })
            })
        })?;
        Ok(keys.iter().map(|key| found.get(key).cloned()).collect())
    }

    fn select_jobs(&mut self, queries: &[JobQuery]) -> Result<Vec<Vec<JobRow>>> {
        let select = |sql: &Sql, query: &JobQuery| match query.descending {
            false => {
                sql.all(select_jobs!(in_range!(), " ORDER BY rank, sort_order LIMIT ?"), (range(query), query.limit))
            }
            true => sql.all(
                select_jobs!(in_range!(), " ORDER BY rank DESC, sort_order DESC LIMIT ?"),
                (range(query), query.limit),
            ),
        };
        self.for_machine(|sql| queries.iter().map(|query| select(sql, query)).collect())
    }

    fn load_records(&mut self, keys: &[JobKey], max_bytes: usize) -> Result<Vec<Record>> {
        self.for_machine(|sql| {
            let mut select = sql.prepare(
                "SELECT coalesce(spec, x''), history FROM job LEFT JOIN spec ON job = key
                 WHERE key BETWEEN ? AND ? ORDER BY key",
            )?;
            let (mut records, mut bytes) = (Vec::with_capacity(keys.len()), 0);
            for run in runs(keys) {
                if bytes >= max_bytes {
                    break;
                }
                select.visit(run, |record: Record| {
                    bytes += records.push_mut(record).size();
                    Ok(bytes < max_bytes)
                })?;
            }
            Ok(records)
        })
    }

    fn write_jobs(&mut self, saved: Vec<JobWrite>, deleted: Vec<JobKey>) -> Result<()> {
        self.for_machine(|sql| {
            sql.save_jobs(&saved)?;
            sql.move_jobs(&saved)?;
            sql.delete_jobs(&deleted)
        })
    }

    fn new_keys(&mut self, table: Keyed, count: usize) -> Result<Vec<i64>> {
        let highest = match table {
            Keyed::Queues => "SELECT max(key) FROM queue",
            Keyed::Jobs => "SELECT max(key) FROM job",
            Keyed::Tasks => "SELECT max(key) FROM task",
            Keyed::Holders => "SELECT max(key) FROM holder",
            Keyed::Steps => "SELECT max(number) FROM step",
        };
        let stored: Option<i64> = self.for_machine(|sql| sql.first(highest, NoParameters))?.flatten();
        let last = self.last_keys.entry(table).or_default();
        let first = stored.unwrap_or(0).max(*last) + 1;
        *last = first + count as i64 - 1;
        Ok((first..=*last).collect())
    }

    fn delete_expired(&mut self, table: Expiring, now: Timestamp, limit: usize) -> Result<usize> {
        let delete = |table, key, condition| {
            format!("DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {table} WHERE {condition} LIMIT ?)")
        };
        self.for_machine(|sql| match table {
            Expiring::Replies => sql.run(&delete("reply", "expires, request", "expires <= ?"), (now, limit)),
            Expiring::Tombstones => sql.run(&delete("tombstone", "queue, name", "expires <= ?"), (now, limit)),
            Expiring::Watches => sql.run(&delete("watch", "id", "expires <= ?"), (now, limit)),
            Expiring::RetiredIds => sql.run(&delete("retired_id", "id", "expires <= ?"), (now, limit)),
            Expiring::Tenants => sql.run(&delete("tenant", "queue, name", "expires <= ?"), (now, limit)),
            Expiring::UniqueKeys => {
                sql.run(&delete("unique_key", "queue, slot", "NOT is_live AND expires <= ?"), (now, limit))
            }
        })
    }

    fn queue_name(&mut self, queue: QueueKey) -> Result<Option<Queue>> {
        self.for_machine(|sql| sql.first("SELECT name FROM queue WHERE key = ?", queue))
    }

    fn state_versions(&mut self, keys: &[StateRowKey]) -> Result<Vec<Version>> {
        let versions = self.look_up("SELECT version FROM plugin_state WHERE plugin = ? AND key = ?", keys)?;
        Ok(versions.into_iter().map(Option::unwrap_or_default).collect())
    }

    fn outbox_addresses(&mut self) -> Result<Vec<String>> {
        self.for_machine(|sql| {
            // `SELECT DISTINCT` would step through every message's entry in the index.
            let mut select_next =
                sql.prepare("SELECT address FROM outbox_message WHERE address > ? ORDER BY address LIMIT 1")?;
            let mut next: Option<String> =
                sql.first("SELECT address FROM outbox_message ORDER BY address LIMIT 1", NoParameters)?;
            let mut addresses = Vec::new();
            while let Some(address) = next {
                next = select_next.first(&address)?;
                addresses.push(address);
            }
            Ok(addresses)
        })
    }

    fn blobs(&mut self) -> Result<Vec<Blob>> {
        self.for_machine(|sql| {
            sql.all("SELECT blob, count(*), max(written_at) FROM chunk GROUP BY blob ORDER BY blob", NoParameters)
        })
    }

    fn delete_chunks(&mut self, blob: &BlobId, limit: usize) -> Result<usize> {
        let delete = "DELETE FROM chunk WHERE rowid IN (SELECT rowid FROM chunk WHERE blob = ? LIMIT ?)";
        self.for_machine(|sql| sql.run(delete, (blob, limit)))
    }
}

fn range(query: &JobQuery) -> impl Bind {
    (query.queue, query.substate, query.first, query.last)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan_of(statement: &str) -> String {
        let connection = rusqlite::Connection::open_in_memory().unwrap();
        connection.execute_batch(include_str!("schema.sql")).unwrap();
        let mut explain = connection.prepare(&format!("EXPLAIN QUERY PLAN {statement}")).unwrap();
        let steps = explain.raw_query().mapped(|step| step.get::<_, String>("detail"));
        steps.map(Result::unwrap).collect::<Vec<_>>().join("\n")
    }

    /// A whole backlog can share one rank, so a search by rank alone would make listing it quadratic.
    #[test]
    fn a_range_of_jobs_is_searched_by_its_whole_sort_key() {
        let plan = plan_of(select_jobs!(in_range!(), " ORDER BY rank DESC, sort_order DESC LIMIT ?"));
        assert!(
            plan.contains("(rank,sort_order)>(?,?) AND (rank,sort_order)<(?,?)") && !plan.contains("TEMP"),
            "{plan}"
        );
    }

    #[test]
    fn many_ids_are_each_searched_in_the_index() {
        let plan = plan_of(&FIND_MANY_JOBS);
        assert!(plan.contains("SEARCH job"), "{plan}");
    }
}
