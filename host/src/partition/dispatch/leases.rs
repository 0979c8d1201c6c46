//! Follows the leases under which a pool holds its jobs: one on the main shard, and one on its own shard if it has one.

use std::time::Duration;

use thallo_core::cluster::MemberId;

use super::{DesiredState, Shard};
use crate::cluster::ConfirmedLease;

#[derive(Default)]
pub(super) struct Leases {
    main: Option<MemberId>,
    own: Option<MemberId>,
    /// The uptime at which the first of the leases may run out.
    safe_until: Duration,
}

/// What has become of the leases since the last step.
pub(super) struct LeaseChange {
    /// The lease on the main shard was lost, or replaced by another.
    pub main_changed: bool,
    pub own_changed: bool,
    /// The leases may have run out for a while, and are now safe again.
    pub resumed: bool,
}

impl Leases {
    /// `shards` are those on which the pool needs a lease.
    pub fn update(&mut self, now: Duration, desired: &DesiredState, shards: &[Shard]) -> LeaseChange {
        let lease =
            |shard| if shard == Shard::Main { desired.view.confirmed_lease.as_ref() } else { desired.own_lease };
        let member = |shard| lease(shard).map(|lease: &ConfirmedLease| lease.member.clone());
        let ends = shards.iter().map(|shard| lease(*shard).map_or(Duration::ZERO, |lease| lease.until));
        let new =
            Self { main: member(Shard::Main), own: member(Shard::Own), safe_until: ends.min().unwrap_or_default() };
        let change = LeaseChange {
            main_changed: new.main != self.main,
            own_changed: new.own != self.own,
            resumed: !self.are_safe(now) && new.are_safe(now),
        };
        *self = new;
        change
    }

    pub fn member(&self, shard: Shard) -> Option<&MemberId> {
        if shard == Shard::Main { self.main.as_ref() } else { self.own.as_ref() }
    }

    /// Whether no other node can have revoked any of the leases yet.
    pub fn are_safe(&self, now: Duration) -> bool {
        now < self.safe_until
    }

    pub fn safe_until(&self) -> Duration {
        self.safe_until
    }
}
