//! Disque. It delivers a message again after the message's own `RETRY`, unless it hears `WORKING`.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue, IntoConnectionInfo, Value};
use tokio::time::Instant;

use super::resp::{failed, message};
use super::{Broker, Message, SourceConfig, Tag};
use crate::job::Queue;
use crate::store::MAX_REQUEST_JOBS;
use crate::time::millis;
use crate::{Error, Result};

const DEFAULT_PORT: u16 = 7711;
/// Ten years, in seconds. By default Disque deletes a message after a day, delivered or not.
const TTL_SECONDS: u32 = 10 * 365 * 86_400;
/// How long `ADDJOB` waits for the other nodes' copies, in milliseconds.
const REPLICATION_TIMEOUT_MS: u32 = 5000;
/// How soon a message gets its first `WORKING`. Only the reply to that tells the message's `RETRY`, which can be as
/// short as a second.
const FIRST_EXTENSION: Duration = Duration::from_millis(200);

pub(super) struct Disque {
    connection: MultiplexedConnection,
    queue: Queue,
    /// The `JSCAN` cursor of the search for an earlier feeder's messages.
    cursor: u64,
    /// When each unacknowledged message needs its next `WORKING`.
    unacknowledged: BTreeMap<String, Instant>,
    next_extension: Instant,
}

impl Disque {
    pub async fn open(config: &SourceConfig, queue: &Queue) -> Result<Self> {
        let bad_url = || Error::Config("expected disque://HOST:PORT or disque://:PASSWORD@HOST:PORT".into());
        let mut url = url::Url::parse(&config.url).map_err(|_| bad_url())?;
        url.set_port(url.port().or(Some(DEFAULT_PORT)))
            .and_then(|()| url.set_scheme("redis"))
            .map_err(|()| bad_url())?;
        let server = url.into_connection_info().map_err(|_| bad_url())?;
        let settings = server.redis_settings().clone().set_skip_set_lib_name();
        let tcp = redis::io::tcp::TcpSettings::default().set_nodelay(true);
        let client = redis::Client::open(server.set_redis_settings(settings).set_tcp_settings(tcp)).map_err(failed)?;
        let no_timeouts = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let connection = client.get_multiplexed_async_connection_with_config(&no_timeouts).await.map_err(failed)?;
        let (unacknowledged, next_extension) = (BTreeMap::new(), Instant::now());
        Ok(Self { connection, queue: queue.clone(), cursor: 0, unacknowledged, next_extension })
    }

    async fn ask<T: FromRedisValue>(&mut self, name: &str, arguments: impl redis::ToRedisArgs) -> Result<T> {
        let mut command: Cmd = redis::cmd(name);
        command.arg(arguments).query_async(&mut self.connection).await.map_err(failed)
    }
}

#[async_trait::async_trait]
impl Broker for Disque {
    /// Queues again, each in its old place, the messages that would come only after their `RETRY`:
    /// those that an earlier feeder held, and all those that a restarted server has loaded.
    async fn take_over(&mut self) -> Result<bool> {
        let queue = self.queue.clone();
        let scan = (self.cursor, "COUNT", MAX_REQUEST_JOBS, "QUEUE", &*queue, "STATE", "active", "REPLY", "all");
        let (cursor, jobs): (u64, Vec<HashMap<String, Value>>) = self.ask("JSCAN", scan).await?;
        // A message with a `DELAY` is left alone, since it may not be due.
        let undelayed = jobs.into_iter().filter(|job| job.get("delay") == Some(&Value::Int(0)));
        let ids: Vec<String> =
            undelayed.filter_map(|mut job| String::from_redis_value(job.remove("id")?).ok()).collect();
        if !ids.is_empty() {
            self.ask::<()>("ENQUEUE", ids).await?;
        }
        self.cursor = cursor;
        Ok(cursor == 0)
    }

    async fn receive(&mut self, max_messages: usize, wait: Duration) -> Result<Vec<Message>> {
        // Zero would wait for ever, and held messages must not wait long for their `WORKING`.
        let wait = if self.unacknowledged.is_empty() { wait } else { wait.min(FIRST_EXTENSION) };
        let (queue, wait) = (self.queue.clone(), millis(wait).max(1));
        let jobs: Option<Vec<(Value, String, Vec<u8>)>> =
            self.ask("GETJOB", ("TIMEOUT", wait, "COUNT", max_messages, "FROM", &*queue)).await?;
        let (jobs, due) = (jobs.unwrap_or_default(), Instant::now() + FIRST_EXTENSION);
        self.unacknowledged.extend(jobs.iter().map(|(_, id, _)| (id.clone(), due)));
        Ok(jobs.into_iter().map(|(_, id, body)| message(id, body)).collect())
    }

    async fn acknowledge(&mut self, tags: &[Tag]) -> Result<()> {
        tags.iter().for_each(|tag| _ = self.unacknowledged.remove(&tag.0));
        self.ask("ACKJOB", tags.iter().map(|tag| &tag.0).collect::<Vec<_>>()).await
    }

    async fn extend(&mut self) -> Result<Vec<Tag>> {
        let now = Instant::now();
        if now < self.next_extension {
            return Ok(Vec::new());
        }
        self.next_extension = now + FIRST_EXTENSION / 2;
        let due: Vec<_> = self.unacknowledged.iter_mut().filter(|(_, due)| **due <= now).collect();
        if due.is_empty() {
            return Ok(Vec::new());
        }
        let mut working = redis::pipe();
        due.iter().fold(working.ignore_errors(), |working, (id, _)| working.cmd("WORKING").arg(id));
        let replies: Vec<Value> = working.query_async(&mut self.connection).await.map_err(failed)?;
        let mut expired = Vec::new();
        for ((id, due), reply) in due.into_iter().zip(replies) {
            match reply {
                Value::Int(retry) => *due = now + Duration::from_secs(retry.clamp(1, 180).unsigned_abs()) / 3,
                // Disque refuses `WORKING` once half of the message's TTL has passed, and forgets the message after all
                // of it.
                Value::ServerError(error) if matches!(error.code(), "TOOLATE" | "NOJOB") => {
                    expired.push(Tag(id.clone()))
                }
                other => return Err(Error::Unavailable(format!("WORKING was answered with {other:?}"))),
            }
        }
        Ok(expired)
    }

    async fn publish(&mut self, messages: &[String]) -> Result<()> {
        let mut add = redis::pipe();
        for body in messages {
            add.cmd("ADDJOB").arg((&*self.queue, body, REPLICATION_TIMEOUT_MS, "TTL", TTL_SECONDS));
        }
        add.exec_async(&mut self.connection).await.map_err(failed)
    }

    async fn waiting(&mut self) -> Result<u64> {
        let queue = self.queue.clone();
        self.ask("QLEN", &*queue).await
    }
}
