//! Receives notifications over pub/sub.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::sync::{Notify, broadcast};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::link::DEADLINE;
use super::topology::Finder;
use crate::store::request::Notification;

/// A connection that is made when somebody first asks for notifications.
pub(super) struct Subscription {
    notifications: broadcast::Sender<Notification>,
    wanted: Arc<Notify>,
}

impl Subscription {
    pub fn new(finder: Arc<Finder>, channel: String, tasks: &mut JoinSet<()>) -> Self {
        let subscription = Self { notifications: broadcast::Sender::new(256), wanted: Arc::default() };
        let (notifications, wanted) = (subscription.notifications.clone(), subscription.wanted.clone());
        tasks.spawn(async move {
            wanted.notified().await;
            loop {
                relay(&finder, &channel, &notifications).await;
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        });
        subscription
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Notification> {
        let receiver = self.notifications.subscribe();
        self.wanted.notify_one();
        receiver
    }
}

/// Passes notifications on until the connection fails or the shard moves.
///
/// It logs no failure, since the store's requests fail for the same cause, and those are logged. Sending to
/// `notifications` fails only if nobody is listening.
async fn relay(finder: &Arc<Finder>, channel: &str, notifications: &broadcast::Sender<Notification>) -> Option<()> {
    let subscribe = async {
        let (client, route) = finder.client().await?;
        let mut pubsub = client.get_async_pubsub().await?;
        pubsub.subscribe(channel).await.map(|()| (pubsub.split(), route))
    };
    let ((mut sink, messages), route) = timeout(DEADLINE, subscribe).await.ok()?.ok()?;
    let mut messages = std::pin::pin!(messages.take_until(finder.moved_from(route.as_ref())));
    let _ = notifications.send(Notification::Missed);
    loop {
        let Ok(message) = timeout(DEADLINE, messages.next()).await else {
            timeout(DEADLINE, sink.ping::<redis::Value>()).await.ok()?.ok()?;
            continue;
        };
        if let Some(notification) = Notification::decode(&String::from_utf8_lossy(message?.get_payload_bytes())) {
            let _ = notifications.send(notification);
        }
    }
}
