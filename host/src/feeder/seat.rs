//! Who feeds a queue. The seat is on the board, and counts only while its holder's lease stands.

use std::time::Duration;

use thallo_core::cluster::{MemberId, SourceReport};
use thallo_core::job::Queue;
use thallo_core::source::{Ack, Source};
use thallo_core::{Error, Result};

use super::Feeders;
use super::session::Session;
use crate::clock::uptime;
use crate::config::RunOn;
use crate::partition::Phase;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(5);
const SHORTEST_HOLD: Duration = Duration::from_secs(1);

/// Owners change a queue's type or arguments by deleting and declaring it, which fails if a feeder declares it first.
const WAIT_FOR_DECLARATION: Duration = Duration::from_secs(60);

/// This node's leases on the main shard and on the partition's.
#[derive(Clone, PartialEq)]
struct Leases {
    main: MemberId,
    shard: MemberId,
}

pub(super) struct Seat<'a> {
    pub feeders: &'a Feeders,
    pub queue: Queue,
    /// The configured `hold`, unless the broker has turned out to be less patient.
    pub hold: Duration,
}

impl<'a> Seat<'a> {
    pub fn new(feeders: &'a Feeders, queue: Queue) -> Self {
        Self { feeders, queue, hold: feeders.source.hold() }
    }

    pub async fn run(mut self) {
        loop {
            let leases = self.until(|| match self.leases() {
                _ if self.is_stopping() => Some(None),
                Some(leases) if self.is_wanted() && self.holder().is_none_or(|id| id == leases.main) => {
                    Some(Some(leases))
                }
                _ => None,
            });
            let Some(leases) = leases.await else { return };
            let taken = self.take(&leases.main).await;
            if matches!(taken, Ok(true)) {
                self.feed(&leases).await;
                self.feeders.reports.lock().remove(&self.queue);
            } else {
                tokio::time::sleep(FIRST_RETRY).await;
            }
            // After an error too: the request may have been applied.
            self.give_up(&leases.main).await;
        }
    }

    /// Whether this node should feed the queue, if no other does.
    pub fn is_wanted(&self) -> bool {
        let view = self.feeders.wiring.view.borrow();
        let runs_here = self.feeders.config.run_on == RunOn::All || view.leader.is_some();
        runs_here && !view.drained && !self.is_stopping() && self.feeders.queues(&view).contains(&self.queue)
    }

    /// False while the queue is paused, or another node may have taken the seat.
    pub fn may_take(&self) -> bool {
        let tenures = [&self.feeders.wiring.view, &self.feeders.shard.view];
        tenures.iter().all(|view| {
            view.borrow().confirmed_lease.as_ref().is_some_and(|confirmed_lease| uptime() < confirmed_lease.until)
        }) && !self.feeders.wiring.view.borrow().controls.paused_queues.contains(&self.queue)
    }

    /// Every queue of the seat's partition.
    pub fn partition_queues(&self) -> Vec<Queue> {
        self.feeders.queues(&self.feeders.wiring.view.borrow())
    }

    pub fn report<T>(&self, edit: impl FnOnce(&mut SourceReport) -> T) -> T {
        let source = &self.feeders.source;
        let new = || SourceReport {
            queue: self.queue.clone(),
            url: source.to_string(),
            table: source.outbox_table(),
            ..Default::default()
        };
        edit(self.feeders.reports.lock().entry(self.queue.clone()).or_insert_with(new))
    }

    /// Logs a failure or a recovery once, and keeps it for `status`.
    pub fn tell(&self, error: Option<String>) {
        if self.report(|report| std::mem::replace(&mut report.error, error.clone())) != error {
            match error {
                Some(error) => tracing::warn!(queue = &*self.queue, "cannot feed, and keeps trying: {error}"),
                None => tracing::info!(queue = &*self.queue, "feeds again"),
            }
            self.feeders.wiring.changed.notify_one();
        }
    }

