//! Stores new jobs, whether they come from a producer or from a parent.

use super::debounce::Debounced;
use super::queue::{Original, QueueTransaction};
use super::{JobKey, JobRow, Keyed, Position, Substate};
use crate::Result;
use crate::job::{AttemptCounts, End, NEVER};
use crate::store::codec::encode_spec;
use crate::store::request::{
    FlowControl, GroupClaim, IncomingJob, JobList, PriorityClass, TenantKey, UniqueClaim, WaitLink,
};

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
        let debounced = jobs.clone().filter(|job| job.spec.options.debounce.is_some());
        self.preload_key_holders(debounced.filter_map(|job| UniqueClaim::of(&job.spec)))?;
        self.preload_tenants(jobs.clone().filter_map(|job| job.spec.options.tenant.as_ref().map(TenantKey::from)))?;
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
        let (mut unique, mut due) = (None, *due);
        match UniqueClaim::of(spec) {
            None => {}
            Some(claim) if spec.options.debounce.is_none() => match self.unique_key_holders(&claim)?.into_iter().next()
            {
                Some(holder) => return Ok(Some(Original { id: holder.id, task: holder.task })),
                None => unique = Some(self.take_unique_key(id, &claim)?),
            },
            Some(_) if self.tx.is_spool => {}
            Some(claim) => match self.debounce(id, spec, &claim)? {
                Some(Debounced::Duplicate(original)) => return Ok(Some(original)),
                Some(Debounced::Successor(slot)) => (unique, due) = (Some(slot), Some(NEVER)),
                None => unique = Some(self.take_unique_key(id, &claim)?),
            },
        }

        let key = JobKey(self.spare_keys.pop().map_or_else(|| self.tx.new_key(Keyed::Jobs), Ok)?);
        if let Some(link) = link {
            self.wait_links.set(key, Some(link.clone()));
        }
        let record = encode_spec(spec);
        let mut row = JobRow {
            key,
            id: id.clone(),
            queue: self.key,
            task: spec.task.clone(),
            has_chosen_id: may_be_resent(incoming),
            position: Position::blocked(0),
            class: PriorityClass::of(&spec.options),
            group: GroupClaim::of(spec),
            in_group: false,
            unique,
            flow: FlowControl::of(spec).into(),
            counts: AttemptCounts::default(),
            has_started: false,
            size: record.len(),
        };
        row.position = match due.filter(|due| *due > self.tx.now) {
            Some(due) => Position::timed(Substate::Scheduled, due, self.next_order()),
            None => self.join_group_and_position(&mut row)?,
        };
        self.add(row, record.into()).map(|()| None)
    }

    /// Stores follow-ups. A duplicate counts at once as ended, or its `then` job would wait for ever.
    pub(super) fn insert_follow_ups(&mut self, JobList { link, jobs }: &JobList) -> Result<()> {
        for job in jobs {
            if let (Some(_), Some(link)) = (self.insert(job, link.as_ref())?, link) {
                self.tx.report_end(link, &job.id, End::Duplicate, None)?;
            }
        }
        Ok(())
    }
}

/// An id that Thallo has made is new, so nothing needs to remember it.
fn may_be_resent(job: &IncomingJob) -> bool {
    job.spec.options.has_chosen_id.is_some()
}
