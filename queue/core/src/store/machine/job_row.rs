//! A job as the machine sees it: a narrow row, and its position in its queue.
//!
//! An adapter keeps one index of jobs, the position index, on queue, substate, rank and order. Each question about
//! which job comes next is a range of that index.

use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;

use crate::Result;
use crate::job::{AttemptCounts, AttemptHistory, JobId, Spec, State, Task};
use crate::store::codec::{decode_history, decode_spec};
use crate::store::request::{FlowControl, GroupClaim, PriorityClass, TenantKey, UniqueSlot};
use crate::time::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueKey(pub i64);

/// Numbers a shard's jobs in the order in which they were stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobKey(pub i64);

/// All that the machine needs to move a job. The payload and the history are in its [`Record`].
#[derive(Clone, Debug, PartialEq)]
pub struct JobRow {
    pub key: JobKey,
    pub id: JobId,
    pub queue: QueueKey,
    pub task: Task,
    /// Whether its sender chose its id. If so, the id is remembered for a while after retention has deleted the job.
    pub has_chosen_id: bool,
    pub position: Position,
    pub class: PriorityClass,
    pub group: Option<GroupClaim>,
    /// Whether it has a place in its group's order. A job joins its group when it is first due, and leaves as it ends.
    pub in_group: bool,
    /// The unique key that it holds or waits for, until it ends.
    pub unique: Option<UniqueSlot>,
    pub flow: JobFlow,
    pub counts: AttemptCounts,
    /// Whether its start has been recorded since it was last claimed.
    pub has_started: bool,
    /// The bytes of the largest spec or history that it has had.
    pub size: usize,
}

impl JobRow {
    pub(super) fn tenant(&self) -> Option<&TenantKey> {
        self.flow.stored()?.tenant.as_ref()
    }

    /// For two states of one job.
    pub(super) fn differs_only_in_position(&self, other: &Self) -> bool {
        // The last five never change. They are named so that the compiler asks about a new field.
        let Self {
            position: _,
            class,
            group,
            in_group,
            unique,
            flow,
            counts,
            has_started,
            size,
            key: _,
            id: _,
            queue: _,
            task: _,
            has_chosen_id: _,
        } = self;
        (class, group, in_group, unique, flow, counts, has_started, size)
            == (
                &other.class,
                &other.group,
                &other.in_group,
                &other.unique,
                &other.flow,
                &other.counts,
                &other.has_started,
                &other.size,
            )
    }
}

/// A job's [`FlowControl`]. That of a plain job takes no memory of its own, and no room in a store.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobFlow(Option<Arc<FlowControl>>);

impl JobFlow {
    /// None for a plain job.
    pub fn stored(&self) -> Option<&FlowControl> {
        self.0.as_deref()
    }

    pub(super) fn change(&mut self, change: impl FnOnce(&mut FlowControl)) {
        let mut flow = FlowControl::clone(self);
        change(&mut flow);
        *self = flow.into();
    }
}

impl From<FlowControl> for JobFlow {
    fn from(flow: FlowControl) -> Self {
        Self((flow != FlowControl::PLAIN).then(|| flow.into()))
    }
}

impl std::ops::Deref for JobFlow {
    type Target = FlowControl;
    fn deref(&self) -> &FlowControl {
        self.stored().unwrap_or(&FlowControl::PLAIN)
    }
}

pub(super) fn ids(jobs: Vec<JobRow>) -> Vec<JobId> {
    jobs.into_iter().map(|job| job.id).collect()
}

