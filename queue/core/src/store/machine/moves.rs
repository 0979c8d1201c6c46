//! The steps from which every request moves jobs: becoming ready, and ending.

use bytes::Bytes;

use super::queue::QueueTransaction;
use super::{JobRow, Position, Substate};
use crate::Result;
use crate::job::{End, JobId};
use crate::store::request::{MAX_REQUEST_JOBS, Notification, Settlement};

impl QueueTransaction<'_, '_> {
    /// Loads these jobs, with what it takes for them to leave their groups and free their unique keys.
    pub(super) fn preload_jobs<'i>(&mut self, ids: impl Iterator<Item = &'i JobId> + Clone) -> Result<()> {
        self.jobs.preload_ids(self.tx.tables, ids.clone())?;
        let (mut grouped, mut groups, mut slots, mut tenants) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for job in self.jobs.preloaded(self.key, ids) {
            if let Some(group) = job.group.as_ref().filter(|_| job.in_group) {
                grouped.push(job.key);
                groups.push((self.key, group.name.clone()));
            }
            slots.extend(job.unique.clone().map(|slot| (self.name.clone(), slot)));
            tenants.extend(job.tenant().cloned());
        }
        self.unique_keys.preload(self.tx.tables, slots.iter().cloned())?;
        let mut successors = Vec::new();
        for (_, slot) in &slots {
            successors.extend(self.unique_row(slot)?.and_then(|row| row.successor));
        }
        self.jobs.preload_ids(self.tx.tables, successors.iter())?;
        let following = self.preload_neighbours(&grouped)?;
        tenants.extend(self.jobs.preloaded_by_key(following).filter_map(JobRow::tenant).cloned());
        self.preload_tenants(tenants)?;
        // Only a job at the tail of its list changes its group's row.
        let mut emptied = Vec::new();
        for (job, group) in grouped.iter().zip(groups) {
            emptied.extend(self.links.get(self.tx.tables, job)?.filter(|link| link.next.is_none()).map(|_| group));
        }
        self.tails.preload(self.tx.tables, emptied)
    }

    /// Appends a job to its group, if it has one and is not in it yet. Gives its position: behind that group's head, or
    /// else ready.
    pub(super) fn join_group_and_position(&mut self, job: &mut JobRow) -> Result<Position> {
        let (order, was_in_group) = (self.next_order(), std::mem::replace(&mut job.in_group, job.group.is_some()));
        match &job.group {
            Some(group) if !was_in_group && !self.append_to_group(group, job.key)? => Ok(Position::blocked(order)),
            _ => self.ready_position(job, order),
        }
    }

    /// Puts a job at the back of its class. If it has a group and is not in it yet, it first joins that.
    pub(super) fn make_ready(&mut self, mut job: JobRow, history: Option<Bytes>) -> Result<()> {
        let position = self.join_group_and_position(&mut job)?;
        self.move_to(job, position, history)
    }

    /// Makes the scheduled, retrying and waiting jobs that are due ready, as many as one request may move.
    pub(super) fn promote_due(&mut self) -> Result<()> {
        let due = |substate| self.query(substate, MAX_REQUEST_JOBS).ranked(i64::MIN..=self.tx.now.0);
        let queries = [Substate::Scheduled, Substate::Retrying, Substate::Waiting].map(due);
        let jobs = self.select_merged(queries, MAX_REQUEST_JOBS)?;
        self.preload_tails(jobs.iter().filter(|job| !job.in_group).filter_map(|job| Some(&job.group.as_ref()?.name)))?;
        self.preload_tenants(jobs.iter().filter_map(JobRow::tenant).cloned())?;
        jobs.into_iter().try_for_each(|job| self.make_ready(job, None))
    }

    /// Takes a job out of its group, if it is in one. If it was the head, the next job becomes ready.
    pub(super) fn leave_group(&mut self, job: &mut JobRow) -> Result<()> {
        if std::mem::take(&mut job.in_group)
            && let Some(group) = &job.group
            && let Some(head) = self.unlink_from_group(&group.name, job.key)?
        {
            let head = self.jobs.get(self.tx.tables, head)?;
            self.make_ready(head, None)?;
        }
        Ok(())
    }

    /// Ends a job. Unless it halts its group, it leaves that.
    pub(super) fn end(&mut self, mut job: JobRow, position: Position, history: Option<Bytes>) -> Result<()> {
        // Its tenant is marked before that of its group's next job, which decides their order in the ring.
        if let Some(key) = job.tenant() {
            self.change_tenant(key)?;
        }
        if position.substate != Substate::Halted {
            self.leave_group(&mut job)?;
        }
        self.release_unique_key(&mut job)?;
        let end = match position.substate {
            Substate::Succeeded => End::Succeeded,
            Substate::Dead | Substate::Halted => End::Dead,
            _ => End::Cancelled,
        };
        self.ended.push((job.key, job.id.clone(), end));
        self.move_to(job, position, history)
    }

    /// Deletes a job in any state. To a `then` job that waits for it, it counts as cancelled.
    pub(super) fn delete(&mut self, mut job: JobRow) -> Result<()> {
        self.remove(&job)?;
        self.leave_group(&mut job)?;
        self.release_unique_key(&mut job)?;
        self.ended.push((job.key, job.id, End::Cancelled));
        Ok(())
    }

    /// Tells whoever waits for the jobs that have just ended. `settlements` has their results and errors.
    pub(super) fn process_ended_jobs(&mut self, settlements: &[&Settlement]) -> Result<()> {
        self.schedule_successors()?;
        let ended = std::mem::take(&mut self.ended);
        if ended.is_empty() {
            return Ok(());
        }
        self.report_ends(&ended, settlements)?;
        let ids: Vec<_> = ended.into_iter().map(|(_, id, _)| id).collect();
        let watched = self.tx.are_watched(&ids)?.into_iter().zip(ids);
        let watched: Vec<_> = watched.filter_map(|(is_watched, id)| is_watched.then_some(id)).collect();
        if !watched.is_empty() {
            self.tx.notify(Notification::JobsEnded(watched.into()));
        }
        Ok(())
    }
}
