//! A node under test: its state, its clock and its grants.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem::take;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use super::queue::{Queue, Submission};
use super::rules::plugin_of;
use super::states::States;
use super::{Connection, Report, SentSignal, TestJob};
use crate::http::{Request, Response};
use crate::redis::Reply;
use crate::sql::{Rows, Value};
use crate::sys::{self, PendingEffects, RUN, Run, Wait};
use crate::{Context, Decode, Encode, Error, Handler, HostError, Result, dispatch, logger};

/// 2030-01-01T00:00:00Z.
const START_MS: u64 = 1_893_456_000_000;

type Shared<F> = Rc<RefCell<F>>;
type HttpFake = dyn FnMut(&Request) -> Result<Response, HostError>;
type SqlFake = dyn FnMut(&str, &[Value]) -> Result<SqlReply, HostError>;
type TcpFake = dyn FnMut(&mut Connection);
type RedisFake = dyn FnMut(&[Vec<u8>]) -> Result<Reply, HostError>;

/// A task's handler, which gives its results encoded.
#[derive(Clone)]
pub(crate) enum TaskHandler {
    Single(Rc<dyn Fn(Vec<u8>) -> Result<Vec<u8>>>),
    Batch(Rc<dyn Fn() -> Outcomes<Vec<u8>>>),
}

/// What a batch handler gives.
pub(crate) type Outcomes<R> = Result<Vec<Result<R>>>;

/// What an attempt leaves for the queue to do.
pub(super) enum Settlement {
    /// Go by its result, store these jobs, and deliver these signals.
    Finish {
        follow_ups: Vec<Submission>,
        then: Option<Box<Submission>>,
        signals: Vec<SentSignal>,
    },
    Wait(Wait),
}

/// A node that runs handlers on this thread. It grants nothing until told to.
#[derive(Default)]
#[must_use]
pub struct TestNode {
    pub(crate) states: States,
    pub(crate) handlers: BTreeMap<String, TaskHandler>,
    pub(crate) batch_sizes: BTreeMap<String, usize>,
    pub(crate) queue: Queue,
    pub(crate) max_runs: Option<usize>,
    pub(crate) elapsed: Duration,
    pub(crate) enqueue: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) secrets: BTreeMap<String, Vec<u8>>,
    pub(crate) http: Option<Shared<HttpFake>>,
    pub(crate) sql: BTreeMap<String, Shared<SqlFake>>,
    pub(crate) redis: BTreeMap<String, Shared<RedisFake>>,
    pub(crate) tcp: BTreeMap<String, Shared<TcpFake>>,
}

impl TestNode {
    /// A node with no state, whose clock stands at the start of 2030.
    pub fn new() -> Self {
        Self::default()
    }

    /// Grants follow-ups, children and signals for another plugin, and exclusive jobs: `plugin.task`, `plugin.*` or `*`.
    pub fn enqueue(mut self, pattern: impl Into<String>) -> Self {
        self.enqueue.push(pattern.into());
        self
    }

    /// Grants an environment value.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Grants a secret, for any origin. The handler gets a placeholder, and the function of [`http`](Self::http) gets
    /// `value`. That is also the key of [`Context::hmac`].
    pub fn secret(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.secrets.insert(name.into(), value.as_ref().into());
        self.env(name, sys::placeholder(name))
    }

    /// Grants HTTP. `server` answers every request.
    pub fn http(mut self, server: impl FnMut(&Request) -> Result<Response, HostError> + 'static) -> Self {
        self.http = Some(Rc::new(RefCell::new(server)));
        self
    }

    /// Grants a database. `database` answers every `query` and `execute`.
    pub fn sql(
        mut self,
        name: impl Into<String>,
        database: impl FnMut(&str, &[Value]) -> Result<SqlReply, HostError> + 'static,
    ) -> Self {
        self.sql.insert(name.into(), Rc::new(RefCell::new(database)));
        self
    }

    /// Grants a Redis server. `server` answers every command.
    pub fn redis(
        mut self,
        name: impl Into<String>,
        server: impl FnMut(&[Vec<u8>]) -> Result<Reply, HostError> + 'static,
    ) -> Self {
        self.redis.insert(name.into(), Rc::new(RefCell::new(server)));
        self
    }

    /// Grants streams to `host:port`. `server` is called when one connects, and after each write,
    /// start of TLS and shutdown.
    pub fn tcp(mut self, address: impl Into<String>, server: impl FnMut(&mut Connection) + 'static) -> Self {
        self.tcp.insert(address.into(), Rc::new(RefCell::new(server)));
        self
    }

    /// Reads the committed state of the first plugin. Panics if it does not decode.
    #[track_caller]
    pub fn get<T: Decode>(&self, key: &str) -> Option<T> {
        self.states.main.get(key).cloned().map(T::decode).transpose().expect("the state decodes")
    }

