//! Cancels the jobs that a job has started, and those that they have started.
//!
//! It goes down one generation at a time. A job is cancelled before its children are looked for, since from then on it
//! begins no call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::targets::Target;
use super::{Action, Admin, Filter};
use crate::Result;
use crate::job::{CallRecord, Job, JobId, Queue, Task, workflow_steps};
use crate::store::{MAX_REQUEST_JOBS, Store};

/// Where to look for the jobs of one generation.
#[derive(Default)]
struct Generation {
    /// The jobs that have started these. An id in a parent's record may be another job's, if its own was a duplicate or is gone.
    parents: BTreeSet<JobId>,
    /// These are cancelled first, or the ends of their siblings would release them.
    then_jobs: Vec<JobId>,
    follow_ups: Vec<JobId>,
    children: BTreeMap<Queue, Vec<JobId>>,
    /// The parents that are gone, or have more follow-ups than their records list. Those are found by reading every job.
    parents_to_search: BTreeSet<JobId>,
}

struct Cancellation<'a, F> {
    admin: &'a Admin,
    filter: Filter,
    next: Generation,
    /// Every job that has been visited. Ids can be used again, so a job may seem to descend from itself.
    seen: BTreeSet<JobId>,
    /// The listed jobs that are no descendants, or that the caller may not cancel.
    others: BTreeSet<JobId>,
    cancelled: F,
}

impl Admin {
    /// Cancel the job `id` first. It calls `cancelled` with each batch of ids. With `permitted_tasks`, it leaves the jobs
    /// of other tasks alone, and their descendants too.
    pub async fn cancel_descendants(
        &self,
        id: &JobId,
        permitted_tasks: Option<Vec<Task>>,
        cancelled: impl FnMut(&[JobId]),
    ) -> Result<()> {
        let (filter, seen) = (Filter { permitted_tasks, ..Filter::default() }, [id.clone()].into());
        let mut cancellation =
            Cancellation { admin: self, filter, next: Generation::default(), seen, others: BTreeSet::new(), cancelled };
        if let Some((store, queue)) = self.shards.locate(id).await? {
            cancellation.note_offspring(&store, &queue, std::slice::from_ref(id)).await?;
        }
        while cancellation.cancel_next_generation().await? {}
        Ok(())
    }
}

impl<F: FnMut(&[JobId])> Cancellation<'_, F> {
    /// Says whether there was one.
    async fn cancel_next_generation(&mut self) -> Result<bool> {
        let Generation { parents, then_jobs, follow_ups, children, parents_to_search } = std::mem::take(&mut self.next);
        if then_jobs.is_empty() && follow_ups.is_empty() && children.is_empty() && parents_to_search.is_empty() {
            return Ok(false);
        }
        self.filter.parents = parents;
        let shards = &self.admin.shards;
        // Jobs for other queues may still be on their way.
        for store in shards.all().await? {
            for address in store.outbox_addresses().await? {
                shards.relay_backlog(&store, &address).await?;
            }
        }
        let listed: Vec<_> = then_jobs.iter().chain(&follow_ups).chain(children.values().flatten()).cloned().collect();
        for id in then_jobs.into_iter().chain(follow_ups) {
            if let Some((store, queue)) = shards.locate_stored(&id).await? {
                self.cancel_by_id(&store, &queue, &[id]).await?;
            }
        }
        for (queue, ids) in children {
            // A queue that has moved to a store of its own may have left jobs on the main one.
            let mut stores = vec![shards.of(&queue).await?, shards.main.clone()];
            stores.dedup_by(|one, other| Arc::ptr_eq(one, other));
            for store in stores {
                self.cancel_by_id(&store, &queue, &ids).await?;
            }
        }
        if !parents_to_search.is_empty() {
            self.cancel_by_parent(parents_to_search).await?;
        }
        // Retention may have deleted a job whose own follow-ups have yet to end.
        for id in listed.into_iter().filter(|id| !self.seen.contains(id) && !self.others.contains(id)) {
            self.next.parents.insert(id.clone());
            self.next.parents_to_search.insert(id);
        }
        Ok(true)
    }

    async fn cancel_by_parent(&mut self, parents: BTreeSet<JobId>) -> Result<()> {
        // All are found first, since cancelling some would move the others during the scan.
        let (mut selection, mut found) =
            (self.admin.select(Filter { parents, ..self.filter.clone() }).await?, Vec::new());
        while let (Some(jobs), Some(store)) = (selection.next(MAX_REQUEST_JOBS).await?, selection.store()) {
            let Some(queue) = jobs.first().map(|job| job.spec.queue.clone()) else { continue };
            found.push((store.clone(), queue, Vec::from_iter(jobs.into_iter().map(|job| job.id))));
        }
        for (store, queue, ids) in found {
            self.cancel_by_id(&store, &queue, &ids).await?;
        }
        Ok(())
    }

    async fn cancel_by_id(&mut self, store: &Store, queue: &Queue, mut ids: &[JobId]) -> Result<()> {
        while !ids.is_empty() {
            let mut jobs = load_some(store, queue, &mut ids).await?;
            self.others.extend(jobs.extract_if(.., |job| !self.filter.matches(job)).map(|job| job.id));
            jobs.retain(|job| self.seen.insert(job.id.clone()));
            let visited: Vec<_> = jobs.iter().map(|job| job.id.clone()).collect();
            let targets: Vec<_> = jobs.into_iter().filter(|job| !job.state.has_ended()).map(Target::from).collect();
            let outcomes = self.admin.apply(store, Action::Cancel, &targets).await?;
            let changed = targets.into_iter().zip(outcomes).filter(|(_, outcome)| Action::Cancel.has_changed(outcome));
            (self.cancelled)(&Vec::from_iter(changed.map(|(target, _)| target.id)));
            self.note_offspring(store, queue, &visited).await?;
        }
        Ok(())
    }

    /// Adds what these jobs have started to the next generation.
    async fn note_offspring(&mut self, store: &Store, queue: &Queue, mut ids: &[JobId]) -> Result<()> {
        while !ids.is_empty() {
            let jobs = load_some(store, queue, &mut ids).await?;
            for Job { id, history, .. } in jobs.into_iter().filter(|job| job.history.started_at.is_some()) {
                let steps = store.saved_steps(&id).await?;
                self.next.parents.insert(id.clone());
                for (_, record) in steps.iter().filter(|(name, _)| workflow_steps::call_name(name).is_some()) {
                    for (queue, children) in CallRecord::decode(record)?.children {
                        self.next.children.entry(queue).or_default().extend(children);
                    }
                }
                let Some(follow_ups) = history.follow_ups else { continue };
                self.next.then_jobs.extend(follow_ups.then);
                if follow_ups.count > follow_ups.first.len() as u64 {
                    self.next.parents_to_search.insert(id);
                } else {
                    self.next.follow_ups.extend(follow_ups.first);
                }
            }
        }
        Ok(())
    }
}

/// Loads as many of `ids` as fit in a reply, and takes those off its front.
async fn load_some(store: &Store, queue: &Queue, ids: &mut &[JobId]) -> Result<Vec<Job>> {
    let loaded = store.load(queue, ids).await?;
    *ids = ids.get(loaded.len().max(1)..).unwrap_or_default();
    Ok(loaded.into_iter().flatten().map(|stored| stored.job).collect())
}
