//! The helpers that end-to-end tests, chaos runs and benchmarks share.

#![allow(dead_code, unused_imports, unused_macros, reason = "each test binary uses a part")]

mod api;
mod clock;
#[path = "../../support/database.rs"]
mod database;
#[path = "../../support/disque.rs"]
mod disque;
mod feed;
#[path = "../../support/manual.rs"]
pub mod manual;
mod memory;
#[path = "../../support/mysql.rs"]
mod mysql;
#[path = "../../support/pgbouncer.rs"]
mod pgbouncer;
#[path = "../../support/postgres.rs"]
mod postgres;
mod process;
#[path = "../../support/proxy.rs"]
mod proxy;
#[path = "../../support/rabbitmq.rs"]
mod rabbitmq;
#[path = "../../support/redis.rs"]
mod redis;
mod site;
#[path = "../../support/tls.rs"]
mod tls;
mod users;
#[path = "../../support/web.rs"]
mod web;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use self::api::{Api, Response};
pub use self::clock::Clock;
pub use self::database::output;
pub use self::disque::DisqueServer;
pub use self::feed::{Feed, Kind, Server, block_on};
pub use self::manual::{released_blocks, snippets};
pub use self::memory::MemoryCap;
pub use self::mysql::MysqlServer;
pub use self::pgbouncer::PgBouncer;
pub use self::postgres::PostgresServer;
pub use self::process::{Process, ProcessOutput, Signal, assert_fails};
pub use self::proxy::{Flow, Proxy};
pub use self::rabbitmq::RabbitServer;
pub use self::redis::{ANY_PORT, RedisServer, free_port};
pub use self::site::{SHORT_LEASE, Site, Store};
pub use self::tls::certify;
pub use self::users::User;
pub use self::web::{WebReply, WebRequest, WebServer};

/// The deadline of each wait. Only a failing test reaches it, so it is long enough for a busy machine.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(120);

/// Makes the tests `NAME::sqlite`, `NAME::redis` and `NAME::postgres` of each `fn NAME(store: Store)`.
macro_rules! on_every_store {
    ($($name:ident),* $(,)?) => {
        on_stores!([sqlite Sqlite, redis Redis, postgres Postgres] $($name),*);
    };
}

/// Like `on_every_store!`, for a test that takes long. `make test` runs it on the store that is named here, and
/// `make test-long` on the others, as `NAME::long::STORE`.
macro_rules! long_on_every_store {
    ($name:ident, Sqlite) => { long_on_every_store!($name, sqlite Sqlite, [redis Redis, postgres Postgres]); };
    ($name:ident, Redis) => { long_on_every_store!($name, redis Redis, [sqlite Sqlite, postgres Postgres]); };
    ($name:ident, Postgres) => { long_on_every_store!($name, postgres Postgres, [sqlite Sqlite, redis Redis]); };
    ($name:ident, $test:ident $store:ident, [$($long_test:ident $long_store:ident),*]) => {
        mod $name {
            #[test]
            fn $test() {
                super::$name($crate::harness::Store::$store);
            }

            mod long {$(
                #[test]
                #[ignore = "it takes long: run `make test-long`"]
                fn $long_test() {
                    super::super::$name($crate::harness::Store::$long_store);
                }
            )*}
        }
    };
}

/// Like `on_every_store!`, for the stores in the list. Each has the name of its test and its variant of `Store`.
macro_rules! on_stores {
    (@one $name:ident [$($test:ident $store:ident),*]) => {
        mod $name {$(
            #[test]
            fn $test() {
                super::$name($crate::harness::Store::$store);
            }
        )*}
    };
    ($stores:tt $($name:ident),* $(,)?) => {
        $(on_stores!(@one $name $stores);)*
    };
}

/// Polls `look` until it returns a value. Fails the test, naming `what`, after `WAIT_TIMEOUT`.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let (deadline, mut pause) = (Instant::now() + WAIT_TIMEOUT, Duration::from_millis(5));
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        std::thread::sleep(pause);
        pause = (pause * 3 / 2).min(Duration::from_millis(200));
    }
}

/// Polls `holds` until it is true. Fails the test, naming `what`, after `WAIT_TIMEOUT`.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// The project's root.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A plugin that `make guests` has built, such as `math` or `probe-wasip1`.
pub fn guest(name: &str) -> PathBuf {
    let path = root().join(format!("target/guests/{name}.wasm"));
    assert!(path.exists(), "{} is missing: run `make guests`", path.display());
    path
}

/// The Python that has `pika` and `redis`, from scripts/test-tools.
pub fn python() -> std::process::Command {
    std::process::Command::new(root().join(".tools/python-producers/bin/python"))
}
