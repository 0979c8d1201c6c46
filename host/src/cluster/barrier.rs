//! Barriers, which stop other jobs so that an exclusive one can run.
//!
//! ```text
//!        every live member acknowledges it,          its pool is done
//! raised ──── and no earlier one conflicts ─► granted ────────────────► lowered, then a cooldown
//!    └─────────────── its wait runs out, or its job is gone ──────────────┘
//! ```
//!
//! A barrier waits for `exclusive_wait`, doubled for each of its partition's barriers that gave way just before it. So
//! in the end one outlasts the running jobs, however long they take.
//!
//! Numbers are never used twice, so a late acknowledgement cannot count for another barrier.

use std::collections::BTreeMap;
use std::time::Duration;

use thallo_core::cluster::{Barrier, BarrierNumber, BarrierScope, ClusterState, Cooldowns, MemberId, Postponement};
use thallo_core::store::ClusterSnapshot;
use thallo_core::time::Timestamp;

use super::PoolStatus;

/// After a barrier, ordinary jobs get a cooldown that is as long as the barrier stood, within these bounds.
const SHORTEST_COOLDOWN: Duration = Duration::from_millis(50);
const LONGEST_COOLDOWN: Duration = Duration::from_secs(2);
/// After a barrier over the whole cluster, narrower barriers may be raised this much sooner than the next wide one. The
/// partition that raised it waits this long again, so that the other partitions get their turn first.
const HEAD_START: Duration = Duration::from_millis(100);
/// A postponement is forgotten if no barrier follows it for this long after the cooldowns, since its job is then gone.
const POSTPONEMENT_MEMORY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Barriers {
    /// The standing barriers under which this node has drained.
    acknowledged: Vec<BarrierNumber>,
    /// This node's barriers, each with the uptime at which the node first saw it standing.
    own: BTreeMap<BarrierNumber, (Phase, Duration)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Raised {
        exclusive_wait: Option<Duration>,
    },
    Granted,
    /// It never leaves this phase, since the swap that lowers it may be applied long after it was sent.
    Lowered {
        cooldown: Duration,
        /// Its wait ran out.
        gave_way: bool,
    },
}

impl Barriers {
    pub fn acknowledged(&self) -> Vec<BarrierNumber> {
        self.acknowledged.clone()
    }

    pub fn granted(&self) -> Vec<BarrierNumber> {
        self.own.iter().filter(|(_, (phase, _))| *phase == Phase::Granted).map(|(number, _)| *number).collect()
    }

    /// Moves each barrier on, given the latest snapshot and the pools.
    pub fn advance(&mut self, me: &MemberId, uptime: Duration, snapshot: &ClusterSnapshot, pools: &[PoolStatus]) {
        let pools = || pools.iter().filter(|pool| !pool.retired);
        let drained = |barrier: &&Barrier| {
            let mut covered = pools().filter(|pool| barrier.covers(me, &pool.partition));
            self.acknowledged.contains(&barrier.number)
                || covered.all(|pool| pool.drained_under.contains(&barrier.number))
        };
        self.acknowledged = snapshot.barriers().filter(drained).map(|barrier| barrier.number).collect();

        let own = snapshot.barriers().filter(|barrier| barrier.holder == *me).map(|barrier| {
            let pool = pools().find(|pool| pool.partition == barrier.partition);
            let new = (Phase::Raised { exclusive_wait: None }, uptime);
            let (phase, raised) = self.own.get(&barrier.number).copied().unwrap_or(new);
            let stood = uptime.saturating_sub(raised);
            let phase = match phase {
                lowered @ Phase::Lowered { .. } => lowered,
                _ if pool.is_none_or(|pool| pool.done_with >= barrier.number) => {
                    Phase::Lowered { cooldown: stood.clamp(SHORTEST_COOLDOWN, LONGEST_COOLDOWN), gave_way: false }
                }
                Phase::Granted => Phase::Granted,
                Phase::Raised { .. } if may_be_granted(barrier, snapshot) => Phase::Granted,
                Phase::Raised { exclusive_wait } => {
                    let factor = 2_u32.saturating_pow(times_postponed(barrier, &snapshot.cluster));
                    match exclusive_wait.or(pool.and_then(|pool| Some(pool.barrier_request.as_ref()?.max_wait))) {
                        Some(wait) if stood >= wait.saturating_mul(factor) => {
                            Phase::Lowered { cooldown: wait, gave_way: true }
                        }
                        exclusive_wait => Phase::Raised { exclusive_wait },
                    }
                }
            };
            (barrier.number, (phase, raised))
        });
        self.own = own.collect();
    }

