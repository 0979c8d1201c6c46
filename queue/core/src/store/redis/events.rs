//! Notifications, and the log of events.

use std::time::Duration;

use tokio::sync::broadcast;

use super::shard::SHARD_ONLY;
use super::{Redis, scripts};
use crate::Result;
use crate::cluster::Event;
use crate::store::codec::{decode_document, encode_document};
use crate::store::request::{EventCursor, KEPT_EVENT_BATCHES, Notification};
use crate::time::millis;

impl Redis {
    pub fn notifications(&self) -> broadcast::Receiver<Notification> {
        self.subscription.subscribe()
    }

    pub async fn listen(&self, period: Duration) -> Result<EventCursor> {
        self.run(&scripts::LISTEN, SHARD_ONLY, |command| command.arg(millis(period))).await.map(EventCursor)
    }

    pub async fn publish(&self, events: &[Event]) -> Result<()> {
        self.run(&scripts::PUBLISH, SHARD_ONLY, |command| command.arg(encode_document(&events)).arg(KEPT_EVENT_BATCHES))
            .await
    }

    pub async fn events(&self, after: EventCursor) -> Result<Vec<(EventCursor, Vec<Event>)>> {
        let (first, batches): (u64, Vec<Vec<u8>>) =
            self.run(&scripts::EVENTS, SHARD_ONLY, |command| command.arg(after.0)).await?;
        (first..).zip(batches).map(|(number, batch)| Ok((EventCursor(number), decode_document(&batch)?))).collect()
    }
}
