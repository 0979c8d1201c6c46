//! One node's lease on one shard, and its judgement of the others'.
//!
//! ```text
//!            confirmed              seen revoked
//! joining ──────────────► holding ───────────────► joining, under a new id
//! ```
//!
//! Only revocation ends a lease. One that has merely expired is renewed, with all its jobs.

use std::time::Duration;

use thallo_queue::cluster::MemberId;
use thallo_queue::store::{self, View};
use thallo_queue::time::Timestamp;

use super::Tenure;

pub(super) struct Lease {
    node: String,
    length: Duration,
    heartbeat: Duration,
    /// Ids used so far. A request to join may arrive late, so no id is offered twice.
    joins: u64,
    tenure: Option<Tenure>,
    run: Option<Run>,
}

/// An unbroken series of on-time heartbeats.
struct Run {
    began: Duration,
    last_sent: Duration,
    last_stamp: Timestamp,
}

impl Lease {
    pub fn new(node: String, length: Duration, heartbeat: Duration) -> Self {
        Self { node, length, heartbeat, joins: 1, tenure: None, run: None }
    }

    pub fn tenure(&self) -> Option<&Tenure> {
        self.tenure.as_ref()
    }

    /// What the next heartbeat asks for.
    pub fn request(&self) -> (MemberId, store::Lease) {
        let action = if self.tenure.is_some() { store::Lease::Renew } else { store::Lease::Take };
        (MemberId::new(&self.node, self.joins), action)
    }

    pub fn answered(&mut self, sent: Duration, now: Duration, view: &View) {
        let (member, _) = self.request();
        if view.member(&member).is_none() {
            (self.tenure, self.run) = (None, None);
            self.joins += 1;
            return;
        }
        // Counted from the sending, less a margin for drift and for a guest to reach its next check.
        self.tenure = Some(Tenure { member, until: sent + self.length - self.length / 10 });
        let unbroken = self.run.take().filter(|run| {
            let gap = now.saturating_sub(run.last_sent);
            let store_clock_jumped = view.now - run.last_stamp > gap + self.length / 20;
            gap <= self.heartbeat + self.length / 3 && !store_clock_jumped
        });
        self.run = Some(Run { began: unbroken.map_or(now, |run| run.began), last_sent: sent, last_stamp: view.now });
    }

    pub fn failed(&mut self) {
        self.run = None;
        if self.tenure.is_none() {
            self.joins += 1;
        }
    }

    /// The members whose leases have run out although the store was there to renew them: this node
    /// has reached it on time for a whole lease. So an outage of the store costs nobody their jobs.
    pub fn lapsed<'a>(&self, now: Duration, view: &'a View) -> impl Iterator<Item = &'a thallo_queue::cluster::Member> {
        let current =
            self.run.as_ref().filter(|run| now.saturating_sub(run.last_sent) <= self.heartbeat + self.length / 3);
        let steady = current.map_or(Duration::ZERO, |run| run.last_sent.saturating_sub(run.began));
        let length = self.length;
        view.live().filter(move |member| member.expires <= Some(view.now) && steady >= length.max(member.stance.lease))
    }
}
