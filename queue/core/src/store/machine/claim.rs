//! Hands waiting jobs to a pool.

use super::deal::{Deal, Taken};
use super::queue::QueueTransaction;
use super::untenanted::comes_after_parked;
use super::{JobKey, JobRow, Position, Record, Substate};
use crate::Result;
use crate::job::{AttemptCounts, JobId};
use crate::store::request::{Claim, ClaimedJob, Exchange, ExchangeReply, MAX_REQUEST_BYTES, MAX_REQUEST_JOBS, TaskSet};
use crate::time::Timestamp;

/// How many exclusive jobs are read at a time, to find one whose tenant is not paused.
const EXCLUSIVE_PAGE: usize = 100;

/// A reply whose claimed jobs are still as they are stored, so that another thread can decode them during the commit.
#[derive(Default)]
pub struct EncodedReply {
    /// All but the claimed jobs.
    pub(super) reply: ExchangeReply,
    claimed: Vec<(JobId, AttemptCounts, JobKey, Option<Timestamp>, Record)>,
}

impl EncodedReply {
    pub fn decode(self) -> ExchangeReply {
        let decode = |(id, counts, JobKey(settle_order), expires, record): (_, _, _, _, Record)| ClaimedJob {
            id,
            counts,
            settle_order,
            expires,
            record: record.decode(),
        };
        ExchangeReply { claimed: self.claimed.into_iter().map(decode).collect(), ..self.reply }
    }

    fn new(jobs: Vec<JobRow>, records: Vec<Record>, reply: ExchangeReply) -> Self {
        let claimed = jobs.into_iter().zip(records);
        let claimed = claimed.map(|(job, record)| (job.id, job.counts, job.key, job.flow.expires(), record));
        Self { claimed: claimed.collect(), reply }
    }
}

impl QueueTransaction<'_, '_> {
    /// Gives the part of the reply that concerns the claim.
    pub(super) fn claim(&mut self, holder: i64, claim: &Claim, request: &Exchange) -> Result<EncodedReply> {
        match claim {
            Claim::Nothing => Ok(EncodedReply::default()),
            Claim::Exclusive(id) => self.claim_exclusive(holder, id),
            Claim::UpTo { count, tasks } => self.claim_up_to(holder, MAX_REQUEST_JOBS.min(*count), tasks, request),
        }
    }

    fn claim_exclusive(&mut self, holder: i64, id: &JobId) -> Result<EncodedReply> {
        match self.find(id)?.filter(|job| job.position.substate == Substate::Exclusive) {
            Some(job) if !self.is_paused(&job)? => {
                self.mark_running(holder, &job)?;
                let jobs = vec![job];
                let records = self.load_all_records(&jobs)?;
                Ok(EncodedReply::new(jobs, records, ExchangeReply::default()))
            }
            _ => Ok(EncodedReply::default()),
        }
    }

    fn claim_up_to(&mut self, holder: i64, count: usize, tasks: &TaskSet, request: &Exchange) -> Result<EncodedReply> {
        let rate = request.rate_period.map(|period| (&request.holder.partition, period));
        let parked_tasks = self.parked_task_keys(tasks)?;
        let (unparked_tenants, has_unparked_all) = self.unpark_tenants_jobs(&parked_tasks)?;
        self.place_tenants()?;
        let has_turns = self.turns.totals.active > 0;
        if !has_turns {
            self.clear_ring();
        }
        let allowance = rate.map(|(partition, period)| self.tx.rate_allowance(partition, period)).transpose()?;
        let (taken, records) = if has_turns || rate.is_some() || self.turns.plugins_throttled_until > self.tx.now {
            let max_units = allowance.as_ref().map_or(u64::MAX, |allowance| allowance.units);
            let taken =
                Deal::new(self, holder, (count, max_units), request.turn_size, &parked_tasks).run(&unparked_tenants)?;
            let records = self.load_all_records(&taken.jobs)?;
            (taken, records)
        } else {
            self.take_in_order(holder, count, &parked_tasks)?
        };
        let Taken { jobs, units, exhausted, took_all_parked } = taken;
        let last_cost = jobs.last().map(|job| job.flow.cost);
        let throttled = allowance.map(|it| self.tx.spend_rate(it, units, last_cost)).transpose()?.flatten();
        let (exhausted, took_all_parked) = (exhausted && has_unparked_all, took_all_parked && has_unparked_all);
        self.has_unclaimed &= !exhausted;
        let reply = ExchangeReply { exhausted, took_all_parked, throttled, ..ExchangeReply::default() };
        Ok(EncodedReply::new(jobs, records, reply))
    }

