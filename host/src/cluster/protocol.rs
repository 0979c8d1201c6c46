//! One node's part in the cluster. From each snapshot it plans the next heartbeat, and makes the node's view.

use std::time::Duration;

use thallo_core::cluster::{Duty, Leader, MemberId, MemberStatus};
use thallo_core::job::{NodeName, ScheduleName};
use thallo_core::store::{self, ClusterSnapshot, Heartbeat, StateSwap};

use super::barrier::Barriers;
use super::duties::Duties;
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
    /// Only the main shard has an election, duties and barriers. Any other has just leases.
    is_main: bool,
    lease: Lease,
    election: Election,
    duties: Duties,
    barriers: Barriers,
    /// The last snapshot in which this node's lease was live, and when it arrived.
    snapshot: Option<(ClusterSnapshot, Duration)>,
}

impl Protocol {
    pub fn new(identity: Identity, is_main: bool) -> Self {
        let lease = Lease::new(identity.id.clone(), identity.lease, identity.heartbeat);
        let (election, duties, barriers) = Default::default();
        Self { identity, is_main, lease, election, duties, barriers, snapshot: None }
    }

    /// The heartbeat to send now, and whether it has news that should not wait until a heartbeat is due.
    pub fn plan(
        &mut self,
        now: Duration,
        pools: &[PoolStatus],
        schedules: &[ScheduleName],
        stopping: bool,
    ) -> (Heartbeat, bool) {
        let (member, lease) = self.lease.request();
        let draining = stopping || self.is_drained();
        let Identity { name, lease: length, prefers_lead, .. } = self.identity.clone();
        let applied_revision = pools.iter().map(|pool| pool.applied_revision).min().unwrap_or(0);
        let partitions = pools.iter().filter(|pool| pool.runs_on_leader).map(|pool| pool.partition.clone());
        let duties = partitions.map(Duty::Partition).chain(schedules.iter().cloned().map(Duty::Schedule)).collect();
        let status = MemberStatus {
            name,
            lease: length,
            prefers_lead,
            draining,
            acknowledged: Vec::new(),
            applied_revision,
            duties,
        };
        let mut heartbeat = Heartbeat { member, lease, status, revoke: Vec::new(), swap: None };
        let Some((snapshot, arrived)) = &self.snapshot else { return (heartbeat, true) };

        let expired = self.lease.expired(now, snapshot).filter(|member| !self.election.has_heard_lately(member, now));
        heartbeat.revoke = expired.filter_map(|member| Some((member.id.clone(), member.expires?))).collect();
        if self.is_main {
            let (me, store_now) = (&heartbeat.member, snapshot.now + now.saturating_sub(*arrived));
            self.duties.advance(me, &heartbeat.status, snapshot, pools);
            if draining && self.duties.are_all_released() {
                self.election.resign(me, snapshot);
            }
            self.barriers.advance(me, now, snapshot, pools);
            heartbeat.status.acknowledged = self.barriers.acknowledged();
            let mut cluster = snapshot.cluster.clone();
            self.election.edit(me, &heartbeat.status, snapshot, &mut cluster);
            self.duties.edit(me, &heartbeat.status, snapshot, &mut cluster);
            self.barriers.edit(me, store_now, snapshot, pools, &mut cluster);
            heartbeat.swap =
                (cluster != snapshot.cluster).then_some(StateSwap { revision: snapshot.revision, cluster });
        }
        let status_is_new = snapshot.member(&heartbeat.member).is_none_or(|me| me.status != heartbeat.status);
        let is_urgent = status_is_new || heartbeat.swap.is_some() || !heartbeat.revoke.is_empty();
        (heartbeat, is_urgent)
    }

    /// The last heartbeat, which gives up the lease, and with it the leadership, the duties and any barrier.
    pub fn last_heartbeat(&mut self, now: Duration) -> Option<Heartbeat> {
        self.lease.confirmed()?;
        Some(Heartbeat { lease: store::LeaseAction::GiveUp, ..self.plan(now, &[], &[], true).0 })
    }

    /// Takes the reply to the heartbeat that was planned last, or None if there was none.
    pub fn answered(&mut self, sent: Duration, now: Duration, snapshot: Option<ClusterSnapshot>) {
        let Some(snapshot) = snapshot else { return self.lease.failed() };
        self.lease.answered(sent, now, &snapshot);
        self.snapshot = self.lease.confirmed().map(|_| (snapshot, now));
        if self.snapshot.is_none() {
            self.barriers = Barriers::default();
            self.duties.forget();
        }
    }

    /// The next time at which a member's lease expires unless it is renewed.
    pub fn next_expiry(&self, now: Duration) -> Option<Duration> {
        self.lease.next_expiry(now, self.snapshot()?)
    }

    /// Takes the notification that the leader has sent a heartbeat.
    pub fn heard_leader(&mut self, leader: MemberId, now: Duration) {
        self.election.heard_leader(leader, now);
    }

    pub fn snapshot(&self) -> Option<&ClusterSnapshot> {
        self.snapshot.as_ref().map(|(snapshot, _)| snapshot)
    }

    /// Call it after [`plan`](Self::plan), since that is where a barrier is granted and a duty is taken up.
    pub fn view(&self) -> ClusterView {
        let (Some(confirmed_lease), Some(snapshot)) = (self.lease.confirmed(), self.snapshot()) else {
            return ClusterView::default();
        };
        let mut feeders = snapshot.cluster.feeders.clone();
        feeders.retain(|_, holder| snapshot.member(holder).is_some());
        ClusterView {
            feeders,
            leader: self.election.leader(&confirmed_lease.member, snapshot),
            sitting_leader: snapshot.leader().map(|it| Leader { term: snapshot.cluster.term, member: it.id.clone() }),
            duties: self.duties.held(),
            handovers: self.duties.handovers(),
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
