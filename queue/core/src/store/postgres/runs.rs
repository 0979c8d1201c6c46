//! Jobs as PostgreSQL stores them: in runs, each of which is one row.
//!
//! A row costs PostgreSQL several times what a job costs the rest of Thallo, and jobs that were enqueued together mostly
//! move together. So jobs share a row while their keys are consecutive, and they follow each other in one rank of one
//! substate. A job that goes its own way is a run of one.

use bytes::Bytes;
use lz4_flex::block::{compress_prepend_size, decompress_size_prepended};

use super::live_ranges::Point;
use super::packing::{Entry, Unpacker, pack};
use super::statement::{Columns, unexpected};
use crate::store::columns::{Bind, Binder, Read, Reader};
use crate::store::machine::{JobKey, JobRow, Position, QueueKey, SortKey, Substate};

/// Searches by key and by position rely on this bound, so it is part of the format.
pub(super) const MAX_RUN_JOBS: usize = 128;
/// A run takes no further job past this size before compression, so that it nearly always fits in one of PostgreSQL's pages.
const MAX_RUN_BYTES: usize = 7400;
/// A larger spec or history has a row of its own, so that moving the job does not write it again.
pub(super) const MAX_INLINE_BYTES: usize = 256;

/// The columns of a [`StoredRun`], but for its jobs.
pub(super) const RUN: Columns = Columns(
    "last_key int8, length int8, queue int8, substate int8, first_position bytea, last_position bytea, stamp int8",
);
pub(super) const JOBS: Columns = Columns("jobs bytea");

/// The jobs of a run, in the order of their keys. A place is empty once its job has been deleted.
pub(super) type Jobs = Vec<Option<Box<Entry>>>;

/// One row of the table `run`.
pub(super) struct StoredRun {
    pub last_key: JobKey,
    pub length: usize,
    pub queue: QueueKey,
    pub substate: Substate,
    pub last_position: SortKey,
    /// A random number that tells this writing of the run from every other.
    pub stamp: i64,
    /// Its jobs, compressed with LZ4. None if the reader has them already.
    packed: Option<Bytes>,
}

impl StoredRun {
    pub fn first_key(&self) -> JobKey {
        JobKey(self.last_key.0 - (self.length as i64 - 1))
    }

    pub fn first_position(&self) -> SortKey {
        SortKey { order: self.last_position.order - (self.length as i64 - 1), ..self.last_position }
    }

    /// Divides jobs, which come in the order of their keys, into runs. Gives each with its jobs. `max_jobs` bounds
    /// the length of the run that starts with a job.
    pub fn divide(entries: impl Iterator<Item = Box<Entry>>, max_jobs: impl Fn(&JobRow) -> usize) -> Vec<(Self, Jobs)> {
        let (mut runs, mut entries) = (Vec::new(), entries.peekable());
        while let Some(mut last) = entries.next() {
            let (mut jobs, mut packed, max_jobs) = (Jobs::new(), Vec::new(), max_jobs(&last.row));
            pack(&last, None, &mut packed);
            while jobs.len() + 1 < max_jobs.min(MAX_RUN_JOBS)
                && packed.len() < MAX_RUN_BYTES
                && let Some(next) = entries.next_if(|next| follows(&last.row, &next.row))
            {
                pack(&next, Some(&last), &mut packed);
                jobs.push(Some(std::mem::replace(&mut last, next)));
            }
            let JobRow { key, queue, position: Position { substate, sort_key, .. }, .. } = last.row;
            jobs.push(Some(last));
            let (length, stamp, packed) = (jobs.len(), fastrand::i64(..), Some(compress_prepend_size(&packed).into()));
            runs.push((Self { last_key: key, length, queue, substate, last_position: sort_key, stamp, packed }, jobs));
        }
        runs
    }

    pub fn unpack(&self) -> crate::Result<Jobs> {
        let packed = decompress_size_prepended(self.packed.as_ref().ok_or_else(unexpected)?);
        let packed = Bytes::from(packed.map_err(|_| unexpected())?);
        let (mut unpacker, first) = (Unpacker::new(&packed), self.first_position());
        let mut jobs = Vec::with_capacity(self.length);
        for index in 0..self.length as i64 {
            let position = Position {
                substate: self.substate,
                sort_key: SortKey { order: first.order + index, ..first },
                at: None,
            };
            jobs.push(Some(unpacker.next(JobKey(self.first_key().0 + index), self.queue, position)?));
        }
        Ok(jobs)
    }
}

fn follows(job: &JobRow, next: &JobRow) -> bool {
    let sort_key = SortKey { order: job.position.sort_key.order + 1, ..job.position.sort_key };
    (next.key.0, next.queue, next.position.substate, next.position.sort_key)
        == (job.key.0 + 1, job.queue, job.position.substate, sort_key)
}

impl Bind for StoredRun {
    fn bind<B: Binder>(&self, binder: &mut B) -> Result<(), B::Error> {
        let Self { last_key, length, queue, substate, last_position, stamp, packed } = self;
        let positions = (Point::from(self.first_position()), Point::from(*last_position));
        ((last_key, length, queue, substate), positions, stamp, packed).bind(binder)
    }
}

impl Read for StoredRun {
    fn read<R: Reader>(reader: &mut R) -> Result<Self, R::Error> {
        let ((last_key, length, queue, substate), (_, last), stamp, packed): (_, (Point, Point), _, _) =
            Read::read(reader)?;
        Ok(Self { last_key, length, queue, substate, last_position: last.into(), stamp, packed })
    }
}
