//! Hands waiting jobs to a pool.

use std::collections::BTreeSet;
use std::time::Duration;

use super::queue::QueueTransaction;
use super::{JobKey, JobQuery, JobRow, Position, Record, Scan, Substate, TaskRow};
use crate::Result;
use crate::job::{AttemptCounts, JobId, PartitionName};
use crate::store::request::{Claim, ClaimedJob, ExchangeReply, MAX_REQUEST_BYTES, MAX_REQUEST_JOBS, TaskSet};

/// A reply whose claimed jobs are still as they are stored, so that another thread can decode them during the commit.
#[derive(Default)]
pub struct EncodedReply {
    /// All but the claimed jobs.
    pub(super) reply: ExchangeReply,
    claimed: Vec<(JobId, AttemptCounts, JobKey, Record)>,
}

impl EncodedReply {
    pub fn decode(self) -> ExchangeReply {
        let decode = |(id, counts, JobKey(settle_order), record): (_, _, _, Record)| ClaimedJob {
            id,
            counts,
            settle_order,
            record: record.decode(),
        };
        ExchangeReply { claimed: self.claimed.into_iter().map(decode).collect(), ..self.reply }
    }
}

impl QueueTransaction<'_, '_> {
    /// Gives the part of the reply that concerns the claim.
    pub(super) fn claim(
        &mut self,
        holder: i64,
        claim: &Claim,
        partition: &PartitionName,
        rate_period: Option<Duration>,
    ) -> Result<EncodedReply> {
        match (claim, rate_period) {
            (Claim::Nothing, _) => Ok(EncodedReply::default()),
            (Claim::Exclusive(id), _) => {
                let job = self.find(id)?.filter(|job| job.position.substate == Substate::Exclusive);
                self.mark_running(holder, job.into_iter().collect())
            }
            (Claim::UpTo { count, tasks }, None) => self.claim_up_to(holder, *count, tasks),
            (Claim::UpTo { count, tasks }, Some(period)) => {
                let allowance = self.tx.rate_allowance(partition, period)?;
                let mut encoded = self.claim_up_to(holder, allowance.jobs.min(*count), tasks)?;
                encoded.reply.throttled = self.tx.spend_rate(allowance, encoded.claimed.len())?;
                Ok(encoded)
            }
        }
    }

    /// Takes jobs of a raised priority, then parked jobs of `tasks`, and then all other jobs.
    fn claim_up_to(&mut self, holder: i64, count: usize, tasks: &TaskSet) -> Result<EncodedReply> {
        let (count, claimable) = (count.min(MAX_REQUEST_JOBS), self.query(Substate::Claimable, 0));
        let parked = if self.count(Substate::Parked) > 0 { self.parked_task_keys(tasks)? } else { Vec::new() };
        let mut chosen = Vec::new();
        self.choose(claimable.clone().ranked(i64::MIN..=-1), count, &mut chosen)?;
        for task in parked {
            self.choose(self.query(Substate::Parked, 0).ranked(Position::parked_ranks(task)), count, &mut chosen)?;
        }
        let up_to_parked = chosen.len();
        self.choose(claimable.ranked(0..=i64::MAX), count, &mut chosen)?;
        let EncodedReply { claimed, reply } = self.mark_running(holder, chosen)?;
        let bytes: usize = claimed.iter().map(|(.., record)| record.size()).sum();
        let exhausted = claimed.len() < count && bytes < MAX_REQUEST_BYTES;
        self.has_unclaimed &= !exhausted;
        let took_all_parked = exhausted || claimed.len() > up_to_parked;
        Ok(EncodedReply { claimed, reply: ExchangeReply { exhausted, took_all_parked, ..reply } })
    }

    /// Adds jobs that `query` selects to `chosen`, until that has `count`.
    fn choose(&mut self, query: JobQuery, count: usize, chosen: &mut Vec<JobRow>) -> Result<()> {
        let query = JobQuery { limit: count - chosen.len(), ..query };
        // With groups, the only claimable jobs are often those that this request has just made ready.
        let [jobs] = match self.jobs.select(&query, self.count(query.substate)) {
            Some(jobs) => [jobs],
            None => self.select([query])?,
        };
        chosen.extend(jobs);
        Ok(())
    }

    /// The numbers of those of `tasks` that jobs have ever been parked for, each once.
    fn parked_task_keys(&mut self, tasks: &TaskSet) -> Result<Vec<i64>> {
        let named: Vec<_> = tasks.named.iter().map(ToString::to_string).collect();
        let mut rows: Vec<TaskRow> = self.tx.read_all(&named)?.into_iter().flatten().collect();
        for plugin in &tasks.plugins {
            // '/' is the character after '.', so this range holds every task of the plugin.
            let all = self.tx.scan::<TaskRow>(Scan::of(format!("{plugin}.")..format!("{plugin}/")))?;
            let wanted = all.into_iter().filter(|(name, _)| !tasks.except.iter().any(|task| **task == **name));
            rows.extend(wanted.map(|(_, row)| row));
        }
        let mut seen = BTreeSet::new();
        Ok(rows.into_iter().map(|row| row.key).filter(|key| seen.insert(*key)).collect())
    }

    /// Marks as running as many of `jobs` as fit in a reply.
    fn mark_running(&mut self, holder: i64, jobs: Vec<JobRow>) -> Result<EncodedReply> {
        if jobs.is_empty() {
            return Ok(EncodedReply::default());
        }
        let keys: Vec<_> = jobs.iter().map(|job| job.key).collect();
        if keys.iter().any(|key| self.jobs.has_unsaved_record(*key)) {
            self.jobs.save(self.tx.tables)?;
        }
        let records = self.tx.tables.load_records(&keys, MAX_REQUEST_BYTES)?;
        let claimed = jobs.into_iter().zip(records).map(|(job, record)| {
            let claimed = (job.id.clone(), job.counts, job.key, record);
            let position = Position::running(holder, self.tx.now, self.next_order());
            self.jobs.remember(&job);
            self.move_to(JobRow { has_started: false, ..job }, position, None);
            claimed
        });
        Ok(EncodedReply { claimed: claimed.collect(), reply: ExchangeReply::default() })
    }
}
