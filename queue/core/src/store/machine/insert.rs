//! Stores new jobs, whether they come from a producer or from a parent.

use super::queue::QueueTransaction;
use super::{JobKey, JobRow, Keyed, Position, Substate, UniqueKeyRow};
use crate::Result;
use crate::job::{AttemptCounts, JobId};
use crate::store::codec::encode_record;
use crate::store::request::{End, IncomingJob, JobList, PriorityClass, WaitLink};

impl QueueTransaction<'_, '_> {
    /// Loads what it takes to insert these jobs.
    pub(super) fn preload_incoming<'j>(&mut self, jobs: impl Iterator<Item = &'j IncomingJob> + Clone) -> Result<()> {
        let count = jobs.clone().count();
        if count == 0 {
            return Ok(());
        }
        self.jobs.preload_ids(self.tx.tables, jobs.clone().map(|job| &job.id))?;
        let options = jobs.map(|job| &job.spec.options);
        let unique_keys = options.clone().filter_map(|options| Some((self.key, options.unique.clone()?)));
        self.unique_keys.preload(self.tx.tables, unique_keys)?;
        self.preload_tails(options.filter_map(|options| options.group.as_ref()))?;
        self.spare_keys = self.tx.tables.new_keys(Keyed::Jobs, count)?;
        self.spare_keys.reverse();
        Ok(())
    }

    /// Stores a job. If another job has its id or its unique key, it stores nothing and gives that job's id.
    ///
    /// `link` is set if a `then` job waits for this one.
    pub(super) fn insert(&mut self, incoming: &IncomingJob, link: Option<&WaitLink>) -> Result<Option<JobId>> {
        let IncomingJob { id, due, spec } = incoming;
        if self.jobs.find(self.tx.tables, id)?.is_some() {
            return Ok(Some(id.clone()));
        }
        if let Some(unique) = &spec.options.unique
            && let Some(owner) = self.unique_key_owner(unique)?
        {
            return Ok(Some(owner));
        }

        let key = JobKey(self.spare_keys.pop().map_or_else(|| self.tx.new_key(Keyed::Jobs), Ok)?);
        if let Some(unique) = &spec.options.unique {
            let row = UniqueKeyRow { id: id.clone(), job: Some(key), expires: spec.unique_until() };
            self.unique_keys.set((self.key, unique.clone()), Some(row));
        }
        if let Some(link) = link {
            self.wait_links.set(key, Some(link.clone()));
        }
        let (class, group) = (PriorityClass::of(&spec.options), spec.options.group.clone());
        let (position, in_group) = match due.filter(|due| *due > self.tx.now) {
            Some(due) => (Position::timed(Substate::Scheduled, due, self.next_order()), false),
            None => (self.join_group_and_position(key, class, group.as_ref())?, group.is_some()),
        };
        let (queue, counts) = (self.key, AttemptCounts::default());
        let row = JobRow { key, id: id.clone(), queue, position, class, group, in_group, counts };
        self.add(row, encode_record(spec).into());
        Ok(None)
    }

    /// Stores follow-ups. A duplicate counts at once as ended, or its `then` job would wait for ever.
    pub(super) fn insert_follow_ups(&mut self, JobList { link, jobs }: &JobList) -> Result<()> {
        for job in jobs {
            if let (Some(_), Some(link)) = (self.insert(job, link.as_ref())?, link) {
                self.tx.report_end(link, End::Duplicate)?;
            }
        }
        Ok(())
    }
}
