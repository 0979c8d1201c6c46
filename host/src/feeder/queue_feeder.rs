//! Feeds one queue: acquires its source lock, and then runs one session after another until it should stop.

use std::time::Duration;

use thallo_core::Error;
use thallo_core::job::Queue;
use thallo_core::source::{Ack, Source};

use super::context::FeederContext;
use super::session::Session;
use super::source_lock::{Leases, SourceLock};
use crate::clock::uptime;

const MIN_RETRY_DELAY: Duration = Duration::from_millis(100);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);
const MIN_HOLD: Duration = Duration::from_secs(1);

/// How long a feeder leaves a deleted queue undeclared. An owner changes a queue's type or arguments by deleting it and
/// declaring it again, which fails if a feeder has declared it first.
const WAIT_FOR_DECLARATION: Duration = Duration::from_secs(60);

pub(super) struct QueueFeeder<'a> {
    lock: SourceLock<'a>,
    /// The configured `hold`, or less if the broker has taken back a message sooner than that.
    hold: Duration,
}

impl<'a> QueueFeeder<'a> {
    pub fn new(context: &'a FeederContext, queue: Queue) -> Self {
        Self { lock: SourceLock::new(context, queue), hold: context.source.hold() }
    }

    /// Feeds whenever this node can get the lock, until the node stops.
    pub async fn run(mut self) {
        let mut is_failing = false;
        while let Some(leases) = self.lock.wait_until_available().await {
            let acquired = self.lock.try_acquire(&leases.main).await;
            if let Err(error) = &acquired
                && !is_failing
            {
                tracing::warn!(queue = &*self.lock.queue, "cannot become the feeder, and keeps trying: {error}");
            }
            is_failing = acquired.is_err();
            if matches!(acquired, Ok(true)) {
                self.feed(&leases).await;
                self.lock.context.reports.lock().remove(&self.lock.queue);
            } else {
                tokio::time::sleep(MIN_RETRY_DELAY).await;
            }
            // The lock is released after an error too, since the store may have applied the request.
            self.lock.release(&leases.main).await;
        }
    }

    /// Connects, and again after each failure, for as long as this node holds the lock and wants it.
    async fn feed(&mut self, leases: &Leases) {
        let Self { lock, hold } = self;
        let (lock, context) = (&*lock, lock.context);
        tracing::info!(queue = &*lock.queue, source = %context.source, "this node feeds");
        lock.report(|_| context.wiring.changed.notify_one());
        let (mut delay, mut last_connected) = (MIN_RETRY_DELAY, None);
        while lock.is_wanted() && !lock.is_lost(leases) {
            let (mut source, mut has_connected, began) = (None, false, uptime());
            let session = async {
                let source = source.insert(Source::open(&context.source, &lock.queue).await?);
                if source.is_missing() && last_connected.is_some_and(|at| began - at < WAIT_FOR_DECLARATION) {
                    return Err(Error::Unavailable(
                        "the queue is gone; its owner has a minute to declare it again".into(),
                    ));
                }
                has_connected = true;
                Session::new(lock, source, leases.shard.clone(), *hold).run().await
            };
            let ended = tokio::select! {
                ended = session => ended,
                () = lock.wait_for(|| lock.is_lost(leases).then_some(())) => Ok(()),
            };
            last_connected = has_connected.then(uptime).or(last_connected);
            if let Some(source) = source {
                if let Some(held) = source.timed_out() {
                    shorten_hold(hold, held, lock);
                }
                source.close().await;
            }
            let Err(error) = ended else { return };
            if lock.report(|report| report.error.is_some()) {
                // After two failures in a row the source counts as empty, so that `--until-idle` stops waiting for it.
                lock.report(|report| report.dry_at = Some(context.wiring.main.now() - (uptime() - began)));
                delay = (delay * 2).min(MAX_RETRY_DELAY).min(context.poll_period * 10);
            } else {
                delay = MIN_RETRY_DELAY;
            }
            lock.set_error(Some(error.to_string()));
            let should_stop = lock.wait_for(|| (!lock.is_wanted() || lock.is_lost(leases)).then_some(()));
            // This is a sleep that ends early, so the timeout is no error.
            let _ = tokio::time::timeout(delay.mul_f64(0.75 + fastrand::f64() / 4.0), should_stop).await;
        }
    }
}

/// Lowers `hold` after the broker has taken back a message that was unacknowledged for `held`. Otherwise the message
/// of a slow job would time out and be delivered again without end.
fn shorten_hold(hold: &mut Duration, held: Duration, lock: &SourceLock<'_>) {
    let shorter = Duration::from_secs(held.min(*hold).as_secs() / 2).max(MIN_HOLD);
    if shorter < *hold {
        *hold = shorter;
        let shorter = humantime::format_duration(shorter);
        let remedy = match lock.context.source.ack {
            Ack::Finished => format!("`hold` is now {shorter}; set it below `consumer_timeout`"),
            Ack::Stored => format!("none is left waiting for more than {shorter}"),
        };
        tracing::warn!(queue = &*lock.queue, "the broker took back a message that was held too long, so {remedy}");
    }
}
