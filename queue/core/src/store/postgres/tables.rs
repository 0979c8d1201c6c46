//! Maps each of the machine's tables to `schema.sql`, with the locks that its rows need.

use super::layout::Layout;
use super::session::{QUEUE_LOCK_PREFIX, Session, share_lock_statement};
use super::statement::{Columns, Statement};
use crate::Result;
use crate::cluster::{MemberId, Report};
use crate::job::{JobId, Queue};
use crate::store::columns::{Bind, Read};
use crate::store::machine::*;
use crate::store::request::Versioned;

pub(super) trait Stored: Row<Key: Bind + Read> + Bind + Read {
    const LAYOUT: Layout;
    /// Whether its rows belong to [`Lock::Shared`].
    const IS_SHARED: bool = false;
    /// Whether its last column counts toward a scan's `max_bytes`.
    const IS_SIZED: bool = false;

    /// What every key has, if the transaction knows that without asking.
    fn known(_: &Session) -> Option<Option<Self>> {
        None
    }

    fn before_load(_: &mut Session, _keys: &[Self::Key]) {}

    fn before_write(_: &mut Session, _changes: &[(Self::Key, Option<Self>)]) {}
}

/// Lists each row with its table, its key, its other columns, and any items of [`Stored`] that differ from the default.
macro_rules! layouts {
    ($($row:ident in $table:literal $(with $revisions:ident)? by $key:literal has $values:literal $({ $($item:item)* })?;)*) => {$(
        impl Stored for $row {
            const LAYOUT: Layout = Layout {
                table: $table,
                key: Columns($key),
                values: Columns($values),
                has_revisions: !stringify!($($revisions)?).is_empty(),
            };

            $($($item)*)?
        }
    )*};
}

layouts! {
    GroupTails in "group_tails" by "queue int8, name bytea" has "tails text";
    UniqueKeyRow in "unique_key" by "queue text, slot bytea"
        has "id text, task text, is_live int8, expires int8, successor text";
    TenantRow in "tenant" with revisions by "queue text, name text" has "state bytea, expires int8";
    RingPage in "ring_page" with revisions by "queue int8, number int8" has "tenants bytea";
    HeldTenant in "held_tenant" by "queue int8, generation int8, wakes_at int8, name text" has "since int8";
    ExpiryRow in "expiry" by "at int8, id text" has "queue text";
    RetiredId in "retired_id" by "id text" has "task text, expires int8";
    ReplyRow in "reply" by "expires int8, request text" has "reply bytea";
    Tombstone in "tombstone" by "queue text, name text" has "expires int8";
    DeliveryRow in "delivery" with revisions by "origin text, address text" has "number int8";
    HolderRow in "holder" with revisions by "member text, queue text, pool text" has "key int8, sequence int8";
    Report in "report" by "member text" has "report bytea";
    ClusterRow in "cluster" by "one int8" has "revision int8, state bytea";
    ListenerRow in "listener" by "one int8" has "until int8" {
        fn known(session: &Session) -> Option<Option<Self>> {
            Some(session.opening.listened_until.map(|until| Self { until }))
        }

        fn before_write(session: &mut Session, changes: &[((), Option<Self>)]) {
            session.opening.listened_until = changes.last().and_then(|(_, row)| Some(row.as_ref()?.until));
        }
    };
    StepRow in "step" by "job int8, name text" has "number int8, value bytea" {
        const IS_SIZED: bool = true;
    };
    ScheduleRow in "schedule" by "name text" has "version int8, due int8, document bytea" {
        const IS_SIZED: bool = true;
    };
    DueSchedule in "due_schedule" by "due int8, name text" has "size int8";
    ChunkRow in "chunk" by "blob text, number int8" has "written_at int8, bytes bytea" {
        const IS_SIZED: bool = true;
    };
    EventsRow in "event_batch" by "number int8" has "events bytea" {
        const IS_SIZED: bool = true;
    };
    TaskRow in "task" by "name text" has "key int8" {
        const IS_SHARED: bool = true;
    };
    Versioned in "plugin_state" by "plugin text, key bytea" has "version int8, value bytea" {
        const IS_SHARED: bool = true;
        const IS_SIZED: bool = true;
    };
    Reservation in "reservation" by "plugin text, key bytea" has "job text, claimed_at int8, seniority int8" {
        const IS_SHARED: bool = true;
    };
    WaitRow in "wait" by "key text"
        has "then_queue text, then_id text, remaining int8, succeeded int8, dead int8, cancelled int8, duplicates int8" {
        const IS_SHARED: bool = true;
    };
    OutboxRow in "outbox_message" by "address text, number int8" has "message bytea" {
        const IS_SHARED: bool = true;
        const IS_SIZED: bool = true;
    };
    OutboxCounter in "outbox_counter" with revisions by "one int8" has "origin text, last_number int8" {
        const IS_SHARED: bool = true;
    };
    RateRow in "rate" with revisions by "pool text" has "spent_until int8, last_cost int8" {
        const IS_SHARED: bool = true;
    };
    LeaderFence in "leader_fence" by "one int8" has "term int8, member text" {
        const IS_SHARED: bool = true;
    };
    MemberRow in "member" with revisions by "id text" has "expires int8, status bytea" {
        /// A request that has found a lease live must commit before that lease is revoked. Otherwise it could claim jobs
        /// after the member's jobs were recovered, and nobody would ever look for them.
        fn before_load(session: &mut Session, members: &[MemberId]) {
            if session.has_queue_lock() {
                members.iter().for_each(|member| session.run(share_lock_statement(&lease_lock(member))));
            }
        }

        /// A renewal takes no lock, so it never waits for the member's own requests.
        fn before_write(session: &mut Session, changes: &[(MemberId, Option<Self>)]) {
            let ended = changes.iter().filter(|(_, row)| row.as_ref().is_none_or(|row| row.expires.is_none()));
            ended.for_each(|(member, _)| session.take_lock(&lease_lock(member)));
        }
    };
    Watch in "watch" by "id text" has "expires int8" {
        /// An expired watch counts as none.
        fn known(session: &Session) -> Option<Option<Self>> {
            (!session.opening.has_watches).then_some(None)
        }

        /// A request that is ending a job may have found no watch. Waiting for it lets the watcher see the end at once.
        fn before_write(session: &mut Session, changes: &[(JobId, Option<Self>)]) {
            session.opening.has_watches = true;
            let ids = changes.iter().map(|(id, _)| id);
            session.run(Statement::new(SHARE_LOCKS_OF_JOBS).with(QUEUE_LOCK_PREFIX.to_owned()).given(&[Self::LAYOUT.key], ids));
        }
    };
}

