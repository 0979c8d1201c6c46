//! The longest and the halted groups.
//!
//! Stores keep no index or length of groups, since every job would pay for it. So groups are found
//! through their jobs, and then measured.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::{Admin, Filter};
use crate::Result;
use crate::job::{Group, Job, JobId, Queue, State, Task};
use crate::store::{MAX_REQUEST_JOBS, Store, StoredJob};

const MAX_LONGEST_GROUPS: usize = 10;
const MAX_HALTED_GROUPS: usize = 100;
/// The most jobs that one list walks past, shared among the groups that it may show.
const MAX_WALKED_JOBS: usize = 100_000;

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct GroupList {
    pub groups: Vec<GroupStatus>,
    /// There were too many jobs to look at them all, so groups may be missing.
    pub partial: bool,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct GroupStatus {
    pub queue: Queue,
    pub group: Group,
    /// Its jobs, with the head.
    pub length: usize,
    /// It was not measured to its end.
    pub longer: bool,
    /// The job that the others wait for, unless the group was too long to find it.
    pub head: Option<GroupHead>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct GroupHead {
    pub id: JobId,
    pub task: Task,
    pub state: State,
    pub error: Option<String>,
}

impl From<Job> for GroupHead {
    fn from(job: Job) -> Self {
        Self { id: job.id, task: job.spec.task, state: job.state, error: job.history.error }
    }
}

impl Admin {
    /// The longest groups, longest first. The candidates are the groups that occur most often in a sample of ready
    /// jobs.
    pub async fn longest_groups(&self, queue: Option<Queue>) -> Result<GroupList> {
        let selection = self.select(Filter { states: vec![State::Ready], queue, ..Filter::default() }).await?;
        let (mut sampled, mut partial) = (BTreeMap::new(), false);
        for mut segment in selection.split() {
            while let (Some(jobs), Some(store)) = (segment.next(MAX_REQUEST_JOBS).await?, segment.store()) {
                for (queue, group) in jobs.into_iter().filter_map(|job| Some((job.spec.queue, job.spec.options.group?)))
                {
                    sampled.entry((queue, group)).or_insert_with(|| (0, store.clone())).0 += 1;
                }
            }
            partial |= segment.bookmark().is_some();
        }
        let mut sampled: Vec<_> = sampled.into_iter().collect();
        sampled.sort_by_key(|(_, (count, _))| Reverse(*count));
        let mut groups = Vec::new();
        for ((queue, group), (_, store)) in sampled.into_iter().take(MAX_LONGEST_GROUPS) {
            let (mut status, head) = measure(&store, queue, group, MAX_WALKED_JOBS / MAX_LONGEST_GROUPS).await?;
            let head = store.load(&status.queue, head.as_slice()).await?.pop().flatten();
            status.head = head.map(|loaded| loaded.job.into());
            groups.extend((status.length > 0).then_some(status));
        }
        groups.sort_by_key(|group| Reverse(group.length));
        Ok(GroupList { groups, partial })
    }

    /// The groups that wait behind a dead job, longest first.
    pub async fn halted_groups(&self, queue: Option<Queue>) -> Result<GroupList> {
        let dead = Filter { states: vec![State::Dead], queue, ..Filter::default() };
        let (mut selection, mut groups) = (self.select(dead).await?.bounded(None), Vec::new());
        let mut partial = false;
        while !partial
            && let (Some(mut jobs), Some(store)) = (selection.next(MAX_REQUEST_JOBS).await?, selection.store())
        {
            jobs.retain(|job| job.spec.options.group.is_some());
            let Some(queue) = jobs.first().map(|job| job.spec.queue.clone()) else { continue };
            let ids: Vec<_> = jobs.iter().map(|job| job.id.clone()).collect();
            // These jobs came from one reply, so they fit in one again.
            for StoredJob { job, in_group, .. } in store.load(&queue, &ids).await?.into_iter().flatten() {
                let halts_group = in_group && job.state == State::Dead;
                partial |= halts_group && groups.len() == MAX_HALTED_GROUPS;
                let Some(group) = job.spec.options.group.clone().filter(|_| halts_group && !partial) else { continue };
                let (status, _) = measure(store, queue.clone(), group, MAX_WALKED_JOBS / MAX_HALTED_GROUPS).await?;
                groups.push(GroupStatus { head: Some(job.into()), ..status });
            }
        }
        groups.sort_by_key(|group| Reverse(group.length));
        Ok(GroupList { groups, partial: partial || selection.bookmark().is_some() })
    }
}

async fn measure(store: &Store, queue: Queue, group: Group, max_jobs: usize) -> Result<(GroupStatus, Option<JobId>)> {
    let summary = store.summarize_group(&queue, &group, max_jobs).await?;
    let longer = summary.length > 0 && summary.head.is_none();
    Ok((GroupStatus { queue, group, length: summary.length, longer, head: None }, summary.head))
}
