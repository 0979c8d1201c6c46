//! Deals the jobs of a claim one by one: from tenants in turns, and within the partition's rate.
//!
//! A tenant whose turn is over stays at the start of the ring until the next job is dealt. So a tenant that has joined
//! meanwhile gets that job, even from a claim of one.

use std::collections::VecDeque;

use super::lines::LineHeads;
use super::queue::QueueTransaction;
use super::tenant_rows::TenantPlace;
use super::untenanted::comes_after_parked;
use super::{JobRow, Substate};
use crate::Result;
use crate::store::request::{MAX_REQUEST_BYTES, MAX_REQUEST_JOBS, TenantKey};

/// The jobs that a claim has taken, which are running by now.
#[derive(Default)]
pub(super) struct Taken {
    pub jobs: Vec<JobRow>,
    /// The sum of their costs.
    pub units: u64,
    /// No job is left that the claim could have taken.
    pub exhausted: bool,
    /// No job with no tenant is left parked for the claim's tasks.
    pub took_all_parked: bool,
}

pub(super) struct Deal<'d, 't, 'a> {
    queue: &'d mut QueueTransaction<'t, 'a>,
    holder: i64,
    max_jobs: usize,
    max_units: u64,
    turn_size: u32,
    parked_tasks: &'d [i64],
    taken: Taken,
    bytes: usize,
    /// Counts the entries of the ring that gave no job, and the jobs that were set aside. It bounds a claim's work.
    passed: usize,
    heads: LineHeads,
    /// The next jobs with no tenant, and how many to read when those run out. That is 0 once there are no more.
    untenanted: VecDeque<JobRow>,
    untenanted_to_read: usize,
}

enum TurnEnd {
    /// The tenant has no more jobs that it may start.
    Leaves,
    /// It has had all the jobs of a turn.
    GoesToBack,
    /// The claim is full, and the turn goes on in the next one.
    ClaimIsFull,
}

impl<'d, 't, 'a> Deal<'d, 't, 'a> {
    pub fn new(
        queue: &'d mut QueueTransaction<'t, 'a>,
        holder: i64,
        (max_jobs, max_units): (usize, u64),
        turn_size: u32,
        parked_tasks: &'d [i64],
    ) -> Self {
        let most = max_jobs.min(usize::try_from(max_units).unwrap_or(usize::MAX));
        let untenanted_to_read =
            (most / (queue.turns.totals.active as usize + 1) + 1).max(most.min(turn_size as usize));
        let (taken, heads, untenanted) = Default::default();
        Self {
            queue,
            holder,
            max_jobs,
            max_units,
            turn_size,
            parked_tasks,
            taken,
            bytes: 0,
            passed: 0,
            heads,
            untenanted,
            untenanted_to_read,
        }
    }

    /// Each of `first` gets one job ahead of the turns, if it may start one.
    pub fn run(mut self, first: &[TenantKey]) -> Result<Taken> {
        if self.queue.turns.totals.active > 0 {
            self.take_out_of_turn(first)?;
            self.queue.add_untenanted_entry()?;
            self.take_turns()?;
        } else {
            while !self.is_full() && !self.taken.exhausted {
                self.taken.exhausted = !self.find_untenanted()? && !self.is_full();
                self.take_untenanted()?;
            }
        }
        Ok(self.taken)
    }

    fn room(&self) -> usize {
        self.max_jobs - self.taken.jobs.len()
    }

    fn is_full(&self) -> bool {
        self.room() == 0
            || self.taken.units >= self.max_units
            || self.bytes >= MAX_REQUEST_BYTES
            || self.passed >= MAX_REQUEST_JOBS
    }

    fn take_out_of_turn(&mut self, tenants: &[TenantKey]) -> Result<()> {
        for (index, key) in tenants.iter().enumerate() {
            if !self.is_full() && self.queue.may_start(key)? {
                if !self.heads.contains_key(key) {
                    self.queue.read_lines(tenants[index..].iter(), self.room(), 1, &mut self.heads)?;
                }
                let job = self.queue.next_in_line(key, &mut self.heads)?;
                self.take(job)?;
            }
        }
        Ok(())
    }

    fn take_turns(&mut self) -> Result<()> {
        // The ring's first entries, which are still stored; and those that went to its back, which are not stored yet.
        let (mut front, mut back) = (VecDeque::new(), VecDeque::new());
        // An estimate, so that few tenants are loaded in vain.
        let totals = &self.queue.turns.totals;
        let longest_turn = totals.limits.concurrency.map_or(self.turn_size, |most| self.turn_size.min(most.get()));
        let jobs_per_turn = (totals.active_jobs / totals.active.max(1)).min(longest_turn.into()).max(1) as usize;
        while !self.is_full() {
            if front.is_empty() && self.queue.ring_length() > 0 {
                let wanted = self.room().div_ceil(jobs_per_turn) + self.passed + 2;
                front = self.queue.first_in_ring(wanted.min(MAX_REQUEST_JOBS))?.into();
                self.queue.preload_tenants(front.iter().filter(|key| !key.0.is_empty()).cloned())?;
            }
            let is_stored = !front.is_empty();
            let Some(key) = front.front().or(back.front()).cloned() else {
                self.taken.exhausted = true;
                break;
            };
            let end = if is_stored && self.is_stale(&key)? {
                self.passed += 1;
                TurnEnd::Leaves
            } else {
                self.take_turn(&key, [&front, &back])?
            };
            if matches!(end, TurnEnd::ClaimIsFull) {
                break;
            }
            self.queue.turns.dealt = 0;
            match front.pop_front() {
                Some(_) => self.queue.pop_from_ring(),
                None => _ = back.pop_front(),
            }
            back.extend(matches!(end, TurnEnd::GoesToBack).then_some(key));
        }
        for key in back {
            let number = self.queue.push_to_ring(key.clone())?;
            if !key.0.is_empty() {
                self.queue.move_tenant(&key, TenantPlace::Ring(number))?;
            }
        }
        Ok(())
    }

