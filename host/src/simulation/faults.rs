//! What befalls nodes, the network and the store, and what operators do meanwhile.

use thallo_queue::cluster::Controls;

use super::network::{Break, Event, Input, Trouble};
use super::scenario::pick;
use super::world::World;
use super::{MS, SECOND};
use crate::partition::Phase;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Crash,
    /// SIGSTOP.
    Freeze,
    /// SIGTERM.
    Stop,
    /// Trouble between one node and the store.
    Link,
    /// A shard answers nobody.
    Outage,
    /// The store's clock steps forward or back, by about a lease or by an hour.
    ClockStep,
    /// An operator pauses a queue, drains a node or scales a partition.
    Control,
    Cancel,
}

impl Fault {
    /// The likelier ones twice.
    pub const ALL: [Self; 10] = {
        use Fault::*;
        [Crash, Freeze, Freeze, Stop, Link, Link, Outage, ClockStep, Control, Cancel]
    };
    /// Those that must cost no node its lease.
    pub const OF_THE_STORE: [Self; 4] = [Self::Outage, Self::ClockStep, Self::Control, Self::Cancel];
}

#[derive(Debug)]
pub enum Mend {
    Start(usize),
    ResetControls,
}

impl World<'_> {
    pub fn inflict(&mut self, fault: Fault) {
        let (scenario, slot, now) = (self.net.scenario, self.victim(), self.net.now);
        let rng = &mut self.net.rng;
        // Most often about a lease, where nodes disagree on whether it has run out.
        let span = scenario.lease * pick(rng, &[0, 7, 7, 14]) / 10 + rng.u64(..scenario.lease * 7 / 10);
        let shards = pick(rng, &[0..2, 0..2, 0..1, 1..2]);
        match (fault, &mut self.nodes[slot]) {
            (Fault::Crash, Some(_)) => self.bury(slot, span),
            (Fault::Freeze, Some(node)) => node.frozen_until = node.frozen_until.max(now + span),
            (Fault::Stop, Some(node)) => {
                for (delay, phase) in [(0, Phase::Draining), (pick(rng, &[50 * MS, 25 * SECOND]), Phase::Aborting)] {
                    self.net.after(delay, Event::Deliver(node.address, Input::Phase(phase)));
                }
            }
            (Fault::Crash | Fault::Freeze | Fault::Stop, None) => {}
            (Fault::Link, _) => {
                let (heartbeats, trouble) =
                    (pick(rng, &[None, None, Some(true), Some(false)]), pick(rng, &Trouble::ALL));
                self.net.breaks.push(Break { slots: slot..slot + 1, shards, heartbeats, trouble, until: now + span });
            }
            (Fault::Outage, _) => {
                let (slots, until) = (0..scenario.nodes, now + 2 * scenario.heartbeat + span);
                self.net.breaks.push(Break { slots, shards, heartbeats: None, trouble: Trouble::RequestLost, until });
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
                self.net.after(span, Event::Mend(Mend::ResetControls));
            }
            (Fault::Cancel, _) => {
                for jobs in self.shards.iter_mut().map(|shard| &mut shard.jobs).filter(|jobs| !jobs.rows.is_empty()) {
                    jobs.cancel(rng.usize(..jobs.rows.len()));
                }
            }
        }
    }

    pub fn mend(&mut self, mend: Mend) {
        match mend {
            Mend::Start(slot) => self.start(slot),
            Mend::ResetControls => {
                self.control(|controls| *controls = Controls { revision: controls.revision, ..Controls::default() });
            }
        }
    }

    fn control(&mut self, change: impl FnOnce(&mut Controls)) {
        self.shards[0].edit(|board| {
            change(&mut board.controls);
            board.controls.revision += 1;
        });
    }

    /// Any node, the leader or the holder of a barrier.
    fn victim(&mut self) -> usize {
        let board = &self.shards[0].view.board;
        let holder = board.barriers.first().map(|barrier| &barrier.holder);
        let chosen = pick(&mut self.net.rng, &[None, board.leader.as_ref(), holder]);
        let node = self.nodes.iter().flatten().find(|node| chosen.is_some_and(|member| member.node() == node.id));
        node.map_or_else(|| self.net.rng.usize(..self.nodes.len()), |node| node.address.slot)
    }
}
