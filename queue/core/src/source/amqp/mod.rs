//! RabbitMQ. It sends a consumer a window of messages ahead, and takes back what is unacknowledged
//! when the channel closes.

mod channel;
mod connection;
mod frame;
mod window;

use std::time::Duration;

use tokio::time::Instant;

use self::channel::Channel;
use self::connection::Connection;
use self::window::Window;
use super::{Broker, Message, SourceConfig, Tag};
use crate::job::Queue;
use crate::store::MAX_REQUEST_JOBS;
use crate::{Error, Result};

pub(super) struct Amqp {
    channel: Channel,
    exists: bool,
    opened: Instant,
    window: Option<Window>,
    /// The size that the window should have.
    wanted: usize,
}

impl Amqp {
    pub async fn open(config: &SourceConfig, queue: &Queue) -> Result<Self> {
        if queue.len() > usize::from(u8::MAX) {
            return Err(Error::Config("a RabbitMQ queue's name has at most 255 bytes".into()));
        }
        let connection = Connection::open(&config.url, config.tls.as_ref(), &format!("thallo {queue}")).await?;
        let mut channel = Channel::new(connection, queue.clone());
        Ok(Self {
            exists: channel.inspect().await?.is_some(),
            channel,
            opened: Instant::now(),
            window: None,
            wanted: 1,
        })
    }

    /// Declares the queue if it does not exist. Declaring one that exists would fail unless all its arguments were
    /// repeated.
    async fn create(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.exists, true) {
            self.channel.declare().await?;
            tracing::info!(queue = &*self.channel.queue, "declared the RabbitMQ queue");
        }
        Ok(())
    }

    fn take_arrived(&mut self) -> Vec<Message> {
        std::mem::take(&mut self.channel.arrived)
    }
}

#[async_trait::async_trait]
impl Broker for Amqp {
    /// Waits until the queue has no consumer. A lost feeder keeps its messages until the broker has missed its
    /// heartbeats, and later messages must not overtake them. A consumer that stays longer than that belongs to another
    /// program.
    async fn take_over(&mut self) -> Result<bool> {
        self.create().await?;
        if self.channel.inspect().await?.unwrap_or_default().consumers == 0 {
            return Ok(true);
        }
        if self.opened.elapsed() > 4 * self.channel.connection.heartbeat {
            tracing::warn!(queue = &*self.channel.queue, "another program consumes this RabbitMQ queue too");
            return Ok(true);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
        Ok(false)
    }

    async fn receive(&mut self, max_messages: usize, wait: Duration) -> Result<Vec<Message>> {
        let channel = &mut self.channel;
        self.wanted = max_messages.clamp(1, MAX_REQUEST_JOBS);
        channel.catch_up().await?;
        match &mut self.window {
            None => self.window = Some(Window::open(channel, self.wanted).await?),
            // A window that is full of messages which the caller holds would never deliver another, so it is replaced
            // with an empty one.
            Some(window) if window.is_full(channel) && (channel.arrived.is_empty() || !window.is_near(self.wanted)) => {
                window.replace(channel, self.wanted).await?;
            }
            Some(_) => {}
        }
        channel.wait_until(Instant::now() + wait, |channel| !channel.arrived.is_empty()).await?;
        Ok(self.take_arrived())
    }

    /// Shrinks the window to one message, which is the smallest that AMQP allows.
    async fn slow_down(&mut self) -> Result<Vec<Message>> {
        self.wanted = 1;
        self.channel.catch_up().await?;
        if let Some(window) = &mut self.window
            && !self.channel.arrived.is_empty()
            && !window.is_near(self.wanted)
        {
            window.replace(&mut self.channel, self.wanted).await?;
        }
        Ok(self.take_arrived())
    }

    async fn stop(&mut self) -> Result<Vec<Message>> {
        if let Some(window) = self.window.take() {
            window.close(&mut self.channel).await?;
        }
        Ok(self.take_arrived())
    }

    async fn acknowledge(&mut self, tags: &[Tag]) -> Result<()> {
        self.channel.catch_up().await?;
        // A window is best replaced while it is full. Under a backlog, it is sure to be full only just before an
        // acknowledgement.
        if let Some(window) = &mut self.window
            && !window.is_near(self.wanted)
            && window.is_full(&self.channel)
        {
            window.replace(&mut self.channel, self.wanted).await?;
        }
        self.channel.acknowledge(tags).await;
        Ok(())
    }

    async fn publish(&mut self, messages: &[String]) -> Result<()> {
        self.create().await?;
        self.channel.publish(messages).await
    }

    async fn waiting(&mut self) -> Result<u64> {
        self.channel.catch_up().await?;
        let counts = if self.exists { self.channel.inspect().await? } else { None };
        if counts.is_none() && self.window.is_some() {
            return Err(Error::Unavailable("the queue was deleted".into()));
        }
        Ok(u64::from(counts.unwrap_or_default().ready) + self.channel.arrived.len() as u64)
    }

    async fn check(&mut self) -> Result<Vec<String>> {
        if self.exists {
            self.channel.refuse_stream().await?;
        }
        Ok(Vec::new())
    }

    fn is_missing(&self) -> bool {
        !self.exists
    }

    fn timed_out(&self) -> Option<Duration> {
        self.channel.timed_out
    }

    async fn close(&mut self) {
        // A failure is expected after any error, which the caller has reported. At worst the broker delivers
        // acknowledged messages again, as it would after a crash.
        if let Err(error) = self.channel.close().await {
            tracing::debug!(queue = &*self.channel.queue, "the connection to RabbitMQ did not close cleanly: {error}");
        }
    }
}
