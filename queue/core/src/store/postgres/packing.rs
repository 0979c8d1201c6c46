//! The bytes of the jobs in a run: one record after another.

use std::borrow::Cow;

use bytes::Bytes;
use serde::{Deserialize, Serialize, Serializer};

use crate::Result;
use crate::job::{AttemptCounts, GroupTags, Task};
use crate::store::codec::{append_record, decode_first_record};
use crate::store::machine::{GroupLink, JobKey, JobRow, Position, QueueKey};
use crate::store::request::{FlowControl, GroupClaim, PriorityClass, UniqueSlot, WaitLink};
use crate::time::Timestamp;

/// All that is stored of a job, but for its steps.
pub(super) struct Entry {
    pub row: JobRow,
    pub spec: Part<Bytes>,
    pub history: Option<Part<Bytes>>,
    pub group_link: Option<GroupLink>,
    pub wait_link: Option<WaitLink>,
}

/// A job's spec or history.
#[derive(Serialize, Deserialize)]
pub(super) enum Part<B: AsRef<[u8]>> {
    Inline(#[serde(serialize_with = "as_bytes")] B),
    /// It is in the table `large_part`, and has this many bytes.
    Large(usize),
}

/// Otherwise serde would write them one at a time.
fn as_bytes<S: Serializer>(bytes: &impl AsRef<[u8]>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes.as_ref())
}

impl<B: AsRef<[u8]>> Part<B> {
    pub fn size(&self) -> usize {
        match self {
            Self::Inline(bytes) => bytes.as_ref().len(),
            Self::Large(size) => *size,
        }
    }

    fn map<'p, C: AsRef<[u8]>>(&'p self, convert: impl FnOnce(&'p [u8]) -> C) -> Part<C> {
        match self {
            Self::Inline(bytes) => Part::Inline(convert(bytes.as_ref())),
            Self::Large(size) => Part::Large(*size),
        }
    }
}

/// A job's record, without what its run's columns say of it. The order of fields is part of the format.
#[derive(Serialize, Deserialize)]
struct Packed<'p> {
    id: &'p str,
    /// None if it is that of the job before.
    task: Option<&'p str>,
    has_chosen_id: bool,
    at: Option<i64>,
    class: (i32, bool),
    /// Its name and its tags.
    group: Option<(&'p str, &'p str)>,
    in_group: bool,
    unique: Option<&'p str>,
    flow: Option<Cow<'p, FlowControl>>,
    counts: (u32, u8, u8),
    has_started: bool,
    size: usize,
    #[serde(borrow)]
    spec: Part<&'p [u8]>,
    #[serde(borrow)]
    history: Option<Part<&'p [u8]>>,
    /// The keys of the jobs before and after it.
    group_link: Option<(Option<i64>, Option<i64>)>,
    wait_link: Option<WaitLink>,
}

/// Appends a job to its run's bytes. `previous` is the job before it there.
pub(super) fn pack(
    Entry { row, spec, history, group_link, wait_link }: &Entry,
    previous: Option<&Entry>,
    run: &mut Vec<u8>,
) {
    let JobRow {
        id,
        task,
        has_chosen_id,
        position,
        class,
        group,
        in_group,
        unique,
        flow,
        counts,
        has_started,
        size,
        key: _,
        queue: _,
    } = row;
    let packed = Packed {
        id,
        task: previous.is_none_or(|previous| previous.row.task != *task).then_some(task),
        has_chosen_id: *has_chosen_id,
        at: position.at.map(|at| at.0),
        class: (class.priority, class.exclusive),
        group: group.as_ref().map(|GroupClaim { name, tags }| (&**name, &*tags.0)),
        in_group: *in_group,
        unique: unique.as_ref().map(|slot| &*slot.0),
        flow: flow.stored().map(Cow::Borrowed),
        counts: (counts.attempts, counts.crashes, counts.conflicts),
        has_started: *has_started,
        size: *size,
        spec: spec.map(|bytes| bytes),
        history: history.as_ref().map(|part| part.map(|bytes| bytes)),
        group_link: group_link.map(|link| (link.previous.map(|key| key.0), link.next.map(|key| key.0))),
        wait_link: wait_link.clone(),
    };
    append_record(&packed, run);
}

/// Reads a run's jobs in turn.
pub(super) struct Unpacker<'r> {
    run: &'r Bytes,
    rest: &'r [u8],
    /// The task and tags that were read last. The next job mostly has the same, and then shares them in memory.
    task: Task,
    tags: GroupTags,
}

impl<'r> Unpacker<'r> {
    pub fn new(run: &'r Bytes) -> Self {
        Self { run, rest: run, task: Task::unreadable(), tags: GroupTags("".into()) }
    }

    /// `position` lacks only its time.
    pub fn next(&mut self, key: JobKey, queue: QueueKey, position: Position) -> Result<Box<Entry>> {
        let packed: Packed = decode_first_record(&mut self.rest)?;
        if let Some(task) = packed.task {
            self.task = task.parse()?;
        }
        if let Some((_, tags)) = packed.group.filter(|(_, tags)| **tags != *self.tags.0) {
            self.tags = GroupTags(tags.into());
        }
        let group = packed.group.map(|(name, _)| name.parse().map(|name| GroupClaim { name, tags: self.tags.clone() }));
        let ((priority, exclusive), (attempts, crashes, conflicts)) = (packed.class, packed.counts);
        let share = |part: &Part<&[u8]>| part.map(|bytes| self.run.slice_ref(bytes));
        Ok(Box::new(Entry {
            row: JobRow {
                key,
                id: packed.id.parse()?,
                queue,
                task: self.task.clone(),
                has_chosen_id: packed.has_chosen_id,
                position: Position { at: packed.at.map(Timestamp), ..position },
                class: PriorityClass { priority, exclusive },
                group: group.transpose()?,
                in_group: packed.in_group,
                unique: packed.unique.map(|slot| UniqueSlot(slot.into())),
                flow: packed.flow.map(|flow| flow.into_owned().into()).unwrap_or_default(),
                counts: AttemptCounts { attempts, crashes, conflicts },
                has_started: packed.has_started,
                size: packed.size,
            },
            spec: share(&packed.spec),
            history: packed.history.as_ref().map(share),
            group_link: packed
                .group_link
                .map(|(previous, next)| GroupLink { previous: previous.map(JobKey), next: next.map(JobKey) }),
            wait_link: packed.wait_link,
        }))
    }
}
