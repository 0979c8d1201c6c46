//! The imports and exports of the world `thallo:plugin`.

use std::sync::Once;

use log::Level;

use self::bindings::thallo::plugin as host;
pub use self::bindings::thallo::plugin::clock::now_ms;
pub use self::bindings::thallo::plugin::env::get as env;
pub use self::bindings::thallo::plugin::secrets::hmac;
pub use self::bindings::thallo::plugin::{
    awaiting, children, follow_ups, poll, signals, sql, sql_once, state, steps, streams, workflow,
};
use self::bindings::{Failure, Retry};
use super::millis;
use crate::dispatch::Export;
use crate::redis::Reply;
use crate::{Error, HostError, Job, http, logger};

#[allow(missing_docs, clippy::undocumented_unsafe_blocks)]
pub mod bindings {
    wit_bindgen::generate!({
        world: "plugin",
        pub_export_macro: true,
        with: {
            "thallo:plugin/errors@1.1.0/error": crate::HostError,
            "thallo:plugin/follow-ups@1.1.0/ends": crate::Ends,
            "thallo:plugin/http@1.1.0/response": crate::http::Response,
            "thallo:plugin/sql@1.1.0/value": crate::sql::Value,
            "thallo:plugin/sql@1.1.0/rows": crate::sql::Rows,
            "thallo:plugin/streams@1.1.0/tls-session": crate::net::TlsSession,
            "thallo:plugin/streams@1.1.0/verification": crate::net::Verification,
        },
    });
}

pub fn job() -> Job {
    job_from(host::job::current(), host::tenant::current())
}

fn job_from(info: host::job::Info, tenant: Option<String>) -> Job {
    let host::job::Info { id, task, queue, attempt, max_attempts, group, headers } = info;
    Job { id, task, queue, attempt, max_attempts, group, tenant, headers: headers.into_iter().collect() }
}

pub mod batch {
    pub use super::host::batch::enqueue;
    use super::host::batch::{Failed, Outcome};
    use super::{host, job_from, millis};
    use crate::{Error, HostError, Job};

    /// Each job, with its payload.
    pub fn items() -> Result<Vec<(Job, Vec<u8>)>, HostError> {
        let tenant = host::tenant::current();
        Ok(host::batch::items()?.into_iter().map(|item| (job_from(item.job, tenant.clone()), item.payload)).collect())
    }

    pub fn finish(outcomes: Vec<crate::Result<Vec<u8>>>) -> Result<(), HostError> {
        let convert = |outcome| match outcome {
            Ok(result) => Outcome::Succeeded(result),
            Err(Error::Retry { message, after }) => Outcome::Retry(Failed { message, after_ms: after.map(millis) }),
            Err(Error::Fatal(message)) => Outcome::Fatal(message),
            Err(Error::Snooze(delay)) => Outcome::Snooze(millis(delay)),
            Err(Error::Throttle(delay)) => Outcome::Throttle(millis(delay)),
        };
        host::batch::finish(&outcomes.into_iter().map(convert).collect::<Vec<_>>())
    }
}

pub fn progress(done: u64, total: u64) {
    host::progress::report(done, total);
}

pub fn log(level: Level, message: &str) {
    let level = match level {
        Level::Error => host::log::Level::Error,
        Level::Warn => host::log::Level::Warn,
        Level::Info => host::log::Level::Info,
        Level::Debug => host::log::Level::Debug,
        Level::Trace => host::log::Level::Trace,
    };
    host::log::write(level, message);
}

pub fn http(request: http::Request) -> Result<http::Response, HostError> {
    host::http::send(&host_request(request))
}

fn host_request(request: http::Request) -> host::http::Request {
    let http::Request { method, url, headers, body, timeout } = request;
    host::http::Request { method, url, headers, body, timeout_ms: timeout.map(millis) }
}

pub fn redis(server: &str, words: &[Vec<u8>]) -> Result<Reply, HostError> {
    host::redis::command(server, words).map(calls::redis_reply)
}

pub mod calls {
    pub use super::host::calls::{
        Reply, cancel, finish, start_begin, start_commit, start_execute, start_execute_in, start_query, start_query_in,
        start_redis,
    };
    use super::host::redis::Item;
    use crate::{http, redis};

    pub fn start_http(request: http::Request) -> u32 {
        super::host::calls::start_http(&super::host_request(request))
    }

    /// Turns the node's flat list into nested arrays.
    pub fn redis_reply(items: Vec<Item>) -> redis::Reply {
        fn nest(items: &mut impl Iterator<Item = Item>) -> redis::Reply {
            match items.next() {
                None | Some(Item::Nil) => redis::Reply::Nil,
                Some(Item::Integer(number)) => redis::Reply::Integer(number),
                Some(Item::Bytes(bytes)) => redis::Reply::Bytes(bytes),
                Some(Item::Array(length)) => redis::Reply::Array((0..length).map(|_| nest(items)).collect()),
            }
        }
        nest(&mut items.into_iter())
    }
}

/// The export `tasks`.
pub fn tasks(tasks: &[Export]) -> Vec<String> {
    tasks.iter().filter(|task| task.takes_batches).for_each(|task| host::batch::declare(name(task)));
    tasks.iter().map(|task| name(task).to_owned()).collect()
}

/// The export `run`.
pub fn run(tasks: &[Export], wanted: &str, payload: Vec<u8>) -> Result<Vec<u8>, Failure> {
    static HOOKS: Once = Once::new();
    HOOKS.call_once(|| {
        logger::install();
        std::panic::set_hook(Box::new(|panic| host::crash::panicked(&panic.to_string())));
    });
    let task = tasks.iter().find(|task| name(task) == wanted);
    let task = task.ok_or_else(|| Failure::Fatal(format!("the plugin has no task {wanted:?}")))?;
    let result = (task.run)(payload);
    // Otherwise an unfinished line would turn up in the log of this instance's next job.
    #[cfg(target_os = "wasi")]
    let _ = std::io::Write::flush(&mut std::io::stdout());
    result.map_err(failure)
}

fn name(task: &Export) -> &'static str {
    task.name.strip_prefix("r#").unwrap_or(task.name)
}

fn failure(error: Error) -> Failure {
    match error {
        Error::Retry { message, after } => Failure::Retry(Retry { message, after_ms: after.map(millis) }),
        Error::Fatal(message) => Failure::Fatal(message),
        Error::Snooze(delay) => Failure::Snooze(millis(delay)),
        Error::Throttle(delay) => {
            host::tenant::throttle();
            Failure::Snooze(millis(delay))
        }
    }
}
