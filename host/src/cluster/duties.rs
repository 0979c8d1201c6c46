//! Gives each schedule, and each partition with `run_on = "leader"`, to one node: the leader if it has that duty, and
//! otherwise any node that does.
//!
//! ```text
//!        its swap comes first        it drains, loses the duty in a reload,       its pool has no
//! vacant ───────────────────► held ─── or a leader that has it appears ───► finishing ─ more jobs ─► released
//!    ▲                          ▲                                               │                      │
//!    │                          └─────────────── that reason is gone ───────────┘                      │
//!    └───────────────────────────────── the store shows the release ───────────────────────────────────┘
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use thallo_core::cluster::{ClusterState, Duty, Member, MemberId, MemberStatus};
use thallo_core::job::{NodeName, PartitionName};
use thallo_core::store::ClusterSnapshot;

use super::{Handover, PoolStatus};

/// How long after its next tick the cluster remembers a schedule whose node is away.
const SCHEDULE_MEMORY: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Default)]
pub(super) struct Duties {
    /// The duties for which the cluster's state names this node.
    own: BTreeMap<Duty, Phase>,
    last_handover: Handover,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Held,
    /// The partition's pool starts no more jobs, and reports this number once its last one is settled.
    Finishing(Handover),
    /// It never goes back to an earlier phase, since the swap that releases it may be applied long after it was sent.
    Released,
}

impl Duties {
    /// The duties that this node may act on.
    pub fn held(&self) -> BTreeSet<Duty> {
        self.own.iter().filter(|(_, phase)| **phase == Phase::Held).map(|(duty, _)| duty.clone()).collect()
    }

    /// The partitions that this node hands back once their running jobs have ended.
    pub fn handovers(&self) -> BTreeMap<PartitionName, Handover> {
        let finishing = self.own.iter().filter_map(|own| match own {
            (Duty::Partition(name), Phase::Finishing(handover)) => Some((name.clone(), *handover)),
            _ => None,
        });
        finishing.collect()
    }

    pub fn are_all_released(&self) -> bool {
        self.own.values().all(|phase| *phase == Phase::Released)
    }

    /// Call it when the node's lease has ended, and its duties with it.
    pub fn forget(&mut self) {
        self.own.clear();
    }

    /// Moves each of this node's duties on, given the latest snapshot and the pools.
    pub fn advance(&mut self, me: &MemberId, status: &MemberStatus, snapshot: &ClusterSnapshot, pools: &[PoolStatus]) {
        let other_leader = snapshot.leader().filter(|leader| leader.id != *me && !leader.status.draining);
        let belongs_here = |duty| status.duties.contains(duty) && !other_leader.is_some_and(|leader| has(leader, duty));
        let before = std::mem::take(&mut self.own);
        // Partitions sort before schedules, so their phases are known when a schedule's is decided.
        for (duty, _) in snapshot.cluster.duties.iter().filter(|(_, holder)| *holder == me) {
            let phase = match (before.get(duty).copied().unwrap_or(Phase::Held), duty) {
                (Phase::Released, _) => Phase::Released,
                _ if belongs_here(duty) && !status.draining => Phase::Held,
                (Phase::Held, Duty::Partition(_)) => {
                    self.last_handover.0 += 1;
                    Phase::Finishing(self.last_handover)
                }
                (Phase::Finishing(handover), Duty::Partition(name)) => {
                    let pool = pools.iter().find(|pool| pool.partition == *name);
                    let is_done = pool.is_none_or(|pool| pool.retired || pool.finished_handover == Some(handover));
                    if is_done { Phase::Released } else { Phase::Finishing(handover) }
                }
                // No other node may take a draining leader's schedules, so it runs them until it can resign.
                (_, Duty::Schedule(_))
                    if belongs_here(duty)
                        && snapshot.cluster.leader.as_ref() == Some(me)
                        && !self.are_all_released() =>
                {
                    Phase::Held
                }
                (_, Duty::Schedule(_)) => Phase::Released,
            };
            self.own.insert(duty.clone(), phase);
        }
    }

    /// Removes this node's released duties from `cluster`, and takes the vacant ones that fall to it. Call it after the
    /// election's edit, so that the swap which elects a leader gives it its duties too.
    pub fn edit(&self, me: &MemberId, status: &MemberStatus, snapshot: &ClusterSnapshot, cluster: &mut ClusterState) {
        let is_released = |duty: &Duty| self.own.get(duty) == Some(&Phase::Released);
        cluster.duties.retain(|duty, holder| snapshot.member(holder).is_some() && !is_released(duty));
        let Some(leader) = cluster.leader.as_ref().and_then(|leader| snapshot.member(leader)) else { return };
        for duty in status.duties.iter().filter(|_| !status.draining) {
            if snapshot.holder(duty).is_none() && (leader.id == *me || !has(leader, duty)) {
                cluster.duties.insert(duty.clone(), me.clone());
            }
        }
        if leader.id == *me {
            forget_removed_schedules(snapshot, cluster);
        }
    }
}

fn has(member: &Member, duty: &Duty) -> bool {
    member.status.duties.contains(duty)
}

/// Drops the states of schedules that no live node has. One is kept while the node that last ran it is away, so that a
/// restart of that node does not lose the schedule's missed ticks.
fn forget_removed_schedules(snapshot: &ClusterSnapshot, cluster: &mut ClusterState) {
    cluster.schedules.retain(|name, state| {
        let duty = Duty::Schedule(name.clone());
        let is_away = |node: &NodeName| snapshot.live().all(|member| member.status.name != *node);
        let is_recent = || state.next_run.is_some_and(|next| snapshot.now < next + SCHEDULE_MEMORY);
        snapshot.live().any(|member| has(member, &duty)) || (state.node.as_ref().is_some_and(is_away) && is_recent())
    });
}