/// The statements with which an exchange checks its sender.
pub(super) fn first_statements_of_exchange(queue: &Queue, member: &MemberId) -> Vec<Statement> {
    let holders = HolderRow::LAYOUT.scan(&holders_scan(member, Some(queue)), false);
    vec![share_lock_statement(&lease_lock(member)), MemberRow::LAYOUT.load([member]), holders]
}

fn lease_lock(member: &MemberId) -> String {
    format!("lease {member}")
}

const SHARE_LOCKS_OF_JOBS: &str = "SELECT pg_advisory_xact_lock_shared(thallo.lock_class(), hashtext($1 || name))
    FROM (SELECT DISTINCT queue FROM {given}, LATERAL (SELECT queue FROM thallo.job_id WHERE id = given.id LIMIT 1) AS job)
        AS queues,
    LATERAL (SELECT name FROM thallo.queue WHERE key = queues.queue ORDER BY revision LIMIT 1) AS named";

impl Session {
    fn lock_rows_of<R: Stored>(&mut self) {
        if R::IS_SHARED {
            self.lock_shared_rows();
        }
    }
}

impl<R: Stored> Table<R> for Session {
    fn load(&mut self, keys: &[R::Key]) -> Result<Vec<Option<R>>> {
        if let Some(row) = R::known(self) {
            return Ok(vec![row; keys.len()]);
        }
        self.lock_rows_of::<R>();
        R::before_load(self, keys);
        self.query(R::LAYOUT.load(keys))?.by_number(keys.len())
    }

    fn scan(&mut self, scan: &Scan<R::Key>) -> Result<Vec<(R::Key, R)>> {
        self.lock_rows_of::<R>();
        self.query(R::LAYOUT.scan(scan, R::IS_SIZED))?.all()
    }

    fn write(&mut self, changes: Vec<(R::Key, Option<R>)>) -> Result<()> {
        self.lock_rows_of::<R>();
        R::before_write(self, &changes);
        R::LAYOUT.write(&changes).for_each(|statement| self.run(statement));
        Ok(())
    }
}
