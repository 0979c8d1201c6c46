//! What must hold, judged from the store and the guests and never from a node's own opinion.

use std::collections::HashSet;

use thallo_queue::cluster::{MemberId, Term};
use thallo_queue::job::{Job, JobId, Scope, State};
use thallo_queue::store::{self, Settlement, Step};

use super::faults::Fault;
use super::jobs::Row;
use super::network::Network;
use super::node::Node;
use super::scenario::{Scenario, Script};
use super::shard::Shard;
use crate::config::{PartitionConfig, RunOn};
use crate::partition::dispatch::{Ask, Reply};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    /// A node that has lost a job neither runs nor settles it, and one that has not loses no outcome.
    OneSettlement,
    /// An exclusive job overlaps nothing in its scope.
    Alone,
    /// The store accepts one leader's writes.
    OneLeader,
    /// Once faults stop, a node leads and every job ends, in spite of any flood.
    Progress,
    /// Faults cost a job neither attempts nor its lane, and those of the store cost no node its lease.
    NoHarm,
}

#[derive(Debug, PartialEq)]
pub struct Violation {
    pub promise: Promise,
    pub how: String,
}

type Verdict = Result<(), Violation>;

impl Promise {
    pub fn broken(self, how: String) -> Violation {
        Violation { promise: self, how }
    }
}

macro_rules! require {
    ($promise:ident, $holds:expr, $($how:tt)*) => {
        if !$holds {
            return Err(Promise::$promise.broken(format!($($how)*)));
        }
    };
}

#[derive(Default)]
pub struct Checker {
    /// The latest term, and who took it.
    seat: (Term, Option<MemberId>),
    /// The latest term under which each shard gave out jobs.
    claimed_in: [Term; 2],
    /// Each job whose guest has succeeded, with how many nodes had died under it by then.
    successes: HashSet<(JobId, u8)>,
}

/// A guest that can act now, or that is suspended on a node whose lease stands.
struct Present {
    id: JobId,
    slot: usize,
    pool: usize,
    exclusive: Option<Scope>,
    is_suspect: bool,
}

impl Checker {
    /// Call it after every event.
    pub fn moment(&mut self, net: &Network, shards: &[Shard; 2], nodes: &[Option<Node>]) -> Verdict {
        let (main, mut present) = (&shards[0].view, Vec::new());
        for node in nodes.iter().flatten() {
            for (pool, (_, config)) in net.scenario.partitions.iter().enumerate() {
                let mut floor = node.pools[pool].workers.0.borrow_mut();
                while let Some((id, crashes)) = floor.succeeded.pop() {
                    let is_first = self.successes.insert((id.clone(), crashes));
                    require!(OneSettlement, is_first, "{id} has succeeded twice, though no node lost it in between");
                }
                if floor.running.is_empty() {
                    continue;
                }
                let (name, shard) = (&node.id, &shards[usize::from(config.store.is_some())]);
                let acts = node.frozen_until <= net.now && floor.is_open(node.uptime(net.now));
                for guest in &floor.running {
                    let (id, job) = (&guest.job.id, &guest.job);
                    if acts {
                        let holder = shard.jobs.find(id).and_then(|row| shard.view.member(row.holder.as_ref()?));
                        let holds = holder.is_some_and(|holder| holder.id.node() == name);
                        require!(OneSettlement, holds, "{name} runs {id}, which it does not hold");
                        let leads = config.run_on == RunOn::All || main.leader().is_some_and(|it| it.id.node() == name);
                        require!(OneLeader, leads, "{name} runs {id} and does not lead");
                    }
                    if acts || guest.member.as_ref().is_some_and(|member| main.member(member).is_some()) {
                        let (slot, exclusive) = (node.address.slot, job.spec.options.exclusive);
                        present.push(Present {
                            id: id.clone(),
                            slot,
                            pool,
                            exclusive,
                            is_suspect: job.tally.crashes > 1,
                        });
                    }
                }
            }
        }
        for alone in present.iter().filter(|guest| guest.exclusive.is_some() || guest.is_suspect) {
            for other in present.iter().filter(|other| (other.slot, &other.id) != (alone.slot, &alone.id)) {
                let in_scope = alone.exclusive.is_some_and(|scope| scope == Scope::Cluster || alone.pool == other.pool);
                let beside_a_suspect = alone.is_suspect && alone.slot == other.slot;
                require!(Alone, !in_scope && !beside_a_suspect, "{} overlaps {}", other.id, alone.id);
            }
        }
        Ok(())
    }

