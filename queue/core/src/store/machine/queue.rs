//! One queue within a transaction that changes it. It keeps the queue's rows in memory, and writes them at the end.

use bytes::Bytes;

use super::cache::Cache;
use super::job_cache::JobCache;
use super::{
    GroupLink, GroupTails, JobKey, JobQuery, JobRow, Keyed, Position, QueueKey, QueueRow, RetiredId, Substate,
    SubstateCounts, TaskRow, Transaction, UniqueKeyRow,
};
use crate::Result;
use crate::job::{JobId, Queue};
use crate::store::request::{End, Notification, WaitLink};

pub(super) struct QueueTransaction<'t, 'a> {
    pub tx: &'t mut Transaction<'a>,
    pub name: &'t Queue,
    pub key: QueueKey,
    last_order: i64,
    pub parked_version: i64,
    counts: SubstateCounts,
    pub jobs: JobCache,
    pub links: Cache<GroupLink>,
    pub tails: Cache<GroupTails>,
    pub tasks: Cache<TaskRow>,
    pub unique_keys: Cache<UniqueKeyRow>,
    pub retired_ids: Cache<RetiredId>,
    pub wait_links: Cache<WaitLink>,
    /// Keys for the jobs that are about to be inserted, the next one last.
    pub spare_keys: Vec<i64>,
    /// Jobs that have ended, and that `process_ended_jobs` has not seen yet.
    pub ended: Vec<(JobKey, JobId, End)>,
    /// Every pool of the queue should look at it.
    pub must_notify_pools: bool,
    /// A job has become claimable, and no claim of this transaction has since taken all there was.
    pub has_unclaimed: bool,
}

/// Two orders, of which a job takes one.
#[derive(Clone, Copy)]
pub(super) struct ReservedOrders {
    /// Ahead of every job that the queue had.
    pub front: i64,
    /// Behind every such job.
    pub back: i64,
}

impl<'a> Transaction<'a> {
    /// Runs `change` on the queue whose lock the transaction has. The queue has a row afterwards only if it has jobs.
    pub(super) fn change_queue<T>(
        &mut self,
        name: &Queue,
        change: impl FnOnce(&mut QueueTransaction<'_, 'a>) -> Result<T>,
    ) -> Result<T> {
        let stored: Option<QueueRow> = self.read(name.clone())?;
        let QueueRow { key, last_order, parked_version, counts } = match stored {
            Some(row) => row,
            None => {
                let (key, counts) = (QueueKey(self.new_key(Keyed::Queues)?), SubstateCounts::default());
                QueueRow { key, last_order: 0, parked_version: 0, counts }
            }
        };
        let mut queue = QueueTransaction {
            tx: self,
            name,
            key,
            last_order,
            parked_version,
            counts,
            jobs: JobCache::default(),
            links: Cache::default(),
            tails: Cache::default(),
            tasks: Cache::default(),
            unique_keys: Cache::default(),
            retired_ids: Cache::default(),
            wait_links: Cache::default(),
            spare_keys: Vec::new(),
            ended: Vec::new(),
            must_notify_pools: false,
            has_unclaimed: false,
        };
        let reply = change(&mut queue)?;
        queue.save(stored)?;
        Ok(reply)
    }

    pub(super) fn queue_key(&mut self, name: &Queue) -> Result<Option<QueueKey>> {
        Ok(self.read::<QueueRow>(name.clone())?.map(|row| row.key))
    }
}

impl QueueTransaction<'_, '_> {
    /// How many of the queue's jobs are in `substate` now.
    pub fn count(&self, substate: Substate) -> u64 {
        self.counts.0[substate as usize]
    }

    /// An `order` behind every job of the queue.
    pub fn next_order(&mut self) -> i64 {
        self.last_order += 1;
        self.last_order
    }

    /// Consecutive orders for `count` jobs, whatever other jobs are given meanwhile.
    pub fn reserve_orders(&mut self, count: usize) -> impl Iterator<Item = ReservedOrders> + use<> {
        let (before, count) = (self.last_order, count as i64);
        self.last_order += count;
        (0..count).map(move |index| ReservedOrders { front: index - (before + count), back: before + 1 + index })
    }

