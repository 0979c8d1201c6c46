//! Finds the claimable jobs that have no tenant, and returns tenants' parked jobs to their lines.

use std::collections::BTreeSet;

use super::queue::QueueTransaction;
use super::{JobQuery, JobRow, Position, Scan, Substate, TaskRow};
use crate::Result;
use crate::store::request::{MAX_REQUEST_JOBS, TaskSet, TenantKey};

impl QueueTransaction<'_, '_> {
    /// The first `count` of: jobs of a raised priority, jobs parked for `parked_tasks`, and then all other jobs.
    pub(super) fn find_untenanted(&mut self, count: usize, parked_tasks: &[i64]) -> Result<Vec<JobRow>> {
        let (claimable, mut chosen) = (self.query(Substate::Claimable, 0), Vec::new());
        self.choose(claimable.clone().ranked(i64::MIN..=-1), count, &mut chosen)?;
        for task in parked_tasks {
            self.choose(self.query(Substate::Parked, 0).ranked(Position::ranks_of(*task)), count, &mut chosen)?;
        }
        self.choose(claimable.ranked(0..=i64::MAX), count, &mut chosen)?;
        Ok(chosen)
    }

    /// Makes tenants' jobs that are parked for these tasks ready, so that they too take turns and obey limits. Also
    /// says whether that was all of them.
    ///
    /// Each tenant's first job goes to the front of its line, and those tenants are given. The claim takes those jobs out
    /// of turn. Otherwise a node that lacks the task could get them, and park them, time after time.
    pub(super) fn unpark_tenants_jobs(&mut self, parked_tasks: &[i64]) -> Result<(Vec<TenantKey>, bool)> {
        let mut jobs = Vec::new();
        for task in parked_tasks {
            self.choose(
                self.query(Substate::Parked, 0).ranked(Position::ranks_of(-task)),
                MAX_REQUEST_JOBS,
                &mut jobs,
            )?;
        }
        let is_all = jobs.len() < MAX_REQUEST_JOBS;
        self.preload_tenants(jobs.iter().filter_map(JobRow::tenant).cloned())?;
        let (mut tenants, mut seen) = (Vec::new(), BTreeSet::new());
        for (orders, mut job) in self.reserve_orders(jobs.len()).zip(jobs) {
            let first_of = job.tenant().filter(|key| !job.class.exclusive && seen.insert((*key).clone())).cloned();
            let position =
                self.ready_position(&mut job, if first_of.is_some() { orders.front } else { orders.back })?;
            self.move_to(job, position, None)?;
            tenants.extend(first_of);
        }
        Ok((tenants, is_all))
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

    /// The numbers of those of `tasks` that jobs have ever been parked for, each once. None if no job is parked.
    pub(super) fn parked_task_keys(&mut self, tasks: &TaskSet) -> Result<Vec<i64>> {
        if self.count(Substate::Parked) == 0 {
            return Ok(Vec::new());
        }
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
}

/// Whether `find_untenanted` gives this job only after every parked one.
pub(super) fn comes_after_parked(job: &JobRow) -> bool {
    job.position.substate == Substate::Claimable && job.class.priority <= 0
}
