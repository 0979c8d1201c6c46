//! Stores one queue's jobs and groups from an export.

use super::queue::QueueTransaction;
use super::{GroupLink, GroupTails, JobKey, JobRow, Keyed, Position, Substate, UniqueKeyRow};
use crate::Result;
use crate::job::{GroupTags, JobId, Task};
use crate::store::request::{GroupClaim, UniqueSlot, WaitLink};
use crate::store::transfer::batch::{self, Place};
use crate::store::transfer::refusal::unknown_job;

impl QueueTransaction<'_, '_> {
    pub(super) fn import_jobs(&mut self, jobs: Vec<batch::Job>) -> Result<()> {
        let parked_for = jobs.iter().filter_map(|job| match &job.place {
            Place::Parked(_, task) => Some(task.to_string()),
            _ => None,
        });
        self.tasks.preload(self.tx.tables, parked_for)?;
        self.preload_tenants(jobs.iter().filter_map(|job| job.flow.tenant.clone()))?;
        let slots =
            jobs.iter().filter_map(|job| job.unique_key.as_ref().map(|key| &key.slot).or(job.awaited_key.as_ref()));
        self.unique_keys.preload(self.tx.tables, slots.map(|slot| (self.name.clone(), UniqueSlot(slot.clone()))))?;
        let keys = self.tx.tables.new_keys(Keyed::Jobs, jobs.len())?;
        keys.into_iter().zip(jobs).try_for_each(|(key, job)| self.import_job(JobKey(key), job))?;
        self.hold_marked_tenants()?;
        std::mem::take(&mut self.tasks).save(self.tx.tables)
    }

    fn import_job(&mut self, key: JobKey, job: batch::Job) -> Result<()> {
        let batch::Job {
            id,
            task,
            has_chosen_id,
            place,
            counts,
            pending_group,
            unique_key,
            awaited_key,
            flow,
            wait,
            spec,
            history,
        } = job;
        if let Some((wait, home)) = wait {
            self.wait_links.set(key, Some(WaitLink { wait, home }));
        }
        let mut row = JobRow {
            key,
            unique: self.import_unique_key(&id, unique_key, awaited_key)?,
            id,
            queue: self.key,
            task,
            has_chosen_id,
            position: Position::blocked(0),
            class: place.class(),
            group: pending_group.map(|(name, tags)| GroupClaim { name, tags }),
            in_group: false,
            flow: flow.into(),
            counts,
            has_started: false,
            size: spec.len().max(history.as_ref().map_or(0, |history| history.len())),
        };
        row.position = self.position_at(&mut row, place)?;
        self.add(row.clone(), spec)?;
        self.jobs.update(row, history);
        Ok(())
    }

    /// A key's holder and its successor may come in either order.
    fn import_unique_key(
        &mut self,
        id: &JobId,
        held: Option<batch::UniqueKey>,
        awaited: Option<String>,
    ) -> Result<Option<UniqueSlot>> {
        let Some(slot) = held.as_ref().map(|key| key.slot.clone()).or(awaited).map(UniqueSlot) else { return Ok(None) };
        let (task, expires) = (Task::unreadable(), Default::default());
        let row = self.unique_row(&slot)?;
        let mut row = row.unwrap_or(UniqueKeyRow { id: id.clone(), task, is_live: true, expires, successor: None });
        match held {
            Some(key) => (row.id, row.task, row.expires) = (id.clone(), key.task, key.expires),
            None => row.successor = Some(id.clone()),
        }
        self.unique_keys.set((self.name.clone(), slot.clone()), Some(row));
        Ok(Some(slot))
    }

    /// The position of a job that is put in `place`, behind the jobs that are there.
    fn position_at(&mut self, job: &mut JobRow, place: Place) -> Result<Position> {
        let order = self.next_order();
        let timed = |substate, at| Position::timed(substate, at, order);
        Ok(match place {
            Place::Scheduled(_, due) => timed(Substate::Scheduled, due),
            Place::Retrying(_, due) => timed(Substate::Retrying, due),
            Place::Waiting(_, deadline) => timed(Substate::Waiting, deadline),
            Place::Blocked(_) => Position::blocked(order),
            Place::Ready(_) => self.ready_position(job, order)?,
            Place::Parked(_, task) => {
                self.parked_version = self.parked_version.max(self.tx.now.0 * 1000);
                self.parked_position(job, &task)?
            }
            Place::Succeeded(at) => timed(Substate::Succeeded, at),
            Place::Dead(at) => timed(Substate::Dead, at),
            Place::Cancelled(at) => timed(Substate::Cancelled, at),
            Place::Halted(at) => timed(Substate::Halted, at),
        })
    }

    pub(super) fn import_tenants(&mut self, tenants: Vec<batch::Tenant>) -> Result<()> {
        self.preload_tenants(tenants.iter().map(|tenant| tenant.key.clone()))?;
        for batch::Tenant { key, controls } in tenants {
            self.change_tenant(&key)?.controls = controls;
            self.throttle(&key, controls.throttled_until)?;
        }
        self.hold_marked_tenants()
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
