//! One connection to the shard's server, made again after any sign that it is broken or misplaced.

use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{Cmd, ErrorKind, FromRedisValue, RedisError, RedisResult, Value};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;

use super::FORMAT;
use super::scripts::Script;
use super::topology::{Finder, connect, is_denial};
use crate::store::{Error, Result};

/// Between two sendings of a command that the server did not run.
const PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Link {
    finder: Arc<Finder>,
    /// The store's URL without its password.
    name: String,
    pub min_replicas: u32,
    /// Drives the connection, so that a caller's busy runtime cannot stall the other callers.
    home: Handle,
    current: Mutex<Current>,
}

struct Current {
    connection: Option<Arc<MultiplexedConnection>>,
    moves: watch::Receiver<Option<(String, u16)>>,
}

impl Link {
    pub fn new(finder: Arc<Finder>, name: String, min_replicas: u32) -> Self {
        let current = Mutex::new(Current { connection: None, moves: finder.moves() });
        Self { finder, name, min_replicas, home: Handle::current(), current }
    }

    /// Sends `command`, which runs `script` if there is one, and waits for replicas if that writes.
    pub async fn send<T: FromRedisValue>(&self, command: Cmd, script: Option<&Script>, within: Duration) -> Result<T> {
        let (started, mut left) = (Instant::now(), within);
        let reply = loop {
            match self.send_once(&command, script, left).await {
                Err(error) if self.is_passing(&error) && started.elapsed() + 2 * PAUSE < within => {
                    left = within.saturating_sub(started.elapsed() + PAUSE);
                    tokio::time::sleep(PAUSE).await;
                }
                reply => break reply.map_err(|error| self.classify(&error))?,
            }
        };
        T::from_redis_value(reply)
            .map_err(|_| Error::Unreadable(format!("{}: a reply is not what Thallo stores there", self.name)))
    }

    async fn send_once(&self, command: &Cmd, script: Option<&Script>, within: Duration) -> RedisResult<Value> {
        let mut used = None;
        let exchange = async {
            let shared = used.insert(self.connection().await?);
            let mut connection = MultiplexedConnection::clone(shared);
            let mut reply = command.query_async::<Value>(&mut connection).await;
            if let (Some(script), Some("NOSCRIPT")) = (script, reply.as_ref().err().and_then(RedisError::code)) {
                redis::cmd("SCRIPT").arg("LOAD").arg(&script.source).exec_async(&mut connection).await?;
                reply = command.query_async(&mut connection).await;
            }
            let reply = reply?;
            if self.min_replicas > 0 && script.is_some_and(Script::writes) {
                self.await_replicas(&mut connection, within / 2).await?;
            }
            Ok(reply)
        };
        let silent = || (ErrorKind::Io, "no reply", format!("waited {within:.1?}")).into();
        let reply = tokio::time::timeout(within, exchange).await.unwrap_or_else(|_| Err(silent()));
        if let (Err(Error::Unavailable(_)), Some(used)) = (reply.as_ref().map_err(|error| self.classify(error)), used) {
            self.current.lock().await.connection.take_if(|current| Arc::ptr_eq(current, &used));
        }
        reply
    }

    /// Whether the command did not run, and soon can: its slot is on the move, or its server is starting.
    fn is_passing(&self, error: &RedisError) -> bool {
        match error.code() {
            Some("MOVED" | "ASK" | "TRYAGAIN" | "CLUSTERDOWN") => self.finder.is_cluster(),
            code => code == Some("LOADING"),
        }
    }

    async fn await_replicas(&self, connection: &mut MultiplexedConnection, within: Duration) -> RedisResult<()> {
        let wait = crate::time::millis(within.min(Duration::from_secs(1))).max(1);
        let copies: u32 = redis::cmd("WAIT").arg(self.min_replicas).arg(wait).query_async(connection).await?;
        if copies < self.min_replicas {
            let detail = format!("{copies} have the write, and `min_replicas` is {}", self.min_replicas);
            return Err((ErrorKind::Io, "too few replicas", detail).into());
        }
        Ok(())
    }

    async fn connection(&self) -> RedisResult<Arc<MultiplexedConnection>> {
        let mut current = self.current.lock().await;
        if let (Some(connection), Ok(false)) = (&current.connection, current.moves.has_changed()) {
            return Ok(connection.clone());
        }
        current.connection = None;
        current.moves.mark_unchanged();
        let finder = self.finder.clone();
        let connecting = self.home.spawn(async move { connect(&finder.primary().await?, None).await });
        let mut connection = connecting.await.map_err(std::io::Error::other)??;
        // A server that wants a password says so to a short command. At a script's keys it only hangs up.
        redis::cmd("PING").exec_async(&mut connection).await?;
        Ok(current.connection.insert(Arc::new(connection)).clone())
    }

    fn classify(&self, error: &RedisError) -> Error {
        let text = format!("{}: {error}", self.name);
        match error.code() {
            Some("REVOKED") => Error::Revoked,
            Some("STALE") => Error::Stale,
            Some("BEHIND") => Error::Unavailable(format!("{}: Redis has lost its latest writes", self.name)),
            Some("NEWER") => Error::newer(&self.name, error.detail().unwrap_or("?"), FORMAT),
            Some("WRONGTYPE") => Error::Unreadable(format!("{text}: other data is using Thallo's `namespace`")),
            Some("OOM") => Error::Refused(format!("{}: Redis is at its `maxmemory` and takes no more jobs", self.name)),
            Some("MOVED") if !self.finder.is_cluster() => {
                Error::Config(format!("{}: this is a node of a Redis Cluster, so write redis+cluster://", self.name))
            }
            _ if is_denial(error) => Error::Refused(text),
            _ if text.contains("CertificateRequired") => {
                Error::Config(format!("{}: the server wants a certificate: set `tls.cert` and `tls.key`", self.name))
            }
            _ if error.kind() == ErrorKind::InvalidClientConfig => Error::Config(text),
            Some("ERR") if text.contains("Error compiling script") => {
                Error::Config(format!("{}: Thallo needs Redis 7.0 or later, or Valkey", self.name))
            }
            _ => Error::Unavailable(text),
        }
    }
}
