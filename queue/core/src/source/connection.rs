//! A connection to any source. Each request has a deadline, and each error names the source.

use std::time::Duration;

use super::{Broker, Kind, Leftovers, Message, SourceConfig, Tag};
use crate::job::Queue;
use crate::{Error, Result};

/// How long a request may take, beyond any wait that it asks for.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Source {
    broker: Box<dyn Broker>,
    /// The URL without its password.
    name: String,
}

impl Source {
    /// Connects. It creates nothing and takes nothing.
    pub async fn open(config: &SourceConfig, queue: &Queue) -> Result<Self> {
        let (kind, name) = (config.kind()?, config.to_string());
        Ok(Self { broker: with_timeout(&name, REQUEST_TIMEOUT, connect(kind, config, queue)).await?, name })
    }

    /// Takes one step towards being the queue's only feeder, and puts the messages that earlier feeders left first in
    /// line. Call it until it gives true, before the first [`receive`](Self::receive).
    pub async fn take_over(&mut self) -> Result<bool> {
        with_timeout(&self.name, REQUEST_TIMEOUT, self.broker.take_over()).await
    }

    /// The next messages in order, about `max_messages` of them. It waits for the first for up to `wait`.
    pub async fn receive(&mut self, max_messages: usize, wait: Duration) -> Result<Vec<Message>> {
        with_timeout(&self.name, REQUEST_TIMEOUT + wait, self.broker.receive(max_messages, wait)).await
    }

    /// Has the broker send as little as it can until the next `receive`. Gives the messages that it has already sent,
    /// which would time out if they stayed unacknowledged. Call it at least twice a minute while there is no room.
    pub async fn slow_down(&mut self) -> Result<Vec<Message>> {
        with_timeout(&self.name, REQUEST_TIMEOUT, self.broker.slow_down()).await
    }

    /// Has the broker send nothing more. Gives what it has sent.
    pub async fn stop(&mut self) -> Result<Vec<Message>> {
        with_timeout(&self.name, REQUEST_TIMEOUT, self.broker.stop()).await
    }

    /// Sets the limit on payloads, in bytes. A broker may then leave a message at the source if it is far past that
    /// limit.
    pub fn limit_payloads(&mut self, max_bytes: usize) {
        self.broker.limit_payloads(max_bytes);
    }

    /// Counts the messages that stay at the source, except those of the queues in `fed`.
    pub async fn leftovers(&mut self, fed: &[Queue]) -> Result<Leftovers> {
        with_timeout(&self.name, REQUEST_TIMEOUT, self.broker.leftovers(fed)).await
    }

    /// Fails if the queue cannot be fed from, and gives advice on what should change. It takes nothing.
    pub async fn check(&mut self) -> Result<Vec<String>> {
        with_timeout(&self.name, REQUEST_TIMEOUT, self.broker.check()).await
    }

    /// Removes exactly these messages from the source.
    pub async fn acknowledge(&mut self, tags: &[Tag]) -> Result<()> {
        if tags.is_empty() {
            return Ok(());
        }
        with_timeout(&self.name, REQUEST_TIMEOUT, self.broker.acknowledge(tags)).await
    }

    /// Keeps unacknowledged messages from being delivered again. Call it several times a second. Gives the tags of the
    /// messages that the broker will not let it hold any longer.
    pub async fn extend(&mut self) -> Result<Vec<Tag>> {
        with_timeout(&self.name, REQUEST_TIMEOUT, self.broker.extend()).await
    }

    /// Publishes the messages in order, and returns once the broker has them all. After an error it may have some.
    pub async fn publish(&mut self, messages: &[String]) -> Result<()> {
        with_timeout(&self.name, REQUEST_TIMEOUT, self.broker.publish(messages)).await
    }

    /// How many messages wait to be received.
    pub async fn waiting(&mut self) -> Result<u64> {
        with_timeout(&self.name, REQUEST_TIMEOUT, self.broker.waiting()).await
    }

    /// Whether the queue does not exist, so that [`take_over`](Self::take_over) would make it.
    pub fn is_missing(&self) -> bool {
        self.broker.is_missing()
    }

    /// If the last error came from the broker's acknowledgement timeout, gives how long the message had been held.
    pub fn timed_out(&self) -> Option<Duration> {
        self.broker.timed_out()
    }

    /// Closes the connection. A timeout is ignored, since dropping the connection closes it too.
    pub async fn close(mut self) {
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.broker.close()).await;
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

async fn with_timeout<T>(name: &str, limit: Duration, request: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = || Error::Unavailable(format!("no reply in {}", humantime::format_duration(limit)));
    let named = |why: String| if why.starts_with(name) { why } else { format!("{name}: {why}") };
    tokio::time::timeout(limit, request).await.unwrap_or_else(|_| Err(silent())).map_err(|error| match error {
        Error::Refused(why) | Error::Unreadable(why) => Error::Refused(named(why)),
        Error::Config(why) => Error::Config(named(why)),
        other => Error::Unavailable(named(other.to_string())),
    })
}
