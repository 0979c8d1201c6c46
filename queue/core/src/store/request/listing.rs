//! The replies to requests that read jobs.

use bytes::Bytes;

use super::{FlowControl, StoredTenant};
use crate::Error;
use crate::cluster::MemberId;
use crate::job::{AttemptHistory, Job, JobId, Queue, Spec, State, Task};
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq)]
pub struct StoredJob {
    pub job: Job,
    /// The member that has claimed it, if it is running.
    pub holder: Option<MemberId>,
    /// Whether it has a place in its group's order. A dead job that has one has halted its group.
    pub in_group: bool,
    /// It is running, and its node has [recorded its start](crate::store::Store::record_start).
    pub has_started: bool,
    /// Its record cannot be read, so `job` has a stand-in for the spec and the history. Never write those back.
    pub is_unreadable: bool,
    pub flow: FlowControl,
}

impl FlowControl {
    /// The expiry to show for the job that has this flow control.
    pub(crate) fn shown_expiry(&self, spec: &Spec, state: State) -> Option<Timestamp> {
        if state.has_ended() { spec.expiry() } else { self.expiry.map(|expiry| expiry.at) }
    }
}

/// Stands in for a record that cannot be read, so that operators can still find, see and delete its job. The payload is
/// the stored bytes.
pub(crate) fn unreadable_record(queue: &Queue, stored: Bytes, why: &Error) -> (Spec, AttemptHistory) {
    let (enqueued_at, options) = Default::default();
    let spec = Spec { task: Task::unreadable(), queue: queue.clone(), payload: stored, enqueued_at, options };
    (spec, AttemptHistory { error: Some(why.to_string()), ..AttemptHistory::default() })
}

/// Where a listing goes on. Only the kind of store that made it can read it.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Cursor(pub(crate) String);

impl Cursor {
    pub(crate) fn foreign() -> Error {
        Error::Config("the cursor was made by another store".into())
    }
}

#[derive(Debug)]
pub struct Page {
    pub ids: Vec<JobId>,
    /// For each id, the cursor that goes on after it.
    pub after: Vec<Cursor>,
    /// None on the last page.
    pub next: Option<Cursor>,
}

#[derive(Debug, Default, PartialEq)]
pub struct GroupSummary {
    /// How many jobs were counted.
    pub length: usize,
    /// None if the group is empty, or if counting stopped before it reached the head.
    pub head: Option<JobId>,
}

/// A job that has to end before another can start.
#[derive(Debug, PartialEq)]
pub enum Blocker {
    /// It has the unique key that the other waits for.
    KeyHolder(JobId),
    GroupHead(JobId),
    /// It is nearer to the head of the group. The search gave up there, and can go on from it.
    AheadInGroup(JobId),
}

#[derive(Debug)]
pub struct TenantPage {
    pub tenants: Vec<StoredTenant>,
    /// None on the last page.
    pub next: Option<Cursor>,
}
