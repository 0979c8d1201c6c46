//! A job under test.

use std::collections::BTreeMap;

use super::rules::DEFAULT_MAX_ATTEMPTS;
use super::{Report, TestNode};
use crate::{Context, Decode, Ends, Handler, Job, Result};

/// A job to hand to a handler. It keeps its steps from one attempt to the next.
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
        Self { job, has_own_id: false, payload: payload.into(), parent: None, awaited: None, steps: BTreeMap::new() }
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

    /// Runs `handler` once, on a node with no state and no grants.
    pub fn run<P: Decode, R>(mut self, handler: impl FnOnce(&Context, P) -> Result<R>) -> Report<R> {
        TestNode::new().run(&mut self, handler)
    }

    /// The same for any [`Handler`]: also an `async` one, or one that returns `anyhow::Result`.
    pub fn run_any<Signature, H: Handler<Signature>>(mut self, handler: H) -> Report<H::Output> {
        TestNode::new().run_any(&mut self, handler)
    }
}
