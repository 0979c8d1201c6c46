//! The machine's tables as ordered maps.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound::{Excluded, Included};

use crate::Result;
use crate::cluster::Report;
use crate::job::JobId;
use crate::store::machine::{self, *};
use crate::store::request::{Notification, Versioned, WaitLink};
use crate::time::Timestamp;

/// All that one shard holds.
pub struct MemoryTables {
    pub(super) rows: Rows,
    pub(super) jobs: HashMap<JobKey, (JobRow, Record)>,
    pub(super) job_keys: HashMap<JobId, JobKey>,
    pub(super) positions: BTreeMap<(QueueKey, Substate, SortKey), JobKey>,
    pub(super) last_key: i64,
    /// How often the machine has called for rows, and how often it has handed some back.
    pub(super) reads: u64,
    pub(super) writes: u64,
}

impl Default for MemoryTables {
    fn default() -> Self {
        let mut rows = Rows::default();
        rows.cluster.insert((), ClusterRow::default());
        rows.fence.insert((), LeaderFence::default());
        rows.listener.insert((), ListenerRow::default());
        rows.outbox_counter.insert((), OutboxCounter { origin: JobId::generate().to_string(), last_number: 0 });
        let (jobs, job_keys, positions) = Default::default();
        Self { rows, jobs, job_keys, positions, last_key: 0, reads: 0, writes: 0 }
    }
}

impl MemoryTables {
    /// Runs one request at the time `now`. Gives its reply and its notifications.
    ///
    /// # Panics
    ///
    /// If the request fails after it has written. These tables cannot roll back, and need not: the machine refuses a
    /// request before its first write, and nothing else can fail here.
    pub fn apply<T>(
        &mut self,
        now: Timestamp,
        request: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<(T, Vec<Notification>)> {
        let writes = self.writes;
        machine::apply(self, now, request)
            .inspect_err(|error| assert_eq!(self.writes, writes, "a request failed after it had written: {error}"))
    }

    /// How often the machine has called these tables. For a database server, each call may be a round trip.
    pub fn calls(&self) -> u64 {
        self.reads + self.writes
    }
}

/// A row whose table is one map of [`Rows`].
pub trait InMemory: Row {
    fn map(rows: &mut Rows) -> &mut BTreeMap<Self::Key, Self>;
}

macro_rules! rows {
    ($($field:ident: $row:ty,)*) => {
        #[derive(Default)]
        pub struct Rows {
            $(pub(super) $field: BTreeMap<<$row as Row>::Key, $row>,)*
        }

        impl MemoryTables {
            /// The name of each table's row, and how many rows it has.
            pub fn row_counts(&self) -> Vec<(&'static str, usize)> {
                vec![("JobRow", self.jobs.len()), $((stringify!($row), self.rows.$field.len())),*]
            }
        }

        $(impl InMemory for $row {
            fn map(rows: &mut Rows) -> &mut BTreeMap<Self::Key, Self> {
                &mut rows.$field
            }
        })*
    };
}

rows! {
    queues: QueueRow,
    links: GroupLink,
    tails: GroupTails,
    tasks: TaskRow,
    unique_keys: UniqueKeyRow,
    tenants: TenantRow,
    rings: RingPage,
    held_tenants: HeldTenant,
    expiries: ExpiryRow,
    retired_ids: RetiredId,
    reservations: Reservation,
    replies: ReplyRow,
    tombstones: Tombstone,
    watches: Watch,
    steps: StepRow,
    state: Versioned,
    wait_links: WaitLink,
    waits: WaitRow,
    outbox: OutboxRow,
    deliveries: DeliveryRow,
    schedules: ScheduleRow,
    due_schedules: DueSchedule,
    rates: RateRow,
    holders: HolderRow,
    members: MemberRow,
    reports: Report,
    chunks: ChunkRow,
    events: EventsRow,
    cluster: ClusterRow,
    fence: LeaderFence,
    listener: ListenerRow,
    outbox_counter: OutboxCounter,
}

impl<R: InMemory> Table<R> for MemoryTables {
    fn load(&mut self, keys: &[R::Key]) -> Result<Vec<Option<R>>> {
        self.reads += 1;
        let map = R::map(&mut self.rows);
        Ok(keys.iter().map(|key| map.get(key).cloned()).collect())
    }

    fn scan(&mut self, scan: &Scan<R::Key>) -> Result<Vec<(R::Key, R)>> {
        self.reads += 1;
        if let (Included(from) | Excluded(from), Included(to) | Excluded(to)) = (&scan.from, &scan.to)
            && from > to
        {
            // A map would panic at such a range.
            return Ok(Vec::new());
        }
        let mut range = R::map(&mut self.rows).range((scan.from.as_ref(), scan.to.as_ref()));
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while rows.len() < scan.max_rows
            && bytes < scan.max_bytes
            && let Some((key, row)) = if scan.descending { range.next_back() } else { range.next() }
        {
            bytes += row.size();
            rows.push((key.clone(), row.clone()));
        }
        Ok(rows)
    }

    fn write(&mut self, changes: Vec<(R::Key, Option<R>)>) -> Result<()> {
        self.writes += 1;
        let map = R::map(&mut self.rows);
        for (key, row) in changes {
            match row {
                Some(row) => map.insert(key, row),
                None => map.remove(&key),
            };
        }
        Ok(())
    }
}
