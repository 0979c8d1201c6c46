//! Writes all that a shard holds to an export, a page of rows at a time. `export_queue.rs` writes the jobs.
//!
//! Each row is taken apart with all its fields named, so the compiler points here when a row gets another.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, RangeBounds};

use super::{
    ChunkRow, DeliveryRow, JobKey, OutboxCounter, OutboxRow, RetiredId, Row, Scan, StepRow, TenantRow, Tombstone,
    Transaction, UniqueKeyRow, WaitRow,
};
use crate::Result;
use crate::job::JobId;
use crate::job::workflow_steps::END_PREFIX;
use crate::store::request::{
    MAX_REQUEST_BYTES, MAX_REQUEST_JOBS, ShardAddress, TenantKey, Versioned, split_into_requests,
};
use crate::store::transfer::Summary;
use crate::store::transfer::batch::{self, Batch};
use crate::store::transfer::file::{Output, Writer};

/// A step without its value.
struct StepHeader {
    job: JobKey,
    number: i64,
    name: String,
    size: usize,
}

impl Transaction<'_> {
    pub(in crate::store) fn export(&mut self, out: Output) -> Result<Summary> {
        let cluster = self.snapshot()?.cluster;
        let mut file = Writer::new(out, self.now)?;
        file.write(Batch::of_cluster(cluster))?;
        self.export_outbox_and_waits(&mut file)?;
        self.export_state_and_files(&mut file)?;
        self.export_remembered_keys(&mut file)?;
        self.export_queues(&mut file)?;
        self.export_tenants(&mut file)?;
        self.export_steps(&mut file)?;
        self.export_table(&mut file, Batch::Schedules, |name, row| {
            Ok(Some(super::schedules::stored((name, row))?.into()))
        })?;
        file.finish()
    }

    /// Calls `each` with the rows in `range`, a page at a time.
    pub(super) fn for_each_page<R: Row>(
        &mut self,
        range: impl RangeBounds<R::Key>,
        mut each: impl FnMut(&mut Self, Vec<(R::Key, R)>) -> Result<()>,
    ) -> Result<()> {
        let mut scan = Scan { max_rows: MAX_REQUEST_JOBS, max_bytes: MAX_REQUEST_BYTES, ..Scan::of(range) };
        loop {
            let rows = self.scan::<R>(scan.clone())?;
            let Some((last, _)) = rows.last() else { return Ok(()) };
            scan.from = Bound::Excluded(last.clone());
            each(self, rows)?;
        }
    }

    /// Writes a batch for each page of a table. `item` gives `None` for a row to leave out.
    fn export_table<R: Row, T>(
        &mut self,
        file: &mut Writer,
        batch: fn(Vec<T>) -> Batch,
        item: impl Fn(R::Key, R) -> Result<Option<T>>,
    ) -> Result<()> {
        self.for_each_page::<R>(.., |_, rows| {
            let items = rows.into_iter().filter_map(|(key, row)| item(key, row).transpose());
            file.write(batch(items.collect::<Result<_>>()?))
        })
    }

    fn export_outbox_and_waits(&mut self, file: &mut Writer) -> Result<()> {
        let OutboxCounter { origin, last_number } = self.singleton()?;
        file.write(Batch::Origin { name: origin, last_message: last_number })?;
        self.export_table(file, Batch::Messages, |(to, number), OutboxRow { message }| {
            Ok(Some(batch::Message { to: ShardAddress::parse(&to)?, number, record: message }))
        })?;
        self.export_table(file, Batch::Deliveries, |(origin, to), DeliveryRow { number }| {
            Ok(Some(batch::Delivery { origin, to, number }))
        })?;
        self.export_table(file, Batch::Waits, |key, row| {
            let WaitRow { then_queue, then_id, remaining, succeeded, dead, cancelled, duplicates } = row;
            Ok(Some(batch::Wait { key, then_queue, then_id, remaining, succeeded, dead, cancelled, duplicates }))
        })
    }

    fn export_state_and_files(&mut self, file: &mut Writer) -> Result<()> {
        self.export_table(file, Batch::State, |(plugin, key), Versioned { version, value }| {
            Ok(Some(batch::StateValue { plugin, key: key.into(), version, value }))
        })?;
        let last_writes: BTreeMap<_, _> = self.blobs()?.into_iter().map(|blob| (blob.id, blob.written_at)).collect();
        self.export_table(file, Batch::Chunks, |(blob, number), ChunkRow { written_at, bytes }| {
            let written_at = last_writes.get(&blob).copied().unwrap_or(written_at);
            Ok(Some(batch::Chunk { blob, number, written_at, bytes }))
        })
    }

    /// Writes what makes new jobs count as duplicates of those that have ended, unless it has expired.
    fn export_remembered_keys(&mut self, file: &mut Writer) -> Result<()> {
        let now = self.now;
        self.export_table(
            file,
            Batch::UniqueKeys,
            |(queue, slot), UniqueKeyRow { id, task, is_live, expires, successor: _ }| {
                // A live key is written with its job, and its successor names it too.
                let key = batch::UniqueKey { slot: slot.0, task, expires };
                Ok((!is_live && expires > now).then_some(batch::OutlastingKey { queue, id, key }))
            },
        )?;
        self.export_table(file, Batch::RetiredIds, |id, RetiredId { task, expires }| {
            Ok((expires > now).then_some(batch::RetiredId { id, task, expires }))
        })?;
        self.export_table(file, Batch::Tombstones, |(queue, name), Tombstone { expires }| {
            Ok((expires > now).then_some(batch::Tombstone { queue, name, expires }))
        })
    }

    /// The rest of a tenant's row follows from its jobs.
    fn export_tenants(&mut self, file: &mut Writer) -> Result<()> {
        let now = self.now;
        for queue in self.queues_with_tenants()? {
            let range = (queue.clone(), TenantKey::none())..=(queue.clone(), TenantKey::last());
            self.for_each_page(range, |_, rows| {
                let tenants = rows.into_iter().filter_map(|((_, key), row)| {
                    let TenantRow { controls, counts: _, place: _, line: _, line_start: _ } = row;
                    batch::Tenant::unless_lapsed(key, controls, now)
                });
                file.write(Batch::Tenants(queue.clone(), tenants.collect()))
            })?;
        }
        Ok(())
    }

    /// The table orders a job's steps by name, and the file by number. One job's steps may be too large to sort in
    /// memory, so only their names are sorted, and their values are then read again.
    fn export_steps(&mut self, file: &mut Writer) -> Result<()> {
        let mut unwritten = Vec::new();
        self.for_each_page(.., |tx, rows| {
            let without_value =
                |((job, name), StepRow { number, value })| StepHeader { job, number, name, size: value.len() };
            unwritten.extend(rows.into_iter().map(without_value));
            // The last job may have more steps on the next page.
            let last_job = unwritten.last().map(|step| step.job);
            let complete = unwritten.partition_point(|step| Some(step.job) != last_job);
            tx.export_named_steps(file, unwritten.drain(..complete).collect())
        })?;
        self.export_named_steps(file, unwritten)
    }

    fn export_named_steps(&mut self, file: &mut Writer, mut steps: Vec<StepHeader>) -> Result<()> {
        // The sort is stable, so children's ends stay in the order of their names.
        steps.sort_by_key(|step| (step.job, if step.name.starts_with(END_PREFIX) { i64::MAX } else { step.number }));
        for steps in split_into_requests(steps, |step| step.size) {
            let keys: Vec<_> = steps.into_iter().map(|step| (step.job, step.name)).collect();
            let (ids, rows) = (self.ids_by_key(keys.iter().map(|(job, _)| *job))?, self.read_all::<StepRow>(&keys)?);
            let steps = keys.into_iter().zip(rows).filter_map(|((job, name), row)| {
                Some(batch::Step { job: ids.get(&job)?.clone(), name, value: row?.value })
            });
            file.write(Batch::Steps(steps.collect()))?;
        }
        Ok(())
    }

    /// The ids of those of these jobs that exist.
    pub(super) fn ids_by_key(&mut self, keys: impl Iterator<Item = JobKey>) -> Result<BTreeMap<JobKey, JobId>> {
        let keys = Vec::from_iter(BTreeSet::from_iter(keys));
        let jobs = if keys.is_empty() { Vec::new() } else { self.tables.load_jobs(&keys)? };
        Ok(jobs.into_iter().flatten().map(|job| (job.key, job.id)).collect())
    }
}
