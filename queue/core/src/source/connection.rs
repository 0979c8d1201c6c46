//! A connection to any source. Each request has a deadline, and each error names the source.

use std::time::Duration;

use super::{Broker, Kind, Leftovers, Message, SourceConfig, Tag};
use crate::job::Queue;
use crate::{Error, Result};

/// How long a request may take, beyond any wait that it asks for.
const DEADLINE: Duration = Duration::from_secs(10);
const FAREWELL: Duration = Duration::from_secs(1);

pub struct Source {
    broker: Box<dyn Broker>,
    /// The URL without its password.
    name: String,
}

impl Source {
    /// Connects. It creates nothing and takes nothing.
    pub async fn open(config: &SourceConfig, queue: &Queue) -> Result<Self> {
        let (kind, name) = (config.kind()?, config.to_string());
        Ok(Self { broker: within(&name, DEADLINE, connect(kind, config, queue)).await?, name })
    }

    /// One step towards being the queue's only feeder, with what earlier ones left first in line.
    /// Call it until it gives true, before the first [`receive`](Self::receive).
    pub async fn take_over(&mut self) -> Result<bool> {
        within(&self.name, DEADLINE, self.broker.take_over()).await
    }

    /// The next messages in order, about `most` of them. It waits for the first for up to `wait`.
    pub async fn receive(&mut self, most: usize, wait: Duration) -> Result<Vec<Message>> {
        within(&self.name, DEADLINE + wait, self.broker.receive(most, wait)).await
    }

    /// Has the broker send as little as it can until the next `receive`. Gives what it has sent,
    /// which would time out if it waited there. Call it at least twice a minute while there is no room.
    pub async fn slow_down(&mut self) -> Result<Vec<Message>> {
        within(&self.name, DEADLINE, self.broker.slow_down()).await
    }

    /// Has the broker send nothing more. Gives what it has sent.
    pub async fn stop(&mut self) -> Result<Vec<Message>> {
        within(&self.name, DEADLINE, self.broker.stop()).await
    }

    /// Lets the broker keep a message that is far too large for a payload of `most` bytes.
    pub fn limit_payloads(&mut self, most: usize) {
        self.broker.limit_payloads(most);
    }

    /// What stays at the source, but for the messages of the queues `fed`.
    pub async fn leftovers(&mut self, fed: &[Queue]) -> Result<Leftovers> {
        within(&self.name, DEADLINE, self.broker.leftovers(fed)).await
    }

    /// Fails if the queue cannot be fed from, and gives advice on what should change. It takes nothing.
    pub async fn check(&mut self) -> Result<Vec<String>> {
        within(&self.name, DEADLINE, self.broker.check()).await
    }

    /// Removes exactly these messages from the source.
    pub async fn acknowledge(&mut self, tags: &[Tag]) -> Result<()> {
        if tags.is_empty() {
            return Ok(());
        }
        within(&self.name, DEADLINE, self.broker.acknowledge(tags)).await
    }

    /// Keeps unacknowledged messages from being delivered again. Call it several times a second.
    /// Gives those that the broker lets nobody hold any longer.
    pub async fn extend(&mut self) -> Result<Vec<Tag>> {
        within(&self.name, DEADLINE, self.broker.extend()).await
    }

    /// Returns once the broker has them all, in order. After an error it may have some.
    pub async fn publish(&mut self, messages: &[String]) -> Result<()> {
        within(&self.name, DEADLINE, self.broker.publish(messages)).await
    }

    /// How many messages this connection has yet to give.
    pub async fn waiting(&mut self) -> Result<u64> {
        within(&self.name, DEADLINE, self.broker.waiting()).await
    }

    /// Whether the queue does not exist, so that [`take_over`](Self::take_over) would make it.
    pub fn is_missing(&self) -> bool {
        self.broker.is_missing()
    }

    /// After an error: how long a message had been held, if the broker found that too long.
    pub fn timed_out(&self) -> Option<Duration> {
        self.broker.timed_out()
    }

    pub async fn close(mut self) {
        let _ = tokio::time::timeout(FAREWELL, self.broker.close()).await;
    }
}

#[allow(unused_variables, reason = "each source is a feature")]
async fn connect(kind: Kind, config: &SourceConfig, queue: &Queue) -> Result<Box<dyn Broker>> {
    match kind {
        #[cfg(feature = "amqp")]
        Kind::Amqp => Ok(Box::new(super::amqp::Amqp::open(config, queue).await?)),
        #[cfg(feature = "disque")]
        Kind::Disque => Ok(Box::new(super::disque::Disque::open(config, queue).await?)),
        #[cfg(feature = "list")]
        Kind::List => Ok(Box::new(super::list::List::open(config, queue).await?)),
        #[cfg(feature = "outbox")]
        Kind::Outbox(dialect) => Ok(Box::new(super::outbox::Outbox::open(dialect, config, queue).await?)),
        #[allow(unreachable_patterns, reason = "each source is a feature")]
        _ => Err(Error::Config("thallo-queue was built without the feature for this source".into())),
    }
}

async fn within<T>(name: &str, limit: Duration, request: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = || Error::Unavailable(format!("no reply in {}", humantime::format_duration(limit)));
    let named = |why: String| if why.starts_with(name) { why } else { format!("{name}: {why}") };
    tokio::time::timeout(limit, request).await.unwrap_or_else(|_| Err(silent())).map_err(|error| match error {
        Error::Refused(why) | Error::Unreadable(why) => Error::Refused(named(why)),
        Error::Config(why) => Error::Config(named(why)),
        other => Error::Unavailable(named(other.to_string())),
    })
}