/// A finer division of [`State`]. The numbers are stored, so they are part of the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Substate {
    /// Ranked by due time.
    Scheduled = 0,
    /// Ranked by due time.
    Retrying = 1,
    /// Waits behind the head of its group.
    Blocked = 2,
    /// Ranked by negated priority, so that the highest priority comes first.
    Claimable = 3,
    /// Like `Claimable`, for jobs that need a barrier.
    Exclusive = 4,
    /// Ranked by the number of its task, and then by priority. For a job that has a tenant, that number is negated.
    Parked = 5,
    /// Ranked by the number of its holder.
    Running = 6,
    /// Like `Running`, after an operator has cancelled it.
    CancelRequested = 7,
    /// Ranked by the time of its end, as are the next three.
    Succeeded = 8,
    Dead = 9,
    Cancelled = 10,
    /// Dead, and still the head of its group.
    Halted = 11,
    /// Waits for its tenant's turn. Ranked by the number of the tenant's line, and then by priority.
    InLine = 12,
    /// Waits for a signal or for children. Ranked by the time at which it stops waiting.
    Waiting = 13,
}

impl Substate {
    /// In the order of their numbers. Within one state, a job only ever moves to a later substate.
    pub const ALL: [Self; 14] = [
        Self::Scheduled,
        Self::Retrying,
        Self::Blocked,
        Self::Claimable,
        Self::Exclusive,
        Self::Parked,
        Self::Running,
        Self::CancelRequested,
        Self::Succeeded,
        Self::Dead,
        Self::Cancelled,
        Self::Halted,
        Self::InLine,
        Self::Waiting,
    ];

    pub fn from_number(number: i64) -> Option<Self> {
        Self::ALL.get(usize::try_from(number).ok()?).copied()
    }

    pub fn state(self) -> State {
        match self {
            Self::Scheduled => State::Scheduled,
            Self::Retrying => State::Retrying,
            Self::Blocked | Self::Claimable | Self::Exclusive | Self::InLine => State::Ready,
            Self::Parked => State::Parked,
            Self::Waiting => State::Waiting,
            Self::Running | Self::CancelRequested => State::Running,
            Self::Succeeded => State::Succeeded,
            Self::Dead | Self::Halted => State::Dead,
            Self::Cancelled => State::Cancelled,
        }
    }
}

/// Orders the jobs of one substate of one queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct SortKey {
    /// Its meaning depends on the [`Substate`].
    pub rank: i64,
    /// Rises with each move in the queue. It is negative for a job that was put at the front.
    pub order: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    pub substate: Substate,
    pub sort_key: SortKey,
    /// When the job is due, was claimed, or ended.
    pub at: Option<Timestamp>,
}

impl Position {
    fn new(substate: Substate, rank: i64, order: i64, at: Option<Timestamp>) -> Self {
        Self { substate, sort_key: SortKey { rank, order }, at }
    }

    /// For a substate that is ranked by time.
    pub(super) fn timed(substate: Substate, at: Timestamp, order: i64) -> Self {
        Self::new(substate, at.0, order, Some(at))
    }

    pub(super) fn ready(class: PriorityClass, order: i64) -> Self {
        let substate = if class.exclusive { Substate::Exclusive } else { Substate::Claimable };
        Self::new(substate, -i64::from(class.priority), order, None)
    }

    pub(super) fn blocked(order: i64) -> Self {
        Self::new(Substate::Blocked, 0, order, None)
    }

    pub(super) fn parked(task: i64, priority: i32, order: i64) -> Self {
        Self::new(Substate::Parked, Self::numbered_rank(task, priority), order, None)
    }

    pub(super) fn in_line(line: i64, priority: i32, order: i64) -> Self {
        Self::new(Substate::InLine, Self::numbered_rank(line, priority), order, None)
    }

    /// A rank that sorts by the number of a task or a line, and then puts the highest priority first.
    pub(super) fn numbered_rank(number: i64, priority: i32) -> i64 {
        number << 32 | i64::from(i32::MAX.abs_diff(priority))
    }

    /// The ranks of all jobs that are parked for the task, or are in the line, that has this number.
    pub(super) fn ranks_of(number: i64) -> RangeInclusive<i64> {
        Self::numbered_rank(number, i32::MAX)..=Self::numbered_rank(number, i32::MIN)
    }

