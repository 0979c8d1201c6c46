//! Deletes ended jobs that are past their retention, but keeps those that somebody is waiting for.

use std::time::Duration;

use super::queue::QueueTransaction;
use super::{Expiring, Reservation, RetiredId, Scan, Substate, Transaction, Watch};
use crate::Result;
use crate::job::{JobId, Queue, State};
use crate::store::request::{MAX_REQUEST_JOBS, Retention, Trimmed};

/// A database may visit every page that it frees, so a step ends once it has deleted this many bytes.
const MAX_DELETED_BYTES: usize = 64 << 20;

/// What one step of retention has deleted so far.
#[derive(Default)]
struct Deleted {
    jobs: usize,
    bytes: usize,
}

impl Deleted {
    fn is_enough(&self) -> bool {
        self.jobs >= MAX_REQUEST_JOBS || self.bytes >= MAX_DELETED_BYTES
    }
}

impl Transaction<'_> {
    pub fn trim(&mut self, queue: &Queue, finished: Retention, dead: Option<Retention>) -> Result<Trimmed> {
        let mut deleted = Deleted::default();
        self.change_queue(queue, |queue| {
            queue.delete_oldest(&[Substate::Succeeded, Substate::Cancelled], finished, &mut deleted)?;
            dead.map_or(Ok(()), |keep| queue.delete_oldest(&[Substate::Dead], keep, &mut deleted))
        })?;
        self.delete_lapsed_reservations()?;
        let mut has_more = deleted.is_enough();
        for table in
            [Expiring::Watches, Expiring::UniqueKeys, Expiring::Tenants, Expiring::RetiredIds, Expiring::Tombstones]
        {
            has_more |= self.tables.delete_expired(table, self.now, MAX_REQUEST_JOBS)? == MAX_REQUEST_JOBS;
        }
        Ok(Trimmed { deleted_jobs: deleted.jobs as u64, has_more })
    }

    pub fn watch(&mut self, ids: &[JobId], period: Duration) -> Result<()> {
        self.tables.delete_expired(Expiring::Watches, self.now, MAX_REQUEST_JOBS)?;
        let (earlier, expires) = (self.read_all::<Watch>(ids)?, self.now + period);
        let extended = ids.iter().zip(earlier).filter(|(_, watch)| watch.is_none_or(|watch| watch.expires < expires));
        self.write_all(extended.map(|(id, _)| (id.clone(), Some(Watch { expires }))).collect())
    }

    /// Whether somebody is waiting for each of these jobs.
    pub(super) fn are_watched(&mut self, ids: &[JobId]) -> Result<Vec<bool>> {
        let watches: Vec<Option<Watch>> = self.read_all(ids)?;
        Ok(watches.into_iter().map(|watch| watch.is_some_and(|watch| watch.expires > self.now)).collect())
    }

    /// A reservation counts only while its job is running, so settlements need not delete it.
    fn delete_lapsed_reservations(&mut self) -> Result<()> {
        let reservations = self.scan::<Reservation>(Scan { max_rows: MAX_REQUEST_JOBS, ..Scan::of(..) })?;
        let (keys, ids): (Vec<_>, Vec<_>) = reservations.into_iter().map(|(key, row)| (key, row.job)).unzip();
        let jobs = if ids.is_empty() { Vec::new() } else { self.tables.find_jobs(&ids)? };
        let is_running = jobs.into_iter().map(|job| job.is_some_and(|job| job.position.state() == State::Running));
        self.delete_all::<Reservation>(keys.into_iter().zip(is_running).filter(|(_, runs)| !runs).map(|(key, _)| key))
    }
}

impl QueueTransaction<'_, '_> {
    /// Deletes the oldest jobs of one or two substates, which `keep` counts together.
    fn delete_oldest(&mut self, substates: &[Substate], keep: Retention, deleted: &mut Deleted) -> Result<()> {
        let count: u64 = substates.iter().map(|substate| self.count(*substate)).sum();
        let mut excess = usize::try_from(count.saturating_sub(keep.count)).unwrap_or(usize::MAX);
        let mut seen = None;
        while !deleted.is_enough() {
            // First those past the count, whatever their age. Then those past the age.
            let room = MAX_REQUEST_JOBS - deleted.jobs;
            let (limit, latest) =
                if excess > 0 { (room.min(excess), i64::MAX) } else { (room, (self.tx.now - keep.age).0) };
            let oldest = |index| match substates.get(index) {
                Some(substate) => self.query(*substate, limit).ranked(i64::MIN..=latest).after(seen),
                None => self.query(Substate::Dead, 0),
            };
            let jobs = self.select_merged([oldest(0), oldest(1)], limit)?;
            let Some(last) = jobs.last() else { break };
            // A watched job counts as deleted, so that no newer job is deleted in its place.
            (seen, excess) = (Some(last.position.sort_key), excess.saturating_sub(jobs.len()));
            let ids: Vec<_> = jobs.iter().map(|job| job.id.clone()).collect();
            for (job, is_watched) in jobs.into_iter().zip(self.tx.are_watched(&ids)?) {
                if is_watched || deleted.is_enough() {
                    continue;
                }
                self.remove(&job)?;
                (deleted.jobs, deleted.bytes) = (deleted.jobs + 1, deleted.bytes + job.size);
                let expires = job.position.at.unwrap_or_default() + keep.id_memory();
                if job.has_chosen_id && expires > self.tx.now {
                    self.retired_ids.set(job.id, Some(RetiredId { task: job.task, expires }));
                }
            }
        }
        Ok(())
    }
}
