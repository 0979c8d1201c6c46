//! A job under test.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::inbox::Inbox;
use super::rules::{DEFAULT_MAX_ATTEMPTS, checked_signal};
use super::{CallRecord, Report, TestNode};
use crate::sys::children::{EndState, Ended};
use crate::{Child, ChildError, ChildState, Context, Decode, Encode, Ends, Handler, Job, Result};

/// A job to hand to a handler. It keeps its steps, signals and calls from one attempt to the next.
#[derive(Clone, Debug)]
#[must_use]
pub struct TestJob {
    pub(crate) job: Job,
    /// Without one, a node's queue numbers the job, so that two such jobs are not duplicates.
    pub(crate) has_own_id: bool,
    pub(crate) payload: Vec<u8>,
    pub(crate) parent: Option<String>,
    pub(crate) awaited: Option<Ends>,
    pub(crate) steps: BTreeMap<String, Vec<u8>>,
    pub(crate) inbox: Inbox,
    pub(crate) calls: BTreeMap<String, CallRecord>,
    /// For a `then` job that keeps them, the ends of the follow-ups.
    pub(crate) results: Option<Vec<Ended>>,
    /// The queues and groups of the jobs that wait for this one, directly or through their children.
    pub(crate) callers_groups: Vec<(String, String)>,
}

impl TestJob {
    /// The first attempt of a job with these bytes for a payload. They are decoded as on a node.
    pub fn new(payload: impl Into<Vec<u8>>) -> Self {
        let job = Job {
            id: "test".into(),
            task: "test.main".into(),
            queue: "default".into(),
            attempt: 1,
            max_attempts: DEFAULT_MAX_ATTEMPTS,
            group: None,
            tenant: None,
            headers: Default::default(),
        };
        Self {
            job,
            has_own_id: false,
            payload: payload.into(),
            parent: None,
            awaited: None,
            steps: BTreeMap::new(),
            inbox: Inbox::default(),
            calls: BTreeMap::new(),
            results: None,
            callers_groups: Vec::new(),
        }
    }

    /// Sets the job's id.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        (self.job.id, self.has_own_id) = (id.into(), true);
        self
    }

    /// Sets the job's task, as `plugin.task`. Follow-ups for that plugin need no grant.
    pub fn task(mut self, task: impl Into<String>) -> Self {
        self.job.task = task.into();
        self
    }

    /// Sets the job's queue.
    pub fn queue(mut self, queue: impl Into<String>) -> Self {
        self.job.queue = queue.into();
        self
    }

    /// Sets which attempt this is, from 1.
    pub fn attempt(mut self, attempt: u32) -> Self {
        self.job.attempt = attempt;
        self
    }

    /// Sets how many attempts the job has.
    pub fn max_attempts(mut self, max_attempts: u32) -> Self {
        self.job.max_attempts = max_attempts;
        self
    }

    /// Puts the job in a group.
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.job.group = Some(group.into());
        self
    }

    /// Says whose job it is.
    pub fn tenant(mut self, tenant: impl Into<String>) -> Self {
        self.job.tenant = Some(tenant.into());
        self
    }

    /// Adds a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.job.headers.insert(name.into(), value.into());
        self
    }

    /// Makes it a follow-up of the job with this id.
    pub fn parent(mut self, id: impl Into<String>) -> Self {
        self.parent = Some(id.into());
        self
    }

    /// Makes it a job that [`Context::then`] made, after follow-ups that ended so.
    pub fn awaited(mut self, ends: Ends) -> Self {
        self.awaited = Some(ends);
        self
    }

    /// Makes it a `then` job with [`NewJob::results`](crate::NewJob::results), after follow-ups that ended so.
    #[track_caller]
    pub fn results<T: Encode>(mut self, follow_ups: impl IntoIterator<Item = Child<T>>) -> Self {
        let ends: Vec<_> = follow_ups.into_iter().map(encode_end).collect();
        let mut awaited = Ends::default();
        ends.iter().for_each(|end| count_end(&mut awaited, end.state));
        (self.awaited, self.results) = (Some(awaited), Some(ends));
        self
    }

    /// Says how the children of the call `name` have ended, so that the handler gets past it with no queue.
    #[track_caller]
    pub fn called<T: Encode>(mut self, name: &str, children: impl IntoIterator<Item = Child<T>>) -> Self {
        self.calls.insert(name.into(), CallRecord::ended(children.into_iter().map(encode_end)));
        self
    }

    /// Adds a signal, which is in time for any wait that has not timed out yet. Panics if a node would refuse it.
    #[track_caller]
    pub fn signal(mut self, name: &str, value: impl Encode) -> Self {
        let has_room = self.inbox.push(name, checked_signal(name, value), SystemTime::UNIX_EPOCH);
        assert!(has_room, "the job has taken all the signals that it may");
        self
    }

    /// Runs `handler` once, on a node with no state and no grants.
    pub fn run<P: Decode, R>(mut self, handler: impl FnOnce(&Context, P) -> Result<R>) -> Report<R> {
        TestNode::new().run(&mut self, handler)
    }

    /// The same for any [`Handler`]: also an `async` one, or one that returns `anyhow::Result`.
    pub fn run_any<Signature, H: Handler<Signature>>(mut self, handler: H) -> Report<H::Output> {
        TestNode::new().run_any(&mut self, handler)
    }

    /// Its queue and its group.
    pub(crate) fn group_key(&self) -> Option<(String, String)> {
        Some((self.job.queue.clone(), self.job.group.clone()?))
    }
}

pub(super) fn count_end(ends: &mut Ends, state: EndState) {
    match state {
        EndState::Succeeded => ends.succeeded += 1,
        EndState::Dead => ends.dead += 1,
        EndState::Cancelled => ends.cancelled += 1,
        EndState::Duplicate => ends.duplicates += 1,
    }
}

fn encode_end<T: Encode>(Child { id, result }: Child<T>) -> Ended {
    let (state, value) = match result {
        Ok(result) => (EndState::Succeeded, result.encode().expect("the child's result encodes")),
        Err(ChildError { state: ChildState::Dead, message, .. }) => (EndState::Dead, message.into_bytes()),
        Err(ChildError { state: ChildState::Cancelled, .. }) => (EndState::Cancelled, Vec::new()),
        Err(ChildError { state: ChildState::Duplicate, .. }) => (EndState::Duplicate, Vec::new()),
    };
    Ended { id, state, value }
}
