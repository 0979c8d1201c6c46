//! The machine's jobs and look-ups, in SQL.

use std::sync::LazyLock;

use super::columns::{Bind, Binder, NoParameters, Read, Reader, struct_columns};
use super::error::SqliteResult;
use super::sql::Sql;
use crate::Result;
use crate::cluster::BlobId;
use crate::job::{AttemptCounts, JobId, Queue, UniqueKey};
use crate::store::machine::{
    self, Expiring, JobKey, JobQuery, JobRow, JobWrite, Keyed, Position, Queries, QueueKey, Record, SortKey,
    StateRowKey, Transaction, UniqueKeyRow,
};
use crate::store::request::{Blob, PriorityClass, Version};
use crate::time::Timestamp;

struct_columns! {
    SortKey { rank, order }
    Position { substate, sort_key, at }
    PriorityClass { priority, exclusive }
    AttemptCounts { attempts, crashes }
    JobRow { key, id, queue, position, class, group, in_group, counts }
    Record { spec, history }
    Blob { id, chunks, written_at }
}

/// The columns of a [`JobRow`].
macro_rules! job_columns {
    () => {
        "seq, id, queue, line, rank, place, at, priority, alone, grp, linked, attempts, crashes"
    };
}

/// A statement whose rows are [`JobRow`]s.
macro_rules! select_jobs {
    ($($rest:expr),+) => {
        concat!("SELECT ", job_columns!(), " FROM jobs JOIN specs USING (seq) WHERE ", $($rest),+)
    };
}

/// Starting a statement costs more than searching an index, so one statement looks up this many ids.
const IDS_AT_ONCE: usize = 50;

/// Takes [`IDS_AT_ONCE`] ids. Gives each job that it finds, after the position of its id among them.
static FIND_MANY_JOBS: LazyLock<String> = LazyLock::new(|| {
    let ids: Vec<_> = (0..IDS_AT_ONCE).map(|position| format!("({position}, ?)")).collect();
    let (columns, ids) = (job_columns!(), ids.join(", "));
    format!(
        "SELECT column1, {columns} FROM (VALUES {ids}) CROSS JOIN specs ON id = column2 CROSS JOIN jobs USING (seq)"
    )
});

