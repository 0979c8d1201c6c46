//! Makes a job of each tick of the schedules that this node runs: those of its configuration whose duties it holds and,
//! while it leads, those that were made at run time.
//!
//! A tick's job is stored first, under an id that the store remembers, and then the schedule moves past that tick. If
//! the node is lost in between, the next one enqueues that job again, and the store drops it as a duplicate.

mod clock;
mod configured;
mod control;
mod pass;
mod presence;
mod stored;
mod ticks;
mod tombstones;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use thallo_core::cluster::{Duty, Member};
use thallo_core::job::ScheduleName;
use thallo_core::shards::Shards;
use thallo_core::store::Notification;
use thallo_core::time::Timestamp;
use tokio::sync::watch;

use self::clock::ClockReading;
pub use self::control::{ScheduleError, Schedules};
use self::pass::{Holding, Progress, SchedulePass};
use self::presence::Presence;
use self::stored::Sweep;
use self::tombstones::Tombstones;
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
    /// The schedules for which a pass has made every job that was due.
    caught_up: Mutex<BTreeSet<ScheduleName>>,
}

impl Scheduler {
    pub fn new(
        shards: Arc<Shards>,
        event_publisher: Arc<EventPublisher>,
        view: watch::Receiver<ClusterView>,
        config: watch::Receiver<Arc<Config>>,
    ) -> Arc<Self> {
        Arc::new(Self { shards, event_publisher, view, config, caught_up: Mutex::default() })
    }

    pub async fn run(self: Arc<Self>) {
        let holding = watch::Sender::new(None);
        tokio::join!(self.follow_lease(&holding), self.make_passes(holding.subscribe()));
    }

    /// Waits until this node has no overdue tick to make a job of.
    pub async fn caught_up(&self) {
        tokio::join!(self.configured_caught_up(), self.stored_caught_up());
    }

    async fn stored_caught_up(&self) {
        let (store, began) = (&self.shards.main, self.shards.main.now());
        loop {
            // After an error the wait goes on. The heartbeat logs an outage of the store.
            if let (Ok(due), Ok(snapshot)) = (store.due_schedules(None).await, store.snapshot().await)
                && (due.schedules.first().is_none_or(|first| first.due > Some(began))
                    || snapshot.leader().is_some_and(|leader| self.is_another(leader, snapshot.now)))
            {
                return;
            }
            tokio::time::sleep(CATCH_UP_POLL_PERIOD).await;
        }
    }

    /// Whether `member` is another node, and is running.
    fn is_another(&self, member: &Member, now: Timestamp) -> bool {
        member.is_present(now) && self.view.borrow().confirmed_lease.as_ref().is_none_or(|own| own.member != member.id)
    }

    async fn configured_caught_up(&self) {
        let pending = || {
            let (config, caught_up) = (self.config.borrow().clone(), self.caught_up.lock());
            Vec::from_iter(
                config.schedules.keys().filter(|name| !caught_up.contains(*name)).cloned().map(Duty::Schedule),
            )
        };
        while !pending().is_empty() {
            // After an error no other node is seen, so the wait goes on. The heartbeat logs an outage of the store.
            let snapshot = self.shards.main.snapshot().await.unwrap_or_default();
            let is_another = |member: &Member| self.is_another(member, snapshot.now);
            let falls_to_another = |duty: &Duty| {
                let leader = snapshot.leader().filter(|leader| leader.status.duties.contains(duty));
                snapshot.holder(duty).or(leader).is_some_and(is_another)
            };
            if pending().iter().all(falls_to_another) {
                return;
            }
            tokio::time::sleep(CATCH_UP_POLL_PERIOD).await;
        }
    }

