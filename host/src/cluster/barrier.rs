//! Barriers, which make jobs run alone.
//!
//! ```text
//!        every live member acknowledges it,          its pool is done
//! raised ──── and no earlier one conflicts ─► granted ────────────────► lowered, then a rest
//!    └──────────── `exclusive_wait` passes, or its job is gone ───────────┘
//! ```
//!
//! Numbers are never used twice, so a late acknowledgement can vouch for no other barrier.

use std::collections::BTreeMap;
use std::time::Duration;

use thallo_queue::cluster::{Barrier, BarrierNumber, Board, MemberId, Reach, Rests};
use thallo_queue::store::View;
use thallo_queue::time::Timestamp;

use super::PoolState;

/// Ordinary jobs get as long as the barrier stood, within these bounds.
const SHORTEST_REST: Duration = Duration::from_millis(50);
const LONGEST_REST: Duration = Duration::from_secs(2);
/// After a barrier over the cluster, narrower ones get this head start on the next, and other
/// partitions as much again on the one that raised it.
const HEAD_START: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Barriers {
    /// The standing barriers under which this node has drained.
    acknowledged: Vec<BarrierNumber>,
    /// Each with the uptime at which this node first saw it standing.
    own: BTreeMap<BarrierNumber, (Phase, Duration)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Raised {
        patience: Option<Duration>,
    },
    Granted,
    /// For good: the swap that lowers it may be applied long after it is sent.
    Lowered {
        rest: Duration,
    },
}

impl Barriers {
    pub fn acknowledged(&self) -> Vec<BarrierNumber> {
        self.acknowledged.clone()
    }

    pub fn granted(&self) -> Vec<BarrierNumber> {
        self.own.iter().filter(|(_, (phase, _))| *phase == Phase::Granted).map(|(number, _)| *number).collect()
    }

    /// Moves each barrier on, given the latest view and the pools.
    pub fn advance(&mut self, me: &MemberId, uptime: Duration, view: &View, pools: &[PoolState]) {
        let pools = || pools.iter().filter(|pool| !pool.retired);
        let drained = |barrier: &&Barrier| {
            let mut covered = pools().filter(|pool| barrier.covers(me, &pool.partition));
            self.acknowledged.contains(&barrier.number)
                || covered.all(|pool| pool.drained_under.contains(&barrier.number))
        };
        self.acknowledged = view.barriers().filter(drained).map(|barrier| barrier.number).collect();

        let own = view.barriers().filter(|barrier| barrier.holder == *me).map(|barrier| {
            let pool = pools().find(|pool| pool.partition == barrier.partition);
            let new = (Phase::Raised { patience: None }, uptime);
            let (phase, raised) = self.own.get(&barrier.number).copied().unwrap_or(new);
            let stood = uptime.saturating_sub(raised);
            let phase = match phase {
                lowered @ Phase::Lowered { .. } => lowered,
                _ if pool.is_none_or(|pool| pool.done_with >= barrier.number) => {
                    Phase::Lowered { rest: stood.clamp(SHORTEST_REST, LONGEST_REST) }
                }
                Phase::Granted => Phase::Granted,
                Phase::Raised { .. } if is_due(barrier, view) => Phase::Granted,
                Phase::Raised { patience } => {
                    match patience.or(pool.and_then(|pool| Some(pool.want.as_ref()?.patience))) {
                        Some(patience) if stood >= patience => Phase::Lowered { rest: patience },
                        patience => Phase::Raised { patience },
                    }
                }
            };
            (barrier.number, (phase, raised))
        });
        self.own = own.collect();
    }

    /// Lowers this node's finished barriers, and raises those that its pools want. `now` is on the store's clock.
    pub fn edit(&self, me: &MemberId, now: Timestamp, view: &View, pools: &[PoolState], board: &mut Board) {
        if view.now < board.rests.began {
            board.rests = Rests::default();
        }
        board.barriers.clear();
        for barrier in view.barriers() {
            let Some((Phase::Lowered { rest }, _)) = self.own.get(&barrier.number) else {
                board.barriers.push(barrier.clone());
                continue;
            };
            board.rests.began = view.now;
            board.rests.partitions.retain(|_, until| *until > now);
            let mut until = now + *rest;
            if barrier.reach == Reach::Cluster {
                board.rests.all = now + (*rest).min(LONGEST_REST);
                board.rests.cluster = until + HEAD_START;
                until = board.rests.cluster + HEAD_START;
            }
            board.rests.partitions.insert(barrier.partition.clone(), until);
        }
        // The longest wait first, or one pool's stream of exclusive jobs would keep out the others'.
        let mut wants: Vec<_> = pools.iter().filter_map(|pool| Some((pool, pool.want.as_ref()?))).collect();
        wants.sort_by_key(|(_, want)| want.since);
        for (pool, want) in wants {
            let wide = (want.reach == Reach::Cluster).then_some(&board.rests.cluster);
            let rest = board.rests.partitions.get(&pool.partition).max(wide);
            // The board's as it was read too: a want may be for the job of a barrier just lowered.
            let in_the_way = |other: &Barrier| other.reach == Reach::Cluster || other.partition == pool.partition;
            let taken = view.barriers().any(in_the_way) || board.barriers.iter().any(in_the_way);
            if !taken && board.rests.all <= now && rest.is_none_or(|until| *until <= now) {
                board.last_barrier = BarrierNumber((board.last_barrier.0 + 1).max(now.0));
                board.barriers.push(Barrier {
                    number: board.last_barrier,
                    holder: me.clone(),
                    reach: want.reach,
                    partition: pool.partition.clone(),
                    job: want.job.clone(),
                    raised_at: now,
                });
            }
        }
    }
}

/// Whether the barrier's job may start.
fn is_due(barrier: &Barrier, view: &View) -> bool {
    let concerned = |member: &MemberId| barrier.reach != Reach::Node || *member == barrier.holder;
    let drained =
        view.live().all(|member| !concerned(&member.id) || member.stance.acknowledged.contains(&barrier.number));
    drained && !view.barriers().any(|other| other.number < barrier.number && conflict(other, barrier))
}

/// Whether either one's job would run where the other forbids it.
fn conflict(a: &Barrier, b: &Barrier) -> bool {
    a.covers(&b.holder, &b.partition) || b.covers(&a.holder, &a.partition)
}
