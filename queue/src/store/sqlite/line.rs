//! Where a job stands: in one line of its queue, ordered by rank and then by place.

use std::ops::RangeInclusive;

use rusqlite::Row;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSql, ToSqlOutput, ValueRef};

use super::fault::Result;
use super::tx::blob;
use crate::job::{Spec, State, Tally, Trail};
use crate::store::codec::decode_record;
use crate::store::{self, Lane};
use crate::time::Timestamp;

/// The numbers are part of the format. Places rise in the order of arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Line {
    /// Ranked by due time.
    Scheduled = 0,
    /// As `Scheduled`.
    Retrying = 1,
    /// Behind its group's head.
    Behind = 2,
    /// Ranked by negated priority. Places at the front are negative.
    Ready = 3,
    /// As `Ready`, for jobs that run alone.
    Alone = 4,
    /// Ranked by the key of its task, then by priority.
    Parked = 5,
    /// Ranked by the key of its holder.
    Running = 6,
    /// As `Running`, but cancelled.
    Doomed = 7,
    /// Ranked by the time at which it ended, as are the next two.
    Succeeded = 8,
    Dead = 9,
    Cancelled = 10,
}

impl Line {
    /// Within one state a job moves only to a later line, so a scan in this order misses none.
    pub(super) const ALL: [Self; 11] = [
        Self::Scheduled,
        Self::Retrying,
        Self::Behind,
        Self::Ready,
        Self::Alone,
        Self::Parked,
        Self::Running,
        Self::Doomed,
        Self::Succeeded,
        Self::Dead,
        Self::Cancelled,
    ];

    pub(super) fn state(self) -> State {
        match self {
            Self::Scheduled => State::Scheduled,
            Self::Retrying => State::Retrying,
            Self::Behind | Self::Ready | Self::Alone => State::Ready,
            Self::Parked => State::Parked,
            Self::Running | Self::Doomed => State::Running,
            Self::Succeeded => State::Succeeded,
            Self::Dead => State::Dead,
            Self::Cancelled => State::Cancelled,
        }
    }
}

impl ToSql for Line {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok((*self as i64).into())
    }
}

impl FromSql for Line {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let number = value.as_i64()?;
        Self::ALL.into_iter().find(|line| *line as i64 == number).ok_or(FromSqlError::OutOfRange(number))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Spot {
    pub(super) line: Line,
    pub(super) rank: i64,
    pub(super) place: i64,
    /// [`Job::at`](crate::job::Job::at).
    pub(super) at: Option<Timestamp>,
}

impl Spot {
    pub(super) fn in_lane(lane: Lane, place: i64) -> Self {
        let line = if lane.alone { Line::Alone } else { Line::Ready };
        Self { line, rank: -i64::from(lane.priority), place, at: None }
    }

    pub(super) fn behind(place: i64) -> Self {
        Self { line: Line::Behind, rank: 0, place, at: None }
    }

    pub(super) fn parked(task: i64, priority: i32, place: i64) -> Self {
        Self { line: Line::Parked, rank: task << 32 | i64::from(i32::MAX.abs_diff(priority)), place, at: None }
    }

    /// The ranks of all jobs parked for `task`.
    pub(super) fn parked_ranks(task: i64) -> RangeInclusive<i64> {
        Self::parked(task, i32::MAX, 0).rank..=Self::parked(task, i32::MIN, 0).rank
    }

    pub(super) fn timed(line: Line, at: Timestamp, place: i64) -> Self {
        Self { line, rank: at.0, place, at: Some(at) }
    }
}

/// What routes a job. A step changes these fields, and then puts the entry in its next spot.
pub(super) struct Entry {
    pub(super) seq: i64,
    pub(super) line: Line,
    pub(super) rank: i64,
    pub(super) lane: Lane,
    pub(super) group: Option<Vec<u8>>,
    /// It is a member of its group. Every member but the head is in [`Line::Behind`], or held as a follower.
    pub(super) linked: bool,
    pub(super) tally: Tally,
    /// Replaces the stored trail.
    pub(super) new_trail: Option<Vec<u8>>,
}

/// A query whose rows [`Entry::read`] reads.
macro_rules! select_entry {
    ($rest:literal) => {
        concat!("SELECT seq, line, rank, priority, alone, grp, linked, attempts, crashes ", $rest)
    };
}
pub(super) use select_entry;

impl Entry {
    pub(super) fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            seq: row.get(0)?,
            line: row.get(1)?,
            rank: row.get(2)?,
            lane: Lane { priority: row.get(3)?, alone: row.get(4)? },
            group: row.get(5)?,
            linked: row.get(6)?,
            tally: Tally { attempts: row.get(7)?, crashes: row.get(8)? },
            new_trail: None,
        })
    }
}

/// The stored bytes of a job.
pub(super) struct Record<'r> {
    spec: &'r [u8],
    trail: Option<&'r [u8]>,
}

impl<'r> Record<'r> {
    /// From a query that starts with `SELECT spec, trail`.
    pub(super) fn read(row: &'r Row) -> Result<Self> {
        Ok(Self { spec: blob(row, 0)?.unwrap_or_default(), trail: blob(row, 1)? })
    }

    pub(super) fn size(&self) -> usize {
        self.spec.len() + self.trail.map_or(0, <[u8]>::len)
    }

    pub(super) fn decode(&self) -> store::Result<(Spec, Trail)> {
        Ok((decode_record(self.spec)?, self.trail.map(decode_record).transpose()?.unwrap_or_default()))
    }
}
