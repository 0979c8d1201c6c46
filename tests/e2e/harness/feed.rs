//! A source of any kind with a real server behind it, and a queue that no other test uses.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};

use serde_json::{Value, json};
use tempfile::TempDir;
use thallo_core::source::{Source, SourceConfig};
use tokio::runtime::Runtime;

use super::PgBouncer;
use super::{DisqueServer, MysqlServer, PostgresServer, RabbitServer, RedisServer, Site, database, postgres};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Rabbitmq,
    Disque,
    List,
    Postgres,
    Mysql,
    Sqlite,
}

pub enum Server {
    Rabbitmq(&'static RabbitServer),
    Disque(DisqueServer),
    List(RedisServer),
    Postgres(Arc<PostgresServer>),
    Mysql(Arc<MysqlServer>),
    Sqlite(TempDir),
}

pub struct Feed {
    /// A PgBouncer in front of the server. If there is one, `url` points at it.
    pub pooler: Option<PgBouncer>,
    pub server: Server,
    pub url: String,
    /// The queue's name, which is also the name of its partition and of an outbox's table.
    pub queue: String,
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(future)
}

/// Returns the server that other tests are using at the moment, or starts one if there is none.
fn share<T>(running: &Mutex<Weak<T>>, start: fn() -> T) -> Arc<T> {
    let mut running = running.lock().unwrap_or_else(PoisonError::into_inner);
    let server = running.upgrade().unwrap_or_else(|| Arc::new(start()));
    *running = Arc::downgrade(&server);
    server
}

impl Feed {
    pub fn new(kind: Kind) -> Self {
        static RABBITMQ: LazyLock<RabbitServer> = LazyLock::new(RabbitServer::start);
        static POSTGRES: Mutex<Weak<PostgresServer>> = Mutex::new(Weak::new());
        static MYSQL: Mutex<Weak<MysqlServer>> = Mutex::new(Weak::new());
        static QUEUES: AtomicU32 = AtomicU32::new(0);
        let server = match kind {
            Kind::Rabbitmq => Server::Rabbitmq(&RABBITMQ),
            Kind::Disque => Server::Disque(DisqueServer::start()),
            Kind::List => Server::List(RedisServer::start(&[])),
            Kind::Postgres => Server::Postgres(share(&POSTGRES, PostgresServer::start)),
            Kind::Mysql => Server::Mysql(share(&MYSQL, MysqlServer::start)),
            Kind::Sqlite => Server::Sqlite(TempDir::new().unwrap()),
        };
        let (url, database) = match &server {
            Server::Rabbitmq(server) => (server.url(), None),
            Server::Disque(server) => (server.url(), None),
            Server::List(server) => (server.url(), None),
            Server::Postgres(server) => (server.url(), Some("postgres")),
            Server::Mysql(server) => (server.url(), Some("mysql")),
            Server::Sqlite(dir) => (format!("sqlite:{}/app.db", dir.path().display()), Some("sqlite")),
        };
        let feed = Self { pooler: None, server, url, queue: format!("q{}", QUEUES.fetch_add(1, Ordering::Relaxed)) };
        if let Some(database) = database {
            feed.sql(&Site::at("sqlite:none").ok(&["outbox", "schema", database, "--table", &feed.queue]));
        }
        feed
    }

    /// Makes an outbox on PostgreSQL, behind PgBouncer. `settings` are more lines of PgBouncer's configuration.
    pub fn behind_pooler(settings: &str) -> Self {
        let feed = Self::new(Kind::Postgres);
        let Server::Postgres(server) = &feed.server else { unreachable!() };
        let pooler = PgBouncer::with(server, settings);
        Self { url: pooler.url(), pooler: Some(pooler), ..feed }
    }

    pub fn is_outbox(&self) -> bool {
        matches!(self.server, Server::Postgres(_) | Server::Mysql(_) | Server::Sqlite(_))
    }

    /// Runs statements on an outbox's database.
    #[track_caller]
    pub fn sql(&self, sql: &str) {
        match &self.server {
            Server::Postgres(server) => drop(server.query(sql)),
            Server::Mysql(server) => drop(server.query(sql)),
            _ => rusqlite::Connection::open(&self.url["sqlite:".len()..]).unwrap().execute_batch(sql).unwrap(),
        }
    }

    pub fn redis(&self) -> &RedisServer {
        let Server::List(redis) = &self.server else { panic!("not a list") };
        redis
    }

    pub fn port(&self) -> Option<u16> {
        url::Url::parse(&self.url).ok()?.port()
    }

    /// The TOML table of a partition that this source feeds. The caller may append more keys to it. `settings` go in
    /// its `source`, each after a comma.
    pub fn partition(&self, settings: &str) -> String {
        let Self { url, queue, .. } = self;
        let table = if self.is_outbox() { format!(", table = {queue:?}") } else { String::new() };
        format!("[partition.{queue}]\nsource = {{ url = {url:?}{table}{settings} }}\n")
    }

    pub fn config(&self) -> SourceConfig {
        serde_json::from_value(json!({"url": self.url, "table": self.is_outbox().then_some(&self.queue)})).unwrap()
    }

    pub async fn open(&self) -> Source {
        Source::open(&self.config(), &self.queue.parse().unwrap()).await.unwrap()
    }

    /// Connects as the queue's feeder.
    pub async fn take_over(&self) -> Source {
        let mut source = self.open().await;
        while !source.take_over().await.unwrap() {}
        source
    }

    /// Publishes one message for each item, with the item's text as its body.
    pub fn push(&self, messages: impl IntoIterator<Item = impl ToString>) {
        let messages: Vec<_> = messages.into_iter().map(|message| message.to_string()).collect();
        block_on(async {
            let mut source = self.open().await;
            for some in messages.chunks(1000) {
                source.publish(some).await.unwrap();
            }
            source.close().await;
        });
    }

    /// How many messages the source still has, including those that a feeder took and did not acknowledge. This takes
    /// over as the feeder, so no node may be feeding the queue.
    pub fn remaining(&self) -> u64 {
        block_on(async { self.take_over().await.waiting().await.unwrap() })
    }

    /// What `thallo status` says of this source, or null.
    pub fn status(&self, site: &Site) -> Value {
        let status = site.status();
        let queue = status["queues"].as_array().unwrap().iter().find(|queue| queue["name"] == *self.queue);
        queue.map_or(Value::Null, |queue| queue["source"].clone())
    }
}
