//! Stores the batches of an export, and keeps count of them. `import_queue.rs` stores the jobs.
//!
//! An unfinished import has no table of its own. The count is a [`DeliveryRow`] whose origin is the file. The mark that
//! shuts out nodes and producers is in the [`ListenerRow`], since each enqueue and heartbeat reads that row anyway.

use std::collections::BTreeMap;

use super::{
    ChunkRow, ClusterRow, DeliveryRow, Keyed, ListenerRow, MemberRow, OutboxCounter, OutboxRow, QueueRow, RetiredId,
    Row, Scan, ScheduleRow, StepRow, TenantRow, Tombstone, Transaction, UniqueKeyRow, WaitRow,
};
use crate::Result;
use crate::job::Digest;
use crate::store::codec::decode_document;
use crate::store::request::{Amendment, ScheduleSwap, ShardAddress, StateSwap, UniqueSlot, Versioned};
use crate::store::transfer::batch::{self, Batch};
use crate::store::transfer::refusal;
use crate::time::Timestamp;

/// The value of [`ListenerRow::until`] while an import is unfinished.
const IMPORTING: Timestamp = Timestamp(-1);

impl Transaction<'_> {
    /// The row that says whether anybody follows events. It fails while an import is unfinished.
    pub(super) fn listener_unless_importing(&mut self) -> Result<ListenerRow> {
        let row: ListenerRow = self.singleton()?;
        if row.until == IMPORTING { Err(refusal::unfinished_import()) } else { Ok(row) }
    }

    /// Gives how many batches of the file the store has already.
    pub(in crate::store) fn begin_import(&mut self, file: Digest) -> Result<u64> {
        if self.singleton::<ListenerRow>()?.until == IMPORTING {
            return self.imported_batches(file)?.ok_or_else(refusal::other_import);
        }
        refusal::require_unused(&self.snapshot()?)?;
        self.require_no_rows::<QueueRow>("jobs")?;
        self.require_no_rows::<Versioned>("plugins' state")?;
        self.require_no_rows::<ChunkRow>("pushed plugins")?;
        self.require_no_rows::<OutboxRow>("follow-ups")?;
        self.require_no_rows::<WaitRow>("follow-ups")?;
        self.require_no_rows::<UniqueKeyRow>("the keys of earlier jobs")?;
        self.require_no_rows::<RetiredId>("the keys of earlier jobs")?;
        self.require_no_rows::<Tombstone>("the keys of earlier jobs")?;
        self.require_no_rows::<TenantRow>("tenants' limits or pauses")?;
        self.require_no_rows::<ScheduleRow>("schedules")?;
        // A node whose lease has expired may only be suspended, and must not claim jobs when it wakes.
        let members = self.scan::<MemberRow>(Scan::of(..))?;
        self.store_rows(members, |(id, row)| (id, MemberRow { expires: None, ..row }))?;
        self.write((), ListenerRow { until: IMPORTING })?;
        self.write(progress_key(file), DeliveryRow { number: 0 }).map(|()| 0)
    }

    /// Stores the batch that has `number` others before it.
    pub(in crate::store) fn import_batch(&mut self, file: Digest, number: u64, batch: Batch) -> Result<()> {
        self.require_imported(file, number)?;
        self.store_batch(batch)?;
        self.write(progress_key(file), DeliveryRow { number: number.cast_signed() + 1 })
    }

    pub(in crate::store) fn finish_import(&mut self, file: Digest, batches: u64) -> Result<()> {
        self.require_imported(file, batches)?;
        self.delete_all::<DeliveryRow>([progress_key(file)])?;
        self.write((), ListenerRow::default())
    }

    fn imported_batches(&mut self, file: Digest) -> Result<Option<u64>> {
        Ok(self.read::<DeliveryRow>(progress_key(file))?.map(|row| row.number.cast_unsigned()))
    }

    fn require_imported(&mut self, file: Digest, batches: u64) -> Result<()> {
        if self.imported_batches(file)? == Some(batches) { Ok(()) } else { Err(refusal::out_of_step()) }
    }

    fn require_no_rows<R: Row>(&mut self, contents: &str) -> Result<()> {
        let is_empty = self.scan::<R>(Scan { max_rows: 1, ..Scan::of(..) })?.is_empty();
        if is_empty { Ok(()) } else { Err(refusal::not_empty(contents)) }
    }

    fn store_batch(&mut self, batch: Batch) -> Result<()> {
        match batch {
            Batch::Cluster(document) => {
                let revision = self.singleton::<ClusterRow>()?.revision.cast_unsigned();
                self.swap_state(&StateSwap { revision, cluster: decode_document(&document)? }).map(drop)
            }
            Batch::Origin { name, last_message } => {
                self.write((), OutboxCounter { origin: name, last_number: last_message })
            }
            Batch::Messages(messages) => self.store_rows(messages, |batch::Message { to, number, record }| {
                ((to.text().into(), number), OutboxRow { message: record })
            }),
            Batch::Deliveries(deliveries) => self.store_rows(deliveries, |batch::Delivery { origin, to, number }| {
                ((origin, to), DeliveryRow { number })
            }),
            Batch::Waits(waits) => self.store_rows(waits, |wait| {
                let batch::Wait { key, then_queue, then_id, remaining, succeeded, dead, cancelled, duplicates } = wait;
                (key, WaitRow { then_queue, then_id, remaining, succeeded, dead, cancelled, duplicates })
            }),
            Batch::State(values) => self.store_rows(values, |batch::StateValue { plugin, key, version, value }| {
                ((plugin, key.into()), Versioned { version, value })
            }),
            Batch::Chunks(chunks) => self.store_rows(chunks, |batch::Chunk { blob, number, written_at, bytes }| {
                ((blob, number), ChunkRow { written_at, bytes })
            }),
            Batch::UniqueKeys(keys) => self.store_rows(keys, |batch::OutlastingKey { queue, id, key }| {
                let batch::UniqueKey { slot, task, expires } = key;
                ((queue, UniqueSlot(slot)), UniqueKeyRow { id, task, is_live: false, expires, successor: None })
            }),
            Batch::RetiredIds(ids) => {
                self.store_rows(ids, |batch::RetiredId { id, task, expires }| (id, RetiredId { task, expires }))
            }
            Batch::Tombstones(tombstones) => self
                .store_rows(tombstones, |batch::Tombstone { queue, name, expires }| {
                    ((queue, name), Tombstone { expires })
                }),
            Batch::Jobs(queue, jobs) => self.change_queue(&queue, |queue| queue.import_jobs(jobs)),
            Batch::GroupMembers(queue, members) => self.change_queue(&queue, |queue| queue.import_members(members)),
            Batch::Groups(queue, groups) => self.change_queue(&queue, |queue| queue.import_groups(groups)),
            Batch::Tenants(queue, tenants) => self.change_queue(&queue, |queue| queue.import_tenants(tenants)),
            Batch::Cancellations(queue, ids) => {
                self.amend(&queue, &Vec::from_iter(ids.into_iter().map(|id| (id, Amendment::Cancel)))).map(drop)
            }
            Batch::Steps(steps) => self.import_steps(steps),
            Batch::Schedules(schedules) => {
                let create =
                    |it: batch::Schedule| ScheduleSwap { name: it.name.clone(), read: None, new: Some(it.into()) };
                self.apply_swaps(&Vec::from_iter(schedules.into_iter().map(create))).map(drop)
            }
        }
    }

    /// Writes a row for each item. Of items with the same key, the last counts.
    fn store_rows<T, R: Row>(&mut self, items: Vec<T>, row: impl FnMut(T) -> (R::Key, R)) -> Result<()> {
        let rows: BTreeMap<_, _> = items.into_iter().map(row).collect();
        self.write_all(rows.into_iter().map(|(key, row)| (key, Some(row))).collect())
    }

    fn import_steps(&mut self, steps: Vec<batch::Step>) -> Result<()> {
        let jobs = self.tables.find_jobs(&Vec::from_iter(steps.iter().map(|step| step.job.clone())))?;
        let numbers = self.tables.new_keys(Keyed::Steps, steps.len())?;
        let steps = steps.into_iter().zip(jobs).zip(numbers).map(|((step, job), number)| {
            let job = job.ok_or_else(|| refusal::unknown_job(&step.job))?;
            Ok(((job.key, step.name), StepRow { number, value: step.value }))
        });
        self.store_rows(steps.collect::<Result<_>>()?, |step| step)
    }
}

fn progress_key(file: Digest) -> (String, ShardAddress) {
    (format!("import of {file}"), ShardAddress(None))
}
