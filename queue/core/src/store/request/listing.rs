//! The replies to requests that read jobs.

use crate::Error;
use crate::cluster::MemberId;
use crate::job::{Job, JobId};

#[derive(Clone, Debug, PartialEq)]
pub struct StoredJob {
    pub job: Job,
    /// The member that has claimed it, if it is running.
    pub holder: Option<MemberId>,
    /// Whether it has a place in its group's order. A dead job that has one has halted its group.
    pub in_group: bool,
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
