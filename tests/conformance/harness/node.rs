//! A member with one pool, as a store sees it.

use std::time::Duration;

use thallo_core::cluster::{MemberId, MemberStatus};
use thallo_core::job::{JobId, PartitionName};
use thallo_core::store::{
    Claim, ClusterSnapshot, Exchange, ExchangeReply, Heartbeat, Holder, LeaseAction, MAX_REQUEST_JOBS, Settlement,
    TenantLimits, Transition,
};

use super::{Shard, claimed, listed, name, settlement, settlements, up_to};

#[derive(Clone)]
pub struct Node {
    pub shard: Shard,
    pub holder: Holder,
    pub sequence: u64,
    pub per_tenant: TenantLimits,
    status: MemberStatus,
}

impl Node {
    pub async fn join(shard: &Shard, node: &str, lease: Duration) -> Self {
        let status = MemberStatus {
            name: name(node),
            lease,
            prefers_lead: false,
            draining: false,
            acknowledged: vec![],
            applied_revision: 0,
            duties: Default::default(),
        };
        let holder = Holder { member: MemberId::new(node, 1), partition: PartitionName::default() };
        let node = Self { shard: shard.clone(), holder, sequence: 0, per_tenant: TenantLimits::default(), status };
        node.send(node.beat(LeaseAction::Take)).await;
        node
    }

    /// The same member's pool on another queue, which it has not used yet.
    pub fn on(&self, queue: &str) -> Self {
        Self { shard: self.shard.on(queue), sequence: 0, ..self.clone() }
    }

    pub fn id(&self) -> MemberId {
        self.holder.member.clone()
    }

    pub fn beat(&self, lease: LeaseAction) -> Heartbeat {
        Heartbeat { member: self.id(), lease, status: self.status.clone(), revoke: Vec::new(), swap: None }
    }

    pub async fn send(&self, beat: Heartbeat) -> ClusterSnapshot {
        self.shard.heartbeat(&beat, None).await.unwrap()
    }

    /// Its lease is revoked, and it still holds its jobs.
    pub async fn die(&self) {
        self.send(self.beat(LeaseAction::GiveUp)).await;
    }

    /// Releases all that a revoked `member` holds.
    pub async fn reap(&self, member: &MemberId) {
        for (queue, ids) in self.shard.orphaned(member).await.unwrap() {
            for some in ids.chunks(MAX_REQUEST_JOBS) {
                let releases: Vec<_> = some.iter().map(|id| settlement(id, Transition::Release)).collect();
                assert_eq!(self.shard.recover(member, &queue, &releases).await.unwrap(), []);
            }
        }
    }

    /// The next exchange, not yet sent.
    pub fn request(&mut self, settlements: Vec<Settlement>, claim: Claim) -> Exchange {
        self.sequence += 1;
        let (holder, queue) = (self.holder.clone(), self.shard.queue.clone());
        let (sequence, per_tenant) = (self.sequence, self.per_tenant);
        Exchange {
            holder,
            queue,
            sequence,
            settlements,
            claim,
            leader: None,
            rate_period: None,
            per_tenant,
            turn_size: 1,
        }
    }

    pub async fn exchange(&mut self, settlements: Vec<Settlement>, claim: Claim) -> ExchangeReply {
        let request = self.request(settlements, claim);
        self.shard.exchange(&request).await.unwrap()
    }

    /// An exchange that neither settles nor claims.
    pub async fn look(&mut self) -> ExchangeReply {
        self.exchange(Vec::new(), Claim::Nothing).await
    }

    pub async fn claim(&mut self, count: usize) -> String {
        claimed(&self.exchange(Vec::new(), up_to(count)).await)
    }

    pub async fn settle(&mut self, list: &str, transition: Transition) {
        self.settle_all(settlements(list, transition)).await;
    }

    pub async fn settle_all(&mut self, settlements: Vec<Settlement>) {
        assert_eq!(self.exchange(settlements, Claim::Nothing).await.refused, []);
    }

    pub async fn resync(&mut self) -> Vec<JobId> {
        self.sequence += 1;
        self.shard.resync(&self.holder, &self.shard.queue, self.sequence).await.unwrap()
    }

    /// Runs every claimable job to success. Gives them in the order of their claims.
    pub async fn drain(&mut self) -> String {
        let (mut order, mut finished) = (Vec::new(), Vec::new());
        loop {
            let reply = self.exchange(finished, up_to(MAX_REQUEST_JOBS)).await;
            if reply.claimed.is_empty() && reply.exhausted {
                return listed(&order);
            }
            finished = reply.claimed.iter().map(|job| settlement(&job.id, Transition::Succeed)).collect();
            order.extend(reply.claimed.into_iter().map(|job| job.id));
        }
    }
}
