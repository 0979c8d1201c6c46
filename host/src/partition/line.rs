//! One queue on one shard, as a pool sees it.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use thallo_queue::cluster::{Event, MemberId, Reach};
use thallo_queue::job::{JobId, Queue, Task};

use super::ledger::Ledger;

/// How often a queue is asked although no signal came.
const POLL: Duration = Duration::from_secs(1);

/// A partition with a store of its own also drains what was left for it on the main shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shard {
    Main,
    Own,
}

pub struct Line {
    pub shard: Shard,
    pub queue: Queue,
    /// False once an operator has taken the queue from the partition.
    pub served: bool,
    pub paused: bool,
    /// The lease under which the ledger's jobs are held.
    pub member: Option<MemberId>,
    pub ledger: Ledger,
    /// A request is on its way, and may claim this many jobs.
    pub asked: Option<usize>,
    /// A claim may find something.
    pub promising: bool,
    /// There may be news, even if no claim can be made: a cancellation, a job that runs alone.
    pub stale: bool,
    /// The lease was in doubt, and the store has not yet confirmed these jobs.
    pub unconfirmed: bool,
    /// When it last claimed, by the pool's count, for taking turns.
    pub turn: u64,
    /// How many jobs its recent claims have found without followers.
    pub breadth: usize,
    pub poll_at: Duration,
    pub retry_at: Duration,
    pub failures: u32,
    /// The first job in the lane of those that run alone.
    pub head: Option<Head>,
    pub doomed: HashSet<JobId>,
    /// What to announce of each unsettled job, once it is settled.
    pub events: HashMap<JobId, Event>,
}

pub struct Head {
    pub id: JobId,
    /// When the pool first saw it there. The head that has waited longest goes first.
    pub since: Duration,
    /// None until its record has been read.
    pub needs: Option<Needs>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Needs {
    Barrier(Reach, Task),
    /// It will not run, so it is claimed with no barrier, to be settled.
    Disposal,
}

impl Line {
    pub fn new(shard: Shard, queue: Queue) -> Self {
        Self {
            shard,
            queue,
            served: true,
            paused: false,
            member: None,
            ledger: Ledger::default(),
            asked: None,
            promising: true,
            stale: true,
            unconfirmed: false,
            turn: 0,
            breadth: 0,
            poll_at: Duration::ZERO,
            retry_at: Duration::ZERO,
            failures: 0,
            head: None,
            doomed: HashSet::new(),
            events: HashMap::new(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.served && !self.paused
    }

    /// Whether it has no job, and none can be on its way.
    pub fn is_empty(&self) -> bool {
        self.ledger.is_empty() && self.asked.is_none_or(|count| count == 0)
    }

    pub fn wake(&mut self) {
        (self.promising, self.stale) = (true, true);
    }

    /// Signals may be lost, and due jobs send none.
    pub fn poll(&mut self, now: Duration) {
        if self.poll_at <= now && self.asked.is_none() {
            self.poll_at = now + POLL;
            self.wake();
        }
    }

    /// Sets the next poll, no later than a job is due.
    pub fn answered(&mut self, now: Duration, next_due: Option<Duration>) {
        self.failures = 0;
        self.poll_at = now + next_due.map_or(POLL, |due| due.min(POLL));
    }

    pub fn failed(&mut self, now: Duration) {
        self.retry_at = now + (Duration::from_millis(10) * (1 << self.failures.min(6))).min(POLL / 2);
        self.failures += 1;
        self.wake();
    }
}
