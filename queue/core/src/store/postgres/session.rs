//! A transaction in progress, as the machine's thread sees it.
//!
//! Writes give no answer that the machine needs. So they wait, and travel with the next read or with the commit.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::blocking_link::BlockingLink;
use super::claims::Claims;
use super::live_ranges::LiveRanges;
use super::run_cache::RunCache;
use super::stalls::{allowance_statement, transfer_time};
use super::statement::{Rows, Statement};
use super::sweeps::Sweeps;
use crate::Result;
use crate::store::columns::{Bind, Binder, Read, Reader, struct_columns};
use crate::store::machine::{Lock, QueueKey, QueueRow};
use crate::store::request::Notification;
use crate::time::Timestamp;

pub(super) struct Session {
    link: Arc<BlockingLink>,
    waiting: Vec<Statement>,
    /// Statements that came with the lock, and their answers. Each is used once, in order, and none after a write.
    pub sent_ahead: VecDeque<(Statement, Rows)>,
    /// None if it only reads.
    pub lock: Option<Lock>,
    has_shared_lock: bool,
    pub round_trips: usize,
    /// The longest time for a message that the server has been told of.
    allowance: Duration,
    pub opening: Opening,
    /// To send if the transaction commits.
    pub notifications: Vec<Notification>,
    pub hints: Arc<Hints>,
    pub locked_queue: LockedQueue,
    /// Of each queue that has been read, and that no other transaction can change meanwhile.
    pub live_ranges: BTreeMap<QueueKey, LiveRanges>,
    pub runs: RunCache,
}

/// What `open_request` in `schema.sql` has read, once the transaction had its lock.
#[derive(Clone, Copy)]
pub(super) struct Opening {
    pub now: Timestamp,
    /// None if the row is gone.
    pub listened_until: Option<Timestamp>,
    /// Whether anybody waits for any job.
    pub has_watches: bool,
}

struct_columns!(Opening { now, listened_until, has_watches });

/// What a process remembers from one transaction to the next. It only saves time, and may be out of date.
#[derive(Default)]
pub(super) struct Hints {
    pub sweeps: Sweeps,
    pub claims: Claims,
}

/// The queue whose lock the transaction has. Its row is read at the start, and written at the end.
#[derive(Clone, Copy, Default)]
pub(super) struct LockedQueue {
    pub row: Option<QueueRow>,
    /// The key of its next job.
    pub next_job: i64,
    pub has_changed: bool,
}

impl Session {
    pub fn new(link: Arc<BlockingLink>, lock: Option<Lock>, opening: Opening, hints: Arc<Hints>) -> Self {
        Self {
            link,
            waiting: Vec::new(),
            sent_ahead: VecDeque::new(),
            lock,
            has_shared_lock: false,
            round_trips: 0,
            allowance: Duration::ZERO,
            opening,
            notifications: Vec::new(),
            hints,
            locked_queue: LockedQueue::default(),
            live_ranges: BTreeMap::new(),
            runs: RunCache::default(),
        }
    }

    /// Runs a statement before all later ones. If it fails, the next read or the commit does.
    pub fn run(&mut self, statement: Statement) {
        if self.answer_sent_ahead(&statement).is_none() {
            self.sent_ahead.clear();
            self.waiting.push(statement);
        }
    }

    pub fn query(&mut self, statement: Statement) -> Result<Rows> {
        match self.answer_sent_ahead(&statement) {
            Some(rows) => Ok(rows),
            None => Ok(self.query_all(vec![statement])?.pop().unwrap_or_default()),
        }
    }

    fn answer_sent_ahead(&mut self, statement: &Statement) -> Option<Rows> {
        let (_, rows) = self.sent_ahead.pop_front_if(|(sent, _)| sent == statement)?;
        Some(rows)
    }

    pub fn query_all(&mut self, statements: Vec<Statement>) -> Result<Vec<Rows>> {
        if statements.is_empty() {
            return Ok(Vec::new());
        }
        let (count, all) = (statements.len(), self.round_trip(statements));
        let writes = all.len() - count;
        Ok(self.link.wait(self.link.send(all))?.split_off(writes))
    }

    /// All that has to be sent next: the writes that wait, and then `reads`.
    pub fn round_trip(&mut self, reads: Vec<Statement>) -> Vec<Statement> {
        let mut all = std::mem::take(&mut self.waiting);
        all.extend(reads);
        self.round_trips += 1;
        let time = transfer_time(all.iter().map(|statement| statement.size() + statement.answer_size).sum());
        if time > self.allowance && self.lock.is_some() {
            self.allowance = time;
            all.insert(0, allowance_statement(time));
        }
        all
    }

    pub fn has_queue_lock(&self) -> bool {
        matches!(self.lock, Some(Lock::Queue(_)))
    }

    /// Call it before using a row of [`Lock::Shared`]. One lock for all of them cannot deadlock, and plain jobs use none.
    pub fn lock_shared_rows(&mut self) {
        if self.has_queue_lock() && !std::mem::replace(&mut self.has_shared_lock, true) {
            self.take_lock(&lock_name(&Lock::Shared));
        }
    }

    pub fn take_lock(&mut self, name: &String) {
        self.run(Statement::new("SELECT pg_advisory_xact_lock(thallo.lock_class(), hashtext($1))").with(name));
    }
}

/// Takes a lock in the mode that many transactions can have at once.
pub(super) fn share_lock_statement(name: &String) -> Statement {
    Statement::new("SELECT pg_advisory_xact_lock_shared(thallo.lock_class(), hashtext($1))").with(name)
}

/// What comes before a queue's name in the name of its lock.
pub(super) const QUEUE_LOCK_PREFIX: &str = "queue ";

pub(super) fn lock_name(lock: &Lock) -> String {
    match lock {
        Lock::Queue(queue) => format!("{QUEUE_LOCK_PREFIX}{queue}"),
        Lock::Shared => "shared".into(),
        Lock::Watches => "watches".into(),
        Lock::Schedules => "schedules".into(),
        Lock::Events => "events".into(),
        Lock::Cluster => "cluster".into(),
    }
}
