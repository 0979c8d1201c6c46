//! Runs handlers natively, under `cargo test`, with no node and no WebAssembly.
//!
//! ```
//! use thallo_sdk::testing::TestJob;
//! use thallo_sdk::{Context, Result};
//!
//! fn greet(ctx: &Context, name: String) -> Result<String> {
//!     thallo_sdk::info!("attempt {}", ctx.job().attempt);
//!     Ok(format!("Hello, {name}"))
//! }
//!
//! let report = TestJob::new(r#""Ada""#).attempt(3).run(greet);
//! assert_eq!(report.result.unwrap(), "Hello, Ada");
//! assert_eq!(report.log[0].1, "attempt 3");
//! ```

use log::Level;

use crate::sys::{FakeNode, NODE};
use crate::{Context, Decode, Job, Result, dispatch, logger};

/// A job to hand to a handler.
#[derive(Clone, Debug)]
#[must_use]
pub struct TestJob {
    job: Job,
    payload: Vec<u8>,
}

/// What a handler did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report<R> {
    /// What it returned, or the fatal error of a payload that does not decode.
    pub result: Result<R>,
    /// What it logged. Empty if the test has set a logger of its own.
    pub log: Vec<(Level, String)>,
    /// Each `(done, total)` that it reported.
    pub progress: Vec<(u64, u64)>,
}

impl TestJob {
    /// The first attempt of a job with these bytes for a payload. They are decoded as on a node.
    pub fn new(payload: impl Into<Vec<u8>>) -> Self {
        let job = Job {
            id: "test".into(),
            task: "test.main".into(),
            queue: "default".into(),
            attempt: 1,
            max_attempts: 25,
            group: None,
            headers: Default::default(),
        };
        Self { job, payload: payload.into() }
    }

    /// Sets the job's id.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.job.id = id.into();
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

    /// Adds a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.job.headers.insert(name.into(), value.into());
        self
    }

    /// Runs `handler` on this thread. A panic in it fails the test.
    pub fn run<P: Decode, R>(self, handler: impl FnOnce(&Context, P) -> Result<R>) -> Report<R> {
        logger::install();
        NODE.set(FakeNode { job: Some(self.job), ..FakeNode::default() });
        let result = dispatch::call(handler, self.payload);
        let FakeNode { log, progress, .. } = NODE.take();
        Report { result, log, progress }
    }
}
