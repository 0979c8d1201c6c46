//! Tells the log, the events, the metrics and the trace what the executor does. Nothing here changes what becomes of a job.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use thallo_core::cluster::Event;
use thallo_core::job::{JobId, Progress, Spec, Usage};
use thallo_core::store::{Settlement, Store, Transition};

use super::metrics::{AttemptMetrics, add_usage};
use crate::capability::{Call, Observer};
use crate::cluster::EventPublisher;

pub(super) struct Observers {
    /// The store whose clock dates the events.
    pub store: Arc<Store>,
    pub events: Arc<EventPublisher>,
    pub metrics: AttemptMetrics,
    /// The node's count of the jobs that it has ended as expired.
    pub expired: Arc<AtomicU64>,
    /// If set, it is told of each job's end in place of the node's log.
    pub call_observer: Option<Arc<dyn Observer>>,
}

impl Observers {
    pub fn started(&self, call: &Call) {
        self.events.add(self.event(call, "started"));
    }

    pub fn progressed(&self, call: &Call, progress: Progress) {
        self.events.add(self.event(call, "progress").map(|event| Event { progress: Some(progress), ..event }));
    }

    /// A plugin has run the job. If that was the job's first run, `waited` says how long after it was due.
    pub fn ran(&self, call: &Call, settlement: &Settlement, took: Duration, waited: Option<Duration>, usage: Usage) {
        self.metrics.count(&call.spec.task, &settlement.transition, took, waited, usage);
    }

    /// A call of a batch handler has given each of its jobs an outcome.
    pub fn ran_batch(&self, call: &Call) {
        call.trace.iter().for_each(|trace| trace.end("finished", None));
        self.metrics.change(&call.spec.task, |totals| {
            totals.batches += 1;
            totals.batched_jobs += call.batch.len() as u64;
        });
    }

    /// A call of a batch handler has failed as a whole.
    pub fn split(&self, call: &Call, error: &str, usage: Usage) {
        tracing::debug!(task = &*call.spec.task, jobs = call.batch.len(), error, "a batch is split");
        call.trace.iter().for_each(|trace| trace.end("split", Some(error)));
        call.batch.iter().filter_map(|job| job.trace.as_ref()).for_each(|trace| trace.end("split", None));
        self.metrics.change(&call.spec.task, |totals| {
            totals.splits += 1;
            add_usage(totals, usage);
        });
    }

    /// A claimed job has expired before it could start. Gives the event to publish once the store has agreed.
    pub fn expired(&self, id: &JobId, spec: &Spec) -> Option<Box<Event>> {
        self.expired.fetch_add(1, Ordering::Relaxed);
        self.events.has_listeners().then(|| Event::of_expiry(self.store.now(), id, spec).into())
    }

    /// The node has decided what becomes of the job. Gives the event to publish once the store has agreed.
    pub fn decided(&self, call: &Call, settlement: &Settlement) -> Option<Box<Event>> {
        let error = settlement.record.as_deref().and_then(|(_, history)| history.error.as_deref());
        let (id, task, attempt) = (&*call.id, &*call.spec.task, call.attempt());
        let what = settlement.transition.name();
        call.trace.iter().for_each(|trace| trace.end(what, error));
        match (&self.call_observer, &settlement.transition) {
            (Some(call_observer), _) => call_observer.ended(call, settlement),
            (None, Transition::Die { .. }) => tracing::warn!(id, task, attempt, error, "a job is dead"),
            (None, Transition::Retry(_)) => {
                tracing::info!(id, task, attempt, error, "a job failed, and will be tried again")
            }
            _ => tracing::debug!(id, task, attempt, error, "a job is {what}"),
        }
        self.event(call, what).map(|event| Box::new(Event { detail: error.map(Into::into), ..event }))
    }

    /// None while nobody follows events.
    fn event(&self, call: &Call, what: &str) -> Option<Event> {
        let event =
            || Event { attempt: Some(call.attempt()), ..Event::of_job(self.store.now(), what, &call.id, &call.spec) };
        self.events.has_listeners().then(event)
    }
}
