//! Makes a job of each tick of the leader's schedules.
//!
//! A tick's job is stored first, under an id that the store remembers, and then the schedule moves past that tick in
//! the cluster's state. If the leader is lost in between, the next leader enqueues that job again, and the store drops
//! it as a duplicate.

mod clock;
mod pass;
mod presence;
mod ticks;

use std::sync::Arc;
use std::time::Duration;

use thallo_core::shards::Shards;
use tokio::sync::watch;

use self::clock::ClockReading;
use self::pass::{SchedulePass, Tombstones};
use self::presence::Presence;
use crate::clock::uptime;
use crate::cluster::{ClusterView, EventPublisher};
use crate::config::Config;

/// The longest sleep, which bounds the harm of a clock that jumps.
const MAX_SLEEP: Duration = Duration::from_secs(30);
const RETRY_DELAY: Duration = Duration::from_millis(250);
const CATCH_UP_POLL_PERIOD: Duration = Duration::from_millis(25);

pub struct Scheduler {
    shards: Arc<Shards>,
    event_publisher: Arc<EventPublisher>,
    view: watch::Receiver<ClusterView>,
    config: watch::Receiver<Arc<Config>>,
    /// Set once a pass has made every job that was due.
    caught_up: watch::Sender<bool>,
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
        let me = || self.view.borrow().confirmed_lease.as_ref().map(|lease| lease.member.clone());
        while !*self.caught_up.borrow() && !self.config.borrow().schedules.is_empty() {
            // After an error no leader is seen, so the wait goes on. The heartbeat logs an outage of the store.
            let snapshot = self.shards.main.snapshot().await.unwrap_or_default();
            if snapshot
                .leader()
                .is_some_and(|leader| leader.is_present(snapshot.now) && Some(&leader.id) != me().as_ref())
            {
                return;
            }
            tokio::time::sleep(CATCH_UP_POLL_PERIOD).await;
        }
    }

    /// Tracks the node's presence, and sends it on `leading` while the node leads.
    async fn follow_lease(&self, leading: &watch::Sender<Option<Presence>>) {
        let (mut view, mut until, mut presence) = (self.view.clone(), Duration::ZERO, None::<Presence>);
        loop {
            let ClusterView { confirmed_lease, leader, .. } = view.borrow_and_update().clone();
            let mut was_away = false;
            if let Some(confirmed_lease) = confirmed_lease.filter(|lease| uptime() < lease.until) {
                let clock = ClockReading { time: self.shards.main.now(), uptime: uptime() };
                // A slow reply makes the store's clock seem to step too, but by less than a lease.
                let lease = self.config.borrow().node.lease.0;
                let has_stepped =
                    presence.is_some_and(|it| clock.ahead_of(it.clock).max(clock.behind(it.clock)) > lease);
                was_away = std::mem::replace(&mut until, confirmed_lease.until) <= clock.uptime || has_stepped;
                presence = Some(match presence {
                    Some(presence) if !was_away => Presence { clock, ..presence },
                    _ => Presence { since: clock.time, is_since_start: presence.is_none(), clock },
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
        let (mut configs, tombstones, mut failure) = (self.config.clone(), Tombstones::default(), None);
        loop {
            let (config, presence) = (configs.borrow_and_update().clone(), *leading.borrow_and_update());
            let leader = self.view.borrow().leader.clone();
            let mut sleep = MAX_SLEEP;
            if let Some((leader, presence)) = leader.zip(presence) {
                let pass = SchedulePass {
                    shards: &self.shards,
                    event_publisher: &self.event_publisher,
                    view: &self.view,
                    config: &config,
                    leader,
                    presence,
                    leading: &leading,
                    tombstones: &tombstones,
                };
                let (next, error) = pass.run().await;
                if let Some(error) = error.as_ref().filter(|_| failure != error) {
                    tracing::warn!("a schedule is held up: {error}");
                }
                self.caught_up.send_modify(|caught_up| *caught_up |= error.is_none());
                let until_next = next.map_or(MAX_SLEEP, |next| next - self.shards.main.now());
                sleep =
                    if error.is_some() { RETRY_DELAY } else { until_next.min(MAX_SLEEP) + Duration::from_millis(1) };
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
