//! RabbitMQ. It sends a consumer a window of messages ahead, and takes back what is unacknowledged
//! when the channel closes.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use futures_util::{FutureExt, StreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use lapin::types::ShortString;
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, Consumer, ErrorKind};
use tokio::time::Instant;

use super::{Broker, Message, SourceConfig, Tag};
use crate::job::Queue;
use crate::store::{Error, Result, Tls};

/// In seconds, unless the URL has a `heartbeat`.
const HEARTBEAT: u16 = 5;
const NOT_FOUND: u16 = 404;
const PERSISTENT: u8 = 2;

pub(super) struct Amqp {
    connection: Connection,
    channel: Channel,
    queue: ShortString,
    exists: bool,
    confirms: bool,
    opened: Instant,
    window: Option<Window>,
    last_tag: u64,
    /// By delivery tag, the earliest time at which each can have arrived.
    unacknowledged: BTreeMap<u64, Instant>,
    /// When nothing was last left unread.
    emptied: Instant,
}

/// A consumer. The broker keeps it supplied with up to `size` unacknowledged messages.
struct Window {
    consumer: Consumer,
    size: usize,
    first_tag: u64,
}

impl Amqp {
    pub async fn open(config: &SourceConfig, queue: &Queue) -> Result<Self> {
        let queue = ShortString::try_new(&**queue).map_err(|_| Error::Config("a queue's name is too long".into()))?;
        let mut uri: AMQPUri = config.url.parse().map_err(Error::Config)?;
        uri.query.heartbeat.get_or_insert(HEARTBEAT);
        if uri.vhost.is_empty() {
            uri.vhost.push('/');
        }
        crate::store::choose_cryptography();
        let tls = config.tls.as_ref().map(certificates).transpose()?.unwrap_or_default();
        let properties = ConnectionProperties::default().with_connection_name(format!("thallo {queue}").into());
        let runtime = lapin::runtime::default_runtime().map_err(failed)?;
        let connection = Connection::connect_uri_with_config(uri, properties, tls, runtime).await.map_err(failed)?;
        let (channel, now) = (connection.create_channel().await.map_err(failed)?, Instant::now());
        let mut amqp = Self {
            connection,
            channel,
            queue,
            exists: true,
            confirms: false,
            opened: now,
            window: None,
            last_tag: 0,
            unacknowledged: BTreeMap::new(),
            emptied: now,
        };
        match amqp.inspect().await {
            Err(_) if !amqp.exists => amqp.channel = amqp.connection.create_channel().await.map_err(failed)?,
            other => drop(other?),
        }
        Ok(amqp)
    }

    /// If the queue does not exist, this closes the channel.
    async fn inspect(&mut self) -> Result<lapin::Queue> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let found = self.channel.queue_declare(self.queue.clone(), passive, Default::default()).await;
        self.exists &= found.as_ref().err().and_then(code) != Some(NOT_FOUND);
        found.map_err(failed)
    }

    /// A queue that exists is never declared: that fails unless all its arguments are repeated.
    async fn create(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.exists, true) {
            let durable = QueueDeclareOptions { durable: true, ..Default::default() };
            self.channel.queue_declare(self.queue.clone(), durable, Default::default()).await.map_err(failed)?;
        }
        Ok(())
    }

    async fn consume(&mut self, size: usize) -> Result<Window> {
        self.channel.basic_qos(size.try_into().unwrap_or(u16::MAX), Default::default()).await.map_err(failed)?;
        self.emptied = Instant::now();
        let consumer =
            self.channel.basic_consume(self.queue.clone(), "".into(), Default::default(), Default::default());
        Ok(Window { consumer: consumer.await.map_err(failed)?, size, first_tag: self.last_tag + 1 })
    }

    fn accept(&mut self, delivery: lapin::Result<Delivery>) -> Result<Message> {
        let Delivery { delivery_tag, properties, data, .. } = delivery.map_err(failed)?;
        // One acknowledgement covers all lower tags, so none may pass unseen.
        if delivery_tag != self.last_tag + 1 {
            return Err(Error::Unavailable("a message went to a consumer that was being cancelled".into()));
        }
        self.last_tag = delivery_tag;
        self.unacknowledged.insert(delivery_tag, self.emptied);
        let id = properties.message_id().as_ref().filter(|id| !id.is_empty()).map(ToString::to_string);
        Ok(Message { id, tag: Tag(delivery_tag.to_string()), body: data.into() })
    }

    /// Only then is nothing on its way, which a quorum queue would count as a failed delivery.
    fn is_window_full(&self) -> bool {
        self.window.as_ref().is_some_and(|window| self.unacknowledged.range(window.first_tag..).count() >= window.size)
    }
}

