//! The machine's look-ups that go by something other than a table's key.

use super::session::Session;
use super::statement::Statement;
use super::tables::Stored;
use crate::Result;
use crate::cluster::BlobId;
use crate::job::{JobId, Queue};
use crate::store::machine::{
    Expiring, JobKey, JobQuery, JobRow, JobWrite, Keyed, Queries, QueueKey, Record, StateRowKey,
};
use crate::store::request::{Blob, Version, Versioned};
use crate::time::Timestamp;

impl Queries for Session {
    fn find_jobs(&mut self, ids: &[JobId]) -> Result<Vec<Option<JobRow>>> {
        self.jobs_by_id(ids)
    }

    fn load_jobs(&mut self, keys: &[JobKey]) -> Result<Vec<Option<JobRow>>> {
        Ok(self.entries(keys)?.map(|entry| Some(entry?.row.clone())).collect())
    }

    fn select_jobs(&mut self, queries: &[JobQuery]) -> Result<Vec<Vec<JobRow>>> {
        self.jobs_by_position(queries)
    }

    fn select_from_lines(&mut self, queries: &[JobQuery]) -> Result<Vec<Vec<JobRow>>> {
        self.jobs_in_lines(queries)
    }

    fn load_records(&mut self, keys: &[JobKey], max_bytes: usize) -> Result<Vec<Record>> {
        self.records_by_key(keys, max_bytes)
    }

    fn write_jobs(&mut self, saved: Vec<JobWrite>, deleted: Vec<JobKey>) -> Result<()> {
        self.change_jobs(saved, deleted)
    }

    fn new_keys(&mut self, table: Keyed, count: usize) -> Result<Vec<i64>> {
        if table == Keyed::Jobs {
            return self.new_job_keys(count);
        }
        self.query(Statement::new("SELECT nextval('thallo.key') FROM generate_series(1, $1)").with(count))?.all()
    }

    fn delete_expired(&mut self, table: Expiring, now: Timestamp, limit: usize) -> Result<usize> {
        let Some(start) = self.hints.sweeps.start(table, now) else { return Ok(0) };
        let (name, condition) = match table {
            Expiring::Replies => ("reply", ""),
            Expiring::Tombstones => ("tombstone", ""),
            Expiring::Watches => ("watch", ""),
            Expiring::RetiredIds => ("retired_id", ""),
            Expiring::Tenants => ("tenant", ""),
            Expiring::UniqueKeys => ("unique_key", "is_live = 0 AND"),
        };
        // These may be other queues' rows. One that another request has locked is left to a later sweep.
        let sql = format!(
            "WITH deleted AS (DELETE FROM thallo.{name} WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM thallo.{name} WHERE {condition} expires BETWEEN $1 AND $2
                ORDER BY expires LIMIT $3 FOR UPDATE SKIP LOCKED
            )) RETURNING expires) SELECT count(*), max(expires) FROM deleted"
        );
        let statement = Statement::new(sql).with((start, now, limit));
        let (count, last): (usize, Option<Timestamp>) = self.query(statement)?.one()?;
        self.hints.sweeps.advance(table, last.filter(|_| count == limit).unwrap_or(now));
        Ok(count)
    }

    fn queue_name(&mut self, queue: QueueKey) -> Result<Option<Queue>> {
        self.save_locked_queue();
        let sql = "SELECT name FROM thallo.queue WHERE key = $1 ORDER BY revision LIMIT 1";
        Ok(self.query(Statement::new(sql).with(queue))?.all()?.pop())
    }

    fn state_versions(&mut self, keys: &[StateRowKey]) -> Result<Vec<Version>> {
        self.lock_shared_rows();
        let sql = "SELECT n, version FROM {given}, LATERAL (
            SELECT version FROM thallo.plugin_state WHERE plugin = given.plugin AND key = given.key LIMIT 1) AS found";
        let versions = self.query(Statement::new(sql).given(&[Versioned::LAYOUT.key], keys))?.by_number(keys.len())?;
        Ok(versions.into_iter().map(Option::unwrap_or_default).collect())
    }

    fn outbox_addresses(&mut self) -> Result<Vec<String>> {
        // `SELECT DISTINCT` would step through every message's entry in the index.
        let sql = "WITH RECURSIVE found AS (
            (SELECT address FROM thallo.outbox_message ORDER BY address LIMIT 1) UNION ALL
            SELECT following.address FROM found, LATERAL (
                SELECT address FROM thallo.outbox_message WHERE address > found.address ORDER BY address LIMIT 1
            ) AS following
        ) SELECT address FROM found";
        self.query(Statement::new(sql))?.all()
    }

    fn blobs(&mut self) -> Result<Vec<Blob>> {
        let sql = "SELECT blob, count(*), max(written_at) FROM thallo.chunk GROUP BY blob ORDER BY blob";
        self.query(Statement::new(sql))?.all()
    }

    fn delete_chunks(&mut self, blob: &BlobId, limit: usize) -> Result<usize> {
        let sql = "WITH deleted AS (DELETE FROM thallo.chunk WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM thallo.chunk WHERE blob = $1 LIMIT $2)) RETURNING 1) SELECT count(*) FROM deleted";
        self.query(Statement::new(sql).with((blob, limit)))?.one()
    }

    fn round_trips(&self) -> usize {
        self.round_trips
    }
}