    /// The job with this id, if it is in this queue.
    pub fn find(&mut self, id: &JobId) -> Result<Option<JobRow>> {
        Ok(self.jobs.find(self.tx.tables, id)?.filter(|job| job.queue == self.key))
    }

    /// The first `limit` jobs of a substate.
    pub fn query(&self, substate: Substate, limit: usize) -> JobQuery {
        JobQuery::new(self.key, substate, limit)
    }

    /// The jobs that each query selects, with the changes made so far.
    pub fn select<const N: usize>(&mut self, queries: [JobQuery; N]) -> Result<[Vec<JobRow>; N]> {
        // The counts show which queries would find nothing, and most do.
        let may_match = queries.each_ref().map(|query| query.limit > 0 && self.count(query.substate) > 0);
        let asked: Vec<_> =
            queries.into_iter().zip(may_match).filter_map(|(query, ask)| ask.then_some(query)).collect();
        let mut found = Vec::new().into_iter();
        if !asked.is_empty() {
            self.jobs.save(self.tx.tables)?;
            found = self.tx.tables.select_jobs(&asked)?.into_iter();
        }
        Ok(may_match.map(|was_asked| was_asked.then(|| found.next()).flatten().unwrap_or_default()))
    }

    /// Like [`select`](Self::select), but gives the first `limit` of all their jobs, by sort key.
    pub fn select_merged(&mut self, queries: [JobQuery; 2], limit: usize) -> Result<Vec<JobRow>> {
        let mut jobs: Vec<_> = self.select(queries)?.into_iter().flatten().collect();
        jobs.sort_by_key(|job| job.position.sort_key);
        jobs.truncate(limit);
        Ok(jobs)
    }

    pub fn add(&mut self, job: JobRow, spec: Bytes) {
        self.counts.0[job.position.substate as usize] += 1;
        self.must_notify_pools = true;
        self.jobs.insert(job, spec);
    }

    /// Moves a job, and stores any other change to its row. `history`, if given, replaces the job's.
    pub fn move_to(&mut self, mut job: JobRow, position: Position, history: Option<Bytes>) {
        self.uncount(&job);
        self.counts.0[position.substate as usize] += 1;
        job.size = job.size.max(history.as_ref().map_or(0, Bytes::len));
        match position.substate {
            Substate::Claimable => self.has_unclaimed = true,
            // These concern other nodes even if this transaction goes on to claim all that it can.
            Substate::Scheduled
            | Substate::Retrying
            | Substate::Exclusive
            | Substate::Parked
            | Substate::CancelRequested => self.must_notify_pools = true,
            Substate::Blocked
            | Substate::Running
            | Substate::Succeeded
            | Substate::Dead
            | Substate::Cancelled
            | Substate::Halted => {}
        }
        self.jobs.update(JobRow { position, ..job }, history);
    }

    /// Removes a job that is in no group.
    pub fn remove(&mut self, job: &JobRow) {
        self.uncount(job);
        self.jobs.delete(job.key);
    }

    fn uncount(&mut self, job: &JobRow) {
        let count = &mut self.counts.0[job.position.substate as usize];
        *count = count.saturating_sub(1);
    }

    fn save(mut self, stored: Option<QueueRow>) -> Result<()> {
        self.jobs.save(self.tx.tables)?;
        self.links.save(self.tx.tables)?;
        self.tails.save(self.tx.tables)?;
        self.unique_keys.save(self.tx.tables)?;
        self.retired_ids.save(self.tx.tables)?;
        self.wait_links.save(self.tx.tables)?;
        let Self { key, last_order, parked_version, counts, .. } = self;
        let row = (counts != SubstateCounts::default()).then_some(QueueRow { key, last_order, parked_version, counts });
        if row != stored {
            self.tx.write_all(vec![(self.name.clone(), row)])?;
        }
        if self.must_notify_pools || self.has_unclaimed {
            self.tx.notify(Notification::Work(self.name.clone()));
        }
        Ok(())
    }
}
