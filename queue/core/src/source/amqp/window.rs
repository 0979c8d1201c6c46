//! Flow control: the prefetch window, which is how many unacknowledged messages the broker sends.
//!
//! A consumer's window is fixed, so changing its size means replacing the consumer. Cancelling a consumer has side
//! effects in the broker, and each of these rules avoids one of them.
//!
//! - The new consumer starts before the old one ends. An auto-delete queue is deleted with its last
//!   consumer, and an `x-expires` queue some time after.
//! - The old one ends when no message is on its way to it. A quorum queue takes such a message back,
//!   and counts that towards its delivery limit.
//! - On a queue with a single active consumer, the new one has a higher priority than the default.
//!   Otherwise another program's consumer that stands by would be next in line.

use std::time::Duration;

use tokio::time::Instant;

use super::channel::Channel;
use super::frame::QueueCounts;
use crate::{Error, Result};

/// How long a message that the broker is about to send may take to arrive.
const MAX_TRANSIT_TIME: Duration = Duration::from_secs(1);
/// How soon a change of size is tried again, if it could not be told how the queue shares messages among consumers.
const RESIZE_RETRY_DELAY: Duration = Duration::from_millis(250);

pub(super) struct Window {
    consumer: u64,
    size: usize,
    /// The number of the latest consumer that was started.
    last_consumer: u64,
    /// How the queue shares messages among consumers. AMQP has no request for this, so it is learned from how the queue
    /// treats a second consumer.
    sharing: Option<Sharing>,
    next_change: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Sharing {
    AllConsumers,
    SingleActiveConsumer,
}

impl Window {
    pub async fn open(channel: &mut Channel, size: usize) -> Result<Self> {
        let mut window = Self { consumer: 0, size, last_consumer: 0, sharing: None, next_change: Instant::now() };
        window.consumer = window.start_consumer(channel, size).await?;
        Ok(window)
    }

    /// Whether the broker can send nothing more until a message is acknowledged.
    pub fn is_full(&self, channel: &Channel) -> bool {
        channel.holders().filter(|holder| *holder == self.consumer).count() >= self.size
    }

    /// Whether the window is so near to `size` that a change is not worth its requests.
    pub fn is_near(&self, size: usize) -> bool {
        (size / 2..size * 2).contains(&self.size)
    }

    /// Replaces the window with an empty one of `size`. It does nothing if it cannot tell yet how to do that safely.
    pub async fn replace(&mut self, channel: &mut Channel, size: usize) -> Result<()> {
        if Instant::now() < self.next_change {
            return Ok(());
        }
        let before = self.wait_until_quiet(channel).await?;
        if self.sharing.is_none() && before.consumers > 1 && before.ready == 0 {
            self.next_change = Instant::now() + RESIZE_RETRY_DELAY;
            return Ok(());
        }
        let mut successor = self.start_consumer(channel, size).await?;
        if self.sharing.is_none() {
            self.sharing = observe_sharing(channel, before, successor).await?;
            if self.sharing == Some(Sharing::SingleActiveConsumer) {
                channel.cancel(successor).await?;
                successor = self.start_consumer(channel, size).await?;
            }
        }
        channel.cancel(self.consumer).await?;
        (self.consumer, self.size) = (successor, size);
        Ok(())
    }

    pub async fn close(self, channel: &mut Channel) -> Result<()> {
        self.wait_until_quiet(channel).await?;
        channel.cancel(self.consumer).await
    }

    /// Waits until no message is on its way: the window is full, or the queue has none to send.
    async fn wait_until_quiet(&self, channel: &mut Channel) -> Result<QueueCounts> {
        let (deadline, mut counts) = (Instant::now() + MAX_TRANSIT_TIME, count(channel).await?);
        while counts.ready > 0 && !self.is_full(channel) && Instant::now() < deadline {
            channel.wait_until(Instant::now() + MAX_TRANSIT_TIME / 50, |channel| self.is_full(channel)).await?;
            counts = count(channel).await?;
        }
        Ok(counts)
    }

    async fn start_consumer(&mut self, channel: &mut Channel, size: usize) -> Result<u64> {
        let priority = (self.sharing == Some(Sharing::SingleActiveConsumer)).into();
        self.last_consumer += 1;
        channel.consume(self.last_consumer, size.try_into().unwrap_or(u16::MAX), priority).await?;
        Ok(self.last_consumer)
    }
}

/// Infers the queue's sharing from how it treats the consumer `second`. Gives None if that does not matter yet, since
/// no other program consumes.
async fn observe_sharing(channel: &mut Channel, before: QueueCounts, second: u64) -> Result<Option<Sharing>> {
    let is_supplied = |channel: &Channel| channel.holders().any(|holder| holder == second);
    let after = count(channel).await?;
    Ok(if is_supplied(channel) {
        Some(Sharing::AllConsumers)
    } else if before.consumers == 1 {
        // A quorum queue does not count consumers that stand by, ours or others'. A classic queue counts them all.
        (after.consumers == 1).then_some(Sharing::SingleActiveConsumer)
    } else if channel.wait_until(Instant::now() + MAX_TRANSIT_TIME, is_supplied).await? {
        Some(Sharing::AllConsumers)
    } else {
        Some(Sharing::SingleActiveConsumer)
    })
}

async fn count(channel: &mut Channel) -> Result<QueueCounts> {
    channel.inspect().await?.ok_or_else(|| Error::Unavailable("the queue was deleted".into()))
}
