//! Finds jobs, and retries, cancels or deletes them.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use super::Admin;
use super::live::Live;
use crate::cluster::Event;
use crate::job::{Group, Job, JobId, Queue, State, Task};
use crate::store::{Amendment, Cursor, Lane, Result, Store};
use crate::time::Timestamp;

/// Which jobs. A job must match every part that is given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    /// Any of these, or any at all.
    pub states: Vec<State>,
    pub queue: Option<Queue>,
    /// A task, or a plugin's name for all its tasks.
    pub task: Option<Task>,
    pub group: Option<Group>,
    /// The start of the digest of the plugin that made the last attempt.
    pub digest: Option<String>,
    /// Enqueued, started or ended at this time or later.
    pub since: Option<Timestamp>,
}

impl Filter {
    fn matches(&self, job: &Job) -> bool {
        let ran_on = |start: &String| {
            job.trail.digest.is_some_and(|digest| digest.to_string().starts_with(&start.to_lowercase()))
        };
        self.task.as_ref().is_none_or(|task| task.covers(&job.spec.task))
            && self.group.as_ref().is_none_or(|group| job.spec.options.group.as_ref() == Some(group))
            && self.digest.as_ref().is_none_or(ran_on)
            && self.since.is_none_or(|since| job.last_changed() >= since)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Retry,
    Cancel,
    Delete,
}

impl Action {
    /// Whether it changes a job in `state`.
    pub fn applies_to(self, state: State) -> bool {
        match self {
            Self::Retry => Amendment::Retry { lane: Lane::default(), group: None }.applies_to(state),
            Self::Cancel => Amendment::Cancel.applies_to(state),
            Self::Delete => Amendment::Delete.applies_to(state),
        }
    }

    pub fn past_tense(self) -> &'static str {
        match self {
            Self::Retry => "retried",
            Self::Cancel => "cancelled",
            Self::Delete => "deleted",
        }
    }

    fn amendment(self, job: &Job) -> Amendment {
        match self {
            Self::Retry => {
                Amendment::Retry { lane: Lane::of(&job.spec.options), group: job.spec.options.group.clone() }
            }
            Self::Cancel => Amendment::Cancel,
            Self::Delete => Amendment::Delete,
        }
    }
}

/// The jobs that match a filter, a page at a time: by state, then by queue, then newest first.
pub struct Selection {
    admin: Admin,
    filter: Filter,
    /// What is left to scan, and how far the first has come.
    scans: VecDeque<(Arc<dyn Store>, Queue, State)>,
    cursor: Option<Cursor>,
    unread: VecDeque<JobId>,
    scanned: bool,
    /// A job that moves while it is scanned may be met twice.
    seen: HashSet<JobId>,
}

impl Selection {
    /// The next matches, at most `most` and all of one queue. None once there are no more.
    pub async fn next(&mut self, most: usize) -> Result<Option<Vec<Job>>> {
        while let Some((store, queue, state)) = self.scans.front() {
            if !self.unread.is_empty() {
                let ids = &self.unread.make_contiguous()[..];
                let loaded = store.load(queue, &ids[..ids.len().min(most.max(100))]).await?;
                let live = Live::read(&self.admin, *state == State::Running).await?;
                let mut jobs = Vec::new();
                for job in loaded {
                    if jobs.len() == most {
                        break;
                    }
                    self.unread.pop_front();
                    let job = job
                        .map(|loaded| live.complete(loaded))
                        .filter(|job| job.state == *state && self.filter.matches(job));
                    jobs.extend(job.filter(|job| self.seen.insert(job.id.clone())));
                }
                if !jobs.is_empty() || most == 0 {
                    return Ok(Some(jobs));
                }
            } else if self.scanned {
                self.scans.pop_front();
                self.scanned = false;
            } else {
                let page = store.scan(queue, *state, self.cursor.as_ref()).await?;
                (self.unread, self.scanned, self.cursor) = (page.ids.into(), page.next.is_none(), page.next);
            }
        }
        Ok(None)
    }
}

impl Admin {
    /// One job, with its node and progress if it is running.
    pub async fn job(&self, id: &JobId) -> Result<Option<Job>> {
        let Some((store, queue)) = self.client.shards.locate(id).await? else { return Ok(None) };
        let Some(loaded) = store.load(&queue, std::slice::from_ref(id)).await?.pop().flatten() else { return Ok(None) };
        Ok(Some(Live::read(self, loaded.holder.is_some()).await?.complete(loaded)))
    }

