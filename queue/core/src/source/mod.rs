//! Outside queues that feed a partition: their contract, and one file for each broker.
//!
//! A broker keeps each message until it is acknowledged. After any error its connection is of no
//! more use, and the next one gets every unacknowledged message again, ahead of newer ones.

mod config;
mod connection;

#[cfg(feature = "amqp")]
mod amqp;
#[cfg(feature = "disque")]
mod disque;
#[cfg(feature = "list")]
mod list;
#[cfg(feature = "outbox")]
pub mod outbox;
#[cfg(any(feature = "disque", feature = "list"))]
mod resp;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

pub use self::config::{Ack, Dialect, Kind, SourceConfig, Table};
pub use self::connection::Source;
use crate::Result;
use crate::job::Queue;

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// The same at each delivery, if the broker or the producer gave it one.
    pub id: Option<String>,
    pub tag: Tag,
    pub body: Bytes,
}

/// Names a delivery to the connection that made it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tag(String);

/// The messages at a source that a feeder leaves there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Leftovers {
    /// How many messages of the feeder's own queue are too large to read.
    pub oversized: u64,
    /// How many messages each other queue has.
    pub other_queues: BTreeMap<String, u64>,
}

/// One connection to one queue. [`Source`] describes each operation, and gives it a deadline.
#[async_trait::async_trait]
trait Broker: Send {
    async fn receive(&mut self, max_messages: usize, wait: Duration) -> Result<Vec<Message>>;
    async fn acknowledge(&mut self, tags: &[Tag]) -> Result<()>;
    async fn publish(&mut self, messages: &[String]) -> Result<()>;
    async fn waiting(&mut self) -> Result<u64>;

    /// The default suits a broker that delivers an earlier feeder's messages again by itself, and at once.
    async fn take_over(&mut self) -> Result<bool> {
        Ok(true)
    }

    /// Only a broker that sends messages before they are asked for needs this.
    async fn slow_down(&mut self) -> Result<Vec<Message>> {
        Ok(Vec::new())
    }

    /// Only a broker that sends messages before they are asked for needs this.
    async fn stop(&mut self) -> Result<Vec<Message>> {
        Ok(Vec::new())
    }

    /// Only a broker at which a message can stay without holding up others needs this.
    fn limit_payloads(&mut self, _max_bytes: usize) {}

    /// Only a broker that keeps several queues in one place has leftovers.
    async fn leftovers(&mut self, _fed: &[Queue]) -> Result<Leftovers> {
        Ok(Leftovers::default())
    }

    /// The default suits a broker that has no settings to get wrong.
    async fn check(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Only a broker that takes messages back unless it is told that they are still in use needs this.
    async fn extend(&mut self) -> Result<Vec<Tag>> {
        Ok(Vec::new())
    }

    fn is_missing(&self) -> bool {
        false
    }

    /// Only a broker that ends a connection whose messages are not acknowledged in time needs this.
    fn timed_out(&self) -> Option<Duration> {
        None
    }

    /// Only a broker that may lose the last acknowledgements of a dropped connection needs this.
    async fn close(&mut self) {}
}
