//! Keeps the jobs of each group in order, as a linked list from its head to its tail.
//!
//! A group has more than one list only if plugins that may not hold up each other use the same name: see `GroupTags`.

use super::queue::QueueTransaction;
use super::{GroupLink, GroupTails, JobKey};
use crate::job::Group;
use crate::store::request::GroupClaim;
use crate::{Error, Result};

impl QueueTransaction<'_, '_> {
    /// Loads what it takes for jobs to join these groups.
    pub(super) fn preload_tails<'g>(&mut self, groups: impl Iterator<Item = &'g Group>) -> Result<()> {
        let groups: Vec<_> = groups.map(|group| (self.key, group.clone())).collect();
        self.tails.preload(self.tx.tables, groups.iter().cloned())?;
        let mut tails = Vec::new();
        for group in &groups {
            tails.extend(self.tails.get(self.tx.tables, group)?.unwrap_or_default().0.into_iter().map(|(job, _)| job));
        }
        self.links.preload(self.tx.tables, tails)
    }

    /// Loads what it takes for these jobs to leave their groups. Gives the jobs that follow them there.
    pub(super) fn preload_neighbours(&mut self, jobs: &[JobKey]) -> Result<Vec<JobKey>> {
        self.links.preload(self.tx.tables, jobs.iter().copied())?;
        let links = jobs.iter().map(|job| self.link(*job)).collect::<Result<Vec<_>>>()?;
        self.links.preload(self.tx.tables, links.iter().flat_map(|link| [link.previous, link.next]).flatten())?;
        let following: Vec<_> = links.iter().filter_map(|link| link.next).collect();
        self.jobs.preload_keys(self.tx.tables, following.iter().copied())?;
        Ok(following)
    }

    /// Appends a job to a group. Says whether it has started a list, and so is a head.
    pub(super) fn append_to_group(&mut self, group: &GroupClaim, job: JobKey) -> Result<bool> {
        let key = (self.key, group.name.clone());
        let GroupTails(mut lists) = self.tails.get(self.tx.tables, &key)?.unwrap_or_default();
        let previous = group.tags.choose(lists.iter().map(|(_, tags)| tags)).map(|index| {
            lists[index].1.add(&group.tags);
            std::mem::replace(&mut lists[index].0, job)
        });
        match previous {
            Some(previous) => self.change_link(previous, |link| link.next = Some(job))?,
            None => lists.push((job, group.tags.clone())),
        }
        self.links.set(job, Some(GroupLink { previous, next: None }));
        self.tails.set(key, Some(GroupTails(lists)));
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
            None => self.replace_tail(group, job, previous)?,
        }
        Ok(next.filter(|_| previous.is_none()))
    }

    /// Makes `previous` the tail of the list that ended with `tail`. With none, that list is empty, and is removed.
    fn replace_tail(&mut self, group: &Group, tail: JobKey, previous: Option<JobKey>) -> Result<()> {
        let key = (self.key, group.clone());
        let GroupTails(lists) = self.tails.get(self.tx.tables, &key)?.unwrap_or_default();
        let replace = |(job, tags)| Some((if job == tail { previous? } else { job }, tags));
        let lists: Vec<_> = lists.into_iter().filter_map(replace).collect();
        self.tails.set(key, (!lists.is_empty()).then_some(GroupTails(lists)));
        Ok(())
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
