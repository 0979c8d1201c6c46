//! A Redis list, fed by `LPUSH`.
//!
//! A message that is taken waits in a stream beside the list until it is acknowledged. Its id there
//! is what keeps a crash from making two jobs of it, and a late feeder from removing another's.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{Cmd, FromRedisValue};

use super::resp::{failed, message};
use super::{Broker, Message, SourceConfig, Tag};
use crate::config::Location;
use crate::job::Queue;
use crate::store::{ListWriter, MAX_REQUEST_BYTES};
use crate::{Error, Result};

pub(super) struct List {
    connection: MultiplexedConnection,
    writer: ListWriter,
    list: Queue,
    taken: String,
    /// The id of the last message received.
    last: String,
    unacknowledged: u64,
}

impl List {
    pub async fn open(config: &SourceConfig, queue: &Queue) -> Result<Self> {
        let server = config.server();
        let Location::Redis(servers) = server.location()? else {
            return Err(Error::Config("expected a Redis URL".into()));
        };
        let writer = ListWriter::new(&server, servers.clone(), queue.to_string())?;
        let connection = crate::store::connect_for_key(&server, servers, queue.to_string()).await?.map_err(failed)?;
        Ok(Self {
            connection,
            writer,
            list: queue.clone(),
            taken: stream_of(queue),
            last: "0".into(),
            unacknowledged: 0,
        })
    }

    async fn ask<T: FromRedisValue>(&mut self, command: Cmd) -> Result<T> {
        command.query_async(&mut self.connection).await.map_err(failed)
    }

    async fn take(&mut self, max_messages: usize) -> Result<Vec<Message>> {
        let mut take = redis::cmd("EVAL");
        take.arg((include_str!("list.lua"), 2, &*self.list, &self.taken, &self.last, max_messages, MAX_REQUEST_BYTES));
        let taken = self.writer.take(&take).await?;
        if let Some((id, _)) = taken.last() {
            self.last.clone_from(id);
        }
        self.unacknowledged += taken.len() as u64;
        Ok(taken.into_iter().map(|(id, body)| message(id, body)).collect())
    }
}

#[async_trait::async_trait]
impl Broker for List {
    /// Only warns of a server that may lose messages. Refusing it would not help: the sooner a message is taken, the
    /// less can be lost.
    async fn take_over(&mut self) -> Result<bool> {
        if let Some(why) = self.writer.refusal().await? {
            tracing::warn!(queue = &*self.list, "the source may lose messages before they are taken: {why}");
        }
        Ok(true)
    }

    async fn check(&mut self) -> Result<Vec<String>> {
        self.writer.refusal().await?.map_or(Ok(Vec::new()), |why| Err(Error::Refused(why)))
    }

    async fn receive(&mut self, max_messages: usize, wait: Duration) -> Result<Vec<Message>> {
        let messages = self.take(max_messages).await?;
        if !messages.is_empty() || wait.is_zero() {
            return Ok(messages);
        }
        // Moving the list's last message to the same place changes nothing, but blocks until the list has a message.
        let mut block = redis::cmd("BLMOVE");
        block.arg((&*self.list, &*self.list, "RIGHT", "RIGHT", wait.as_secs_f64().max(0.01)));
        match block.query_async::<Option<Vec<u8>>>(&mut self.connection).await {
            Ok(Some(_)) => return self.take(max_messages).await,
            Ok(None) => {}
            // A full Redis refuses even this move.
            Err(error) if error.code() == Some("OOM") => tokio::time::sleep(wait).await,
            Err(error) => return Err(failed(error)),
        }
        Ok(messages)
    }

    async fn acknowledge(&mut self, tags: &[Tag]) -> Result<()> {
        let mut delete = redis::cmd("XDEL");
        tags.iter().fold(delete.arg(&self.taken), |delete, tag| delete.arg(&tag.0));
        self.unacknowledged = self.unacknowledged.saturating_sub(tags.len() as u64);
        self.ask(delete).await
    }

    async fn publish(&mut self, messages: &[String]) -> Result<()> {
        self.writer.push(messages).await
    }

    async fn waiting(&mut self) -> Result<u64> {
        let listed: u64 = self.ask(redis::cmd("LLEN").arg(&*self.list).clone()).await?;
        let taken: u64 = self.ask(redis::cmd("XLEN").arg(&self.taken).clone()).await?;
        Ok(listed + taken.saturating_sub(self.unacknowledged))
    }
}

/// The key of the stream of taken messages. On a cluster it hashes to the list's slot. Its last part is the number of
/// its format.
fn stream_of(list: &str) -> String {
    let tag = list.split_once('{').and_then(|(_, rest)| rest.split_once('}'));
    match tag {
        Some((tag, _)) if !tag.is_empty() => format!("{list}:thallo-taken.1"),
        _ => format!("{{{list}}}:thallo-taken.1"),
    }
}
