//! Who leads. The seat is a field of the board, and counts only while its holder's lease stands.
//!
//! ```text
//!           the seat is vacant, and the swap wins
//! standby ────────────────────────────────────────► leader
//!    ▲                                                │
//!    └── its lease is revoked, or it drains and resigns
//! ```

use std::time::Duration;

use thallo_queue::cluster::{Board, Leader, Member, MemberId, Stance, Term};
use thallo_queue::store::View;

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
        self.heard.as_ref().is_some_and(|(id, at)| *id == member.id && now.saturating_sub(*at) < member.stance.lease)
    }

    pub fn leader(&self, me: &MemberId, view: &View) -> Option<Leader> {
        let leads = view.board.leader.as_ref() == Some(me) && view.board.term > self.resigned;
        leads.then(|| Leader { term: view.board.term, member: me.clone() })
    }

    pub fn resign(&mut self, me: &MemberId, view: &View) {
        if let Some(leader) = self.leader(me, view) {
            self.resigned = leader.term;
        }
    }

    /// Takes a vacant seat, or leaves a resigned one.
    pub fn edit(&self, me: &MemberId, stance: &Stance, view: &View, board: &mut Board) {
        let goes_first =
            |other: &Member| other.stance.prefers_lead && !other.stance.draining && other.is_present(view.now);
        match view.leader() {
            Some(leader) if leader.id == *me && board.term <= self.resigned => board.leader = None,
            None if !stance.draining && (stance.prefers_lead || !view.live().any(goes_first)) => {
                // From the clock too, so that terms still rise after a store has lost its data.
                board.term = Term((board.term.max(self.resigned).0 + 1).max(view.now.0));
                board.leader = Some(me.clone());
            }
            _ => {}
        }
    }
}
