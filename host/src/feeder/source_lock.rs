//! The lock that lets only one node at a time feed a queue.
//!
//! It is an entry in the cluster's state that names the holder, and it counts only while the holder's lease is live.

use std::time::Duration;

use thallo_core::Result;
use thallo_core::cluster::{MemberId, SourceReport};
use thallo_core::job::Queue;

use super::context::FeederContext;
use crate::clock::uptime;
use crate::config::RunOn;
use crate::partition::Phase;

const RELEASE_RETRY_DELAY: Duration = Duration::from_secs(1);

/// This node's leases on the main shard and on the partition's.
#[derive(Clone, PartialEq)]
pub(super) struct Leases {
    pub main: MemberId,
    pub shard: MemberId,
}

/// This node's handle on one queue's lock, whether or not it holds the lock now.
pub(super) struct SourceLock<'a> {
    pub context: &'a FeederContext,
    pub queue: Queue,
}

impl<'a> SourceLock<'a> {
    pub fn new(context: &'a FeederContext, queue: Queue) -> Self {
        Self { context, queue }
    }

    /// Waits until this node wants the lock and no other node holds it. Gives None once the node is stopping.
    pub async fn wait_until_available(&self) -> Option<Leases> {
        let check = || match self.leases() {
            _ if self.is_stopping() => Some(None),
            Some(leases) if self.is_wanted() && self.holder().is_none_or(|id| id == leases.main) => Some(Some(leases)),
            _ => None,
        };
        self.wait_for(check).await
    }

    /// Takes the lock for the member `me`, unless a live member holds it. Says whether `me` holds it now.
    pub async fn try_acquire(&self, me: &MemberId) -> Result<bool> {
        let edited = self.context.admin.edit_cluster_state(|cluster, snapshot| {
            cluster.feeders.retain(|_, holder| snapshot.member(holder).is_some());
            cluster.feeders.entry(self.queue.clone()).or_insert_with(|| me.clone());
        });
        let snapshot = edited.await?;
        Ok(snapshot.member(me).is_some() && snapshot.cluster.feeders.get(&self.queue) == Some(me))
    }

    /// Releases the lock if `me` holds it, and retries for as long as that member has its lease. A stopping node tries
    /// only once, since the end of its lease frees the lock too.
    pub async fn release(&self, me: &MemberId) {
        let has_lease =
            || self.context.wiring.view.borrow().confirmed_lease.as_ref().is_some_and(|lease| lease.member == *me);
        let mut has_warned = false;
        while has_lease() {
            let released = self.context.admin.edit_cluster_state(|cluster, _| {
                cluster.feeders.retain(|queue, holder| *queue != self.queue || holder != me);
            });
            let Err(error) = released.await else { return };
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!(queue = &*self.queue, "cannot step down as the feeder yet: {error}");
            }
            if self.is_stopping() {
                return;
            }
            tokio::time::sleep(RELEASE_RETRY_DELAY).await;
        }
    }

    /// Whether this node should feed the queue, if no other does.
    pub fn is_wanted(&self) -> bool {
        let view = self.context.wiring.view.borrow();
        let runs_here = self.context.config.run_on == RunOn::All || view.holds_partition(&self.context.partition);
        runs_here && !view.drained && !self.is_stopping() && self.context.queues(&view).contains(&self.queue)
    }

    /// Whether the lock that was acquired under `leases` is gone. Either a lease has ended, or the store has lost its
    /// latest writes and given the lock to a second node.
    pub fn is_lost(&self, leases: &Leases) -> bool {
        self.leases().as_ref() != Some(leases) || self.holder().is_some_and(|holder| holder != leases.main)
    }

    /// Whether the holder may receive messages now. It may not while the queue is paused, or while one of its leases
    /// may have run out, since another node may then have taken the lock.
    pub fn may_receive(&self) -> bool {
        let views = [&self.context.wiring.view, &self.context.shard.view];
        views.iter().all(|view| view.borrow().confirmed_lease.as_ref().is_some_and(|lease| uptime() < lease.until))
            && !self.context.wiring.view.borrow().controls.paused_queues.contains(&self.queue)
    }

    /// Every queue of the partition that this queue belongs to.
    pub fn partition_queues(&self) -> Vec<Queue> {
        self.context.queues(&self.context.wiring.view.borrow())
    }

    /// Reads or edits what the holder reports about the source. The first call creates the report.
    pub fn report<T>(&self, edit: impl FnOnce(&mut SourceReport) -> T) -> T {
        let source = &self.context.source;
        let new = || SourceReport {
            queue: self.queue.clone(),
            url: source.to_string(),
            table: source.outbox_table(),
            ..Default::default()
        };
        edit(self.context.reports.lock().entry(self.queue.clone()).or_insert_with(new))
    }

    /// Sets or clears the error that `thallo status` shows, and logs it if it has changed.
    pub fn set_error(&self, error: Option<String>) {
        if self.report(|report| std::mem::replace(&mut report.error, error.clone())) != error {
            match error {
                Some(error) => tracing::warn!(queue = &*self.queue, "cannot feed, and keeps trying: {error}"),
                None => tracing::info!(queue = &*self.queue, "feeds again"),
            }
            self.context.wiring.changed.notify_one();
        }
    }

    /// Waits until `check` gives a value. It is called again whenever the node's view of a shard or its phase changes.
    pub async fn wait_for<T>(&self, check: impl Fn() -> Option<T>) -> T {
        let FeederContext { wiring, shard, .. } = self.context;
        let (mut main, mut shard, mut phase) = (wiring.view.clone(), shard.view.clone(), wiring.phase.clone());
        loop {
            if let Some(found) = check() {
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

    fn is_stopping(&self) -> bool {
        *self.context.wiring.phase.borrow() != Phase::Running
    }

    fn holder(&self) -> Option<MemberId> {
        self.context.wiring.view.borrow().feeders.get(&self.queue).cloned()
    }

    fn leases(&self) -> Option<Leases> {
        let [main, shard] = [&self.context.wiring.view, &self.context.shard.view]
            .map(|view| view.borrow().confirmed_lease.as_ref().map(|lease| lease.member.clone()));
        Some(Leases { main: main?, shard: shard? })
    }
}
