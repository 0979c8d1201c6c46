//! Makes a job of each tick of the leader's schedules.
//!
//! A tick's job is stored first, under an id that the store remembers, and then the board moves past
//! that tick. So a leader that is lost in between leaves a tick that its heir makes again, to no effect.

mod clock;
mod round;
mod ticks;

use std::sync::Arc;
use std::time::Duration;

use thallo_core::shards::Shards;
use thallo_core::time::Timestamp;
use tokio::sync::watch;

use self::clock::Reading;
use self::round::{Marked, Round};
use crate::clock::uptime;
use crate::cluster::{ClusterView, EventPublisher};
use crate::config::Config;

/// The longest sleep, which bounds the harm of a clock that jumps.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(250);

pub struct Scheduler {
    shards: Arc<Shards>,
    event_publisher: Arc<EventPublisher>,
    view: watch::Receiver<ClusterView>,
    config: watch::Receiver<Arc<Config>>,
    /// Set once a round has made every job that was due.
    caught_up: watch::Sender<bool>,
}

/// Since when this node has held a lease with no gap, and the store's clock has made no step.
#[derive(Clone, Copy)]
struct Presence {
    since: Timestamp,
    /// It has had no gap since it started.
    unbroken: bool,
    /// The clock at the latest heartbeat.
    clock: Reading,
}

impl Scheduler {
    pub fn new(
        shards: Arc<Shards>,
        event_publisher: Arc<EventPublisher>,
        view: watch::Receiver<ClusterView>,
        config: watch::Receiver<Arc<Config>>,
    ) -> Arc<Self> {
        Arc::new(Self { shards, event_publisher, view, config, caught_up: watch::Sender::new(false) })
    }

    pub async fn run(self: Arc<Self>) {
        let presence = watch::Sender::new(None);
        tokio::join!(self.follow_lease(&presence), self.lead(presence.subscribe()));
    }

    /// Waits until this node has no overdue tick to make a job of.
    pub async fn caught_up(&self) {
        let me = || self.view.borrow().confirmed_lease.as_ref().map(|confirmed_lease| confirmed_lease.member.clone());
        while !*self.caught_up.borrow() && !self.config.borrow().schedules.is_empty() {
            let snapshot = self.shards.main.snapshot().await.unwrap_or_default();
            if snapshot
                .leader()
                .is_some_and(|leader| leader.is_present(snapshot.now) && Some(&leader.id) != me().as_ref())
            {
                return;
            }
            tokio::time::sleep(PAUSE / 10).await;
        }
    }

    /// Publishes the node's presence while it leads.
    async fn follow_lease(&self, leading: &watch::Sender<Option<Presence>>) {
        let (mut view, mut until, mut presence) = (self.view.clone(), Duration::ZERO, None::<Presence>);
        loop {
            let ClusterView { confirmed_lease, leader, .. } = view.borrow_and_update().clone();
            let mut was_away = false;
            if let Some(confirmed_lease) = confirmed_lease.filter(|confirmed_lease| uptime() < confirmed_lease.until) {
                let clock = Reading { time: self.shards.main.now(), uptime: uptime() };
                // A slow reply makes the store's clock seem to step too, but by less than a lease.
                let lease = self.config.borrow().node.lease.0;
                let has_stepped =
                    presence.is_some_and(|it| clock.ahead_of(it.clock).max(clock.behind(it.clock)) > lease);
                was_away = std::mem::replace(&mut until, confirmed_lease.until) <= clock.uptime || has_stepped;
                presence = Some(match presence {
                    Some(presence) if !was_away => Presence { clock, ..presence },
                    _ => Presence { since: clock.time, unbroken: presence.is_none(), clock },
                });
            }
            let new = leader.and(presence);
            leading.send_if_modified(|old| std::mem::replace(old, new).is_some() != new.is_some() || was_away);
            if view.changed().await.is_err() {
                return;
            }
        }
    }

    async fn lead(&self, mut leading: watch::Receiver<Option<Presence>>) {
        let (mut configs, marked, mut failure) = (self.config.clone(), Marked::default(), None);
        loop {
            let (config, presence) = (configs.borrow_and_update().clone(), *leading.borrow_and_update());
            let leader = self.view.borrow().leader.clone();
            let mut sleep = LONGEST_SLEEP;
            if let Some((leader, presence)) = leader.zip(presence) {
                let round =
                    Round { scheduler: self, config: &config, leader, presence, leading: &leading, marked: &marked };
                let (next, error) = round.run().await;
                if let Some(error) = error.as_ref().filter(|_| failure != error) {
                    tracing::warn!("a schedule is held up: {error}");
                }
                self.caught_up.send_modify(|caught_up| *caught_up |= error.is_none());
                let until_next = next.map_or(LONGEST_SLEEP, |next| next - self.shards.main.now());
                sleep = if error.is_some() { PAUSE } else { until_next.min(LONGEST_SLEEP) + Duration::from_millis(1) };
                failure = error;
            }
            tokio::select! {
                () = tokio::time::sleep(sleep) => {}
                Ok(()) = leading.changed() => {}
                Ok(()) = configs.changed() => {}
            }
        }
    }
}
