//! The schedules that are made at run time. A store keeps each as a document, and finds those that are due.

use bytes::Bytes;

use super::Version;
use crate::Result;
use crate::cluster::RuntimeSchedule;
use crate::job::ScheduleName;
use crate::store::codec::{decode_document, encode_document};
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq)]
pub struct StoredSchedule {
    pub name: ScheduleName,
    /// Changes with each write.
    pub version: Version,
    /// Its next run. None while it is paused.
    pub due: Option<Timestamp>,
    pub(crate) document: Bytes,
}

impl StoredSchedule {
    pub fn new(name: ScheduleName, schedule: &RuntimeSchedule) -> Self {
        let document = encode_document(schedule).into();
        Self { name, version: Version::generate(), due: schedule.state.next_run, document }
    }

    /// A store does not decode its schedules, so that one which is damaged holds up no other.
    pub fn decode(&self) -> Result<RuntimeSchedule> {
        decode_document(&self.document)
    }

    /// About how many bytes it adds to a request.
    pub fn weight(&self) -> usize {
        self.document.len()
    }
}

/// A write that applies only if nobody else has written the schedule since it was read.
#[derive(Clone, Debug)]
pub struct ScheduleSwap {
    pub name: ScheduleName,
    /// None if there was no such schedule.
    pub read: Option<Version>,
    /// None deletes.
    pub new: Option<StoredSchedule>,
}

/// A place in the order in which schedules are due.
pub type DueCursor = (Timestamp, ScheduleName);

#[derive(Debug, Default, PartialEq)]
pub struct DueSchedules {
    /// The earliest first, as many as fit in a reply.
    pub schedules: Vec<StoredSchedule>,
    /// When the one after those is due.
    pub next: Option<Timestamp>,
}
