//! Migrates a file from format 1. No other code knows that format.
//!
//! The first step renames each old table to `v1_NAME`, and creates the new tables. Each further step moves some rows
//! from an old table to a new one, so the old tables are the record of what is left, and the file hardly grows. The
//! last step counts the jobs, and drops the old tables.

use std::collections::BTreeMap;
use std::path::Path;

use rusqlite::{Connection, TransactionBehavior};

use super::error::SqliteResult;
use super::format::{self, FORMAT, Format, MIGRATING};
use super::space::{self, Disk, Pages};
use super::sql::Sql;
use crate::cluster::{Member, MemberId, MemberStatus};
use crate::job::{GroupTags, JobId, Queue, Task};
use crate::store::codec::decode_record;
use crate::store::columns::NoParameters;
use crate::store::machine::{QueueKey, Substate, SubstateCounts, Turns};
use crate::store::request::{Amendment, LeaseEnd, MAX_REQUEST_BYTES, MigrationStep};
use crate::time::Timestamp;

const ROWS_AT_ONCE: usize = 5000;

const OLD_TABLES: [&str; 24] = [
    "queues",
    "counts",
    "specs",
    "jobs",
    "links",
    "tails",
    "tasks",
    "requests",
    "marks",
    "uniques",
    "state",
    "steps",
    "waits",
    "awaited",
    "outbox",
    "deliveries",
    "paces",
    "chunks",
    "watches",
    "members",
    "holders",
    "shard",
    "events",
    "signals",
];

/// How the rows of an old table get into a new one.
struct Move {
    from: &'static str,
    /// The columns that identify an old row.
    key: &'static str,
    /// An old row's size, if that may be large.
    size: &'static str,
    to: &'static str,
    /// A new row's values, in the order of its columns. The old row is called `old`.
    values: &'static str,
}

const fn rows(from: &'static str, key: &'static str, to: &'static str, values: &'static str) -> Move {
    Move { from, key, size: "0", to, values }
}

macro_rules! queue_name {
    () => {
        "(SELECT name FROM v1_queues WHERE key = old.queue)"
    };
}

/// These follow the jobs. Format 1 let every job join any group, and had only the unique keys that producers share.
const MOVES: [Move; 16] = [
    rows("links", "seq", "group_link", "*"),
    rows("tails", "queue, grp", "group_tails", "queue, grp, seq || char(9) || '@ *'"),
    rows("tasks", "key", "task", "*"),
    rows("marks", "queue, id", "tombstone", concat!(queue_name!(), ", id, expires")),
    rows(
        "uniques",
        "queue, key",
        "unique_key",
        concat!(
            queue_name!(),
            ", CAST(char(10) || key AS BLOB), id,
             coalesce((SELECT task FROM job WHERE id = old.id), 'thallo.unreadable'), seq NOT NULL, expires, NULL"
        ),
    ),
    Move { size: "length(value)", ..rows("state", "rowid", "plugin_state", "*") },
    Move { size: "length(value)", ..rows("steps", "number", "step", "*") },
    rows("waits", "key", "wait", "*"),
    rows("awaited", "seq", "wait_link", "*"),
    Move { size: "length(letter)", ..rows("outbox", "number", "outbox_message", "*") },
    rows("deliveries", "origin, address", "delivery", "*"),
    rows("paces", "pool", "rate", "*, 1"),
    Move { size: "length(bytes)", ..rows("chunks", "rowid", "chunk", "*") },
    rows("watches", "id", "watch", "*"),
    rows("holders", "key", "holder", concat!("key, member, ", queue_name!(), ", pool, sequence")),
    Move { size: "length(batch)", ..rows("events", "cursor", "event_batch", "*") },
];