    /// Call it after a shard has applied a heartbeat.
    pub fn heartbeat(&mut self, scenario: &Scenario, index: usize, shard: &Shard) -> Verdict {
        let is_gentle = || scenario.has_only(&Fault::OF_THE_STORE) && !scenario.jobs[0].kills_its_node;
        require!(NoHarm, shard.revocations == 0 || !is_gentle(), "a fault of the store cost a node its lease");
        let (board, (term, leader)) = (&shard.view.board, &self.seat);
        if index == 0 && (board.term, &board.leader) != (*term, leader) {
            if let Some(new) = &board.leader {
                require!(OneLeader, board.term > *term, "{new} leads in {:?}, after {term:?}", board.term);
                let unseated = leader.as_ref().filter(|old| shard.view.member(old).is_some());
                require!(OneLeader, unseated.is_none(), "{new} has unseated {unseated:?}, whose lease stands");
            }
            self.seat = (board.term, board.leader.clone());
        }
        Ok(())
    }

    /// Call it after a shard has answered a pool.
    pub fn request(
        &mut self,
        pool: &PartitionConfig,
        shard: usize,
        ask: &Ask,
        reply: &store::Result<Reply>,
    ) -> Verdict {
        if let (Ask::Exchange(request), Ok(Reply::Exchanged(reply)), RunOn::Leader) = (ask, reply, pool.run_on)
            && !reply.claimed.is_empty()
        {
            let (term, member) = (request.leader.as_ref().map(|leader| leader.term), &request.holder.member);
            require!(OneLeader, term >= Some(self.claimed_in[shard]), "{member} claimed after a later leader");
            self.claimed_in[shard] = term.unwrap_or_default();
        }
        Ok(())
    }

    pub fn end(&self, scenario: &Scenario, script: &Script, job: &Job) -> Verdict {
        let Job { id, state, tally, .. } = job;
        let as_it_should = match state {
            State::Succeeded => tally.attempts == script.failures + 1,
            // A job may be on five dying nodes by chance, but not if only another job kills them.
            State::Dead => tally.crashes >= 5 && (script.kills_its_node || !scenario.has_only(&Fault::OF_THE_STORE)),
            _ => true,
        };
        require!(NoHarm, as_it_should, "{id} ended as {state} with {tally:?}");
        Ok(())
    }
}

/// Call it before a shard applies a settlement.
pub fn settlement(row: &Row, settlement: &Settlement) -> Verdict {
    let (Job { id, spec, tally, .. }, record) = (&row.job, settlement.record.as_ref());
    if settlement.step == Step::Succeed {
        let claim = record.and_then(|(_, trail)| trail.progress).map(|progress| progress.done);
        require!(OneSettlement, claim == Some(row.claims), "{id} was settled by claim {claim:?} of {}", row.claims);
    }
    let new = record.map_or(*tally, |(tally, _)| *tally);
    let counts_on = new.attempts >= tally.attempts && new.crashes >= tally.crashes;
    require!(OneSettlement, counts_on, "{id} went from {tally:?} back to {new:?}");
    let lane = (spec.options.priority, spec.options.exclusive.is_some() || new.crashes > 1);
    let keeps_lane = (settlement.lane.priority, settlement.lane.alone) == lane;
    require!(NoHarm, keeps_lane || matches!(settlement.step, Step::Die { .. }), "{id} went to {:?}", settlement.lane);
    Ok(())
}
