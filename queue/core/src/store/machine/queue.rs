//! One queue within a transaction that changes it. It keeps the queue's rows in memory, and writes them at the end.

use bytes::Bytes;

use super::cache::Cache;
use super::job_cache::JobCache;
use super::{
    CountRow, GroupLink, GroupTail, JobKey, JobQuery, JobRow, Keyed, Position, QueueKey, QueueRow, Scan, Substate,
    TaskRow, Transaction, UniqueKeyRow,
};
use crate::Result;
use crate::job::{JobId, Queue, State};
use crate::store::request::{End, Notification, WaitLink};

pub(super) struct QueueTransaction<'t, 'a> {
    pub tx: &'t mut Transaction<'a>,
    pub key: QueueKey,
    last_order: i64,
    /// By state.
    counts: [i64; State::ALL.len()],
    pub jobs: JobCache,
    pub links: Cache<GroupLink>,
    pub tails: Cache<GroupTail>,
    pub tasks: Cache<TaskRow>,
    pub unique_keys: Cache<UniqueKeyRow>,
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

impl<'a> Transaction<'a> {
    /// Locks a queue, creating it if need be, and runs `change` on it.
    pub(super) fn change_queue<T>(
        &mut self,
        name: &Queue,
        change: impl FnOnce(&mut QueueTransaction<'_, 'a>) -> Result<T>,
    ) -> Result<T> {
        let stored: Option<QueueRow> = self.read(name.clone())?;
        let QueueRow { key, last_order } = match stored {
            Some(row) => row,
            None => QueueRow { key: QueueKey(self.new_key(Keyed::Queues)?), last_order: 0 },
        };
        let stored_counts = self.stored_counts(key)?;
        let mut queue = QueueTransaction {
            tx: self,
            key,
            last_order,
            counts: stored_counts,
            jobs: JobCache::default(),
            links: Cache::default(),
            tails: Cache::default(),
            tasks: Cache::default(),
            unique_keys: Cache::default(),
            wait_links: Cache::default(),
            spare_keys: Vec::new(),
            ended: Vec::new(),
            must_notify_pools: false,
            has_unclaimed: false,
        };
        let reply = change(&mut queue)?;
        queue.save(name, stored, stored_counts)?;
        Ok(reply)
    }

    pub(super) fn queue_key(&mut self, name: &Queue) -> Result<Option<QueueKey>> {
        Ok(self.read::<QueueRow>(name.clone())?.map(|row| row.key))
    }

    fn stored_counts(&mut self, queue: QueueKey) -> Result<[i64; State::ALL.len()]> {
        let mut counts = [0; State::ALL.len()];
        let rows = Scan::of((queue, String::new())..(QueueKey(queue.0 + 1), String::new()));
        for ((_, state), CountRow { count }) in self.scan(rows)? {
            counts[state.parse::<State>()? as usize] = count;
        }
        Ok(counts)
    }
}

impl QueueTransaction<'_, '_> {
    /// How many of the queue's jobs are in `state` now.
    pub fn count(&self, state: State) -> i64 {
        self.counts[state as usize]
    }

    /// An `order` behind every job of the queue.
    pub fn next_order(&mut self) -> i64 {
        self.last_order += 1;
        self.last_order
    }

    /// The first of `count` rising orders, all of which are ahead of every job of the queue.
    pub fn front_orders(&mut self, count: usize) -> i64 {
        self.last_order += count as i64;
        -self.last_order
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
        let may_match = queries.each_ref().map(|query| query.limit > 0 && self.count(query.substate.state()) > 0);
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
        self.counts[job.position.state() as usize] += 1;
        self.must_notify_pools = true;
        self.jobs.insert(job, spec);
    }

    /// Moves a job, and stores any other change to its row. `history`, if given, replaces the job's.
    pub fn move_to(&mut self, job: JobRow, position: Position, history: Option<Bytes>) {
        self.counts[job.position.state() as usize] -= 1;
        self.counts[position.state() as usize] += 1;
        match position.substate {
            Substate::Claimable => self.has_unclaimed = true,
            // These concern other nodes even if this transaction goes on to claim all that it can.
            Substate::Scheduled
            | Substate::Retrying
            | Substate::Exclusive
            | Substate::Parked
            | Substate::CancelRequested => self.must_notify_pools = true,
            Substate::Blocked | Substate::Running | Substate::Succeeded | Substate::Dead | Substate::Cancelled => {}
        }
        self.jobs.update(JobRow { position, ..job }, history);
    }

    /// Removes a job that is in no group.
    pub fn remove(&mut self, job: &JobRow) {
        self.counts[job.position.state() as usize] -= 1;
        self.jobs.delete(job.key);
    }

    fn save(mut self, name: &Queue, stored: Option<QueueRow>, stored_counts: [i64; State::ALL.len()]) -> Result<()> {
        self.jobs.save(self.tx.tables)?;
        self.links.save(self.tx.tables)?;
        self.tails.save(self.tx.tables)?;
        self.unique_keys.save(self.tx.tables)?;
        self.wait_links.save(self.tx.tables)?;
        let row = QueueRow { key: self.key, last_order: self.last_order };
        if stored != Some(row) {
            self.tx.write(name.clone(), row)?;
        }
        let changed =
            State::ALL.into_iter().zip(self.counts).filter(|&(state, count)| count != stored_counts[state as usize]);
        let counts = changed.map(|(state, count)| ((self.key, state.name().into()), Some(CountRow { count })));
        self.tx.write_all(counts.collect())?;
        if self.must_notify_pools || self.has_unclaimed {
            self.tx.notify(Notification::Work(name.clone()));
        }
        Ok(())
    }
}
