//! What a handler did.

use std::time::SystemTime;

use log::Level;

use crate::{Decode, Result, http, sql};

/// What a handler did in one run.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report<R> {
    /// What it returned, or the fatal error of a payload that does not decode. A run that waits for a signal
    /// or for children has a snooze of zero here, whatever it returned.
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
    /// The children that it started, if it ended by waiting for them.
    pub children: Vec<FollowUp>,
    /// The signals that it sent, if it succeeded.
    pub signals: Vec<SentSignal>,
    /// Its HTTP requests.
    pub requests: Vec<http::Request>,
    /// Its SQL, with `BEGIN`, `COMMIT` and `ROLLBACK` for transactions.
    pub statements: Vec<(String, Vec<sql::Value>)>,
    /// Its Redis commands.
    pub commands: Vec<Vec<String>>,
}

impl<R> Report<R> {
    /// The report of a run that has made no job and sent no signal.
    pub(super) fn new(result: Result<R>, started_at: SystemTime, did: Activity) -> Self {
        let Activity { log, progress, requests, statements, commands } = did;
        let (follow_ups, then, children, signals) = Default::default();
        Self { result, started_at, log, progress, follow_ups, then, children, signals, requests, statements, commands }
    }
}

/// A job that a handler made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FollowUp {
    /// Its id, which `enqueue` and `then` return.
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

/// A signal that a handler sent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SentSignal {
    /// The id of the job that it is for.
    pub to: String,
    /// Its name.
    pub name: String,
    /// Its value, as JSON.
    pub value: Vec<u8>,
}

impl SentSignal {
    /// The value as its receiver would get it. Panics if it does not decode.
    #[track_caller]
    pub fn decode<T: Decode>(&self) -> T {
        T::decode(self.value.clone()).expect("the signal's value decodes")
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