    /// The same for any plugin that has a [`task`](Self::task).
    #[track_caller]
    pub fn get_in<T: Decode>(&self, plugin: &str, key: &str) -> Option<T> {
        assert!(self.states.has_plugin(plugin), "the node has no plugin {plugin}");
        self.states.of(plugin).get(key).cloned().map(T::decode).transpose().expect("the state decodes")
    }

    /// Writes the state of the first plugin, as an earlier job might have. Panics if it does not encode.
    #[track_caller]
    pub fn set(&mut self, key: impl Into<String>, value: impl Encode) {
        self.states.main.insert(key.into(), value.encode().expect("the state encodes"));
    }

    /// The same for any plugin that has a [`task`](Self::task).
    #[track_caller]
    pub fn set_in(&mut self, plugin: &str, key: impl Into<String>, value: impl Encode) {
        assert!(self.states.has_plugin(plugin), "the node has no plugin {plugin}");
        self.states.of_mut(plugin).insert(key.into(), value.encode().expect("the state encodes"));
    }

    /// What `ctx.now()` gives.
    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.now_ms())
    }

    /// Moves the clock on. A handler that sleeps moves it too, and takes no real time.
    pub fn advance(&mut self, duration: Duration) {
        self.elapsed = self.elapsed.saturating_add(duration);
    }

    /// Runs `job` once. A panic in `handler` fails the test.
    ///
    /// State writes and follow-ups count only if it succeeds. Steps stay with `job` either way, and
    /// a retry raises its attempt, so running it again is its next turn.
    pub fn run<P: Decode, R>(
        &mut self,
        job: &mut TestJob,
        handler: impl FnOnce(&Context, P) -> Result<R>,
    ) -> Report<R> {
        self.run_any(job, handler)
    }

    /// The same for any [`Handler`]: also an `async` one, or one that returns `anyhow::Result`.
    ///
    /// Unlike `run`, it cannot tell the compiler a closure's types.
    pub fn run_any<Signature, H: Handler<Signature>>(&mut self, job: &mut TestJob, handler: H) -> Report<H::Output> {
        self.attempt(job, |payload| dispatch::call(handler, payload)).0
    }

    /// Runs `handler` once. If it succeeds, this commits its writes.
    pub(super) fn attempt<R>(
        &mut self,
        job: &mut TestJob,
        handler: impl FnOnce(Vec<u8>) -> Result<R>,
    ) -> (Report<R>, Settlement) {
        logger::install();
        let started_at = self.now();
        RUN.set(Some(Run::new(take(self), job.clone(), Vec::new())));
        let result = handler(job.payload.clone());
        let run = RUN.take().expect("a handler does not run a test job of its own");
        (*self, *job) = (run.node, run.job);
        if let Some(wait) = run.effects.wait {
            let mut report = Report::new(Err(Error::snooze(Duration::ZERO)), started_at, run.did);
            if let Wait::Children { new, .. } = &wait {
                report.children = new.iter().map(|(child, _)| child.clone()).collect();
            }
            return (report, Settlement::Wait(wait));
        }
        job.job.attempt += u32::from(matches!(result, Err(Error::Retry { .. })));

        let effects = if result.is_ok() { run.effects } else { PendingEffects::default() };
        let state = self.states.of_mut(plugin_of(&job.job.task));
        for (key, value) in effects.writes {
            match value {
                Some(value) => state.insert(key, value),
                None => state.remove(&key),
            };
        }
        let (follow_ups, submissions) = effects.follow_ups.into_values().flatten().unzip();
        let (then, then_submission) = effects.then.unzip();
        let sent = effects.signals.iter().map(|(signal, _)| signal.clone()).collect();
        let signals = effects.signals.into_iter().filter_map(|(signal, is_known)| is_known.then_some(signal)).collect();
        let report = Report { follow_ups, then, signals: sent, ..Report::new(result, started_at, run.did) };
        (report, Settlement::Finish { follow_ups: submissions, then: then_submission.map(Box::new), signals })
    }

    pub(crate) fn now_ms(&self) -> u64 {
        START_MS.saturating_add(sys::millis(self.elapsed))
    }
}

/// What a fake database answers.
#[derive(Clone, Debug)]
pub struct SqlReply {
    pub(crate) rows: Rows,
    pub(crate) changed: u64,
}

impl SqlReply {
    /// For `execute`: how many rows changed.
    pub fn changed(changed: u64) -> Self {
        Self { rows: Rows::default(), changed }
    }

    /// For `query`, such as `SqlReply::rows(["id", "name"], [params![1, "Ada"]])`.
    pub fn rows<'a, const N: usize>(columns: [&str; N], rows: impl IntoIterator<Item = &'a [Value; N]>) -> Self {
        let rows: Vec<_> = rows.into_iter().map(|row| row.to_vec()).collect();
        Self { changed: rows.len() as u64, rows: Rows { columns: columns.map(Into::into).into(), rows } }
    }
}
