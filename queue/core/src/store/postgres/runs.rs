//! Jobs as PostgreSQL stores them: in runs, each of which is one row.
//!
//! A row costs PostgreSQL several times what a job costs the rest of Thallo, and jobs that were enqueued together mostly
//! move together. So jobs share a row while their keys are consecutive, and they follow each other in one rank of one
//! substate. A job that goes its own way is a run of one.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::live_ranges::Point;
use super::statement::Columns;
use crate::job::{AttemptCounts, Group, GroupTags, JobId, Task};
use crate::store::codec::{append_record, decode_first_record};
use crate::store::columns::{Bind, Binder, Read, Reader};
use crate::store::machine::{JobKey, JobRow, Position, QueueKey, SortKey, Substate};
use crate::store::request::{GroupClaim, PriorityClass, UniqueSlot, WaitLink};
use crate::time::Timestamp;

/// Searches by key and by position rely on this bound, so it is part of the format.
pub(super) const MAX_RUN_JOBS: usize = 128;
/// A run takes no further job past this size, so that it nearly always fits in one of PostgreSQL's pages.
const MAX_RUN_BYTES: usize = 7400;
/// A larger spec or history has a row of its own, so that moving the job does not write it again.
pub(super) const MAX_INLINE_BYTES: usize = 256;

/// The columns of a [`StoredRun`].
pub(super) const RUN: Columns = Columns(
    "last_key int8, length int8, queue int8, substate int8, first_position bytea, last_position bytea, jobs bytea",
);

/// All that is stored of a job, but for its steps.
#[derive(Clone)]
pub(super) struct Entry {
    pub row: JobRow,
    pub extras: Extras,
}

/// What the machine keeps beside a job's row. Fields are stored in this order.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Extras {
    pub spec: Part,
    pub history: Option<Part>,
    /// The keys of the jobs before and after it in its group.
    pub group_link: Option<(Option<i64>, Option<i64>)>,
    pub wait_link: Option<WaitLink>,
}

/// A job's spec or history.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Part {
    Inline(Bytes),
    /// It is in the table `large_part`, and has this many bytes.
    Large(usize),
}

impl Part {
    pub fn size(&self) -> usize {
        match self {
            Self::Inline(bytes) => bytes.len(),
            Self::Large(size) => *size,
        }
    }
}

/// A job within its run, without what the run's columns say of it. Fields are stored in this order.
#[derive(Serialize, Deserialize)]
struct Packed {
    id: JobId,
    /// None if it is that of the job before.
    task: Option<Task>,
    has_chosen_id: bool,
    at: Option<i64>,
    class: (i32, bool),
    group: Option<(Group, GroupTags)>,
    in_group: bool,
    unique: Option<String>,
    counts: (u32, u8, u8),
    has_started: bool,
    size: usize,
    extras: Extras,
}

/// One row of the table `run`.
pub(super) struct StoredRun {
    pub last_key: JobKey,
    pub length: usize,
    pub queue: QueueKey,
    pub substate: Substate,
    pub last_position: SortKey,
    jobs: Vec<u8>,
}

impl StoredRun {
    pub fn first_key(&self) -> JobKey {
        JobKey(self.last_key.0 - (self.length as i64 - 1))
    }

    pub fn first_position(&self) -> SortKey {
        SortKey { order: self.last_position.order - (self.length as i64 - 1), ..self.last_position }
    }

    /// Packs jobs, which come in the order of their keys, into runs of at most `max_jobs`.
    pub fn pack(entries: impl Iterator<Item = Entry>, max_jobs: usize) -> Vec<Self> {
        let (mut runs, mut last_task) = (Vec::<Self>::new(), None);
        for Entry { row, extras } in entries {
            let JobRow { key, id, queue, task, has_chosen_id, position, class, group, in_group, unique, .. } = row;
            let JobRow { counts: AttemptCounts { attempts, crashes, conflicts }, has_started, size, .. } = row;
            let Position { substate, sort_key, at } = position;
            let has_room = |run: &Self| run.length < max_jobs.min(MAX_RUN_JOBS) && run.jobs.len() < MAX_RUN_BYTES;
            let run = match runs.last_mut().filter(|run| has_room(run) && run.is_followed_by(key, queue, &position)) {
                Some(run) => run,
                None => {
                    last_task = None;
                    runs.push_mut(Self {
                        last_key: key,
                        length: 0,
                        queue,
                        substate,
                        last_position: sort_key,
                        jobs: Vec::new(),
                    })
                }
            };
            (run.last_key, run.length, run.last_position) = (key, run.length + 1, sort_key);
            let task = Some(task).filter(|task| last_task.as_ref() != Some(task));
            last_task = task.clone().or(last_task);
            let packed = Packed {
                id,
                task,
                has_chosen_id,
                at: at.map(|at| at.0),
                class: (class.priority, class.exclusive),
                group: group.map(|GroupClaim { name, tags }| (name, tags)),
                in_group,
                unique: unique.map(|slot| slot.0),
                counts: (attempts, crashes, conflicts),
                has_started,
                size,
                extras,
            };
            append_record(&packed, &mut run.jobs);
        }
        runs
    }

    fn is_followed_by(&self, key: JobKey, queue: QueueKey, position: &Position) -> bool {
        let next = SortKey { order: self.last_position.order + 1, ..self.last_position };
        (key.0, queue, position.substate, position.sort_key) == (self.last_key.0 + 1, self.queue, self.substate, next)
    }

    pub fn unpack(&self) -> crate::Result<Vec<Option<Entry>>> {
        let (mut rest, mut last_task, first) = (&self.jobs[..], Task::unreadable(), self.first_position());
        let unpack_next = |index: i64| {
            let packed: Packed = decode_first_record(&mut rest)?;
            let Packed {
                id, has_chosen_id, in_group, counts: (attempts, crashes, conflicts), has_started, size, ..
            } = packed;
            if let Some(task) = packed.task {
                last_task = task;
            }
            let sort_key = SortKey { order: first.order + index, ..first };
            let row = JobRow {
                key: JobKey(self.first_key().0 + index),
                id,
                queue: self.queue,
                task: last_task.clone(),
                has_chosen_id,
                position: Position { substate: self.substate, sort_key, at: packed.at.map(Timestamp) },
                class: PriorityClass { priority: packed.class.0, exclusive: packed.class.1 },
                group: packed.group.map(|(name, tags)| GroupClaim { name, tags }),
                in_group,
                unique: packed.unique.map(UniqueSlot),
                counts: AttemptCounts { attempts, crashes, conflicts },
                has_started,
                size,
            };
            Ok(Some(Entry { row, extras: packed.extras }))
        };
        (0..self.length as i64).map(unpack_next).collect()
    }
}

impl Bind for StoredRun {
    fn bind<B: Binder>(&self, binder: &mut B) -> Result<(), B::Error> {
        let Self { last_key, length, queue, substate, last_position, jobs } = self;
        ((last_key, length, queue), (substate, Point::from(self.first_position()), Point::from(*last_position), jobs))
            .bind(binder)
    }
}

impl Read for StoredRun {
    fn read<R: Reader>(reader: &mut R) -> Result<Self, R::Error> {
        let ((last_key, length, queue), (substate, _, last, jobs)): (_, (_, Point, Point, _)) = Read::read(reader)?;
        Ok(Self { last_key, length, queue, substate, last_position: last.into(), jobs })
    }
}
