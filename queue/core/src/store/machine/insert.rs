//! Stores new jobs, whether they come from a producer or from a parent.

use super::queue::QueueTransaction;
use super::{JobKey, JobRow, Keyed, Position, Substate};
use crate::Result;
use crate::job::{AttemptCounts, JobId, Task};
use crate::store::codec::encode_record;
use crate::store::request::{End, GroupClaim, IncomingJob, JobList, PriorityClass, UniqueClaim, WaitLink};

/// The job that a new one duplicates.
pub(super) struct Original {
    pub id: JobId,
    pub task: Task,
}

impl QueueTransaction<'_, '_> {
    /// Loads what it takes to insert these jobs.
    pub(super) fn preload_incoming<'j>(&mut self, jobs: impl Iterator<Item = &'j IncomingJob> + Clone) -> Result<()> {
        let count = jobs.clone().count();
        if count == 0 {
            return Ok(());
        }
        self.jobs.preload_ids(self.tx.tables, jobs.clone().map(|job| &job.id))?;
        self.retired_ids
            .preload(self.tx.tables, jobs.clone().filter(|job| may_be_resent(job)).map(|job| job.id.clone()))?;
        self.preload_unique_keys(jobs.clone().filter_map(|job| UniqueClaim::of(&job.spec)))?;
        self.preload_tails(jobs.filter_map(|job| job.spec.options.group.as_ref()))?;
        self.spare_keys = self.tx.tables.new_keys(Keyed::Jobs, count)?;
        self.spare_keys.reverse();
        Ok(())
    }

    /// The job that has this one's id, or that had it until retention deleted it a short while ago.
    pub(super) fn owner_of_id(&mut self, incoming: &IncomingJob) -> Result<Option<Original>> {
        let id = &incoming.id;
        let mut task = self.jobs.find(self.tx.tables, id)?.map(|job| job.task);
        if task.is_none() && may_be_resent(incoming) {
            task =
                self.retired_ids.get(self.tx.tables, id)?.filter(|row| row.expires > self.tx.now).map(|row| row.task);
        }
        Ok(task.map(|task| Original { id: id.clone(), task }))
    }

    /// Stores a job. If another job has its id or its unique key, it stores nothing and gives that job.
    ///
    /// `link` is set if a `then` job waits for this one.
    pub(super) fn insert(&mut self, incoming: &IncomingJob, link: Option<&WaitLink>) -> Result<Option<Original>> {
        let IncomingJob { id, due, spec } = incoming;
        if let Some(original) = self.owner_of_id(incoming)? {
            return Ok(Some(original));
        }
        let mut unique = None;
        if let Some(claim) = UniqueClaim::of(spec) {
            if let Some(holder) = self.unique_key_holders(&claim)?.into_iter().next() {
                return Ok(Some(Original { id: holder.id, task: holder.task }));
            }
            unique = Some(self.take_unique_key(id, &claim)?);
        }

        let key = JobKey(self.spare_keys.pop().map_or_else(|| self.tx.new_key(Keyed::Jobs), Ok)?);
        if let Some(link) = link {
            self.wait_links.set(key, Some(link.clone()));
        }
        let (class, group) = (PriorityClass::of(&spec.options), GroupClaim::of(spec));
        let (position, in_group) = match due.filter(|due| *due > self.tx.now) {
            Some(due) => (Position::timed(Substate::Scheduled, due, self.next_order()), false),
            None => (self.join_group_and_position(key, class, group.as_ref())?, group.is_some()),
        };
        let record = encode_record(spec);
        let row = JobRow {
            key,
            id: id.clone(),
            queue: self.key,
            task: spec.task.clone(),
            has_chosen_id: may_be_resent(incoming),
            position,
            class,
            group,
            in_group,
            unique,
            counts: AttemptCounts::default(),
            has_started: false,
            size: record.len(),
        };
        self.add(row, record.into());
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

/// An id that Thallo has made is new, so nothing needs to remember it.
fn may_be_resent(job: &IncomingJob) -> bool {
    job.spec.options.has_chosen_id.is_some()
}
