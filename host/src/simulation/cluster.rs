//! The nodes, the network and the shards, and what faults and operators do to them.

use thallo_core::cluster::Controls;
use thallo_core::store::Amendment;

use super::clock::{MS, SECOND, Time};
use super::network::{Address, Disruption, Event, Input, Network, NetworkFault, Repair};
use super::node::Node;
use super::scenario::{Fault, pick};
use super::shard::Shard;
use crate::partition::Phase;

pub struct Cluster<'a> {
    pub net: Network<'a>,
    /// The main one, and that of the partition which has its own.
    pub shards: [Shard; 2],
    /// None while a node's process is not running.
    pub nodes: Vec<Option<Node>>,
    /// How many processes have been started.
    pub started: u64,
}

impl Cluster<'_> {
    fn start(&mut self, slot: usize) {
        self.started += 1;
        self.nodes[slot] = Some(Node::start(Address { slot, incarnation: self.started }, &mut self.net));
    }

    /// Ends a process, and starts the next one after `pause`.
    pub fn kill(&mut self, slot: usize, pause: Time) {
        self.nodes[slot] = None;
        self.net.after(pause, Event::Repair(Repair::Start(slot)));
    }

    pub fn inject(&mut self, fault: Fault) {
        let (scenario, slot, now) = (self.net.scenario, self.victim(), self.net.now);
        let (store_time, rng) = (self.net.store_time(), &mut self.net.rng);
        // Most often about a lease, where nodes disagree on whether it has run out.
        let span = scenario.lease * pick(rng, &[0, 7, 7, 14]) / 10 + rng.u64(..scenario.lease * 7 / 10);
        let shards = pick(rng, &[0..2, 0..2, 0..1, 1..2]);
        match (fault, &mut self.nodes[slot]) {
            (Fault::Crash, Some(_)) => self.kill(slot, span),
            (Fault::Freeze, Some(node)) => node.frozen_until = node.frozen_until.max(now + span),
            (Fault::Stop, Some(node)) => {
                for (delay, phase) in [(0, Phase::Draining), (pick(rng, &[50 * MS, 25 * SECOND]), Phase::Aborting)] {
                    self.net.after(delay, Event::Deliver(node.address, Input::Phase(phase)));
                }
            }
            (Fault::Crash | Fault::Freeze | Fault::Stop, None) => {}
            (Fault::Link, _) => {
                let (heartbeats, network_fault) =
                    (pick(rng, &[None, None, Some(true), Some(false)]), pick(rng, &NetworkFault::ALL));
                self.net.disruptions.push(Disruption {
                    slots: slot..slot + 1,
                    shards,
                    heartbeats,
                    network_fault,
                    until: now + span,
                });
            }
            (Fault::Outage, _) => {
                let (slots, until) = (0..scenario.nodes, now + 2 * scenario.heartbeat + span);
                self.net.disruptions.push(Disruption {
                    slots,
                    shards,
                    heartbeats: None,
                    network_fault: NetworkFault::RequestLost,
                    until,
                });
            }
            (Fault::ClockStep, _) => {
                self.net.stepped +=
                    pick(rng, &[span, scenario.lease + span, 3600 * SECOND]) as i64 * pick(rng, &[-1, 1]);
            }
            (Fault::Control, _) => {
                let (script, choice) = (&scenario.jobs[rng.usize(..scenario.jobs.len())], rng.u8(..3));
                let partition = scenario.partitions[script.partition].0.clone();
                self.control(|controls| match choice {
                    0 => _ = controls.paused_queues.insert(script.queue.clone()),
                    1 => _ = controls.drained_nodes.insert(format!("n{slot}").parse().unwrap()),
                    _ => controls.partitions.entry(partition).or_default().concurrency = Some(1 + slot),
                });
                self.net.after(span, Event::Repair(Repair::ResetControls));
            }
            (Fault::Cancel, _) => {
                for shard in self.shards.iter_mut().filter(|shard| !shard.jobs.is_empty()) {
                    shard.amend(store_time, rng.usize(..shard.jobs.len()), Amendment::Cancel);
                }
            }
        }
    }

    pub fn repair(&mut self, repair: Repair) {
        match repair {
            Repair::Start(slot) => self.start(slot),
            Repair::ResetControls => {
                self.control(|controls| *controls = Controls { revision: controls.revision, ..Controls::default() });
            }
        }
    }

    fn control(&mut self, change: impl FnOnce(&mut Controls)) {
        self.shards[0].edit(self.net.store_time(), |cluster| {
            change(&mut cluster.controls);
            cluster.controls.revision += 1;
        });
    }

    /// Any node, the leader or the holder of a barrier.
    fn victim(&mut self) -> usize {
        let cluster = &self.shards[0].snapshot.cluster;
        let holder = cluster.barriers.first().map(|barrier| &barrier.holder);
        let chosen = pick(&mut self.net.rng, &[None, cluster.leader.as_ref(), holder]);
        let node = self.nodes.iter().flatten().find(|node| chosen.is_some_and(|member| member.node() == node.id));
        node.map_or_else(|| self.net.rng.usize(..self.nodes.len()), |node| node.address.slot)
    }
}
