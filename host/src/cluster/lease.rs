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
    /// Ids used so far. A request to join may arrive late, so no id is offered twice.
    joins: u64,
    confirmed_lease: Option<ConfirmedLease>,
    run: Option<Run>,
}

/// An unbroken series of on-time heartbeats.
struct Run {
    began: Duration,
    last_sent: Duration,
    /// The end of each member's lease, and when this node first saw that value.
    seen: BTreeMap<MemberId, (Option<Timestamp>, Duration)>,
}

impl Lease {
    pub fn new(node: String, length: Duration, heartbeat: Duration) -> Self {
        Self { node, length, heartbeat, joins: 1, confirmed_lease: None, run: None }
    }

    pub fn confirmed_lease(&self) -> Option<&ConfirmedLease> {
        self.confirmed_lease.as_ref()
    }

    /// What the next heartbeat asks for.
    pub fn request(&self) -> (MemberId, store::LeaseAction) {
        let action = if self.confirmed_lease.is_some() { store::LeaseAction::Renew } else { store::LeaseAction::Take };
        (MemberId::new(&self.node, self.joins), action)
    }

    pub fn answered(&mut self, sent: Duration, now: Duration, snapshot: &ClusterSnapshot) {
        let (member, _) = self.request();
        if snapshot.member(&member).is_none() {
            (self.confirmed_lease, self.run) = (None, None);
            self.joins += 1;
            return;
        }
        // Counted from the sending, less a margin for drift and for a guest to reach its next check.
        self.confirmed_lease = Some(ConfirmedLease { member, until: sent + self.length - self.length / 10 });
        let unbroken = self.run.take().filter(|run| self.is_on_time(run, now));
        let (began, before) = unbroken.map_or((now, BTreeMap::new()), |run| (run.began, run.seen));
        let seen = snapshot.live().map(|member| {
            let unchanged = before.get(&member.id).filter(|(expires, _)| *expires == member.expires);
            (member.id.clone(), unchanged.copied().unwrap_or((member.expires, now)))
        });
        self.run = Some(Run { began, last_sent: sent, seen: seen.collect() });
    }

    pub fn failed(&mut self) {
        self.run = None;
        if self.confirmed_lease.is_none() {
            self.joins += 1;
        }
    }

    /// The members whose leases have run out although the store was there to renew them: this node
    /// has reached it on time for a whole lease. So an outage of the store costs nobody their jobs.
    pub fn lapsed<'a>(&'a self, now: Duration, snapshot: &'a ClusterSnapshot) -> impl Iterator<Item = &'a Member> {
        let steady = self.run.as_ref().filter(|run| self.is_on_time(run, now));
        let steady = steady.map_or(Duration::ZERO, |run| run.last_sent.saturating_sub(run.began));
        snapshot.live().filter(move |member| {
            steady >= self.length.max(member.status.lease) && self.lapses_at(member).is_some_and(|lapse| lapse <= now)
        })
    }

    /// The first time after `now` at which a lease runs out, unless it is renewed.
    pub fn next_lapse(&self, now: Duration, snapshot: &ClusterSnapshot) -> Option<Duration> {
        snapshot.live().filter_map(|member| self.lapses_at(member)).filter(|lapse| *lapse > now).min()
    }

    /// The member sent its last renewal before this node saw it, so by then it has suspended its guests.
    fn lapses_at(&self, member: &Member) -> Option<Duration> {
        self.run.as_ref()?.seen.get(&member.id).map(|(_, since)| *since + member.status.lease)
    }

    fn is_on_time(&self, run: &Run, now: Duration) -> bool {
        now.saturating_sub(run.last_sent) <= self.heartbeat + self.length / 3
    }
}
