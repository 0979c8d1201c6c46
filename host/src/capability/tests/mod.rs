//! The capabilities against real servers, called as a guest would call them, with no Wasm.

mod calls;
#[path = "../../../../tests/support/tls.rs"]
mod certificates;
mod codecs;
#[path = "../../../../tests/support/database.rs"]
mod database;
mod follow_ups;
mod grants;
mod http;
mod http_gzip;
mod http_proxy;
mod http_servers;
mod http_streams;
#[path = "../../../../tests/support/mysql.rs"]
mod mysql;
#[path = "../../../../tests/support/postgres.rs"]
mod postgres;
#[path = "../../../../tests/support/redis.rs"]
mod redis;
mod redis_commands;
mod redis_store_guard;
mod sql;
mod sql_types;
mod streams;
mod tls;
#[path = "../../../../tests/support/web.rs"]
mod web;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use self::redis::free_port;
use self::web::{WebReply, WebServer};
use super::{Call, Capabilities, Error, Grants, JobLog};
use crate::sandbox::tests::{TEST_TIMEOUT, call};

/// Makes the grants of the plugin `p`. `table` is the text of `[plugin.p]`.
fn grants(table: &str) -> Arc<Grants> {
    Grants::new("p".parse().unwrap(), toml::from_str(table).unwrap())
}

/// An instance that is running a job.
fn job(grants: &Arc<Grants>) -> Capabilities {
    job_of(grants, call("main", ""))
}

fn job_of(grants: &Arc<Grants>, call: Call) -> Capabilities {
    let mut capabilities = Capabilities::new(grants.clone(), JobLog::default());
    capabilities.begin(&Arc::new(call));
    capabilities
}

fn logged(job: &Capabilities) -> String {
    job.log.take().into_iter().map(|line| line.message + "\n").collect()
}

/// Asserts an error of the variant `kind`, whose text has `cause` and no password.
#[track_caller]
fn assert_error(result: Result<impl Debug, Error>, kind: &str, cause: &str) {
    let error = result.unwrap_err();
    assert!(format!("{error:?}").contains(&format!("{kind}(")), "{error:?} is not {kind}");
    let text = error.into_text();
    assert!(text.contains(cause) && !text.contains("hunter2"), "{text}");
}

async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let waited = tokio::time::timeout(TEST_TIMEOUT, async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    });
    waited.await.unwrap_or_else(|_| panic!("waited in vain until {what}"));
}

/// Drops `work` once `has_started`, as a timeout or a cancellation does.
async fn cut_short(work: impl Future<Output = impl Debug>, has_started: impl FnMut() -> bool) {
    tokio::select! {
        ended = work => panic!("it ended by itself: {ended:?}"),
        () = until("it has started", has_started) => {}
    }
}

/// Asserts that `work` does not end within a short time. On a busy machine this proves less, but never fails falsely.
async fn stays_pending(work: impl Future<Output = impl Debug>) {
    tokio::time::timeout(Duration::from_millis(200), work).await.unwrap_err();
}
