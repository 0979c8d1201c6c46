//! Retries, cancels or deletes jobs.

use std::sync::Arc;

use serde::Deserialize;

use super::node_reports::NodeReports;
use super::{Admin, Filter, Selection};
use crate::Result;
use crate::cluster::Event;
use crate::job::{Job, JobId, Queue, State, Task};
use crate::store::{Amendment, PriorityClass, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Retry,
    Cancel,
    Delete,
}

impl Action {
    /// Whether this action changes a job in `state`.
    fn applies_to(self, state: State) -> bool {
        match self {
            Self::Retry => Amendment::Retry { class: PriorityClass::default(), group: None }.applies_to(state),
            Self::Cancel => Amendment::Cancel.applies_to(state),
            Self::Delete => Amendment::Delete.applies_to(state),
        }
    }

    /// Fails with the reason if this action does not change a job in `state`.
    pub fn check(self, id: &JobId, state: State) -> std::result::Result<(), String> {
        match state {
            _ if self.applies_to(state) => Ok(()),
            State::Running if self == Self::Delete => Err(format!("job {id} is running: cancel it first")),
            _ => Err(format!("job {id} is {state}, so it cannot be {}", self.past_tense())),
        }
    }

    /// Fails if the filter names a state that this action does not change. A filter with no states gets the default
    /// ones: dead for a retry, and otherwise all that the action changes.
    pub fn narrow(self, mut filter: Filter) -> std::result::Result<Filter, String> {
        if let Some(state) = filter.states.iter().find(|state| !self.applies_to(**state)) {
            return Err(format!("a job that is {state} cannot be {}", self.past_tense()));
        }
        if filter.states.is_empty() {
            let usual =
                |state: &State| if self == Self::Retry { *state == State::Dead } else { self.applies_to(*state) };
            filter.states = State::ALL.into_iter().filter(usual).collect();
        }
        Ok(filter)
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
                Amendment::Retry { class: PriorityClass::of(&job.spec.options), group: job.spec.options.group.clone() }
            }
            Self::Cancel => Amendment::Cancel,
            Self::Delete => Amendment::Delete,
        }
    }
}

pub fn no_such_job(id: &JobId) -> String {
    format!("there is no job {id}; finished jobs are kept as long as `keep_finished` says")
}

impl Admin {
    /// One job, with its node and progress if it is running.
    pub async fn job(&self, id: &JobId) -> Result<Option<Job>> {
        let Some((store, queue)) = self.shards.locate(id).await? else { return Ok(None) };
        let Some(loaded) = store.load(&queue, std::slice::from_ref(id)).await?.pop().flatten() else { return Ok(None) };
        Ok(Some(NodeReports::read(self, loaded.holder.is_some()).await?.complete(loaded)))
    }

    /// Applies `action` to one job. Gives the state in which it was, or None if there is no such job.
    pub async fn amend(&self, id: &JobId, action: Action) -> Result<Option<State>> {
        let Some((store, queue)) = self.shards.locate(id).await? else { return Ok(None) };
        let amendment = match (action, store.load(&queue, std::slice::from_ref(id)).await) {
            (_, Ok(loaded)) => {
                let Some(loaded) = loaded.into_iter().flatten().next() else { return Ok(None) };
                return Ok(self.apply(&store, action, &[Target::new(&loaded.job, action)]).await?.pop().flatten());
            }
            // A record that cannot be read can still be deleted.
            (Action::Delete, Err(crate::Error::Unreadable(_))) => Amendment::Delete,
            (_, Err(error)) => return Err(error),
        };
        Ok(store.amend(&queue, &[(id.clone(), amendment)]).await?.pop().flatten())
    }

    /// Applies `action` to all of `selection`, and calls `changed` with each batch of changed ids. Gives the number of
    /// changed jobs.
    pub async fn amend_all(
        &self,
        mut selection: Selection,
        action: Action,
        mut changed: impl FnMut(&[JobId]),
    ) -> Result<usize> {
        // All jobs are found first, so that they can be amended oldest first. That keeps retried jobs in their order.
        let mut found: Vec<(Arc<Store>, Vec<Target>)> = Vec::new();
        while let Some(jobs) = selection.next(crate::store::MAX_REQUEST_JOBS).await? {
            if let Some(store) = selection.store() {
                found.push((store.clone(), jobs.iter().rev().map(|job| Target::new(job, action)).collect()));
            }
        }
        let mut count = 0;
        for (store, targets) in found.into_iter().rev() {
            let before = self.apply(&store, action, &targets).await?;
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

    /// Amends `targets`, which must all be in one queue, and publishes the events. Gives the state that each job had
    /// before.
    async fn apply(&self, store: &Store, action: Action, targets: &[Target]) -> Result<Vec<Option<State>>> {
        let Some(first) = targets.first() else { return Ok(Vec::new()) };
        let amendments: Vec<_> = targets.iter().map(|target| (target.id.clone(), target.amendment.clone())).collect();
        let before = store.amend(&first.queue, &amendments).await?;
        // This reads a fresh snapshot, since a cached one would miss a listener that has only just begun.
        let snapshot = self.shards.main.snapshot().await.inspect_err(|error| {
            tracing::warn!("the change is stored, but its events cannot be published: {error}");
        });
        if snapshot.is_ok_and(|snapshot| snapshot.listening) {
            // A running job gets no event here. The node that runs it publishes its end.
            let applied =
                |state: &Option<State>| state.is_some_and(|state| action.applies_to(state) && state != State::Running);
            let events = targets.iter().zip(&before).filter(|(_, state)| applied(state)).map(|(target, _)| Event {
                id: Some(target.id.clone()),
                task: Some(target.task.clone()),
                queue: Some(target.queue.clone()),
                ..Event::new(store.now(), crate::cluster::EventKind::Job, action.past_tense())
            });
            self.publish(&events.collect::<Vec<_>>()).await;
        }
        Ok(before)
    }
}

/// What is kept of a job between finding and amending it. The payload is left out, to save memory.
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
