//! A channel on one queue: its requests, and the deliveries that arrive between their replies.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::connection::{Connection, Content, Event, closed, connection_error, protocol_error};
use super::frame::{self, Method, QueueCounts, Request};
use crate::job::Queue;
use crate::source::{Message, Tag};
use crate::{Error, Result};

const NOT_FOUND: u16 = 404;
const PRECONDITION_FAILED: u16 = 406;
/// From this version on, RabbitMQ cancels a consumer that times out. Earlier ones close its channel.
const CANCELS_ON_TIMEOUT: (u32, u32) = (4, 3);

pub(super) struct Channel {
    pub connection: Connection,
    pub queue: Queue,
    /// Deliveries that the caller has yet to take, oldest first.
    pub arrived: Vec<Message>,
    /// How long the oldest delivery had waited, if the broker found that too long.
    pub timed_out: Option<Duration>,
    /// The unacknowledged deliveries by tag, each with the consumer that got it and the time of its arrival.
    unacknowledged: BTreeMap<u64, (u64, Instant)>,
    /// The code with which the broker closed the channel.
    closed_with: Option<u16>,
    /// When the broker cancelled a consumer.
    cancelled_at: Option<Instant>,
    /// How many messages have been published. None until confirmations are turned on.
    published: Option<u64>,
}

impl Channel {
    pub fn new(connection: Connection, queue: Queue) -> Self {
        Self {
            connection,
            queue,
            arrived: Vec::new(),
            timed_out: None,
            unacknowledged: BTreeMap::new(),
            closed_with: None,
            cancelled_at: None,
            published: None,
        }
    }

    /// Asks for the queue's counts. Gives None if the queue does not exist.
    pub async fn inspect(&mut self) -> Result<Option<QueueCounts>> {
        let queue = self.queue.clone();
        match self.call(Request::Declare { queue: &queue, passive: true }).await {
            Ok(Method::Declared(counts)) => Ok(Some(counts)),
            Ok(_) => Err(connection_error(protocol_error())),
            // Tags start again on a new channel, so one that has deliveries cannot be replaced.
            Err(_) if self.closed_with == Some(NOT_FOUND) && self.unacknowledged.is_empty() => {
                self.reopen().await.map(|()| None)
            }
            Err(error) => Err(error),
        }
    }

    /// Declares the queue as a durable one.
    pub async fn declare(&mut self) -> Result<()> {
        let queue = self.queue.clone();
        self.call(Request::Declare { queue: &queue, passive: false }).await.map(drop)
    }

    /// Starts a consumer, which the broker keeps supplied with up to `prefetch` unacknowledged messages.
    pub async fn consume(&mut self, consumer: u64, prefetch: u16, priority: u8) -> Result<()> {
        let queue = self.queue.clone();
        self.call(Request::Qos { prefetch }).await?;
        let started = self.call(Request::Consume { queue: &queue, consumer, priority }).await;
        started.map(drop).map_err(|error| self.stream_refusal(&error).unwrap_or(error))
    }

    /// Fails if the queue is a stream. It starts no consumer, whose end would delete an auto-delete queue.
    pub async fn refuse_stream(&mut self) -> Result<()> {
        let queue = self.queue.clone();
        if self.connection.rabbitmq.is_some()
            && let Err(error) = self.call(Request::InvalidConsume { queue: &queue }).await
        {
            if let Some(refusal) = self.stream_refusal(&error) {
                return Err(refusal);
            }
            return if self.closed_with == Some(PRECONDITION_FAILED) { self.reopen().await } else { Err(error) };
        }
        Ok(())
    }

    /// Cancels a consumer. Its unacknowledged messages stay with the channel.
    pub async fn cancel(&mut self, consumer: u64) -> Result<()> {
        self.call(Request::Cancel { consumer }).await.map(drop)
    }

    /// The consumer of each unacknowledged message.
    pub fn holders(&self) -> impl Iterator<Item = u64> {
        self.unacknowledged.values().map(|(consumer, _)| *consumer)
    }

    /// Takes in all that the broker has sent so far.
    pub async fn catch_up(&mut self) -> Result<()> {
        while let Some(event) = self.connection.try_next()? {
            self.handle(event)?;
        }
        let Some(at) = self.cancelled_at else { return Ok(()) };
        // The broker gives no reason. Unless the queue is gone, it is a timeout.
        if self.connection.rabbitmq >= Some(CANCELS_ON_TIMEOUT) && matches!(self.inspect().await, Ok(Some(_))) {
            self.timed_out = self.oldest_age(at);
        }
        Err(Error::Unavailable(match self.timed_out {
            Some(_) => "the broker cancelled the consumer, because a message was not acknowledged in time".into(),
            None => "the broker cancelled the consumer; was the queue deleted?".into(),
        }))
    }

    /// Takes in what the broker sends until `is_done` holds, or else until `deadline`. Says whether it holds.
    pub async fn wait_until(&mut self, deadline: Instant, is_done: impl Fn(&Self) -> bool) -> Result<bool> {
        loop {
            self.catch_up().await?;
            if is_done(self) {
                return Ok(true);
            }
            let Ok(event) = tokio::time::timeout_at(deadline, self.connection.next()).await else { return Ok(false) };
            self.handle(event?)?;
        }
    }

