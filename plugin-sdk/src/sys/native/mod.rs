//! A node for one thread, which records what a handler under test does.

pub mod calls;
pub mod poll;
pub mod streams;

use std::cell::RefCell;
use std::collections::BTreeMap;

use log::Level;

use crate::redis::Reply;
use crate::testing::{Activity, Connection, TestJob, TestNode};
use crate::{HostError, Job, http};

type Result<T> = std::result::Result<T, HostError>;

pub struct Run {
    pub node: TestNode,
    pub job: TestJob,
    pub did: Activity,
    /// The open streams, by id.
    connections: BTreeMap<u32, Connection>,
    /// The background calls that are not yet finished, by id.
    replies: BTreeMap<u32, Result<calls::Reply>>,
}

impl Run {
    pub fn new(node: TestNode, job: TestJob) -> Self {
        Self { node, job, did: Activity::default(), connections: BTreeMap::new(), replies: BTreeMap::new() }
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

pub fn http(request: http::Request) -> Result<http::Response> {
    let server = with(|run| run.node.http.clone()).ok_or_else(|| denied(&request.url, "http"))?;
    with(|run| run.did.requests.push(request.clone()));
    let mut response = server.borrow_mut()(&request)?;
    if response.url.is_empty() {
        response.url = request.url;
    }
    Ok(response)
}

pub fn redis(name: &str, words: &[Vec<u8>]) -> Result<Reply> {
    let server = with(|run| run.node.redis.get(name).cloned()).ok_or_else(|| denied(name, "redis"))?;
    with(|run| run.did.commands.push(words.iter().map(|word| String::from_utf8_lossy(word).into()).collect()));
    server.borrow_mut()(words)
}

pub mod state {
    use super::{Result, with};

    pub fn get(key: &str) -> Result<Option<Vec<u8>>> {
        Ok(with(|run| run.did.writes.get(key).cloned().unwrap_or_else(|| run.node.state.get(key).cloned())))
    }

    pub fn set(key: &str, value: &[u8]) -> Result<()> {
        with(|run| run.did.writes.insert(key.into(), Some(value.into())));
        Ok(())
    }

    pub fn delete(key: &str) -> Result<()> {
        with(|run| run.did.writes.insert(key.into(), None));
        Ok(())
    }
}

pub mod steps {
    use super::{Result, with};

    pub fn load(name: &str) -> Result<Option<Vec<u8>>> {
        Ok(with(|run| run.job.steps.get(name).cloned()))
    }

    pub fn save(name: &str, value: &[u8]) -> Result<()> {
        with(|run| run.job.steps.insert(name.into(), value.into()));
        Ok(())
    }
}

pub mod follow_ups {
    use super::{Result, Run, denied, with};
    use crate::testing::FollowUp;
    use crate::{Ends, HostError};

    pub fn enqueue(job: &str, payload: &[u8]) -> Result<String> {
        with(|run| {
            let follow_up = check(run, run.did.follow_ups.len() + 1, job, payload)?;
            run.did.follow_ups.push(follow_up.clone());
            Ok(follow_up.id)
        })
    }

    pub fn then(job: &str, payload: &[u8]) -> Result<String> {
        with(|run| {
            if run.did.then.is_some() {
                return Err(HostError::Invalid("a job has only one `then`".into()));
            }
            let follow_up = check(run, "then", job, payload)?;
            if let Some(field) = ["id", "delay", "run_at"].into_iter().find(|field| !follow_up.job[field].is_null()) {
                return Err(HostError::Invalid(format!("a `then` job takes no `{field}`")));
            }
            Ok(run.did.then.insert(follow_up).id.clone())
        })
    }

    pub fn parent() -> Option<String> {
        with(|run| run.job.parent.clone())
    }

    pub fn awaited() -> Result<Option<Ends>> {
        Ok(with(|run| run.job.awaited))
    }

    fn check(run: &Run, place: impl std::fmt::Display, job: &str, payload: &[u8]) -> Result<FollowUp> {
        let job: serde_json::Value = serde_json::from_str(job).expect("the SDK wrote it");
        let task = job["task"].as_str().unwrap_or_default();
        let covers = |pattern: &String| pattern.strip_suffix('*').map_or(pattern == task, |all| task.starts_with(all));
        let is_own = task.split('.').next() == run.job.job.task.split('.').next();
        if !is_own && !run.node.enqueue.iter().any(covers) {
            return Err(denied(task, "enqueue"));
        }
        let id = job["id"].as_str().map_or_else(|| format!("{}-{place}", run.job.job.id), Into::into);
        Ok(FollowUp { id, job, payload: payload.into() })
    }
}

pub mod sql {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use super::{Result, denied, try_with, with};
    use crate::sql::{Rows, Value};
    use crate::testing::SqlReply;

    fn record(statement: &str, parameters: &[Value]) {
        try_with(|run| run.did.statements.push((statement.into(), parameters.into())));
    }

    fn ask(name: &str, statement: &str, parameters: &[Value]) -> Result<SqlReply> {
        let database = with(|run| run.node.sql.get(name).cloned()).ok_or_else(|| denied(name, "sql"))?;
        record(statement, parameters);
        database.borrow_mut()(statement, parameters)
    }

    pub fn query(name: &str, statement: &str, parameters: &[Value]) -> Result<Rows> {
        Ok(ask(name, statement, parameters)?.rows)
    }

    pub fn execute(name: &str, statement: &str, parameters: &[Value]) -> Result<u64> {
        Ok(ask(name, statement, parameters)?.changed)
    }

    pub fn begin(name: &str) -> Result<Transaction> {
        if !with(|run| run.node.sql.contains_key(name)) {
            return Err(denied(name, "sql"));
        }
        record("BEGIN", &[]);
        Ok(Transaction { database: name.into(), is_committed: AtomicBool::new(false) })
    }

    #[derive(Debug)]
    pub struct Transaction {
        database: String,
        /// Recorded when it is dropped, which follows at once on `commit` or `rollback`.
        is_committed: AtomicBool,
    }

    impl Transaction {
        pub fn query(&self, statement: &str, parameters: &[Value]) -> Result<Rows> {
            query(&self.database, statement, parameters)
        }

        pub fn execute(&self, statement: &str, parameters: &[Value]) -> Result<u64> {
            execute(&self.database, statement, parameters)
        }

        pub fn commit(&self) -> Result<()> {
            self.is_committed.store(true, Relaxed);
            Ok(())
        }

        pub fn rollback(&self) -> Result<()> {
            Ok(())
        }
    }

    impl Drop for Transaction {
        fn drop(&mut self) {
            record(if self.is_committed.load(Relaxed) { "COMMIT" } else { "ROLLBACK" }, &[]);
        }
    }
}