    pub async fn select(&self, filter: Filter) -> Result<Selection> {
        const ORDER: [State; 8] = [
            State::Running,
            State::Retrying,
            State::Parked,
            State::Dead,
            State::Ready,
            State::Scheduled,
            State::Succeeded,
            State::Cancelled,
        ];
        let mut queues = Vec::new();
        for store in self.client.shards.all().await? {
            let counts = store.counts().await?.into_iter();
            let wanted = counts.filter(|(queue, _)| filter.queue.as_ref().is_none_or(|only| only == queue));
            queues.extend(wanted.map(|(queue, counts)| (store.clone(), queue, counts)));
        }
        let states = ORDER.into_iter().filter(|state| filter.states.is_empty() || filter.states.contains(state));
        let scans = states.flat_map(|state| {
            let occupied = queues.iter().filter(move |(.., counts)| counts[state] > 0);
            occupied.map(move |(store, queue, _)| (store.clone(), queue.clone(), state))
        });
        let scans = scans.collect();
        Ok(Selection {
            admin: self.clone(),
            filter,
            scans,
            cursor: None,
            unread: VecDeque::new(),
            scanned: false,
            seen: HashSet::new(),
        })
    }

    /// Applies `action` to one job. Gives the state in which it was, or None if there is no such job.
    pub async fn amend(&self, id: &JobId, action: Action) -> Result<Option<State>> {
        let Some((store, queue)) = self.client.shards.locate(id).await? else { return Ok(None) };
        let amendment = match (action, store.load(&queue, std::slice::from_ref(id)).await) {
            (_, Ok(loaded)) => {
                let Some(loaded) = loaded.into_iter().flatten().next() else { return Ok(None) };
                return Ok(self.apply(&*store, action, &[Target::new(&loaded.job, action)]).await?.pop().flatten());
            }
            // A record that cannot be read can still be deleted.
            (Action::Delete, Err(crate::store::Error::Unreadable(_))) => Amendment::Delete,
            (_, Err(error)) => return Err(error),
        };
        Ok(store.amend(&queue, &[(id.clone(), amendment)]).await?.pop().flatten())
    }

    /// Applies `action` to all of `selection`, and tells `changed` of each batch. Gives their number.
    pub async fn amend_all(
        &self,
        mut selection: Selection,
        action: Action,
        mut changed: impl FnMut(&[JobId]),
    ) -> Result<usize> {
        // All are found first, so that they can go oldest first: retried jobs keep their order.
        let mut found: Vec<(Arc<dyn Store>, Vec<Target>)> = Vec::new();
        while let Some(jobs) = selection.next(crate::store::BATCH).await? {
            if let Some((store, ..)) = selection.scans.front() {
                found.push((store.clone(), jobs.iter().rev().map(|job| Target::new(job, action)).collect()));
            }
        }
        let mut count = 0;
        for (store, targets) in found.into_iter().rev() {
            let before = self.apply(&*store, action, &targets).await?;
            let applied = targets
                .into_iter()
                .zip(before)
                .filter(|(_, state)| state.is_some_and(|state| action.applies_to(state)));
            let ids: Vec<_> = applied.map(|(target, _)| target.id).collect();
            count += ids.len();
            changed(&ids);
        }
        Ok(count)
    }

    /// `targets` are of one queue.
    async fn apply(&self, store: &dyn Store, action: Action, targets: &[Target]) -> Result<Vec<Option<State>>> {
        let Some(first) = targets.first() else { return Ok(Vec::new()) };
        let amendments: Vec<_> = targets.iter().map(|target| (target.id.clone(), target.amendment.clone())).collect();
        let before = store.amend(&first.queue, &amendments).await?;
        if self.client.shards.view().await.is_ok_and(|view| view.listening) {
            // The node that runs a cancelled job tells of its end.
            let applied =
                |state: &Option<State>| state.is_some_and(|state| action.applies_to(state) && state != State::Running);
            let events = targets.iter().zip(&before).filter(|(_, state)| applied(state)).map(|(target, _)| Event {
                id: Some(target.id.clone()),
                task: Some(target.task.clone()),
                queue: Some(target.queue.clone()),
                ..Event::new(store.now(), crate::cluster::EventKind::Job, action.past_tense())
            });
            let _ = self.client.store().publish(&events.collect::<Vec<_>>()).await;
        }
        Ok(before)
    }
}

/// What is kept of a job between finding and amending it: not its payload.
struct Target {
    id: JobId,
    queue: Queue,
    task: Task,
    amendment: Amendment,
}

impl Target {
    fn new(job: &Job, action: Action) -> Self {
        Self {
            id: job.id.clone(),
            queue: job.spec.queue.clone(),
            task: job.spec.task.clone(),
            amendment: action.amendment(job),
        }
    }
}
