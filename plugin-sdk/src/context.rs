//! What a handler can ask of its node.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use crate::{HostError, sys};

/// A handler's link to its job and its node.
#[derive(Debug)]
pub struct Context {
    job: OnceLock<Job>,
}

impl Context {
    pub(crate) fn new() -> Self {
        Self { job: OnceLock::new() }
    }

    /// The job that is running. In a batch handler, it is the first of the batch.
    pub fn job(&self) -> &Job {
        self.job.get_or_init(sys::job)
    }

    /// Tells operators that `done` of `total` units of work are finished. Cheap enough for a loop.
    pub fn progress(&self, done: u64, total: u64) {
        sys::progress(done, total);
    }

    /// The time by the store's clock. Unlike [`SystemTime::now`], it works on every target.
    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(sys::now_ms())
    }

    /// A value of the plugin's `env` table. For a name in its `secrets` table it gives a placeholder, which the node
    /// replaces in the headers and the query of a request to that secret's origins.
    pub fn env(&self, name: &str) -> Result<String, HostError> {
        sys::env(name)
    }

    /// Signs `bytes` with the secret of that name. `algorithm` is `sha1`, `sha256`, `sha384` or `sha512`.
    pub fn hmac(&self, secret: &str, algorithm: &str, bytes: impl AsRef<[u8]>) -> Result<Vec<u8>, HostError> {
        sys::hmac(secret, algorithm, bytes.as_ref())
    }
}

/// The context of an `async` handler.
///
/// Its `http`, `sql`, `redis`, `step`, `connect` and `sleep` give futures, which overlap when they are
/// joined. It dereferences to a [`Context`] for all else, so it also serves helpers that block.
#[derive(Debug)]
pub struct AsyncContext(pub(crate) Context);

impl Deref for AsyncContext {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.0
    }
}

/// Marks a client that came from a [`Context`]: its calls block.
#[derive(Clone, Copy, Debug)]
pub enum Blocking {}

/// Marks a client that came from an [`AsyncContext`]: its calls give futures.
#[derive(Clone, Copy, Debug)]
pub enum Async {}

/// A job, without its payload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Job {
    /// The same on every attempt, so it can serve as an idempotency key.
    pub id: String,
    /// In full: `plugin.task`.
    pub task: String,
    /// The queue it came from.
    pub queue: String,
    /// Which attempt this is, from 1.
    pub attempt: u32,
    /// The job is dead if this attempt fails.
    pub max_attempts: u32,
    /// Its group, if it has one.
    pub group: Option<String>,
    /// Whose job it is.
    pub tenant: Option<String>,
    /// Text that the producer sent beside the payload.
    pub headers: BTreeMap<String, String>,
}
