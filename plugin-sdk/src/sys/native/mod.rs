//! A node for one thread, which records what a handler under test does.

pub mod batch;
pub mod calls;
pub mod children;
mod effects;
pub mod poll;
mod secrets;
pub mod signals;
pub mod sql;
pub mod sql_once;
pub mod streams;
mod web;

use std::cell::RefCell;
use std::collections::BTreeMap;

use log::Level;

pub use self::effects::{PendingEffects, Wait, follow_ups, state, steps, workflow};
pub use self::secrets::{hmac, placeholder};
pub use self::web::http;
use crate::redis::Reply;
use crate::testing::{Activity, Connection, TestJob, TestNode};
use crate::{HostError, Job};

type Result<T> = std::result::Result<T, HostError>;

/// These would change a connection that other jobs use too.
const REFUSED_COMMANDS: &str = "ASKING AUTH CLIENT HELLO MONITOR PSUBSCRIBE PSYNC PUNSUBSCRIBE QUIT READONLY READWRITE \
                                REPLCONF RESET SELECT SSUBSCRIBE SUBSCRIBE SUNSUBSCRIBE SYNC UNSUBSCRIBE";

pub struct Run {
    pub node: TestNode,
    pub job: TestJob,
    /// For a batch handler, all its jobs. `job` is then a copy of the first.
    pub batch: Vec<TestJob>,
    pub did: Activity,
    pub effects: PendingEffects,
    /// The open streams, by id.
    connections: BTreeMap<u32, Connection>,
    /// The background calls that are not yet finished, by id.
    replies: BTreeMap<u32, Result<calls::Reply>>,
}

impl Run {
    pub fn new(node: TestNode, job: TestJob, batch: Vec<TestJob>) -> Self {
        let (did, effects, connections, replies) = Default::default();
        Self { node, job, batch, did, effects, connections, replies }
    }

    /// `effect` completes "cannot ...".
    fn refuse_in_batch(&self, effect: &str) -> Result<()> {
        if self.batch.is_empty() { Ok(()) } else { Err(HostError::Invalid(format!("a batch handler cannot {effect}"))) }
    }
}

thread_local! {
    pub static RUN: RefCell<Option<Run>> = RefCell::default();
}

/// A test's fakes may log, so they are called outside `act`.
fn with<T>(act: impl FnOnce(&mut Run) -> T) -> T {
    try_with(act).expect("a Context works only on the thread where a test runs its handler")
}

/// For what may happen on any thread and at any time, such as a log line or a drop.
fn try_with<T>(act: impl FnOnce(&mut Run) -> T) -> Option<T> {
    RUN.try_with(|run| run.borrow_mut().as_mut().map(act)).ok().flatten()
}

fn denied(what: &str, grant: &str) -> HostError {
    HostError::Denied(format!("{what} is not granted: add it with `TestNode::{grant}`"))
}

/// The fake node never wants a stack.
pub mod awaiting {
    use super::poll::{self, Events};

    pub fn wait(wanted: &[Events], timeout_ns: Option<u64>) -> Option<Vec<Events>> {
        Some(poll::wait(wanted, timeout_ns))
    }

    pub fn here() {}
}

pub fn job() -> Job {
    with(|run| run.job.job.clone())
}

pub fn progress(done: u64, total: u64) {
    with(|run| run.did.progress.push((done, total)));
}

pub fn log(level: Level, message: &str) {
    try_with(|run| run.did.log.push((level, message.to_owned())));
}

pub fn now_ms() -> u64 {
    with(|run| run.node.now_ms())
}

pub fn env(name: &str) -> Result<String> {
    with(|run| run.node.env.get(name).cloned()).ok_or_else(|| denied(name, "env"))
}

pub fn redis(name: &str, words: &[Vec<u8>]) -> Result<Reply> {
    let server = with(|run| run.node.redis.get(name).cloned()).ok_or_else(|| denied(name, "redis"))?;
    let command: Vec<String> = words.iter().map(|word| String::from_utf8_lossy(word).into()).collect();
    let first = command.first().ok_or_else(|| HostError::Invalid("the command is empty".into()))?;
    if let Some(refused) = REFUSED_COMMANDS.split(' ').find(|refused| refused.eq_ignore_ascii_case(first)) {
        return Err(HostError::Invalid(format!("{refused} is refused, since jobs share their connections")));
    }
    with(|run| run.did.commands.push(command));
    server.borrow_mut()(words)
}
