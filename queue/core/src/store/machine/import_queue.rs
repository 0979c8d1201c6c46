//! Stores one queue's jobs and groups from an export.

use super::queue::QueueTransaction;
use super::{GroupLink, GroupTails, JobKey, JobRow, Keyed, Position, Substate, UniqueKeyRow};
use crate::Result;
use crate::job::{GroupTags, JobId};
use crate::store::request::{GroupClaim, PriorityClass, UniqueSlot, WaitLink};
use crate::store::transfer::batch::{self, Place};
use crate::store::transfer::refusal::unknown_job;

impl QueueTransaction<'_, '_> {
    pub(super) fn import_jobs(&mut self, jobs: Vec<batch::Job>) -> Result<()> {
        let parked_for = jobs.iter().filter_map(|job| match &job.place {
            Place::Parked(_, task) => Some(task.to_string()),
            _ => None,
        });
        self.tasks.preload(self.tx.tables, parked_for)?;
        let keys = self.tx.tables.new_keys(Keyed::Jobs, jobs.len())?;
        keys.into_iter().zip(jobs).try_for_each(|(key, job)| self.import_job(JobKey(key), job))?;
        std::mem::take(&mut self.tasks).save(self.tx.tables)
    }

    fn import_job(&mut self, key: JobKey, job: batch::Job) -> Result<()> {
        let batch::Job { id, task, has_chosen_id, place, counts, pending_group, unique_key, wait, spec, history } = job;
        let (class, position) = self.position_at(place)?;
        let unique = unique_key.map(|batch::UniqueKey { slot, task, expires }| {
            let (slot, row) = (UniqueSlot(slot), UniqueKeyRow { id: id.clone(), task, is_live: true, expires });
            self.unique_keys.set((self.name.clone(), slot.clone()), Some(row));
            slot
        });
        if let Some((wait, home)) = wait {
            self.wait_links.set(key, Some(WaitLink { wait, home }));
        }
        let row = JobRow {
            key,
            id,
            queue: self.key,
            task,
            has_chosen_id,
            position,
            class,
            group: pending_group.map(|(name, tags)| GroupClaim { name, tags }),
            in_group: false,
            unique,
            counts,
            has_started: false,
            size: spec.len().max(history.as_ref().map_or(0, |history| history.len())),
        };
        self.add(row.clone(), spec);
        self.jobs.update(row, history);
        Ok(())
    }

    /// The class of a job that is put in `place`, and its position behind the jobs that are there.
    fn position_at(&mut self, place: Place) -> Result<(PriorityClass, Position)> {
        let order = self.next_order();
        // An ended job needs no class, since an operator's retry brings one.
        let ended = |substate, at| (PriorityClass::default(), Position::timed(substate, at, order));
        Ok(match place {
            Place::Scheduled(class, due) => (class, Position::timed(Substate::Scheduled, due, order)),
            Place::Retrying(class, due) => (class, Position::timed(Substate::Retrying, due, order)),
            Place::Blocked(class) => (class, Position::blocked(order)),
            Place::Ready(class) => (class, Position::ready(class, order)),
            Place::Parked(class, task) => {
                self.parked_version = self.parked_version.max(self.tx.now.0 * 1000);
                (class, Position::parked(self.task_key(&task)?, class.priority, order))
            }
            Place::Succeeded(at) => ended(Substate::Succeeded, at),
            Place::Dead(at) => ended(Substate::Dead, at),
            Place::Cancelled(at) => ended(Substate::Cancelled, at),
            Place::Halted(at) => ended(Substate::Halted, at),
        })
    }

    /// Links each member to the job before it, and that job to the member.
    pub(super) fn import_members(&mut self, members: Vec<batch::GroupMember>) -> Result<()> {
        let ids = members.iter().flat_map(|member| member.previous.iter().chain([&member.id]));
        self.jobs.preload_ids(self.tx.tables, ids.clone())?;
        let keys: Vec<_> = self.jobs.preloaded(self.key, ids).map(|job| job.key).collect();
        self.links.preload(self.tx.tables, keys)?;
        for batch::GroupMember { id, group, previous } in members {
            let job = self.imported_job(&id)?;
            let previous = previous.map(|id| self.imported_job(&id)).transpose()?.map(|job| job.key);
            let link = self.link_so_far(job.key)?;
            self.links.set(job.key, Some(GroupLink { previous, ..link }));
            if let Some(previous) = previous {
                let link = self.link_so_far(previous)?;
                self.links.set(previous, Some(GroupLink { next: Some(job.key), ..link }));
            }
            // A job's own tags only choose the list that it joins, and this one has joined.
            let group = Some(GroupClaim { name: group, tags: GroupTags::of_producer(&job.task) });
            self.jobs.update(JobRow { group, in_group: true, ..job }, None);
        }
        Ok(())
    }

    pub(super) fn import_groups(&mut self, groups: Vec<batch::GroupLists>) -> Result<()> {
        self.jobs.preload_ids(self.tx.tables, groups.iter().flat_map(|group| &group.tails).map(|(id, _)| id))?;
        for batch::GroupLists { group, tails } in groups {
            let tails = tails.into_iter().map(|(id, tags)| Ok((self.imported_job(&id)?.key, tags)));
            let tails = GroupTails(tails.collect::<Result<_>>()?);
            self.tails.set((self.key, group), Some(tails));
        }
        Ok(())
    }

    fn imported_job(&mut self, id: &JobId) -> Result<JobRow> {
        self.find(id)?.ok_or_else(|| unknown_job(id))
    }

    fn link_so_far(&mut self, job: JobKey) -> Result<GroupLink> {
        Ok(self.links.get(self.tx.tables, &job)?.unwrap_or(GroupLink { previous: None, next: None }))
    }
}