/// The condition of a [`JobQuery`], which takes [`range`].
macro_rules! in_range {
    () => {
        "queue = ? AND line = ? AND (rank, place) >= (?, ?) AND (rank, place) <= (?, ?)"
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
        let mut insert_spec = self.prepare("INSERT INTO specs (seq, id, spec) VALUES (?, ?, ?)")?;
        let mut insert = self.prepare(
            "INSERT INTO jobs (line, rank, place, at, priority, alone, grp, linked, attempts, crashes, trail, seq, queue)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        )?;
        let mut update = self.prepare(
            "UPDATE jobs SET line = ?, rank = ?, place = ?, at = ?, priority = ?, alone = ?, grp = ?, linked = ?,
                attempts = ?, crashes = ?, trail = coalesce(?, trail)
             WHERE seq = ?",
        )?;
        for JobWrite { row, spec, history } in saved {
            let values = ((&row.position, &row.class, &row.group), (row.in_group, &row.counts, history));
            match spec {
                Some(spec) => {
                    insert_spec.run((row.key, &row.id, spec))?;
                    insert.run((values, row.key, row.queue))?
                }
                None => update.run((values, row.key))?,
            };
        }
        Ok(())
    }

    fn delete_jobs(&self, keys: &[JobKey]) -> SqliteResult<()> {
        for table in ["jobs", "specs", "steps"] {
            if !keys.is_empty() && self.exists(&format!("SELECT 1 FROM {table}"), NoParameters)? {
                let mut delete = self.prepare(&format!("DELETE FROM {table} WHERE seq = ?"))?;
                keys.iter().try_for_each(|key| delete.run(key).map(drop))?;
            }
        }
        Ok(())
    }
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
        self.look_up(select_jobs!("seq = ?"), keys)
    }

    fn select_jobs(&mut self, queries: &[JobQuery]) -> Result<Vec<Vec<JobRow>>> {
        let select = |sql: &Sql, query: &JobQuery| match query.descending {
            false => sql.all(select_jobs!(in_range!(), " ORDER BY rank, place LIMIT ?"), (range(query), query.limit)),
            true => sql
                .all(select_jobs!(in_range!(), " ORDER BY rank DESC, place DESC LIMIT ?"), (range(query), query.limit)),
        };
        self.for_machine(|sql| queries.iter().map(|query| select(sql, query)).collect())
    }

    fn count_jobs(&mut self, query: &JobQuery) -> Result<usize> {
        let count = concat!("SELECT count(*) FROM (SELECT 1 FROM jobs WHERE ", in_range!(), " LIMIT ?)");
        self.for_machine(|sql| Ok(sql.first(count, (range(query), query.limit))?.unwrap_or(0)))
    }

    fn load_records(&mut self, keys: &[JobKey], max_bytes: usize) -> Result<Vec<Record>> {
        self.for_machine(|sql| {
            let mut select = sql.prepare("SELECT spec, trail FROM specs JOIN jobs USING (seq) WHERE seq = ?")?;
            let (mut records, mut bytes) = (Vec::with_capacity(keys.len()), 0);
            while let Some(key) = keys.get(records.len()).filter(|_| bytes < max_bytes) {
                bytes += records.push_mut(select.first::<Record>(key)?.unwrap_or_default()).size();
            }
            Ok(records)
        })
    }

    fn write_jobs(&mut self, saved: Vec<JobWrite>, deleted: Vec<JobKey>) -> Result<()> {
        self.for_machine(|sql| sql.save_jobs(&saved).and_then(|()| sql.delete_jobs(&deleted)))
    }

    fn new_keys(&mut self, table: Keyed, count: usize) -> Result<Vec<i64>> {
        let highest = match table {
            Keyed::Queues => "SELECT max(key) FROM queues",
            Keyed::Jobs => "SELECT max(seq) FROM specs",
            Keyed::Tasks => "SELECT max(key) FROM tasks",
            Keyed::Holders => "SELECT max(key) FROM holders",
            Keyed::Steps => "SELECT max(number) FROM steps",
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
            Expiring::Replies => sql.run(&delete("requests", "expires, id", "expires <= ?"), (now, limit)),
            Expiring::Tombstones => sql.run(&delete("marks", "queue, id", "expires <= ?"), (now, limit)),
            Expiring::Watches => sql.run(&delete("watches", "id", "expires <= ?"), (now, limit)),
            Expiring::UniqueKeys(queue) => sql.run(
                &delete("uniques", "queue, key", "queue = ? AND seq IS NULL AND expires <= ?"),
                (queue, now, limit),
            ),
        })
    }

    fn queue_name(&mut self, queue: QueueKey) -> Result<Option<Queue>> {
        self.for_machine(|sql| sql.first("SELECT name FROM queues WHERE key = ?", queue))
    }

    fn unique_keys_of(&mut self, queue: QueueKey, jobs: &[JobKey]) -> Result<Vec<(UniqueKey, UniqueKeyRow)>> {
        if !self.for_machine(|sql| sql.exists("SELECT 1 FROM uniques WHERE queue = ?", queue))? {
            return Ok(Vec::new());
        }
        let select = "SELECT key, id, seq, expires FROM uniques INDEXED BY uniques_by_job WHERE queue = ? AND seq = ?";
        let keys: Vec<_> = jobs.iter().map(|job| (queue, job)).collect();
        Ok(self.look_up(select, &keys)?.into_iter().flatten().collect())
    }

    fn state_versions(&mut self, keys: &[StateRowKey]) -> Result<Vec<Version>> {
        let versions = self.look_up("SELECT version FROM state WHERE plugin = ? AND key = ?", keys)?;
        Ok(versions.into_iter().map(Option::unwrap_or_default).collect())
    }

    fn outbox_addresses(&mut self) -> Result<Vec<String>> {
        self.for_machine(|sql| {
            // `SELECT DISTINCT` would step through every message's entry in the index.
            let mut select_next =
                sql.prepare("SELECT address FROM outbox WHERE address > ? ORDER BY address LIMIT 1")?;
            let mut next: Option<String> =
                sql.first("SELECT address FROM outbox ORDER BY address LIMIT 1", NoParameters)?;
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
            sql.all("SELECT blob, count(*), max(at) FROM chunks GROUP BY blob ORDER BY blob", NoParameters)
        })
    }

    fn delete_chunks(&mut self, blob: &BlobId, limit: usize) -> Result<usize> {
        let delete = "DELETE FROM chunks WHERE rowid IN (SELECT rowid FROM chunks WHERE blob = ? LIMIT ?)";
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
        let plan = plan_of(select_jobs!(in_range!(), " ORDER BY rank DESC, place DESC LIMIT ?"));
        assert!(plan.contains("(rank,place)>(?,?) AND (rank,place)<(?,?)") && !plan.contains("TEMP"), "{plan}");
    }

    #[test]
    fn many_ids_are_each_searched_in_the_index() {
        let plan = plan_of(&FIND_MANY_JOBS);
        assert!(plan.contains("SEARCH specs") && plan.contains("SEARCH jobs"), "{plan}");
    }
}
