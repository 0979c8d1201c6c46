//! Drives the [`Protocol`] against one shard. It runs on the node's own threads, never a pool's.

use std::sync::Arc;
use std::time::Duration;

use thallo_core::cluster::{EventKind, MemberId, Postponement, Report};
use thallo_core::job::ScheduleName;
use thallo_core::store::{ClusterSnapshot, Heartbeat, Notification, Store};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{ClusterView, EventPublisher, Identity, PoolStatus, Protocol, clock_step, reaper};
use crate::clock::uptime;

/// How soon a failed heartbeat is sent again.
const RETRY_PERIOD: Duration = Duration::from_millis(200);
/// How often to look at the time while a barrier stands or is wanted.
const BARRIER_POLL: Duration = Duration::from_millis(20);

/// What the heartbeat needs to know of the rest of the node.
#[async_trait::async_trait]
pub trait NodeInfo: Send + Sync {
    fn pools(&self) -> Vec<PoolStatus>;
    fn schedules(&self) -> Vec<ScheduleName>;
    fn report(&self) -> Report;
    fn is_stopping(&self) -> bool;
    /// Waits until the pools, the schedules or the plugins have changed in a way that others should hear of at once.
    async fn changed(&self);
}

pub struct HeartbeatLoop {
    pub store: Arc<Store>,
    pub identity: Identity,
    /// Set only for the main shard.
    pub node: Option<Arc<dyn NodeInfo>>,
    pub view: watch::Sender<ClusterView>,
    pub event_publisher: Arc<EventPublisher>,
}

impl HeartbeatLoop {
    /// Holds a lease until `leave`, and recovers the jobs of members that lose theirs.
    pub async fn run(self, leave: CancellationToken) {
        let mut protocol = Protocol::new(self.identity.clone(), self.node.is_some());
        let (revoked, to_reap) = watch::channel(Vec::new());
        tokio::select! {
            () = leave.cancelled() => {}
            () = self.send_heartbeats(&mut protocol, revoked) => {}
            () = reaper::run(&self.store, to_reap) => {}
            () = clock_step::run(&self.store) => {}
        }
        let Some(last_heartbeat) = protocol.last_heartbeat(uptime()) else { return };
        let left = async {
            self.store.heartbeat(&last_heartbeat, None).await?;
            self.store.forget(&last_heartbeat.member).await
        };
        if let Err(error) = left.await {
            tracing::warn!("cannot give up the lease, so it ends when it runs out: {error}");
        }
    }

    async fn send_heartbeats(&self, protocol: &mut Protocol, revoked: watch::Sender<Vec<MemberId>>) {
        let mut notifications = self.store.notifications();
        let (mut due, mut failure) = (Duration::ZERO, None);
        loop {
            let pools = self.node.as_ref().map_or_else(Vec::new, |node| node.pools());
            let schedules = self.node.as_ref().map_or_else(Vec::new, |node| node.schedules());
            let stopping = self.node.as_ref().is_some_and(|node| node.is_stopping());
            let sent = uptime();
            let (heartbeat, is_urgent) = protocol.plan(sent, &pools, &schedules, stopping);
            self.update_view(protocol.view(), protocol.snapshot());
            if sent >= due || (is_urgent && failure.is_none()) {
                let report = self.node.as_ref().map(|node| node.report());
                let reply = self.store.heartbeat(&heartbeat, report).await;
                due = sent
                    + if reply.is_ok() { self.identity.heartbeat } else { RETRY_PERIOD.min(self.identity.heartbeat) };
                match &reply {
                    Ok(snapshot) => {
                        if failure.take().is_some() {
                            tracing::info!("the store answers again");
                        }
                        self.report_revocations(&heartbeat, snapshot);
                        let members = snapshot.members.iter().filter(|member| !member.is_live());
                        revoked.send_replace(members.map(|member| member.id.clone()).collect());
                    }
                    Err(error) => {
                        if failure.replace(error.to_string()) != Some(error.to_string()) {
                            tracing::warn!("a heartbeat failed; jobs pause once the lease is in doubt: {error}");
                        }
                    }
                }
                protocol.answered(sent, uptime(), reply.ok());
                continue;
            }
            let timed = pools.iter().any(|pool| pool.barrier_request.is_some()) || !protocol.view().barriers.is_empty();
            let wake = protocol.next_expiry(sent).map_or(due, |lapse| lapse.min(due));
            let pause = wake.saturating_sub(uptime()).min(if timed { BARRIER_POLL } else { Duration::MAX });
            let changed = async {
                match &self.node {
                    Some(node) => node.changed().await,
                    None => std::future::pending().await,
                }
            };
            let notified = async {
                loop {
                    match Notification::next(&mut notifications).await {
                        Notification::Leader(leader) => protocol.heard_leader(leader, uptime()),
                        Notification::Cluster | Notification::Missed => break,
                        _ => {}
                    }
                }
            };
            let at_once = tokio::select! {
                () = tokio::time::sleep(pause) => false,
                () = changed => true,
                () = notified => true,
            };
            if at_once && failure.is_none() {
                due = Duration::ZERO;
            }
        }
    }

