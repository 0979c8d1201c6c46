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
    /// How many of its own are too large to read.
    pub oversized: u64,
    /// How many each other queue has.
    pub other_queues: BTreeMap<String, u64>,
}

/// One connection to one queue. [`Source`] describes each operation, and gives it a deadline.
#[async_trait::async_trait]
trait Broker: Send {
    async fn receive(&mut self, most: usize, wait: Duration) -> Result<Vec<Message>>;
    async fn acknowledge(&mut self, tags: &[Tag]) -> Result<()>;
    async fn publish(&mut self, messages: &[String]) -> Result<()>;
    async fn waiting(&mut self) -> Result<u64>;

    /// For a broker that does not return an earlier feeder's messages by itself, or not at once.
    async fn take_over(&mut self) -> Result<bool> {
        Ok(true)
    }

    /// For a broker that sends ahead.
    async fn slow_down(&mut self) -> Result<Vec<Message>> {
        Ok(Vec::new())
    }

    /// For a broker that sends ahead.
    async fn stop(&mut self) -> Result<Vec<Message>> {
        Ok(Vec::new())
    }

    /// For a broker at which a message can stay without holding up others.
    fn limit_payloads(&mut self, _most: usize) {}

    /// For a broker that keeps several queues in one place.
    async fn leftovers(&mut self, _fed: &[Queue]) -> Result<Leftovers> {
        Ok(Leftovers::default())
    }

    /// For a broker that can be set up wrongly.
    async fn check(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// For a broker that takes messages back unless it hears of them.
    async fn extend(&mut self) -> Result<Vec<Tag>> {
        Ok(Vec::new())
    }

    fn is_missing(&self) -> bool {
        false
    }

    /// For a broker that ends a connection whose messages are not acknowledged in time.
    fn timed_out(&self) -> Option<Duration> {
        None
    }

    /// For a broker that may drop the last acknowledgements of a connection that just goes away.
    async fn close(&mut self) {}
}