/// Takes one step, in one transaction.
pub(super) fn step(
    connection: &mut Connection,
    path: &Path,
    now: Timestamp,
    abandoned: &[LeaseEnd],
) -> SqliteResult<MigrationStep> {
    if format::read(connection, path)? == Format::Current {
        return Ok(MigrationStep::NothingToDo);
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let mut sql = Sql::new(&transaction, path, now);
    let converted = match format::read(&transaction, path)? {
        Format::Current => return Ok(MigrationStep::NothingToDo),
        Format::Older => match live_members(&sql, abandoned)? {
            members if members.is_empty() => begin(&transaction).map(|()| 0)?,
            members => return Ok(MigrationStep::Blocked(members)),
        },
        Format::Migrating => match move_jobs(&sql)? {
            0 if !move_other_rows(&sql)? => finish(&transaction, &mut sql).map(|()| 0)?,
            jobs => jobs,
        },
    };
    transaction.commit()?;
    if format::read(connection, path)? == Format::Current
        && let Err(error) = space::make_shrinkable(connection, Disk::of(path, Pages::of(connection)?))
    {
        tracing::warn!("{} is migrated, but will shrink only once it is nearly empty: {error}", path.display());
    }
    Ok(MigrationStep::Converted(converted as u64))
}

fn live_members(sql: &Sql, abandoned: &[LeaseEnd]) -> SqliteResult<Vec<Member>> {
    let rows: Vec<(MemberId, Timestamp, MemberStatus)> =
        sql.all("SELECT id, expires, stance FROM members WHERE expires > ?", sql.now)?;
    let live = rows.into_iter().filter(|(id, expires, _)| !abandoned.contains(&(id.clone(), *expires)));
    Ok(live.map(|(id, expires, status)| Member { id, expires: Some(expires), status }).collect())
}

fn begin(connection: &Connection) -> SqliteResult<()> {
    OLD_TABLES
        .iter()
        .try_for_each(|table| connection.execute_batch(&format!("ALTER TABLE {table} RENAME TO v1_{table}")))?;
    connection.execute_batch(include_str!("schema.sql"))?;
    // Every lease is revoked, so new nodes at once recover the jobs that the old ones still held.
    connection.execute_batch(
        "INSERT INTO member SELECT id, NULL, stance, report FROM v1_members;
         DELETE FROM shard_state;
         INSERT INTO shard_state SELECT * FROM v1_shard;",
    )?;
    // An earlier release checks the format only as it opens the file. If it has the file open already, each of its
    // statements now meets one of these views, and fails with the name of the table that the view lacks.
    let missing = format!("this store now has format {FORMAT}: upgrade Thallo");
    OLD_TABLES.iter().try_for_each(|table| {
        connection.execute_batch(&format!(r#"CREATE VIEW {table} AS SELECT * FROM "{missing}""#))
    })?;
    Ok(connection.pragma_update(None, "user_version", MIGRATING)?)
}

/// Gives how many jobs it has moved.
fn move_jobs(sql: &Sql) -> SqliteResult<usize> {
    let (mut jobs, mut bytes) = (Vec::new(), 0);
    let mut select = sql.prepare(
        "SELECT seq, substr(spec, 1, 300), length(spec) + coalesce(length(trail), 0)
         FROM v1_jobs JOIN v1_specs USING (seq) ORDER BY seq",
    )?;
    select.visit(NoParameters, |(key, start, size): (i64, Option<Vec<u8>>, usize)| {
        // The task is the record's first field. A record that cannot be read is moved as it is.
        jobs.push((key, decode_record(&start.unwrap_or_default()).unwrap_or_else(|_| Task::unreadable())));
        bytes += size;
        Ok(jobs.len() < ROWS_AT_ONCE && bytes < MAX_REQUEST_BYTES)
    })?;
    // Format 1 did not record whether an id was chosen, so each counts as chosen. A dead job in its group has halted it.
    let mut insert = sql.prepare(
        "INSERT INTO job
         SELECT seq, id, queue, ?2, true, iif(line = 9 AND linked, 11, line), rank, place, at, priority, alone,
             CAST(?3 || char(10) || grp AS BLOB), linked,
             (SELECT CAST(char(10) || key AS BLOB) FROM v1_uniques INDEXED BY uniques_by_job
              WHERE queue = old.queue AND seq = old.seq),
             NULL, attempts, crashes, 0, false, max(length(spec), coalesce(length(trail), 0)), trail
         FROM v1_jobs AS old JOIN v1_specs USING (seq) WHERE seq = ?1",
    )?;
    for (key, task) in &jobs {
        insert.run((key, task, GroupTags::of_producer(task).0.to_string()))?;
    }
    if let Some((last, _)) = jobs.last() {
        sql.run("INSERT INTO spec SELECT seq, spec FROM v1_specs WHERE seq <= ?", last)?;
        sql.run("DELETE FROM v1_specs WHERE seq <= ?", last)?;
        sql.run("DELETE FROM v1_jobs WHERE seq <= ?", last)?;
    }
    Ok(jobs.len())
}

/// Says whether there was any row to move.
fn move_other_rows(sql: &Sql) -> SqliteResult<bool> {
    for Move { from, key, size, to, values } in MOVES {
        let first = format!("FROM v1_{from} AS old ORDER BY {key} LIMIT ?");
        let (mut count, mut bytes) = (0_usize, 0);
        sql.prepare(&format!("SELECT {size} {first}"))?.visit(ROWS_AT_ONCE, |size: usize| {
            (count, bytes) = (count + 1, bytes + size);
            Ok(bytes < MAX_REQUEST_BYTES)
        })?;
        if count > 0 {
            sql.run(&format!("INSERT INTO {to} SELECT {values} {first}"), count)?;
            sql.run(&format!("DELETE FROM v1_{from} WHERE ({key}) IN (SELECT {key} {first})"), count)?;
            return Ok(true);
        }
    }
    Ok(false)
}

fn finish(connection: &Connection, sql: &mut Sql) -> SqliteResult<()> {
    let cancelled = block_held_followers(sql)?;
    let mut counts = BTreeMap::<QueueKey, SubstateCounts>::new();
    let counted: Vec<(QueueKey, Substate, usize)> =
        sql.all("SELECT queue, substate, count(*) FROM job GROUP BY queue, substate", NoParameters)?;
    for (queue, substate, count) in counted {
        counts.entry(queue).or_default().0[substate as usize] = count as u64;
    }
    for (queue, counts) in counts {
        let insert = "INSERT INTO queue SELECT key, name, ticket, 1, ?, ? FROM v1_queues WHERE key = ?";
        sql.run(insert, (counts, Turns::default(), queue))?;
    }
    for (queue, id) in cancelled {
        sql.apply(|tx| tx.amend(&queue, &[(id, Amendment::Cancel)]))?;
    }
    for table in OLD_TABLES {
        connection.execute_batch(&format!("DROP TABLE v1_{table}"))?;
    }
    Ok(connection.pragma_update(None, "user_version", FORMAT)?)
}

/// In format 1 a node could also hold jobs behind the head of their group. This makes those wait for the head again.
/// Gives the ones that an operator has cancelled.
fn block_held_followers(sql: &Sql) -> SqliteResult<Vec<(Queue, JobId)>> {
    let followers = "queue IN (SELECT key FROM v1_queues) AND substate IN (6, 7)
                     AND (SELECT previous FROM group_link WHERE job = key) NOT NULL";
    let select =
        format!(concat!("SELECT ", queue_name!(), ", id FROM job AS old WHERE substate = 7 AND {}"), followers);
    let cancelled = sql.all(&select, NoParameters)?;
    sql.run(&format!("UPDATE job SET substate = 2, rank = 0, at = NULL WHERE {followers}"), NoParameters)?;
    Ok(cancelled)
}
