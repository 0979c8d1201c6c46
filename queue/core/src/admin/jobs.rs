//! Retries, cancels or deletes jobs.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;

use super::node_reports::NodeReports;
use super::targets::{Target, TargetStack};
use super::{Admin, Filter, Selection};
use crate::Result;
use crate::cluster::Event;
use crate::job::{Job, JobId, Spec, State};
use crate::store::{
    Amended, Amendment, FlowControl, GroupClaim, MAX_REQUEST_JOBS, PriorityClass, ShardAddress, Store, UniqueClaim,
};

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
            Self::Retry => {
                let (class, group, unique, flow, caller) = Default::default();
                Amendment::Retry { class, group, unique, flow, caller }.applies_to(state)
            }
            Self::Cancel => Amendment::Cancel.applies_to(state),
            Self::Delete => Amendment::Delete { unique: None }.applies_to(state),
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

    /// Fails with the reason if the store did not change the job.
    pub fn check_outcome(self, id: &JobId, Amended { was, key_holder }: &Amended) -> std::result::Result<(), String> {
        self.check(id, *was)?;
        key_holder.as_ref().map_or(Ok(()), |holder| {
            Err(format!(
                "job {id} cannot be retried while job {holder} holds its unique key: let that one end, or cancel it"
            ))
        })
    }

    pub(super) fn has_changed(self, outcome: &Option<Amended>) -> bool {
        outcome.as_ref().is_some_and(|outcome| self.applies_to(outcome.was) && outcome.key_holder.is_none())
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

    fn amendment(self, spec: &Spec) -> Amendment {
        let unique = UniqueClaim::of(spec);
        match self {
            Self::Retry => {
                let (class, group) = (PriorityClass::of(&spec.options), GroupClaim::of(spec));
                let caller = spec.options.caller.as_ref().map(|it| it.queue.clone()).zip(spec.options.parent.clone());
                Amendment::Retry { class, group, unique, flow: FlowControl::of_retried(spec), caller }
            }
            Self::Cancel => Amendment::Cancel,
            Self::Delete => Amendment::Delete { unique },
        }
    }
}

/// What an action on many jobs has done.
#[derive(Debug, Default)]
pub struct BulkOutcome {
    pub changed: usize,
    /// How many jobs were not retried, because other jobs hold their unique keys.
    pub key_held: usize,
}

pub fn no_such_job(id: &JobId) -> String {
    format!("there is no job {id}; finished jobs are kept as long as `keep_finished` says")
}

impl Admin {
    /// One job, with its node and progress if it is running.
    pub async fn job(&self, id: &JobId) -> Result<Option<Job>> {
        let Some((_, loaded)) = self.shards.find(id).await? else { return Ok(None) };
        Ok(Some(NodeReports::read(self, loaded.holder.is_some()).await?.complete(loaded)))
    }

    /// Applies `action` to one job. Gives None if there is no such job.
    pub async fn amend(&self, id: &JobId, action: Action) -> Result<Option<Amended>> {
        let Some((store, stored)) = self.shards.find(id).await? else { return Ok(None) };
        let targets = [stored.job.into()];
        let outcome = self.apply(&store, action, &targets).await?.pop().flatten();
        self.tell_callers(&store, action, &targets).await;
        Ok(outcome)
    }

    /// A parent in another queue learns of its child's retry through the outbox. This delivers that at once, so that the
    /// parent waits for the child if it is retried next.
    async fn tell_callers(&self, store: &Arc<Store>, action: Action, targets: &[Target]) {
        let queues = targets.iter().filter(|_| action == Action::Retry).filter_map(|Target { spec, .. }| {
            spec.options.caller.as_ref().map(|caller| &caller.queue).filter(|queue| **queue != spec.queue)
        });
        for queue in BTreeSet::from_iter(queues) {
            if let Err(error) = self.shards.relay_backlog(store, &ShardAddress(Some(queue.clone()))).await {
                tracing::warn!("parents in queue {queue} have yet to learn that their children are retried: {error}");
            }
        }
    }

    /// Applies `action` to all of `selection`, and calls `changed` with each batch of changed ids.
    pub async fn amend_all(
        &self,
        mut selection: Selection,
        action: Action,
        mut changed: impl FnMut(&[JobId]),
    ) -> Result<BulkOutcome> {
        // All jobs are found first, so that they can be amended oldest first. That keeps retried jobs in their order.
        let mut found = TargetStack::new();
        while let (Some(jobs), Some(store)) = (selection.next(MAX_REQUEST_JOBS).await?, selection.store()) {
            // Children are retried before their parents, or a parent could run first and get the old error.
            let rank = |target: &Target| if action == Action::Retry { target.depth() } else { 0 };
            let mut targets: Vec<_> = jobs.into_iter().rev().map(Target::from).collect();
            targets.sort_by_key(rank);
            for batch in targets.chunk_by(|one, next| rank(one) == rank(next)) {
                found.push(rank(&batch[0]), store.clone(), batch)?;
            }
        }
        let mut total = BulkOutcome::default();
        while let Some((store, targets)) = found.pop()? {
            let outcomes = self.apply(&store, action, &targets).await?;
            self.tell_callers(&store, action, &targets).await;
            total.key_held += outcomes.iter().flatten().filter(|outcome| outcome.key_holder.is_some()).count();
            let applied = targets.into_iter().zip(outcomes).filter(|(_, outcome)| action.has_changed(outcome));
            let ids: Vec<_> = applied.map(|(target, _)| target.id).collect();
            total.changed += ids.len();
            changed(&ids);
        }
        Ok(total)
    }

    /// Amends `targets`, which must all be in one queue, and publishes the events.
    pub(super) async fn apply(
        &self,
        store: &Store,
        action: Action,
        targets: &[Target],
    ) -> Result<Vec<Option<Amended>>> {
        let Some(first) = targets.first() else { return Ok(Vec::new()) };
        let amendments: Vec<_> = targets.iter().map(|it| (it.id.clone(), action.amendment(&it.spec))).collect();
        let outcomes = store.amend(&first.spec.queue, &amendments).await?;
        if self.has_listeners().await {
            // The node that runs a job publishes its end, so here the event of a running job only says who asked.
            let name = |outcome: &Option<Amended>| match outcome {
                Some(Amended { was: State::Running, .. }) => "cancel_requested",
                _ => action.past_tense(),
            };
            let changed = targets.iter().zip(&outcomes).filter(|(_, outcome)| action.has_changed(outcome));
            let events = changed.map(|(target, outcome)| Event {
                id: Some(target.id.clone()),
                task: Some(target.spec.task.clone()),
                queue: Some(target.spec.queue.clone()),
                ..Event::new(store.now(), crate::cluster::EventKind::Job, name(outcome))
            });
            self.publish(&events.collect::<Vec<_>>()).await;
        }
        Ok(outcomes)
    }
}
