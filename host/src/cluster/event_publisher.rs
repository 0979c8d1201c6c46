//! Publishes this node's events. While nobody listens, an event costs one atomic read.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use thallo_core::cluster::{Event, EventKind};
use thallo_core::job::NodeName;
use thallo_core::store::{MAX_REQUEST_JOBS, Store};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

/// The most events that wait to be published. Any more are dropped, so that jobs never wait for a listener.
const MAX_WAITING: usize = 100_000;

pub struct EventPublisher {
    store: Arc<Store>,
    node: NodeName,
    listening: AtomicBool,
    /// The events that wait to be published, and how many have been dropped.
    waiting: Mutex<(Vec<Event>, usize)>,
    added: Notify,
}

impl EventPublisher {
    pub fn new(store: Arc<Store>, node: NodeName) -> Arc<Self> {
        Arc::new(Self { store, node, listening: false.into(), waiting: Mutex::default(), added: Notify::new() })
    }

    pub fn has_listeners(&self) -> bool {
        self.listening.load(Ordering::Relaxed)
    }

    pub(super) fn set_listening(&self, listening: bool) {
        self.listening.store(listening, Ordering::Relaxed);
    }

    /// Publishes something that this node did. `fill` runs only if somebody listens.
    pub fn publish_with(&self, kind: EventKind, what: &str, fill: impl FnOnce(&mut Event)) {
        if self.has_listeners() {
            let mut event = Event::new(self.store.now(), kind, what);
            fill(&mut event);
            self.add([event]);
        }
    }

    pub fn add(&self, events: impl IntoIterator<Item = Event>) {
        let mut events = events.into_iter().peekable();
        if events.peek().is_none() {
            return;
        }
        let (waiting, dropped) = &mut *self.waiting.lock();
        for mut event in events {
            event.node.get_or_insert_with(|| self.node.clone());
            if waiting.len() < MAX_WAITING { waiting.push(event) } else { *dropped += 1 }
        }
        self.added.notify_one();
    }

    /// Publishes until `stop`, then what is left.
    pub async fn run(&self, stop: CancellationToken) {
        let mut stopped = false;
        while !stopped {
            stopped = stop.run_until_cancelled(self.added.notified()).await.is_none();
            let (events, dropped) = std::mem::take(&mut *self.waiting.lock());
            if dropped > 0 {
                self.publish_with(EventKind::Node, "dropped", |event| event.detail = Some(format!("{dropped} events")));
            }
            for (index, batch) in events.chunks(MAX_REQUEST_JOBS).enumerate() {
                if let Err(error) = self.store.publish(batch).await {
                    // Listeners are told how many they have missed, and the heartbeat logs an outage.
                    tracing::debug!("cannot publish events: {error}");
                    self.waiting.lock().1 += events.len() - index * MAX_REQUEST_JOBS;
                    break;
                }
            }
        }
    }
}