#[async_trait::async_trait]
impl Broker for Amqp {
    /// A lost feeder keeps its messages until the broker has missed its heartbeats, and later ones
    /// must not overtake them. A consumer that outlasts that is some other program's.
    async fn take_over(&mut self) -> Result<bool> {
        self.create().await?;
        if self.inspect().await?.consumer_count() == 0 {
            return Ok(true);
        }
        if self.opened.elapsed() > Duration::from_secs(4 * u64::from(self.connection.configuration().heartbeat())) {
            tracing::warn!(queue = self.queue.as_str(), "RabbitMQ shares this queue's messages with another consumer");
            return Ok(true);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
        Ok(false)
    }

    async fn receive(&mut self, most: usize, wait: Duration) -> Result<Vec<Message>> {
        // Held messages stay with their channel, and a new consumer gets a new window.
        let mut messages = if self.is_window_full() { self.rest().await? } else { Vec::new() };
        let mut window = match self.window.take() {
            Some(window) => window,
            None => self.consume(most).await?,
        };
        let mut next = tokio::time::timeout(wait, window.consumer.next()).await.ok();
        while let Some(delivery) = next {
            let cancelled = || Error::Unavailable("the broker cancelled the consumer; was the queue deleted?".into());
            messages.push(self.accept(delivery.ok_or_else(cancelled)?)?);
            next = window.consumer.next().now_or_never();
        }
        let fits = (most / 2..=most * 2).contains(&window.size);
        (self.window, self.emptied) = (Some(window), Instant::now());
        if !fits && self.is_window_full() {
            messages.extend(self.rest().await?);
        }
        Ok(messages)
    }

    async fn rest(&mut self) -> Result<Vec<Message>> {
        let Some(Window { consumer, .. }) = self.window.take() else { return Ok(Vec::new()) };
        self.channel.basic_cancel(consumer.tag(), Default::default()).await.map_err(failed)?;
        consumer.collect::<Vec<_>>().await.into_iter().map(|delivery| self.accept(delivery)).collect()
    }

    async fn acknowledge(&mut self, tags: &[Tag]) -> Result<()> {
        let mut tags: Vec<u64> = tags.iter().filter_map(|tag| tag.0.parse().ok()).collect();
        tags.sort_unstable();
        let oldest = tags.iter().zip(self.unacknowledged.keys()).take_while(|(tag, held)| tag == held).count();
        let (oldest, others) = tags.split_at(oldest);
        let acks = oldest.last().map(|tag| (tag, true)).into_iter().chain(others.iter().map(|tag| (tag, false)));
        let acks: Vec<_> =
            acks.map(|(tag, multiple)| self.channel.basic_ack(*tag, BasicAckOptions { multiple })).collect();
        try_join_all(acks).await.map_err(failed)?;
        tags.iter().for_each(|tag| _ = self.unacknowledged.remove(tag));
        Ok(())
    }

    async fn publish(&mut self, messages: &[String]) -> Result<()> {
        self.create().await?;
        if !std::mem::replace(&mut self.confirms, true) {
            self.channel.confirm_select(Default::default()).await.map_err(failed)?;
        }
        let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
        let properties = properties.with_content_type("application/json".into());
        let mandatory = BasicPublishOptions { mandatory: true, ..Default::default() };
        let mut confirms = Vec::new();
        for message in messages {
            let (queue, body) = (self.queue.clone(), message.as_bytes());
            let sent = self.channel.basic_publish("".into(), queue, mandatory, body, properties.clone());
            confirms.push(sent.await.map_err(failed)?);
        }
        for confirm in confirms {
            if confirm.await.map_err(failed)? != Confirmation::Ack(None) {
                return Err(Error::Unavailable(format!("queue {} took no message; is it full or gone?", self.queue)));
            }
        }
        Ok(())
    }

    async fn waiting(&mut self) -> Result<u64> {
        Ok(if self.exists { self.inspect().await?.message_count().into() } else { 0 })
    }

    /// Only a consumer is told why a channel was closed, and there may be none. But with the queue
    /// and the connection in place, `consumer_timeout` is the one reason that is left.
    fn timed_out(&self) -> Option<Duration> {
        let closed = self.exists && self.connection.status().connected() && !self.channel.status().connected();
        self.unacknowledged.values().next().filter(|_| closed).map(Instant::elapsed)
    }

    async fn close(&mut self) {
        let _ = self.channel.close(200, "OK".into()).await;
        let _ = self.connection.close(200, "OK".into()).await;
    }
}

fn code(error: &lapin::Error) -> Option<u16> {
    if let ErrorKind::ProtocolError(error) = error.kind() { Some(error.get_id()) } else { None }
}

fn failed(error: lapin::Error) -> Error {
    match code(&error) {
        // No access, a precondition such as a message's size, and no such virtual host.
        Some(403 | 406 | 530) => Error::Refused(error.to_string()),
        _ => Error::Unavailable(error.to_string()),
    }
}

fn certificates(tls: &Tls) -> Result<OwnedTLSConfig> {
    let pem = tls.read()?;
    Ok(OwnedTLSConfig {
        identity: pem.identity.map(|(pem, key)| OwnedIdentity::PKCS8 { pem, key }),
        cert_chain: pem.ca.map(|ca| String::from_utf8_lossy(&ca).into_owned()),
    })
}
