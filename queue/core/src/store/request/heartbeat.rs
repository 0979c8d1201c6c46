//! The heartbeat, with which a node keeps its lease and changes the cluster's state.

use crate::cluster::{Barrier, BarrierScope, ClusterState, Duty, Member, MemberId, MemberStatus};
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq)]
pub struct Heartbeat {
    pub member: MemberId,
    pub lease: LeaseAction,
    pub status: MemberStatus,
    /// Other members' leases to revoke, each with the expiry that the sender saw. One that has been renewed since
    /// then has another expiry, and stays live.
    pub revoke: Vec<(MemberId, Timestamp)>,
    pub swap: Option<StateSwap>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseAction {
    /// Takes a lease under an id that has never been used.
    Take,
    Renew,
    /// Revokes the member's own lease.
    GiveUp,
}

/// Replaces the cluster's state if that is still at `revision`. From then on the shard fences claims by its leader.
#[derive(Clone, Debug, PartialEq)]
pub struct StateSwap {
    pub revision: u64,
    pub cluster: ClusterState,
}

/// A shard's members and the cluster's state, read at one instant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterSnapshot {
    /// That instant, on the store's clock.
    pub now: Timestamp,
    pub members: Vec<Member>,
    /// Rises with each swap of `cluster`.
    pub revision: u64,
    pub cluster: ClusterState,
    /// Whether anybody is following events.
    pub listening: bool,
}

impl ClusterSnapshot {
    /// The members whose leases have not been revoked.
    pub fn live(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.is_live())
    }

    /// The member, if its lease is live.
    pub fn member(&self, id: &MemberId) -> Option<&Member> {
        self.live().find(|member| member.id == *id)
    }

    pub fn leader(&self) -> Option<&Member> {
        self.member(self.cluster.leader.as_ref()?)
    }

    /// The member that holds `duty`, if its lease is live.
    pub fn holder(&self, duty: &Duty) -> Option<&Member> {
        self.member(self.cluster.duties.get(duty)?)
    }

    /// The barriers whose holders' leases are live, oldest first.
    pub fn barriers(&self) -> impl Iterator<Item = &Barrier> {
        self.cluster.barriers.iter().filter(|barrier| self.member(&barrier.holder).is_some())
    }

    /// The live members that must drain before the barrier's job may start, and have not.
    pub fn undrained(&self, barrier: &Barrier) -> impl Iterator<Item = &Member> {
        let concerned = self.live().filter(|member| barrier.scope != BarrierScope::Node || member.id == barrier.holder);
        concerned.filter(|member| !member.status.acknowledged.contains(&barrier.number))
    }
}
