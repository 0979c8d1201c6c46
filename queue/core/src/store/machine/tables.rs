//! How the machine reads and writes rows. An adapter implements these traits, and holds no rule about jobs.
//!
//! Reads see the transaction's own earlier writes. In a transaction that writes, no other may change what this one has
//! read until it ends. A database with many writers gets that from the transaction's [`Lock`](super::Lock).

use std::ops::{Bound, RangeBounds};

use super::job_row::{JobKey, JobQuery, JobRow, JobWrite, QueueKey, Record};
use super::rows::*;
use super::tenant_rows::{HeldTenant, RingPage, TenantRow, WakeTime};
use crate::Result;
use crate::cluster::{BlobId, MemberId, Report};
use crate::job::{Group, JobId, PartitionName, Queue};
use crate::store::request::{Blob, ShardAddress, TenantKey, UniqueSlot, Version, Versioned, WaitLink};
use crate::time::Timestamp;

/// A map from keys to rows, in the order of the keys. Text is ordered by its bytes.
pub trait Table<R: Row> {
    /// The row of each key, in the same order.
    fn load(&mut self, keys: &[R::Key]) -> Result<Vec<Option<R>>>;

    fn scan(&mut self, scan: &Scan<R::Key>) -> Result<Vec<(R::Key, R)>>;

    /// Stores each row under its key. `None` deletes. No key comes twice.
    fn write(&mut self, changes: Vec<(R::Key, Option<R>)>) -> Result<()>;
}

/// The jobs themselves, and the few look-ups that go by something other than a table's key.
pub trait Queries {
    /// The job with each id, in whichever queue it is.
    fn find_jobs(&mut self, ids: &[JobId]) -> Result<Vec<Option<JobRow>>>;

    fn load_jobs(&mut self, keys: &[JobKey]) -> Result<Vec<Option<JobRow>>>;

    /// The jobs that each query selects.
    fn select_jobs(&mut self, queries: &[JobQuery]) -> Result<Vec<Vec<JobRow>>>;

    /// The same, for up to a thousand queries of one queue that each read a different tenant's line from its start.
    fn select_from_lines(&mut self, queries: &[JobQuery]) -> Result<Vec<Vec<JobRow>>> {
        self.select_jobs(queries)
    }

    /// The records of the first of these jobs, up to and with the one that brings their size to `max_bytes`.
    fn load_records(&mut self, keys: &[JobKey], max_bytes: usize) -> Result<Vec<Record>>;

    /// Deleting a job deletes its record and its steps too.
    fn write_jobs(&mut self, saved: Vec<JobWrite>, deleted: Vec<JobKey>) -> Result<()>;

    /// Rising numbers that no row of the table has, and that this transaction has not been given before.
    fn new_keys(&mut self, table: Keyed, count: usize) -> Result<Vec<i64>>;

    /// Deletes up to `limit` rows that expire no later than `now`. Gives how many it deleted.
    fn delete_expired(&mut self, table: Expiring, now: Timestamp, limit: usize) -> Result<usize>;

    fn queue_name(&mut self, queue: QueueKey) -> Result<Option<Queue>>;

    /// The version of each key, without its value, which may be large. An absent key has the default version.
    fn state_versions(&mut self, keys: &[StateRowKey]) -> Result<Vec<Version>>;

    /// Each address for which the outbox has a message, in order. It does not read the messages, which may be large.
    fn outbox_addresses(&mut self) -> Result<Vec<String>>;

    /// Sums up the chunks of each blob, in the order of the blobs' ids.
    fn blobs(&mut self) -> Result<Vec<Blob>>;

    /// Deletes up to `limit` chunks of a blob. Gives how many it deleted.
    fn delete_chunks(&mut self, blob: &BlobId, limit: usize) -> Result<usize>;

    /// How many times the transaction has waited for a server so far.
    fn round_trips(&self) -> usize {
        0
    }
}

/// The tables whose rows are named by a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keyed {
    Queues,
    Jobs,
    Tasks,
    Holders,
    Steps,
}

/// The tables whose rows expire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiring {
    Replies,
    Tombstones,
    Watches,
    RetiredIds,
    /// Those whose jobs have ended.
    UniqueKeys,
    /// Those that have no jobs.
    Tenants,
}

pub trait Row: Clone {
    type Key: Clone + Ord;

    /// Picks this row's table.
    fn table<'a>(tables: &'a mut (dyn Tables + '_)) -> &'a mut dyn Table<Self>;

    /// The bytes that count toward a scan's `max_bytes`.
    fn size(&self) -> usize {
        0
    }
}

/// Lists every table as its row, its key and, for a row that may be large, its field of bytes.
macro_rules! tables {
    ($($row:ty: $key:ty $(, sized by $field:ident)?;)*) => {
        /// All that a transaction can read and write.
        pub trait Tables: Queries $(+ Table<$row>)* {}

        impl<T: Queries $(+ Table<$row>)*> Tables for T {}

        $(impl Row for $row {
            type Key = $key;

            fn table<'a>(tables: &'a mut (dyn Tables + '_)) -> &'a mut dyn Table<Self> {
                tables
            }

            $(fn size(&self) -> usize {
                self.$field.len()
            })?
        })*
    };
}

tables! {
    QueueRow: Queue;
    GroupLink: JobKey;
    GroupTails: (QueueKey, Group);
    // By the task's name.
    TaskRow: String;
    UniqueKeyRow: (Queue, UniqueSlot);
    TenantRow: (Queue, TenantKey);
    // By the page's number.
    RingPage: (QueueKey, i64);
    HeldTenant: (QueueKey, WakeTime, TenantKey);
    // By the job's expiry and its id.
    ExpiryRow: (Timestamp, String);
    RetiredId: JobId;
    // By when the request expires, and its id.
    ReplyRow: (Timestamp, JobId);
    Tombstone: (Queue, JobId);
    Watch: JobId;
    // By the step's name.
    StepRow: (JobKey, String), sized by value;
    Versioned: StateRowKey, sized by value;
    Reservation: StateRowKey;
    // By the follow-up that is waited for.
    WaitLink: JobKey;
    WaitRow: JobId;
    // By the text of the message's address, and its number.
    OutboxRow: (String, i64), sized by message;
    // By the messages' origin and address.
    DeliveryRow: (String, ShardAddress);
    // By the schedule's name.
    ScheduleRow: String, sized by document;
    // By the schedule's next run, and its name.
    DueSchedule: (Timestamp, String);
    RateRow: PartitionName;
    // By the names of the pool's queue and partition.
    HolderRow: (MemberId, String, String);
    MemberRow: MemberId;
    Report: MemberId;
    // By the chunk's number.
    ChunkRow: (BlobId, u32), sized by bytes;
    // By the batch's number.
    EventsRow: i64, sized by events;
    // Each of these has one row, from the shard's creation on.
    ClusterRow: ();
    LeaderFence: ();
    ListenerRow: ();
    OutboxCounter: ();
}

/// Selects rows of a table by a range of their keys.
#[derive(Clone, Debug)]
pub struct Scan<K> {
    pub from: Bound<K>,
    pub to: Bound<K>,
    pub descending: bool,
    pub max_rows: usize,
    /// The scan ends with the row that brings the total size to this.
    pub max_bytes: usize,
}

impl<K: Clone> Scan<K> {
    /// Every row in `range`, in ascending order.
    pub fn of(range: impl RangeBounds<K>) -> Self {
        let (from, to) = (range.start_bound().cloned(), range.end_bound().cloned());
        Self { from, to, descending: false, max_rows: usize::MAX, max_bytes: usize::MAX }
    }
}