    /// Whether the ring's first entry no longer counts.
    fn is_stale(&mut self, key: &TenantKey) -> Result<bool> {
        let place = TenantPlace::Ring(self.queue.turns.ring_start);
        Ok(!key.0.is_empty() && self.queue.tenant(key)?.place != place)
    }

    /// `upcoming` are the tenants whose turns come next, from this one on.
    fn take_turn(&mut self, key: &TenantKey, upcoming: [&VecDeque<TenantKey>; 2]) -> Result<TurnEnd> {
        if key.0.is_empty() {
            return self.take_untenanted_turn();
        }
        let (length, before) = (self.queue.tenant(key)?.weight().saturating_mul(self.turn_size), self.taken.jobs.len());
        while self.queue.may_start(key)? {
            if self.is_full() {
                return Ok(TurnEnd::ClaimIsFull);
            } else if self.queue.turns.dealt >= length {
                return Ok(TurnEnd::GoesToBack);
            } else if self.heads.get(key).is_none_or(VecDeque::is_empty) {
                self.queue.read_lines(upcoming.into_iter().flatten(), self.room(), self.turn_size, &mut self.heads)?;
            }
            let job = self.queue.next_in_line(key, &mut self.heads)?;
            self.take(job)?;
            self.queue.turns.dealt += 1;
        }
        self.passed += usize::from(self.taken.jobs.len() == before);
        self.queue.change_tenant(key)?;
        self.queue.move_tenant(key, TenantPlace::Idle)?;
        Ok(TurnEnd::Leaves)
    }

    fn take_untenanted_turn(&mut self) -> Result<TurnEnd> {
        while self.queue.turns.dealt < self.turn_size && self.find_untenanted()? {
            self.take_untenanted()?;
            self.queue.turns.dealt += 1;
        }
        Ok(match self.queue.turns.dealt {
            _ if self.is_full() => TurnEnd::ClaimIsFull,
            0 => {
                self.queue.turns.has_untenanted_entry = false;
                TurnEnd::Leaves
            }
            _ => TurnEnd::GoesToBack,
        })
    }

    /// Brings a job with no tenant that may start to the front of `untenanted`. Says whether there is one.
    fn find_untenanted(&mut self) -> Result<bool> {
        while !self.is_full() {
            if self.untenanted.is_empty() && self.untenanted_to_read > 0 {
                let count = self.untenanted_to_read;
                self.untenanted = self.queue.find_untenanted(count, self.parked_tasks)?.into();
                self.untenanted_to_read =
                    if self.untenanted.len() < count { 0 } else { (2 * count).min(MAX_REQUEST_JOBS) };
            }
            let Some(job) = self.untenanted.pop_front() else {
                self.taken.took_all_parked = true;
                break;
            };
            match self.queue.set_aside_if_throttled(job)? {
                Some(job) => {
                    self.untenanted.push_front(job);
                    return Ok(true);
                }
                None => self.passed += 1,
            }
        }
        Ok(false)
    }

    fn take_untenanted(&mut self) -> Result<()> {
        let Some(job) = self.untenanted.pop_front().filter(|_| !self.is_full()) else { return Ok(()) };
        self.taken.took_all_parked |= comes_after_parked(&job);
        self.take(job)
    }

    fn take(&mut self, job: JobRow) -> Result<()> {
        self.taken.units += u64::from(job.flow.cost);
        self.bytes += job.size;
        self.queue.mark_running(self.holder, &job)?;
        self.taken.jobs.push(job);
        Ok(())
    }
}

impl QueueTransaction<'_, '_> {
    /// If the plugin of a job with no tenant is throttled, the job goes to that plugin's line. Otherwise it is given back.
    fn set_aside_if_throttled(&mut self, mut job: JobRow) -> Result<Option<JobRow>> {
        let now = self.tx.now;
        if self.turns.plugins_throttled_until <= now {
            return Ok(Some(job));
        }
        let key = TenantKey::of_plugin(job.task.plugin());
        if self.tenant(&key)?.controls.throttled_until <= now {
            return Ok(Some(job));
        }
        job.flow.change(|flow| flow.tenant = Some(key));
        self.count_for_tenant(&job, None, Some(Substate::Claimable))?;
        self.make_ready(job, None).map(|()| None)
    }
}
