//! Signals over pub/sub, and the log of events.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::sync::{Notify, broadcast};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::topology::Finder;
use super::{DEADLINE, Redis, SHARD_ONLY, scripts};
use crate::cluster::Event;
use crate::store::codec::{decode_document, encode_document};
use crate::store::feed::EVENT_BATCHES;
use crate::store::{EventCursor, Feed, Result, Signal};
use crate::time::millis;

/// A connection that is made when somebody first asks for signals.
pub(super) struct Subscription {
    signals: broadcast::Sender<Signal>,
    wanted: Arc<Notify>,
}

impl Subscription {
    pub fn new(finder: Arc<Finder>, channel: String, tasks: &mut JoinSet<()>) -> Self {
        let subscription = Self { signals: broadcast::Sender::new(256), wanted: Arc::default() };
        let (signals, wanted) = (subscription.signals.clone(), subscription.wanted.clone());
        tasks.spawn(async move {
            wanted.notified().await;
            loop {
                relay(&finder, &channel, &signals).await;
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        });
        subscription
    }
}

/// Passes signals on until the connection fails or the shard moves. A failure shows in the requests that fail with it.
async fn relay(finder: &Arc<Finder>, channel: &str, signals: &broadcast::Sender<Signal>) -> Option<()> {
    let subscribe = async {
        let (client, route) = finder.client().await?;
        let mut pubsub = client.get_async_pubsub().await?;
        pubsub.subscribe(channel).await.map(|()| (pubsub.split(), route))
    };
    let ((mut sink, messages), route) = timeout(DEADLINE, subscribe).await.ok()?.ok()?;
    let mut messages = std::pin::pin!(messages.take_until(finder.moved_from(route.as_ref())));
    let _ = signals.send(Signal::Missed);
    loop {
        let Ok(message) = timeout(DEADLINE, messages.next()).await else {
            timeout(DEADLINE, sink.ping::<redis::Value>()).await.ok()?.ok()?;
            continue;
        };
        if let Some(signal) = Signal::parse(&String::from_utf8_lossy(message?.get_payload_bytes())) {
            let _ = signals.send(signal);
        }
    }
}

#[async_trait::async_trait]
impl Feed for Redis {
    fn signals(&self) -> broadcast::Receiver<Signal> {
        let receiver = self.subscription.signals.subscribe();
        self.subscription.wanted.notify_one();
        receiver
    }

    async fn listen(&self, period: Duration) -> Result<EventCursor> {
        self.run(&scripts::LISTEN, SHARD_ONLY, |command| command.arg(millis(period))).await.map(EventCursor)
    }

    async fn publish(&self, events: &[Event]) -> Result<()> {
        self.run(&scripts::PUBLISH, SHARD_ONLY, |command| command.arg(encode_document(&events)).arg(EVENT_BATCHES))
            .await
    }

    async fn events(&self, after: EventCursor) -> Result<Vec<(EventCursor, Vec<Event>)>> {
        let (first, batches): (u64, Vec<Vec<u8>>) =
            self.run(&scripts::EVENTS, SHARD_ONLY, |command| command.arg(after.0)).await?;
        (first..).zip(batches).map(|(number, batch)| Ok((EventCursor(number), decode_document(&batch)?))).collect()
    }
}
