//! Keeps the jobs of each group in order, as a linked list from its head to its tail.

use super::queue::QueueTransaction;
use super::{GroupLink, GroupTail, JobKey};
use crate::job::Group;
use crate::{Error, Result};

impl QueueTransaction<'_, '_> {
    /// Loads what it takes for jobs to join these groups.
    pub(super) fn preload_tails<'g>(&mut self, groups: impl Iterator<Item = &'g Group>) -> Result<()> {
        let groups: Vec<_> = groups.map(|group| (self.key, group.clone())).collect();
        self.tails.preload(self.tx.tables, groups.iter().cloned())?;
        let mut tails = Vec::new();
        for group in &groups {
            tails.extend(self.tails.get(self.tx.tables, group)?.map(|tail| tail.job));
        }
        self.links.preload(self.tx.tables, tails)
    }

    /// Loads what it takes for these jobs to leave their groups.
    pub(super) fn preload_neighbours(&mut self, jobs: &[JobKey]) -> Result<()> {
        self.links.preload(self.tx.tables, jobs.iter().copied())?;
        let links = jobs.iter().map(|job| self.link(*job)).collect::<Result<Vec<_>>>()?;
        self.links.preload(self.tx.tables, links.iter().flat_map(|link| [link.previous, link.next]).flatten())?;
        self.jobs.preload_keys(self.tx.tables, links.iter().filter_map(|link| link.next))
    }

    /// Appends a job to a group. Says whether it is the group's only job, and so its head.
    pub(super) fn append_to_group(&mut self, group: &Group, job: JobKey) -> Result<bool> {
        let group = (self.key, group.clone());
        let previous = self.tails.get(self.tx.tables, &group)?.map(|tail| tail.job);
        if let Some(previous) = previous {
            self.change_link(previous, |link| link.next = Some(job))?;
        }
        self.links.set(job, Some(GroupLink { previous, next: None }));
        self.tails.set(group, Some(GroupTail { job }));
        Ok(previous.is_none())
    }

    /// Takes a job out of a group. If it was the head, gives the new head.
    pub(super) fn unlink_from_group(&mut self, group: &Group, job: JobKey) -> Result<Option<JobKey>> {
        let GroupLink { previous, next } = self.link(job)?;
        self.links.set(job, None);
        if let Some(previous) = previous {
            self.change_link(previous, |link| link.next = next)?;
        }
        match next {
            Some(next) => self.change_link(next, |link| link.previous = previous)?,
            None => self.tails.set((self.key, group.clone()), previous.map(|job| GroupTail { job })),
        }
        Ok(next.filter(|_| previous.is_none()))
    }

    /// Whether a job that is in a group is its head.
    pub(super) fn is_head(&mut self, job: JobKey) -> Result<bool> {
        Ok(self.link(job)?.previous.is_none())
    }

    fn change_link(&mut self, job: JobKey, change: impl FnOnce(&mut GroupLink)) -> Result<()> {
        let mut link = self.link(job)?;
        change(&mut link);
        self.links.set(job, Some(link));
        Ok(())
    }

    fn link(&mut self, job: JobKey) -> Result<GroupLink> {
        let link = self.links.get(self.tx.tables, &job)?;
        link.ok_or_else(|| Error::Unreadable("the store is damaged: a job has lost its place in its group".into()))
    }
}
