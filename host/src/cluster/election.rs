//! Elects the leader. The cluster's state names it, and that counts only while its lease is live.
//!
//! ```text
//!           nobody leads, and its swap comes first
//! standby ────────────────────────────────────────► leader
//!    ▲                                                │
//!    └── its lease is revoked, or it drains and resigns
//! ```

use std::time::Duration;

use thallo_core::cluster::{ClusterState, Leader, Member, MemberId, MemberStatus, Term};
use thallo_core::store::ClusterSnapshot;

#[derive(Default)]
pub(super) struct Election {
    /// The leader from which a heartbeat was last notified, and when.
    heard_leader: Option<(MemberId, Duration)>,
    /// The last term from which this node resigned. The store may apply a resignation long after it was sent, so the
    /// node never acts as leader in that term again.
    resigned: Term,
}

impl Election {
    pub fn heard_leader(&mut self, leader: MemberId, now: Duration) {
        self.heard_leader = Some((leader, now));
    }

    /// Whether the member has been heard as leader within its lease. Such a leader is not revoked, even if the snapshots
    /// show no renewal.
    pub fn has_heard_lately(&self, member: &Member, now: Duration) -> bool {
        self.heard_leader
            .as_ref()
            .is_some_and(|(id, at)| *id == member.id && now.saturating_sub(*at) < member.status.lease)
    }

    pub fn leader(&self, me: &MemberId, snapshot: &ClusterSnapshot) -> Option<Leader> {
        let leads = snapshot.cluster.leader.as_ref() == Some(me) && snapshot.cluster.term > self.resigned;
        leads.then(|| Leader { term: snapshot.cluster.term, member: me.clone() })
    }

    pub fn resign(&mut self, me: &MemberId, snapshot: &ClusterSnapshot) {
        if let Some(leader) = self.leader(me, snapshot) {
            self.resigned = leader.term;
        }
    }

    /// Makes this node the leader if there is none, or removes it if it has resigned.
    pub fn edit(&self, me: &MemberId, status: &MemberStatus, snapshot: &ClusterSnapshot, cluster: &mut ClusterState) {
        let goes_first =
            |other: &Member| other.status.prefers_lead && !other.status.draining && other.is_present(snapshot.now);
        match snapshot.leader() {
            Some(leader) if leader.id == *me && cluster.term <= self.resigned => cluster.leader = None,
            None if !status.draining && (status.prefers_lead || !snapshot.live().any(goes_first)) => {
                // A term is also no lower than the time, so that terms still rise after a store has lost its data.
                cluster.term = Term((cluster.term.max(self.resigned).0 + 1).max(snapshot.now.0));
                cluster.leader = Some(me.clone());
            }
            _ => {}
        }
    }
}