    /// Connects, again after each failure, for as long as the seat is this node's and is wanted.
    async fn feed(&mut self, leases: &Leases) {
        tracing::info!(queue = &*self.queue, source = %self.feeders.source, "this node feeds");
        self.report(|_| self.feeders.wiring.changed.notify_one());
        let (mut pause, mut last_connected) = (FIRST_RETRY, None);
        while self.is_wanted() && !self.is_lost(leases) {
            let (mut source, mut has_connected, began) = (None, false, uptime());
            let session = async {
                let source = source.insert(Source::open(&self.feeders.source, &self.queue).await?);
                if source.is_missing() && last_connected.is_some_and(|at| began - at < WAIT_FOR_DECLARATION) {
                    return Err(Error::Unavailable(
                        "the queue is gone; its owner has a minute to declare it again".into(),
                    ));
                }
                has_connected = true;
                Session::new(self, source, leases.shard.clone()).run().await
            };
            let ended = tokio::select! {
                ended = session => ended,
                () = self.until(|| self.is_lost(leases).then_some(())) => Ok(()),
            };
            last_connected = has_connected.then(uptime).or(last_connected);
            if let Some(source) = source {
                source.timed_out().into_iter().for_each(|held| self.shorten_hold(held));
                source.close().await;
            }
            let Err(error) = ended else { return };
            if self.report(|report| report.error.is_some()) {
                // Twice in a row, so `--until-idle` no longer waits for it.
                self.report(|report| report.dry_at = Some(self.feeders.wiring.main.now() - (uptime() - began)));
                pause = (pause * 2).min(LAST_RETRY).min(self.feeders.pace * 10);
            } else {
                pause = FIRST_RETRY;
            }
            self.tell(Some(error.to_string()));
            let leaves = self.until(|| (!self.is_wanted() || self.is_lost(leases)).then_some(()));
            let _ = tokio::time::timeout(pause.mul_f64(0.75 + fastrand::f64() / 4.0), leaves).await;
        }
    }

    /// Otherwise a slow job's message would come again and again.
    fn shorten_hold(&mut self, held: Duration) {
        let shorter = Duration::from_secs(held.min(self.hold).as_secs() / 2).max(SHORTEST_HOLD);
        if shorter < self.hold {
            self.hold = shorter;
            let shorter = humantime::format_duration(shorter);
            let cure = match self.feeders.source.ack {
                Ack::Finished => format!("`hold` is now {shorter}; set it below `consumer_timeout`"),
                Ack::Stored => format!("none is left waiting for more than {shorter}"),
            };
            tracing::warn!(queue = &*self.queue, "the broker took back a message that was held too long, so {cure}");
        }
    }

    async fn take(&self, me: &MemberId) -> Result<bool> {
        let edited = self.feeders.admin.edit_cluster_state(|cluster, snapshot| {
            cluster.feeders.retain(|_, holder| snapshot.member(holder).is_some());
            cluster.feeders.entry(self.queue.clone()).or_insert_with(|| me.clone());
        });
        let snapshot = edited.await?;
        Ok(snapshot.member(me).is_some() && snapshot.cluster.feeders.get(&self.queue) == Some(me))
    }

    /// If this fails while the node stops, the lease ends it.
    async fn give_up(&self, me: &MemberId) {
        let stands = || {
            self.feeders
                .wiring
                .view
                .borrow()
                .confirmed_lease
                .as_ref()
                .is_some_and(|confirmed_lease| confirmed_lease.member == *me)
        };
        while stands() {
            let vacated = self.feeders.admin.edit_cluster_state(|cluster, _| {
                cluster.feeders.retain(|queue, holder| *queue != self.queue || holder != me);
            });
            if vacated.await.is_ok() || self.is_stopping() {
                return;
            }
            tokio::time::sleep(LAST_RETRY / 5).await;
        }
    }

    /// A store that loses its latest writes may give the seat to a second node.
    fn is_lost(&self, leases: &Leases) -> bool {
        self.leases().as_ref() != Some(leases) || self.holder().is_some_and(|holder| holder != leases.main)
    }

    fn is_stopping(&self) -> bool {
        *self.feeders.wiring.phase.borrow() != Phase::Running
    }

    fn holder(&self) -> Option<MemberId> {
        self.feeders.wiring.view.borrow().feeders.get(&self.queue).cloned()
    }

    fn leases(&self) -> Option<Leases> {
        let [main, shard] = [&self.feeders.wiring.view, &self.feeders.shard.view]
            .map(|view| view.borrow().confirmed_lease.as_ref().map(|confirmed_lease| confirmed_lease.member.clone()));
        Some(Leases { main: main?, shard: shard? })
    }

    /// Looks again whenever the node's standing or phase changes.
    async fn until<T>(&self, look: impl Fn() -> Option<T>) -> T {
        let Feeders { wiring, shard, .. } = self.feeders;
        let (mut main, mut shard, mut phase) = (wiring.view.clone(), shard.view.clone(), wiring.phase.clone());
        loop {
            if let Some(found) = look() {
                return found;
            }
            tokio::select! {
                Ok(()) = main.changed() => {}
                Ok(()) = shard.changed() => {}
                Ok(()) = phase.changed() => {}
                else => std::future::pending().await,
            }
        }
    }
}
