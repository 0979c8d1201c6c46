//! The machine's jobs and look-ups, in memory.

use std::collections::BTreeMap;

use super::MemoryTables;
use crate::Result;
use crate::cluster::BlobId;
use crate::job::{JobId, Queue};
use crate::store::machine::{
    Expiring, JobKey, JobQuery, JobRow, JobWrite, Keyed, Queries, QueueKey, Record, SortKey, StateRowKey, Substate,
};
use crate::store::request::{Blob, Version};
use crate::time::Timestamp;

impl Queries for MemoryTables {
    fn find_jobs(&mut self, ids: &[JobId]) -> Result<Vec<Option<JobRow>>> {
        self.reads += 1;
        Ok(ids.iter().map(|id| self.row(self.job_keys.get(id)?)).collect())
    }

    fn load_jobs(&mut self, keys: &[JobKey]) -> Result<Vec<Option<JobRow>>> {
        self.reads += 1;
        Ok(keys.iter().map(|key| self.row(key)).collect())
    }

    fn select_jobs(&mut self, queries: &[JobQuery]) -> Result<Vec<Vec<JobRow>>> {
        self.reads += 1;
        Ok(queries.iter().map(|query| self.selected(query).filter_map(|key| self.row(key)).collect()).collect())
    }

    fn load_records(&mut self, keys: &[JobKey], max_bytes: usize) -> Result<Vec<Record>> {
        self.reads += 1;
        let (mut records, mut bytes) = (Vec::new(), 0);
        for key in keys {
            if bytes >= max_bytes {
                break;
            }
            let record = self.jobs.get(key).map(|(_, record)| record.clone()).unwrap_or_default();
            bytes += record.size();
            records.push(record);
        }
        Ok(records)
    }

    fn write_jobs(&mut self, saved: Vec<JobWrite>, deleted: Vec<JobKey>) -> Result<()> {
        self.writes += 1;
        for JobWrite { row, spec, history, .. } in saved {
            let stored = self.take_job(row.key).unwrap_or_default();
            let record = Record { spec: spec.unwrap_or(stored.spec), history: history.or(stored.history) };
            self.job_keys.insert(row.id.clone(), row.key);
            self.positions.insert(position(&row), row.key);
            self.jobs.insert(row.key, (row, record));
        }
        for key in deleted {
            self.take_job(key);
            self.rows.steps.retain(|(job, _), _| *job != key);
        }
        Ok(())
    }

    fn new_keys(&mut self, _: Keyed, count: usize) -> Result<Vec<i64>> {
        self.reads += 1;
        self.last_key += count as i64;
        Ok((self.last_key + 1 - count as i64..=self.last_key).collect())
    }

    fn delete_expired(&mut self, table: Expiring, now: Timestamp, limit: usize) -> Result<usize> {
        self.writes += 1;
        let rows = &mut self.rows;
        Ok(match table {
            Expiring::Replies => delete(&mut rows.replies, limit, |(expires, _), _| *expires <= now),
            Expiring::Tombstones => delete(&mut rows.tombstones, limit, |_, row| row.expires <= now),
            Expiring::Watches => delete(&mut rows.watches, limit, |_, row| row.expires <= now),
            Expiring::RetiredIds => delete(&mut rows.retired_ids, limit, |_, row| row.expires <= now),
            Expiring::Tenants => delete(&mut rows.tenants, limit, |_, row| row.expires().is_some_and(|at| at <= now)),
            Expiring::UniqueKeys => delete(&mut rows.unique_keys, limit, |_, row| !row.is_live && row.expires <= now),
        })
    }

    fn queue_name(&mut self, queue: QueueKey) -> Result<Option<Queue>> {
        self.reads += 1;
        Ok(self.rows.queues.iter().find(|(_, row)| row.key == queue).map(|(name, _)| name.clone()))
    }

    fn state_versions(&mut self, keys: &[StateRowKey]) -> Result<Vec<Version>> {
        self.reads += 1;
        Ok(keys.iter().map(|key| self.rows.state.get(key).map(|row| row.version).unwrap_or_default()).collect())
    }

    fn outbox_addresses(&mut self) -> Result<Vec<String>> {
        self.reads += 1;
        let mut addresses: Vec<_> = self.rows.outbox.keys().map(|(address, _)| address.clone()).collect();
        addresses.dedup();
        Ok(addresses)
    }

    fn blobs(&mut self) -> Result<Vec<Blob>> {
        self.reads += 1;
        let mut blobs: Vec<Blob> = Vec::new();
        for ((id, _), chunk) in &self.rows.chunks {
            match blobs.last_mut().filter(|blob| blob.id == *id) {
                Some(blob) => (blob.chunks, blob.written_at) = (blob.chunks + 1, blob.written_at.max(chunk.written_at)),
                None => blobs.push(Blob { id: id.clone(), chunks: 1, written_at: chunk.written_at }),
            }
        }
        Ok(blobs)
    }

    fn delete_chunks(&mut self, blob: &BlobId, limit: usize) -> Result<usize> {
        self.writes += 1;
        Ok(delete(&mut self.rows.chunks, limit, |(id, _), _| id == blob))
    }
}

impl MemoryTables {
    fn row(&self, key: &JobKey) -> Option<JobRow> {
        self.jobs.get(key).map(|(row, _)| row.clone())
    }

    fn selected(&self, query: &JobQuery) -> impl Iterator<Item = &JobKey> {
        let JobQuery { queue, substate, first, last, descending, limit } = *query;
        let range = (first <= last).then(|| self.positions.range((queue, substate, first)..=(queue, substate, last)));
        let mut range = range.unwrap_or_default();
        std::iter::from_fn(move || if descending { range.next_back() } else { range.next() }).take(limit).map(|it| it.1)
    }

    /// Removes a job from the map and from both indexes.
    fn take_job(&mut self, key: JobKey) -> Option<Record> {
        let (row, record) = self.jobs.remove(&key)?;
        self.job_keys.remove(&row.id);
        self.positions.remove(&position(&row));
        Some(record)
    }
}

fn position(row: &JobRow) -> (QueueKey, Substate, SortKey) {
    (row.queue, row.position.substate, row.position.sort_key)
}

/// Deletes up to `limit` of the rows that match. Gives how many it deleted.
fn delete<K: Ord, R>(map: &mut BTreeMap<K, R>, limit: usize, matches: impl Fn(&K, &R) -> bool) -> usize {
    map.extract_if(.., |key, row| matches(key, row)).take(limit).count()
}