    pub async fn acknowledge(&mut self, tags: &[Tag]) {
        let mut tags: Vec<u64> = tags.iter().filter_map(|tag| tag.0.parse().ok()).collect();
        tags.sort_unstable();
        // One acknowledgement covers all of the oldest messages.
        let oldest = tags.iter().zip(self.unacknowledged.keys()).take_while(|(tag, held)| tag == held).count();
        let (oldest, others) = tags.split_at(oldest);
        let acks = oldest.last().map(|tag| (*tag, true)).into_iter().chain(others.iter().map(|tag| (*tag, false)));
        self.connection.send(acks.flat_map(|(tag, multiple)| Request::Ack { tag, multiple }.encode()).collect()).await;
        tags.iter().for_each(|tag| _ = self.unacknowledged.remove(tag));
    }

    /// Returns once the broker has confirmed every message.
    pub async fn publish(&mut self, messages: &[String]) -> Result<()> {
        if self.published.is_none() {
            self.call(Request::SelectConfirms).await?;
        }
        let (before, mut frames) = (self.published.unwrap_or_default(), Vec::new());
        let last = *self.published.insert(before + messages.len() as u64);
        for message in messages {
            frame::put_publish(&mut frames, &self.queue, message.as_bytes(), self.connection.frame_max);
        }
        self.connection.send(frames).await;
        let mut unconfirmed: BTreeSet<u64> = (before + 1..=last).collect();
        while !unconfirmed.is_empty() {
            match self.reply().await? {
                Method::Ack { tag, multiple: true } => unconfirmed = unconfirmed.split_off(&tag.saturating_add(1)),
                Method::Ack { tag, multiple: false } => _ = unconfirmed.remove(&tag),
                _ => {
                    return Err(Error::Unavailable(format!(
                        "queue {} took no message; is it full or gone?",
                        self.queue
                    )));
                }
            }
        }
        Ok(())
    }

    /// Closes the channel and the connection. The broker's reply shows that it has read every acknowledgement.
    pub async fn close(&mut self) -> Result<()> {
        if self.closed_with.is_none() {
            self.call(Request::CloseChannel).await?;
        }
        self.call(Request::Close).await.map(drop)
    }

    async fn reopen(&mut self) -> Result<()> {
        self.connection.send(Request::CloseChannelOk.encode()).await;
        (self.closed_with, self.published) = (None, None);
        self.call(Request::OpenChannel).await.map(drop)
    }

    async fn call(&mut self, request: Request<'_>) -> Result<Method> {
        self.connection.send(request.encode()).await;
        self.reply().await
    }

    async fn reply(&mut self) -> Result<Method> {
        loop {
            let event = self.connection.next().await?;
            if let Some(reply) = self.handle(event)? {
                return Ok(reply);
            }
        }
    }

    /// Handles what the broker sends unasked. If the event is the reply to a request, gives that.
    fn handle(&mut self, Event { method, content, at }: Event) -> Result<Option<Method>> {
        match method {
            Method::Deliver { consumer, tag } => {
                self.unacknowledged.insert(tag, (consumer, at));
                self.arrived.push(message(tag, content));
            }
            Method::Cancel => self.cancelled_at = Some(at),
            Method::CloseChannel { code, text } => {
                self.closed_with = Some(code);
                if code == PRECONDITION_FAILED && text.contains("timed out") {
                    self.timed_out = self.oldest_age(at);
                }
                return Err(closed(code, text));
            }
            Method::Close { code, text } => return Err(closed(code, text)),
            Method::Blocked { reason } => {
                return Err(Error::Unavailable(format!("the broker takes no messages for now: {reason}")));
            }
            Method::Unblocked => {}
            reply => return Ok(Some(reply)),
        }
        Ok(None)
    }

    fn oldest_age(&self, at: Instant) -> Option<Duration> {
        self.unacknowledged.values().next().map(|(_, arrived)| at.saturating_duration_since(*arrived))
    }

    /// Gives a clearer error if `error` shows that the queue is a stream. Only a stream refuses `x-priority` because of
    /// its queue type.
    fn stream_refusal(&self, error: &Error) -> Option<Error> {
        let text = error.to_string();
        (text.contains("'x-priority'") && text.contains("of queue type")).then(|| {
            Error::Refused(format!(
                "{} is a stream, which does not remember what has been acknowledged, so it cannot be a source; \
                 bind a quorum or classic queue to the same exchange",
                self.queue
            ))
        })
    }
}

/// Makes a message of a delivery. An id that is not UTF-8 is written in hexadecimal, so that different ids stay
/// different.
fn message(tag: u64, Content { message_id, body }: Content) -> Message {
    let id = message_id.filter(|id| !id.is_empty()).map(|id| match str::from_utf8(&id) {
        Ok(text) => text.to_owned(),
        Err(_) => format!("0x{id:x}"),
    });
    Message { id, tag: Tag(tag.to_string()), body }
}
