//! What a handler did.

use std::time::SystemTime;

use log::Level;

use crate::{Decode, Result, http, sql};

/// What a handler did in one run.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report<R> {
    /// What it returned, or the fatal error of a payload that does not decode.
    pub result: Result<R>,
    /// When it started, by the node's clock.
    pub started_at: SystemTime,
    /// What it logged. Empty if the test has set a logger of its own.
    pub log: Vec<(Level, String)>,
    /// Each `(done, total)` that it reported.
    pub progress: Vec<(u64, u64)>,
    /// What it enqueued, if it succeeded.
    pub follow_ups: Vec<FollowUp>,
    /// What it passed to `then`, if it succeeded.
    pub then: Option<FollowUp>,
    /// Its HTTP requests.
    pub requests: Vec<http::Request>,
    /// Its SQL, with `BEGIN`, `COMMIT` and `ROLLBACK` for transactions.
    pub statements: Vec<(String, Vec<sql::Value>)>,
    /// Its Redis commands.
    pub commands: Vec<Vec<String>>,
}

/// A job that a handler made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FollowUp {
    /// What `enqueue` or `then` returned.
    pub id: String,
    /// The job as JSON, without its payload: `job["task"]`, `job["group"]` and so on.
    pub job: serde_json::Value,
    /// The payload's bytes.
    pub payload: Vec<u8>,
}

impl FollowUp {
    /// The payload as its handler would get it. Panics if it does not decode.
    #[track_caller]
    pub fn decode<P: Decode>(&self) -> P {
        P::decode(self.payload.clone()).expect("the follow-up's payload decodes")
    }
}

/// The calls that a run has made so far.
#[derive(Clone, Default)]
pub struct Activity {
    pub log: Vec<(Level, String)>,
    pub progress: Vec<(u64, u64)>,
    pub requests: Vec<http::Request>,
    pub statements: Vec<(String, Vec<sql::Value>)>,
    pub commands: Vec<Vec<String>>,
}