    fn update_view(&self, new: ClusterView, snapshot: Option<&ClusterSnapshot>) {
        self.view.send_if_modified(|old| {
            if *old == new {
                return false;
            }
            if self.node.is_some() {
                self.report_changes(old, &new);
                snapshot.into_iter().for_each(|snapshot| self.report_postponements(old, snapshot));
            }
            *old = new;
            true
        });
    }

    /// Logs and publishes the revocations that a heartbeat made.
    fn report_revocations(&self, heartbeat: &Heartbeat, snapshot: &ClusterSnapshot) {
        if self.node.is_none() {
            return;
        }
        self.event_publisher.set_listening(snapshot.listening);
        let was_named = |id| heartbeat.revoke.iter().any(|(named, _)| named == id);
        for lost in snapshot.members.iter().filter(|member| !member.is_live() && was_named(&member.id)) {
            tracing::warn!(node = %lost.status.name, "a node is lost; its jobs go back to their queues");
            self.event_publisher
                .publish_with(EventKind::Node, "lost", |event| event.node = Some(lost.status.name.clone()));
        }
    }

    /// Warns of each of this node's barriers that stood in the `old` view, and has given way since.
    fn report_postponements(&self, old: &ClusterView, snapshot: &ClusterSnapshot) {
        for Postponement { barrier, at, count, held_by } in snapshot.cluster.cooldowns.postponed.values() {
            if barrier.holder.node() != self.identity.id || !old.barriers.contains(barrier) {
                continue;
            }
            let nodes: Vec<_> = held_by.iter().filter_map(|id| Some(&*snapshot.member(id)?.status.name)).collect();
            let cause = match nodes.as_slice() {
                [] => "an earlier barrier still stands".into(),
                nodes => format!("jobs still run on {}, and `thallo status` lists them", nodes.join(", ")),
            };
            tracing::warn!(
                job = &*barrier.job,
                partition = &*barrier.partition,
                waited = ?(*at - barrier.raised_at),
                count,
                "an exclusive job is postponed, and its next barrier waits twice as long: {cause}"
            );
        }
    }

    /// Logs and publishes what has changed in the node's view.
    fn report_changes(&self, old: &ClusterView, new: &ClusterView) {
        let event_publisher = &self.event_publisher;
        match (&old.confirmed_lease, &new.confirmed_lease) {
            (None, Some(_)) => event_publisher.publish_with(EventKind::Node, "joined", |_| {}),
            (Some(_), None) => tracing::warn!("this node's lease was revoked; it drops its jobs and joins again"),
            _ => {}
        }
        if old.leader != new.leader {
            let (event, line) =
                if new.leader.is_some() { ("elected", "leads") } else { ("resigned", "no longer leads") };
            tracing::info!("this node {line}");
            let term = new.leader.as_ref().or(old.leader.as_ref()).map(|leader| format!("term {}", leader.term.0));
            event_publisher.publish_with(EventKind::Leader, event, |event| event.detail = term);
        }
        if new.leader.is_none() {
            for duty in new.duties.difference(&old.duties) {
                tracing::info!("this node runs {duty}, which the leader lacks");
            }
        }
        if old.leader.is_none() {
            for duty in old.duties.difference(&new.duties) {
                tracing::info!("this node hands {duty} back");
            }
        }
        for (event, here, not_there) in [("raised", new, old), ("lowered", old, new)] {
            let own = here.barriers.iter().filter(|barrier| barrier.holder.node() == self.identity.id);
            for barrier in own.filter(|barrier| !not_there.barriers.contains(barrier)) {
                event_publisher.publish_with(EventKind::Barrier, event, |event| event.id = Some(barrier.job.clone()));
            }
        }
    }
}