    /// The number in a [`numbered_rank`](Self::numbered_rank).
    pub(super) fn number(&self) -> i64 {
        self.sort_key.rank >> 32
    }

    /// A holder's jobs sort by their keys. So neighbours in the store stay neighbours, in whatever order they were dealt.
    pub(super) fn running(holder: i64, since: Timestamp, job: JobKey) -> Self {
        Self::new(Substate::Running, holder, job.0, Some(since))
    }

    pub(super) fn state(&self) -> State {
        self.substate.state()
    }

    /// The number of the job's holder, if it is running.
    pub(super) fn holder(&self) -> Option<i64> {
        (self.state() == State::Running).then_some(self.sort_key.rank)
    }
}

/// A range of the position index.
#[derive(Clone, Debug)]
pub struct JobQuery {
    pub queue: QueueKey,
    pub substate: Substate,
    /// Both ends are included.
    pub first: SortKey,
    pub last: SortKey,
    /// Whether to go from `last` to `first`.
    pub descending: bool,
    pub limit: usize,
}

impl JobQuery {
    /// The first `limit` jobs of a substate.
    pub(super) fn new(queue: QueueKey, substate: Substate, limit: usize) -> Self {
        let (first, last) = (SortKey { rank: i64::MIN, order: i64::MIN }, SortKey { rank: i64::MAX, order: i64::MAX });
        Self { queue, substate, first, last, descending: false, limit }
    }

    /// Narrows it to these ranks.
    pub(super) fn ranked(mut self, ranks: RangeInclusive<i64>) -> Self {
        (self.first.rank, self.last.rank) = ranks.into_inner();
        self
    }

    /// Narrows it to the jobs that come after `seen`, in the query's direction.
    pub(super) fn after(mut self, seen: Option<SortKey>) -> Self {
        match seen {
            Some(seen) if self.descending => self.last = SortKey { order: seen.order.saturating_sub(1), ..seen },
            Some(seen) => self.first = SortKey { order: seen.order.saturating_add(1), ..seen },
            None => {}
        }
        self
    }

    /// Whether a job is in the query's queue and substate, whatever its sort key.
    pub(super) fn has_substate_of(&self, job: &JobRow) -> bool {
        (job.queue, job.position.substate) == (self.queue, self.substate)
    }

    /// Runs the query on jobs that are in memory.
    pub(in crate::store) fn select_from<'j>(&self, jobs: impl IntoIterator<Item = &'j JobRow>) -> Vec<JobRow> {
        let matches =
            |job: &&JobRow| self.has_substate_of(job) && (self.first..=self.last).contains(&job.position.sort_key);
        let mut jobs: Vec<_> = jobs.into_iter().filter(matches).collect();
        jobs.sort_by_cached_key(|job| job.position.sort_key);
        if self.descending {
            jobs.reverse();
        }
        jobs.into_iter().take(self.limit).cloned().collect()
    }
}

/// The large parts of a job, as they are stored.
#[derive(Clone, Debug, Default)]
pub struct Record {
    pub spec: Bytes,
    /// None until the job is first settled.
    pub history: Option<Bytes>,
}

impl Record {
    pub fn size(&self) -> usize {
        self.spec.len() + self.history.as_ref().map_or(0, Bytes::len)
    }

    pub fn decode(&self) -> Result<(Spec, AttemptHistory)> {
        Ok((decode_spec(&self.spec)?, self.history.as_deref().map(decode_history).transpose()?.unwrap_or_default()))
    }
}

/// A job to insert or to update.
#[derive(Debug)]
pub struct JobWrite {
    pub row: JobRow,
    pub is_new: bool,
    /// Set if the job is new, or else to replace the stored spec.
    pub spec: Option<Bytes>,
    /// If set, it replaces the stored history.
    pub history: Option<Bytes>,
    /// Nothing but its position has changed, so an adapter may write just that.
    pub has_only_moved: bool,
}
