//! One node's lease on one shard, and its judgement of the others'.
//!
//! ```text
//!            confirmed              seen revoked
//! joining ──────────────► holding ───────────────► joining, under a new id
//! ```
//!
//! Only revocation ends a lease. One that has merely expired is renewed, with all its jobs.
//!
//! The store's clock decides nothing here, since it may step either way. Each renewal changes the lease's end in the
//! store. A node times, on its own uptime, for how long that value stays the same, and the store revokes
//! the lease only if it still has that value.

use std::collections::BTreeMap;
use std::time::Duration;

use thallo_core::cluster::{Member, MemberId};
use thallo_core::store::{self, ClusterSnapshot};
use thallo_core::time::Timestamp;

use super::ConfirmedLease;

pub(super) struct Lease {
    node: String,
    length: Duration,
    heartbeat: Duration,
    /// How many member ids it has used. A failed request to join may still arrive late, so each try has a new id.
    joins: u64,
    confirmed: Option<ConfirmedLease>,
    streak: Option<Streak>,
}

/// An unbroken series of on-time heartbeats.
struct Streak {
    began: Duration,
    last_sent: Duration,
    /// The end of each member's lease, and when this node first saw that value.
    seen: BTreeMap<MemberId, (Option<Timestamp>, Duration)>,
}

impl Lease {
    pub fn new(node: String, length: Duration, heartbeat: Duration) -> Self {
        Self { node, length, heartbeat, joins: 1, confirmed: None, streak: None }
    }

    pub fn confirmed(&self) -> Option<&ConfirmedLease> {
        self.confirmed.as_ref()
    }

    /// What the next heartbeat asks for.
    pub fn request(&self) -> (MemberId, store::LeaseAction) {
        let action = if self.confirmed.is_some() { store::LeaseAction::Renew } else { store::LeaseAction::Take };
        (MemberId::new(&self.node, self.joins), action)
    }

    pub fn answered(&mut self, sent: Duration, now: Duration, snapshot: &ClusterSnapshot) {
        let (member, _) = self.request();
        if snapshot.member(&member).is_none() {
            (self.confirmed, self.streak) = (None, None);
            self.joins += 1;
            return;
        }
        // The lease counts from when the heartbeat was sent. The margin covers the drift between clocks, and the time
        // that a guest takes to notice its suspension.
        self.confirmed = Some(ConfirmedLease { member, until: sent + self.length - self.length / 10 });
        let unbroken = self.streak.take().filter(|streak| self.is_on_time(streak, now));
        let (began, before) = unbroken.map_or((now, BTreeMap::new()), |streak| (streak.began, streak.seen));
        let seen = snapshot.live().map(|member| {
            let unchanged = before.get(&member.id).filter(|(expires, _)| *expires == member.expires);
            (member.id.clone(), unchanged.copied().unwrap_or((member.expires, now)))
        });
        self.streak = Some(Streak { began, last_sent: sent, seen: seen.collect() });
    }

    pub fn failed(&mut self) {
        self.streak = None;
        if self.confirmed.is_none() {
            self.joins += 1;
        }
    }

    /// The members whose leases have expired although they could have renewed them. This node knows that only if its own
    /// heartbeats have been on time for a whole lease. So an outage of the store costs no node its jobs.
    pub fn expired<'a>(&'a self, now: Duration, snapshot: &'a ClusterSnapshot) -> impl Iterator<Item = &'a Member> {
        let steady = self.streak.as_ref().filter(|streak| self.is_on_time(streak, now));
        let steady = steady.map_or(Duration::ZERO, |streak| streak.last_sent.saturating_sub(streak.began));
        snapshot.live().filter(move |member| {
            steady >= self.length.max(member.status.lease)
                && self.expires_at(member).is_some_and(|expiry| expiry <= now)
        })
    }

    /// The first time after `now` at which a lease runs out, unless it is renewed.
    pub fn next_expiry(&self, now: Duration, snapshot: &ClusterSnapshot) -> Option<Duration> {
        snapshot.live().filter_map(|member| self.expires_at(member)).filter(|expiry| *expiry > now).min()
    }

    /// When the member's lease expires, on this node's clock. That is a whole lease after this node first saw the last
    /// renewal. The member sent that renewal earlier still, so by then it has suspended its guests.
    fn expires_at(&self, member: &Member) -> Option<Duration> {
        self.streak.as_ref()?.seen.get(&member.id).map(|(_, since)| *since + member.status.lease)
    }

    fn is_on_time(&self, streak: &Streak, now: Duration) -> bool {
        now.saturating_sub(streak.last_sent) <= self.heartbeat + self.length / 3
    }
}