    /// Takes jobs with no tenant all at once, for a claim that has no turns or costs to count.
    fn take_in_order(&mut self, holder: i64, count: usize, parked_tasks: &[i64]) -> Result<(Taken, Vec<Record>)> {
        let mut jobs = self.find_untenanted(count, parked_tasks)?;
        let records = self.load_records(&jobs, MAX_REQUEST_BYTES)?;
        jobs.truncate(records.len());
        jobs.iter().try_for_each(|job| self.mark_running(holder, job))?;
        let exhausted = jobs.len() < count && records.iter().map(Record::size).sum::<usize>() < MAX_REQUEST_BYTES;
        let took_all_parked = exhausted || jobs.last().is_some_and(comes_after_parked);
        Ok((Taken { jobs, units: 0, exhausted, took_all_parked }, records))
    }

    /// The records of the first of these jobs, up to and with the one that brings their size to `max_bytes`.
    pub(super) fn load_records(&mut self, jobs: &[JobRow], max_bytes: usize) -> Result<Vec<Record>> {
        self.load_records_by_key(&Vec::from_iter(jobs.iter().map(|job| job.key)), max_bytes)
    }

    /// Reads them in the order of the jobs' keys, in which the stores keep them, and gives them in the order of `jobs`.
    fn load_all_records(&mut self, jobs: &[JobRow]) -> Result<Vec<Record>> {
        let mut places: Vec<_> = jobs.iter().map(|job| job.key).zip(0..).collect();
        places.sort_unstable();
        let (keys, places): (Vec<_>, Vec<usize>) = places.into_iter().unzip();
        let mut records: Vec<_> = places.into_iter().zip(self.load_records_by_key(&keys, usize::MAX)?).collect();
        records.sort_by_cached_key(|(place, _)| *place);
        Ok(records.into_iter().map(|(_, record)| record).collect())
    }

    fn load_records_by_key(&mut self, keys: &[JobKey], max_bytes: usize) -> Result<Vec<Record>> {
        if keys.iter().any(|key| self.jobs.has_unsaved_record(*key)) {
            self.jobs.save(self.tx.tables)?;
        }
        if keys.is_empty() { Ok(Vec::new()) } else { self.tx.tables.load_records(keys, max_bytes) }
    }

    pub(super) fn mark_running(&mut self, holder: i64, job: &JobRow) -> Result<()> {
        self.spend_tenant_rate(job)?;
        self.jobs.remember(job);
        let mut job = JobRow { has_started: false, ..job.clone() };
        if job.flow.debounce.is_some() {
            job.flow.change(|flow| flow.debounce = None);
        }
        let position = Position::running(holder, self.tx.now, job.key);
        self.move_to(job, position, None)
    }

    fn is_paused(&mut self, job: &JobRow) -> Result<bool> {
        let now = self.tx.now;
        job.tenant().map_or(Ok(false), |key| Ok(self.tenant(key)?.controls.paused_until > now))
    }

    /// The first exclusive job whose tenant is not paused. `page` are the first ones of all.
    pub(super) fn first_unpaused_exclusive(&mut self, mut page: Vec<JobRow>) -> Result<Option<JobId>> {
        while let Some(last) = page.last().map(|job| job.position.sort_key) {
            self.preload_tenants(page.iter().filter_map(JobRow::tenant).cloned())?;
            for job in page {
                if !self.is_paused(&job)? {
                    return Ok(Some(job.id));
                }
            }
            [page] = self.select([self.query(Substate::Exclusive, EXCLUSIVE_PAGE).after(Some(last))])?;
        }
        Ok(None)
    }
}
