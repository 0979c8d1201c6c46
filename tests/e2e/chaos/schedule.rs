//! The schedule of faults. Faults overlap, but never two on one node, and never two on the store.

use fastrand::Rng;

use super::cluster::NODES;
use crate::harness::Flow;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Kill,
    Freeze,
    Stop,
    Network(Flow),
    StoreRestart,
    KilledConnections,
    Promotion,
    PoolerRestart,
    Reload,
}

const KINDS: [Kind; 11] = [
    Kind::Kill,
    Kind::Freeze,
    Kind::Stop,
    Kind::Network(Flow::Cut),
    Kind::Network(Flow::Blackholed),
    Kind::Network(Flow::RepliesLost),
    Kind::StoreRestart,
    Kind::KilledConnections,
    Kind::Promotion,
    Kind::PoolerRestart,
    Kind::Reload,
];

/// One fault, with the ticks at which it begins and ends.
#[derive(Debug)]
pub struct Fault {
    pub kind: Kind,
    /// The index of the node that fails. Faults of the store, the pooler or the plugin affect every node.
    pub node: usize,
    pub begins: usize,
    pub ends: usize,
}

/// Makes a random schedule in which every kind of fault comes once before any comes again.
pub fn generate(rng: &mut Rng, count: usize) -> Vec<Fault> {
    let (mut kinds, mut free_at, mut store_free_at, mut begins) = (KINDS, [0; NODES], 0, 0);
    let fault = |index| {
        if index % KINDS.len() == 0 {
            rng.shuffle(&mut kinds);
        }
        let (kind, node) = (kinds[index % KINDS.len()], rng.usize(..NODES));
        begins = free_at[node].max(begins + rng.usize(5..40));
        let affects_store = matches!(kind, Kind::StoreRestart | Kind::KilledConnections | Kind::Promotion);
        if affects_store {
            begins = begins.max(store_free_at);
        }
        let lasts = match kind {
            Kind::Reload => 1,
            Kind::StoreRestart | Kind::KilledConnections | Kind::PoolerRestart => rng.usize(1..25),
            // A fault may be shorter than the lease of 15 ticks, about as long, or much longer.
            _ => rng.usize(3..45),
        };
        free_at[node] = begins + lasts;
        if affects_store {
            store_free_at = begins + lasts;
        }
        Fault { kind, node, begins, ends: begins + lasts }
    };
    (0..count).map(fault).collect()
}

pub fn summary(schedule: &[Fault]) -> String {
    let counts = KINDS.map(|kind| format!("{} {kind:?}", schedule.iter().filter(|fault| fault.kind == kind).count()));
    format!("{} faults: {}", schedule.len(), counts.join(", "))
}