    /// Lowers this node's finished barriers, and raises those that its pools want. `now` is on the store's clock.
    pub fn edit(
        &self,
        me: &MemberId,
        now: Timestamp,
        snapshot: &ClusterSnapshot,
        pools: &[PoolStatus],
        cluster: &mut ClusterState,
    ) {
        if snapshot.now < cluster.cooldowns.began {
            cluster.cooldowns = Cooldowns::default();
        }
        if snapshot.barriers().next().is_none() {
            forget_old_postponements(&mut cluster.cooldowns, now);
        }
        cluster.barriers.clear();
        for barrier in snapshot.barriers() {
            let Some((Phase::Lowered { cooldown, gave_way }, _)) = self.own.get(&barrier.number) else {
                cluster.barriers.push(barrier.clone());
                continue;
            };
            if *gave_way {
                let count = times_postponed(barrier, cluster).saturating_add(1);
                let held_by = snapshot.undrained(barrier).map(|member| member.id.clone()).collect();
                let postponement = Postponement { barrier: barrier.clone(), at: now, count, held_by };
                cluster.cooldowns.postponed.insert(barrier.partition.clone(), postponement);
            } else {
                cluster.cooldowns.postponed.remove(&barrier.partition);
            }
            cluster.cooldowns.began = snapshot.now;
            cluster.cooldowns.partitions.retain(|_, until| *until > now);
            let mut until = now + *cooldown;
            if barrier.scope == BarrierScope::Cluster {
                cluster.cooldowns.all = now + (*cooldown).min(LONGEST_COOLDOWN);
                cluster.cooldowns.cluster = until + HEAD_START;
                until = cluster.cooldowns.cluster + HEAD_START;
            }
            cluster.cooldowns.partitions.insert(barrier.partition.clone(), until);
        }
        // The longest wait first, or one pool's stream of exclusive jobs would keep out the others'.
        let mut requests: Vec<_> =
            pools.iter().filter_map(|pool| Some((pool, pool.barrier_request.as_ref()?))).collect();
        requests.sort_by_key(|(_, barrier_request)| barrier_request.since);
        for (pool, barrier_request) in requests {
            let wide = (barrier_request.scope == BarrierScope::Cluster).then_some(&cluster.cooldowns.cluster);
            let cooldown = cluster.cooldowns.partitions.get(&pool.partition).max(wide);
            // The barriers of the snapshot count too, even those lowered above. A pool's request may still be for the
            // job that has just run under one.
            let in_the_way =
                |other: &Barrier| other.scope == BarrierScope::Cluster || other.partition == pool.partition;
            let taken = snapshot.barriers().any(in_the_way) || cluster.barriers.iter().any(in_the_way);
            if !taken && cluster.cooldowns.all <= now && cooldown.is_none_or(|until| *until <= now) {
                cluster.last_barrier = BarrierNumber((cluster.last_barrier.0 + 1).max(now.0));
                cluster.barriers.push(Barrier {
                    number: cluster.last_barrier,
                    holder: me.clone(),
                    scope: barrier_request.scope,
                    partition: pool.partition.clone(),
                    job: barrier_request.job.clone(),
                    raised_at: now,
                });
            }
        }
    }
}

/// How many barriers of the same partition gave way in a row before this one.
fn times_postponed(barrier: &Barrier, cluster: &ClusterState) -> u32 {
    cluster.cooldowns.postponed.get(&barrier.partition).map_or(0, |postponement| postponement.count)
}

fn forget_old_postponements(cooldowns: &mut Cooldowns, now: Timestamp) {
    let Cooldowns { began, cluster, partitions, postponed, .. } = cooldowns;
    postponed.retain(|partition, _| {
        let may_be_raised_at = partitions.get(partition).copied().unwrap_or(*began).max(*cluster);
        now < may_be_raised_at + POSTPONEMENT_MEMORY
    });
}

/// Whether the barrier's job may start.
fn may_be_granted(barrier: &Barrier, snapshot: &ClusterSnapshot) -> bool {
    let drained = snapshot.undrained(barrier).next().is_none();
    drained && !snapshot.barriers().any(|other| other.number < barrier.number && conflict(other, barrier))
}

/// Whether either one's job would run where the other forbids it.
fn conflict(a: &Barrier, b: &Barrier) -> bool {
    a.covers(&b.holder, &b.partition) || b.covers(&a.holder, &a.partition)
}