    /// Tracks the node's presence, and sends it on `holding` while the node leads or holds any schedule.
    async fn follow_lease(&self, holding: &watch::Sender<Option<Holding>>) {
        let (mut view, mut until, mut presence) = (self.view.clone(), Duration::ZERO, None::<Presence>);
        loop {
            let ClusterView { confirmed_lease, duties, leader, controls, .. } = view.borrow_and_update().clone();
            let member = confirmed_lease.as_ref().map(|lease| lease.member.clone());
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
            let schedules = duties.into_iter().filter_map(|duty| match duty {
                Duty::Schedule(name) => Some((name.clone(), controls.paused_schedules.contains(&name))),
                Duty::Partition(_) => None,
            });
            let new = member.zip(presence).map(|(member, presence)| Holding {
                member,
                schedules: schedules.collect(),
                leads: leader.is_some(),
                presence,
            });
            let new = new.filter(|new| new.leads || !new.schedules.is_empty());
            holding.send_if_modified(|old| {
                let is_same = old.as_ref().map(|it| (&it.schedules, it.leads))
                    == new.as_ref().map(|it| (&it.schedules, it.leads));
                *old = new;
                !is_same || was_away
            });
            if view.changed().await.is_err() {
                return;
            }
        }
    }

    async fn make_passes(&self, mut holding: watch::Receiver<Option<Holding>>) {
        let (mut configs, tombstones, mut failure) = (self.config.clone(), Tombstones::default(), None);
        let mut configured_since: BTreeMap<_, _> =
            configs.borrow().schedules.keys().map(|name| (name.clone(), Timestamp::default())).collect();
        // The sweep through the run-time schedules, with the start of the presence that it belongs to.
        let mut sweep = None::<(Timestamp, Sweep)>;
        loop {
            let mut notifications = self.shards.main.notifications();
            let (config, held) = (configs.borrow_and_update().clone(), holding.borrow_and_update().clone());
            configured_since.retain(|name, _| config.schedules.contains_key(name));
            for name in config.schedules.keys() {
                configured_since.entry(name.clone()).or_insert_with(|| self.shards.main.now());
            }
            let (mut sleep, leads) = (MAX_SLEEP, held.as_ref().is_some_and(|held| held.leads));
            sweep.take_if(|(since, _)| !leads || held.as_ref().is_none_or(|held| held.presence.since != *since));
            if let Some(held) = held {
                let pass = SchedulePass {
                    shards: &self.shards,
                    event_publisher: &self.event_publisher,
                    view: &self.view,
                    config: &config,
                    configured_since: &configured_since,
                    held: &held,
                    holding: &holding,
                    tombstones: &tombstones,
                };
                let failed = |error| Progress { next: None, failure: Some(error) };
                let configured = configured::advance(&pass).await.unwrap_or_else(failed);
                if configured.failure.is_none() {
                    self.caught_up.lock().extend(held.schedules.keys().cloned());
                }
                let stored = match leads.then(|| sweep.get_or_insert_with(|| (held.presence.since, Sweep::default()))) {
                    Some((_, sweep)) => sweep.advance(&pass).await.unwrap_or_else(failed),
                    None => Progress::default(),
                };
                // A schedule that has failed is still due, and is tried again only after a pause.
                let delay = |Progress { next, failure }: &Progress| match failure {
                    Some(_) => RETRY_DELAY,
                    None => next.map_or(MAX_SLEEP, |next| (next - self.shards.main.now()).min(MAX_SLEEP)),
                };
                sleep = delay(&configured).min(delay(&stored)) + Duration::from_millis(1);
                let error = configured.failure.or(stored.failure).map(|error| format!("{error:#}"));
                if let Some(error) = error.as_ref().filter(|_| failure != error) {
                    tracing::warn!("a schedule is held up: {error}");
                }
                // In the middle of a sweep, it is not known yet whether the failure is over.
                if error.is_some() || stored.next != Some(Timestamp::default()) {
                    failure = error;
                }
            }
            tokio::select! {
                () = tokio::time::sleep(sleep) => {}
                () = Notification::wait(&mut notifications, Notification::Schedules, sleep), if leads => {}
                Ok(()) = holding.changed() => {}
                Ok(()) = configs.changed() => {}
            }
        }
    }
}
