//! Which fault strikes when. Faults overlap, though never on one node, nor two on Redis.

use fastrand::Rng;

use super::rig::NODES;
use crate::harness::Flow;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Kill,
    Freeze,
    Stop,
    Network(Flow),
    RedisRestart,
    Promotion,
    PoolerRestart,
    Reload,
}

const KINDS: [Kind; 10] = [
    Kind::Kill,
    Kind::Freeze,
    Kind::Stop,
    Kind::Network(Flow::Cut),
    Kind::Network(Flow::Swallowed),
    Kind::Network(Flow::RepliesLost),
    Kind::RedisRestart,
    Kind::Promotion,
    Kind::PoolerRestart,
    Kind::Reload,
];

/// Times are in ticks.
#[derive(Debug)]
pub struct Fault {
    pub kind: Kind,
    /// Where it strikes, unless it concerns every node.
    pub node: usize,
    pub begins: usize,
    pub ends: usize,
}

/// Every kind comes once before any comes again.
pub fn draw(rng: &mut Rng, count: usize) -> Vec<Fault> {
    let (mut kinds, mut free_at, mut redis_free_at, mut begins) = (KINDS, [0; NODES], 0, 0);
    let fault = |index| {
        if index % KINDS.len() == 0 {
            rng.shuffle(&mut kinds);
        }
        let (kind, node) = (kinds[index % KINDS.len()], rng.usize(..NODES));
        begins = free_at[node].max(begins + rng.usize(5..40));
        let strikes_redis = matches!(kind, Kind::RedisRestart | Kind::Promotion);
        if strikes_redis {
            begins = begins.max(redis_free_at);
        }
        let lasts = match kind {
            Kind::Reload => 1,
            Kind::RedisRestart | Kind::PoolerRestart => rng.usize(1..25),
            // Shorter than the lease of 15 ticks, about as long, or much longer.
            _ => rng.usize(3..45),
        };
        free_at[node] = begins + lasts;
        if strikes_redis {
            redis_free_at = begins + lasts;
        }
        Fault { kind, node, begins, ends: begins + lasts }
    };
    (0..count).map(fault).collect()
}

pub fn summary(schedule: &[Fault]) -> String {
    let counts = KINDS.map(|kind| format!("{} {kind:?}", schedule.iter().filter(|fault| fault.kind == kind).count()));
    format!("{} faults: {}", schedule.len(), counts.join(", "))
}
