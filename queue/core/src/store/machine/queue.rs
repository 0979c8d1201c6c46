//! One queue within a transaction that changes it. It keeps the queue's rows in memory, and writes them at the end.

use bytes::Bytes;
use foldhash::HashMap;

use super::cache::Cache;
use super::job_cache::JobCache;
use super::step_cache::StepCache;
use super::tenant_cache::TenantCache;
use super::{
    ExpiryRow, GroupLink, GroupTails, JobFlow, JobKey, JobQuery, JobRow, Keyed, Position, QueueKey, QueueRow,
    RetiredId, RingPage, Substate, SubstateCounts, TaskRow, Transaction, Turns, UniqueKeyRow,
};
use crate::Result;
use crate::job::{End, JobId, NEVER, Queue, Spec, Task};
use crate::store::request::{Notification, WaitLink};

/// The job that a new one duplicates.
pub(super) struct Original {
    pub id: JobId,
    pub task: Task,
}

/// The debouncing that a transaction has yet to finish.
#[derive(Default)]
pub(super) struct PendingDebounces {
    /// The last update that each job has taken.
    pub updates: HashMap<JobKey, Spec>,
    /// The successors that have just got their keys.
    pub promoted: Vec<JobId>,
}

pub(super) struct QueueTransaction<'t, 'a> {
    pub tx: &'t mut Transaction<'a>,
    pub name: &'t Queue,
    pub key: QueueKey,
    last_order: i64,
    pub parked_version: i64,
    counts: SubstateCounts,
    pub turns: Turns,
    pub tenants: TenantCache,
    pub ring: Cache<RingPage>,
    pub expiries: Cache<ExpiryRow>,
    pub debounces: PendingDebounces,
    pub jobs: JobCache,
    pub links: Cache<GroupLink>,
    pub tails: Cache<GroupTails>,
    pub tasks: Cache<TaskRow>,
    pub unique_keys: Cache<UniqueKeyRow>,
    pub retired_ids: Cache<RetiredId>,
    pub wait_links: Cache<WaitLink>,
    pub steps: StepCache,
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
        let QueueRow { key, last_order, parked_version, counts, turns } = match stored {
            Some(row) => row,
            None => {
                let (key, counts) = (QueueKey(self.new_key(Keyed::Queues)?), SubstateCounts::default());
                QueueRow { key, last_order: 0, parked_version: 0, counts, turns: Turns::default() }
            }
        };
        let mut queue = QueueTransaction {
            tx: self,
            name,
            key,
            last_order,
            parked_version,
            counts,
            turns,
            tenants: TenantCache::default(),
            ring: Cache::default(),
            expiries: Cache::default(),
            debounces: PendingDebounces::default(),
            jobs: JobCache::default(),
            links: Cache::default(),
            tails: Cache::default(),
            tasks: Cache::default(),
            unique_keys: Cache::default(),
            retired_ids: Cache::default(),
            wait_links: Cache::default(),
            steps: StepCache::default(),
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
    pub fn select_merged<const N: usize>(&mut self, queries: [JobQuery; N], limit: usize) -> Result<Vec<JobRow>> {
        let mut jobs: Vec<_> = self.select(queries)?.into_iter().flatten().collect();
        jobs.sort_by_key(|job| job.position.sort_key);
        jobs.truncate(limit);
        Ok(jobs)
    }

    pub fn add(&mut self, job: JobRow, spec: Bytes) -> Result<()> {
        self.count_move(&job, None, Some(job.position.substate))?;
        self.must_notify_pools = true;
        self.jobs.insert(job, spec);
        Ok(())
    }

    /// Moves a job, and stores any other change to its row. `history`, if given, replaces the job's.
    pub fn move_to(&mut self, mut job: JobRow, position: Position, history: Option<Bytes>) -> Result<()> {
        self.count_move(&job, Some(job.position.substate), Some(position.substate))?;
        if position.state().has_ended() {
            job.flow = JobFlow::default();
        }
        job.size = job.size.max(history.as_ref().map_or(0, Bytes::len));
        match position.substate {
            Substate::Claimable | Substate::InLine => self.has_unclaimed = true,
            // These concern other nodes even if this transaction goes on to claim all that it can.
            Substate::Scheduled
            | Substate::Retrying
            | Substate::Exclusive
            | Substate::Parked
            | Substate::CancelRequested => self.must_notify_pools = true,
            Substate::Waiting => self.must_notify_pools |= position.at != Some(NEVER),
            Substate::Blocked
            | Substate::Running
            | Substate::Succeeded
            | Substate::Dead
            | Substate::Cancelled
            | Substate::Halted => {}
        }
        self.jobs.update(JobRow { position, ..job }, history);
        Ok(())
    }

    /// Removes a job. The caller takes it out of its group, if it is in one.
    pub fn remove(&mut self, job: &JobRow) -> Result<()> {
        self.jobs.delete(job.key);
        self.count_move(job, Some(job.position.substate), None)
    }

    /// `None` stands for not being in the queue.
    fn count_move(&mut self, job: &JobRow, from: Option<Substate>, to: Option<Substate>) -> Result<()> {
        if let Some(from) = from {
            self.counts.0[from as usize] = self.count(from).saturating_sub(1);
        }
        if let Some(to) = to {
            self.counts.0[to as usize] += 1;
        }
        self.index_expiry(job, from, to);
        self.count_for_tenant(job, from, to)
    }

    fn save(mut self, stored: Option<QueueRow>) -> Result<()> {
        let is_empty = self.counts == SubstateCounts::default();
        self.deliver_local_ends()?;
        self.save_updates()?;
        self.place_tenants()?;
        if is_empty {
            self.clear_ring()
        } else {
            self.tidy_ring()?
        }
        self.save_tenants()?;
        self.ring.save(self.tx.tables)?;
        self.expiries.save(self.tx.tables)?;
        self.steps.save(self.tx.tables)?;
        self.jobs.save(self.tx.tables)?;
        self.links.save(self.tx.tables)?;
        self.tails.save(self.tx.tables)?;
        self.unique_keys.save(self.tx.tables)?;
        self.retired_ids.save(self.tx.tables)?;
        self.wait_links.save(self.tx.tables)?;
        let Self { key, last_order, parked_version, counts, turns, .. } = self;
        let row = (!is_empty).then_some(QueueRow { key, last_order, parked_version, counts, turns });
        if row != stored {
            self.tx.write_all(vec![(self.name.clone(), row)])?;
        }
        if self.must_notify_pools || self.has_unclaimed {
            self.tx.notify(Notification::Work(self.name.clone()));
        }
        Ok(())
    }
}
