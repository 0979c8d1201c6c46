//! Queues' rows. Each is stored with its [`LiveRanges`], and with keys for its next jobs.

use super::layout::Layout;
use super::live_ranges::LiveRanges;
use super::runs::StoredRun;
use super::session::{LockedQueue, Session};
use super::statement::{Columns, Statement};
use crate::job::Queue;
use crate::store::machine::{Lock, QueueRow, Scan, Table};
use crate::{Error, Result};

const LAYOUT: Layout = Layout {
    table: "queue",
    key: Columns("name text"),
    values: Columns(
        "key int8, last_order int8, parked_version int8, counts bytea, turns bytea, live_ranges bytea, next_job int8",
    ),
    has_revisions: true,
};

/// A queue takes keys for its jobs in blocks of this many, so that they are consecutive whatever other queues do.
const KEYS_IN_BLOCK: i64 = 1 << 16;

type StoredQueue = (QueueRow, LiveRanges, i64);

/// A transaction that locks a queue sends this right after the lock.
pub(super) fn load_statement(queue: &Queue) -> Statement {
    LAYOUT.load([queue])
}

impl Session {
    pub fn load_locked_queue(&mut self) -> Result<()> {
        let Some(Lock::Queue(queue)) = &self.lock else { return Ok(()) };
        let rows = self.query(load_statement(queue))?;
        if let Some((row, ranges, next_job)) = rows.by_number::<StoredQueue>(1)?.pop().flatten() {
            self.live_ranges.insert(row.key, ranges);
            self.locked_queue = LockedQueue { row: Some(row), next_job, has_changed: false };
        }
        Ok(())
    }

    pub fn save_locked_queue(&mut self) {
        let LockedQueue { row, next_job, has_changed: true } = self.locked_queue else { return };
        let Some(Lock::Queue(name)) = &self.lock else { return };
        let statement = match row {
            Some(row) => {
                let ranges = self.live_ranges.entry(row.key).or_default();
                ranges.clear_empty_substates(&row.counts);
                LAYOUT.save([(name, row, &*ranges, next_job)])
            }
            None => LAYOUT.delete([name]),
        };
        self.locked_queue.has_changed = false;
        self.run(statement);
    }

    /// Adds runs that are about to be stored to the locked queue's live ranges. Outside those they would never be found.
    pub fn cover_runs(&mut self, runs: &[StoredRun]) -> Result<()> {
        let queue = self.locked_queue.row.map(|row| row.key).filter(|key| runs.iter().all(|run| run.queue == *key));
        let ranges = self.live_ranges.entry(queue.ok_or_else(without_lock)?).or_default();
        let before = ranges.clone();
        ranges.add(runs.iter().map(|run| (run.substate, run.first_position(), run.last_position)));
        self.locked_queue.has_changed |= *ranges != before;
        Ok(())
    }

    pub fn new_job_keys(&mut self, count: usize) -> Result<Vec<i64>> {
        let mut keys = Vec::with_capacity(count);
        while keys.len() < count {
            let mut first = self.locked_queue.next_job;
            if first % KEYS_IN_BLOCK == 0 {
                first = self.query(Statement::new("SELECT nextval('thallo.key')"))?.one::<i64>()? * KEYS_IN_BLOCK;
            }
            let block_end = (first / KEYS_IN_BLOCK + 1) * KEYS_IN_BLOCK;
            let taken = first..block_end.min(first + (count - keys.len()) as i64);
            (self.locked_queue.next_job, self.locked_queue.has_changed) = (taken.end, true);
            keys.extend(taken);
        }
        Ok(keys)
    }

    fn has_locked(&self, queue: &Queue) -> bool {
        matches!(&self.lock, Some(Lock::Queue(locked)) if locked == queue)
    }

    /// A transaction that writes sees other transactions' commits, so the ranges that it has read may be out of date.
    fn keep_ranges(&mut self, (row, ranges, _): StoredQueue) -> QueueRow {
        if self.lock.is_none() {
            self.live_ranges.insert(row.key, ranges);
        }
        row
    }
}

fn without_lock() -> Error {
    Error::Internal("a request has changed a queue without its lock".into())
}

impl Table<QueueRow> for Session {
    fn load(&mut self, names: &[Queue]) -> Result<Vec<Option<QueueRow>>> {
        if names.iter().all(|name| self.has_locked(name)) {
            return Ok(vec![self.locked_queue.row; names.len()]);
        }
        self.save_locked_queue();
        let rows = self.query(LAYOUT.load(names))?.by_number(names.len())?;
        Ok(rows.into_iter().map(|row| row.map(|row| self.keep_ranges(row))).collect())
    }

    fn scan(&mut self, scan: &Scan<Queue>) -> Result<Vec<(Queue, QueueRow)>> {
        self.save_locked_queue();
        let rows = self.query(LAYOUT.scan(scan, false))?.all()?;
        Ok(rows.into_iter().map(|(name, row)| (name, self.keep_ranges(row))).collect())
    }

    fn write(&mut self, changes: Vec<(Queue, Option<QueueRow>)>) -> Result<()> {
        for (name, row) in changes {
            if !self.has_locked(&name) {
                return Err(without_lock());
            }
            (self.locked_queue.row, self.locked_queue.has_changed) = (row, true);
        }
        Ok(())
    }
}
