//! One node's part in the cluster: it turns views into the next heartbeat and into its standing.

use std::time::Duration;

use thallo_core::cluster::{MemberId, MemberStatus};
use thallo_core::job::NodeName;
use thallo_core::store::{self, ClusterSnapshot, Heartbeat, StateSwap};

use super::barrier::Barriers;
use super::election::Election;
use super::lease::Lease;
use super::{ClusterView, PoolStatus};

#[derive(Clone, Debug)]
pub struct Identity {
    /// New at each start.
    pub id: String,
    pub name: NodeName,
    pub heartbeat: Duration,
    pub lease: Duration,
    pub prefers_lead: bool,
}

/// Every time is on the node's uptime clock.
pub struct Protocol {
    identity: Identity,
    /// Other shards have leases, and nothing else.
    is_main: bool,
    lease: Lease,
    election: Election,
    barriers: Barriers,
    /// The last one in which this node's lease stood, and when it arrived.
    snapshot: Option<(ClusterSnapshot, Duration)>,
}

impl Protocol {
    pub fn new(identity: Identity, is_main: bool) -> Self {
        let lease = Lease::new(identity.id.clone(), identity.lease, identity.heartbeat);
        Self { identity, is_main, lease, election: Election::default(), barriers: Barriers::default(), snapshot: None }
    }

    /// The heartbeat to send now, and whether it says anything that should not wait for its time.
    pub fn plan(&mut self, now: Duration, pools: &[PoolStatus], stopping: bool) -> (Heartbeat, bool) {
        let (member, lease) = self.lease.request();
        let draining = stopping || self.is_drained();
        let Identity { name, lease: length, prefers_lead, .. } = self.identity.clone();
        let applied_revision = pools.iter().map(|pool| pool.applied_revision).min().unwrap_or(0);
        let status =
            MemberStatus { name, lease: length, prefers_lead, draining, acknowledged: Vec::new(), applied_revision };
        let mut beat = Heartbeat { member, lease, status, revoke: Vec::new(), swap: None };
        let Some((snapshot, arrived)) = &self.snapshot else { return (beat, true) };

        let lapsed = self.lease.lapsed(now, snapshot).filter(|member| !self.election.hears(member, now));
        beat.revoke = lapsed.filter_map(|member| Some((member.id.clone(), member.expires?))).collect();
        if self.is_main {
            let (me, store_now) = (&beat.member, snapshot.now + now.saturating_sub(*arrived));
            if draining && !pools.iter().any(|pool| pool.needs_lead) {
                self.election.resign(me, snapshot);
            }
            self.barriers.advance(me, now, snapshot, pools);
            beat.status.acknowledged = self.barriers.acknowledged();
            let mut cluster = snapshot.cluster.clone();
            self.election.edit(me, &beat.status, snapshot, &mut cluster);
            self.barriers.edit(me, store_now, snapshot, pools, &mut cluster);
            beat.swap = (cluster != snapshot.cluster).then_some(StateSwap { revision: snapshot.revision, cluster });
        }
        let stance_is_new = snapshot.member(&beat.member).is_none_or(|me| me.status != beat.status);
        let pressing = stance_is_new || beat.swap.is_some() || !beat.revoke.is_empty();
        (beat, pressing)
    }

    /// The last heartbeat, which gives up the lease, and with it the seat and any barrier.
    pub fn last_heartbeat(&mut self, now: Duration) -> Option<Heartbeat> {
        self.lease.confirmed_lease()?;
        Some(Heartbeat { lease: store::LeaseAction::GiveUp, ..self.plan(now, &[], true).0 })
    }

    /// Takes the reply to the heartbeat that was planned last, or None if there was none.
    pub fn answered(&mut self, sent: Duration, now: Duration, snapshot: Option<ClusterSnapshot>) {
        let Some(snapshot) = snapshot else { return self.lease.failed() };
        self.lease.answered(sent, now, &snapshot);
        self.snapshot = self.lease.confirmed_lease().map(|_| (snapshot, now));
        if self.snapshot.is_none() {
            self.barriers = Barriers::default();
        }
    }

    /// When some silent member's lease runs out, if that is still to come.
    pub fn next_lapse(&self, now: Duration) -> Option<Duration> {
        self.lease.next_lapse(now, self.snapshot()?)
    }

    /// Takes the leader's published heartbeat.
    pub fn heard(&mut self, leader: MemberId, now: Duration) {
        self.election.heard(leader, now);
    }

    pub fn snapshot(&self) -> Option<&ClusterSnapshot> {
        self.snapshot.as_ref().map(|(snapshot, _)| snapshot)
    }

    /// Read it after [`plan`](Self::plan), which is what grants a barrier.
    pub fn view(&self) -> ClusterView {
        let (Some(confirmed_lease), Some(snapshot)) = (self.lease.confirmed_lease(), self.snapshot()) else {
            return ClusterView::default();
        };
        let mut feeders = snapshot.cluster.feeders.clone();
        feeders.retain(|_, holder| snapshot.member(holder).is_some());
        ClusterView {
            feeders,
            leader: self.election.leader(&confirmed_lease.member, snapshot),
            barriers: snapshot.barriers().cloned().collect(),
            granted: self.barriers.granted(),
            controls: snapshot.cluster.controls.clone(),
            drained: self.is_drained(),
            confirmed_lease: Some(confirmed_lease.clone()),
        }
    }

    fn is_drained(&self) -> bool {
        self.snapshot().is_some_and(|snapshot| snapshot.cluster.controls.drained_nodes.contains(&self.identity.name))
    }
}
