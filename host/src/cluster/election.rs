//! Who leads. The seat is a field of the board, and counts only while its holder's lease stands.
//!
//! ```text
//!           the seat is vacant, and the swap wins
//! standby ────────────────────────────────────────► leader
//!    ▲                                                │
//!    └── its lease is revoked, or it drains and resigns
//! ```

use std::time::Duration;

use thallo_core::cluster::{ClusterState, Leader, Member, MemberId, MemberStatus, Term};
use thallo_core::store::ClusterSnapshot;

#[derive(Default)]
pub(super) struct Election {
    /// The leader's last published heartbeat.
    heard: Option<(MemberId, Duration)>,
    /// A resignation may be applied long after it is sent, so its term is never used again.
    resigned: Term,
}

impl Election {
    pub fn heard(&mut self, leader: MemberId, now: Duration) {
        self.heard = Some((leader, now));
    }

    /// A leader is deposed only when its published heartbeat is as stale as its stamped one.
    pub fn hears(&self, member: &Member, now: Duration) -> bool {
        self.heard.as_ref().is_some_and(|(id, at)| *id == member.id && now.saturating_sub(*at) < member.status.lease)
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

    /// Takes a vacant seat, or leaves a resigned one.
    pub fn edit(&self, me: &MemberId, status: &MemberStatus, snapshot: &ClusterSnapshot, cluster: &mut ClusterState) {
        let goes_first =
            |other: &Member| other.status.prefers_lead && !other.status.draining && other.is_present(snapshot.now);
        match snapshot.leader() {
            Some(leader) if leader.id == *me && cluster.term <= self.resigned => cluster.leader = None,
            None if !status.draining && (status.prefers_lead || !snapshot.live().any(goes_first)) => {
                // From the clock too, so that terms still rise after a store has lost its data.
                cluster.term = Term((cluster.term.max(self.resigned).0 + 1).max(snapshot.now.0));
                cluster.leader = Some(me.clone());
            }
            _ => {}
        }
    }
}
