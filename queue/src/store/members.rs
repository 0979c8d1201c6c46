//! Leases, and the board that members share.

use super::Result;
use crate::cluster::{Board, Member, MemberId, Report, Stance};
use crate::time::Timestamp;

#[async_trait::async_trait]
pub trait Members {
    /// Applies a heartbeat, then reads the cluster, all at one instant.
    /// For a member whose lease is revoked or forgotten it only reads.
    async fn beat(&self, beat: &Beat, report: Option<&Report>) -> Result<View>;

    /// Reads the cluster, for an operator.
    async fn view(&self) -> Result<View>;

    /// Swaps the board, for an operator. False if it had changed.
    async fn swap(&self, swap: &Swap) -> Result<bool>;

    /// The latest report of each member.
    async fn reports(&self) -> Result<Vec<(MemberId, Report)>>;

    /// Removes a revoked member. Call it once the member holds no job.
    async fn forget(&self, member: &MemberId) -> Result<()>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Beat {
    pub member: MemberId,
    pub lease: Lease,
    pub stance: Stance,
    /// Leases to revoke, each with the end that the sender saw. One that has been renewed since then stands.
    pub revoke: Vec<(MemberId, Timestamp)>,
    pub swap: Option<Swap>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lease {
    /// Takes a lease under an id that has never been used.
    Take,
    Renew,
    /// Revokes the member's own lease.
    GiveUp,
}

/// Replaces the board if it is still at `revision`. From then on its leader is the shard's fence.
#[derive(Clone, Debug, PartialEq)]
pub struct Swap {
    pub revision: u64,
    pub board: Board,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct View {
    pub now: Timestamp,
    pub members: Vec<Member>,
    pub revision: u64,
    pub board: Board,
    /// Somebody follows events.
    pub listening: bool,
}

impl View {
    pub fn live(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.is_live())
    }

    /// The member, if its lease stands.
    pub fn member(&self, id: &MemberId) -> Option<&Member> {
        self.live().find(|member| member.id == *id)
    }

    pub fn leader(&self) -> Option<&Member> {
        self.member(self.board.leader.as_ref()?)
    }

    /// The barriers whose holders' leases stand, oldest first.
    pub fn barriers(&self) -> impl Iterator<Item = &crate::cluster::Barrier> {
        self.board.barriers.iter().filter(|barrier| self.member(&barrier.holder).is_some())
    }
}
