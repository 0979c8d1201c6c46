//! Checks the promises. It judges from the stores and the guests, and never from what a node believes.

use std::collections::{BTreeMap, HashSet};

use thallo_core::cluster::{Duty, MemberId, Term};
use thallo_core::job::{Job, JobId, Scope, State};

use super::network::Network;
use super::node::Node;
use super::promise::{Verdict, require};
use super::scenario::{Fault, Scenario, Script};
use super::shard::Shard;
use crate::config::{PartitionConfig, RunOn};
use crate::partition::dispatch::{Reply, RequestKind};

#[derive(Default)]
pub struct Checker {
    /// The latest term, and who took it.
    last_elected: (Term, Option<MemberId>),
    /// Who held each duty after the last heartbeat.
    duties: BTreeMap<Duty, MemberId>,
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
    pub fn after_event(&mut self, net: &Network, shards: &[Shard; 2], nodes: &[Option<Node>]) -> Verdict {
        let (main, mut present) = (&shards[0].snapshot, Vec::new());
        for node in nodes.iter().flatten() {
            for (pool, (partition, config)) in net.scenario.partitions.iter().enumerate() {
                let mut state = node.pools[pool].workers.0.borrow_mut();
                while let Some((id, crashes)) = state.succeeded.pop() {
                    let is_first = self.successes.insert((id.clone(), crashes));
                    require!(OneSettlement, is_first, "{id} has succeeded twice, though no node lost it in between");
                }
                if state.running.is_empty() {
                    continue;
                }
                let (name, shard) = (&node.id, &shards[usize::from(config.store.is_some())]);
                let acts = node.frozen_until <= net.now && state.is_open(node.uptime(net.now));
                for guest in &state.running {
                    let (id, job) = (&guest.job.id, &guest.job);
                    if acts {
                        let holder = shard.holder(id).and_then(|member| shard.snapshot.member(member));
                        let holds = holder.is_some_and(|holder| holder.id.node() == name);
                        require!(OneSettlement, holds, "{name} runs {id}, which it does not hold");
                        let on_duty = config.run_on == RunOn::All
                            || main.holder(&Duty::Partition(partition.clone())).is_some_and(|it| it.id.node() == name);
                        require!(OneLeader, on_duty, "{name} runs {id} and does not hold the duty of {partition}");
                    }
                    if acts || guest.member.as_ref().is_some_and(|member| main.member(member).is_some()) {
                        let (slot, exclusive) = (node.address.slot, job.spec.options.exclusive);
                        present.push(Present {
                            id: id.clone(),
                            slot,
                            pool,
                            exclusive,
                            is_suspect: job.counts.crashes > 1,
                        });
                    }
                }
            }
        }
        for exclusive in present.iter().filter(|guest| guest.exclusive.is_some() || guest.is_suspect) {
            for other in present.iter().filter(|other| (other.slot, &other.id) != (exclusive.slot, &exclusive.id)) {
                let in_scope =
                    exclusive.exclusive.is_some_and(|scope| scope == Scope::Cluster || exclusive.pool == other.pool);
                let beside_a_suspect = exclusive.is_suspect && exclusive.slot == other.slot;
                require!(Exclusive, !in_scope && !beside_a_suspect, "{} overlaps {}", other.id, exclusive.id);
            }
        }
        Ok(())
    }

    /// Call it after a shard has applied a heartbeat.
    pub fn heartbeat(&mut self, scenario: &Scenario, index: usize, shard: &Shard) -> Verdict {
        let is_gentle = || scenario.has_only(&Fault::OF_THE_STORE) && !scenario.jobs[0].kills_its_node;
        require!(NoHarm, shard.revocations == 0 || !is_gentle(), "a fault of the store cost a node its lease");
        let (cluster, (term, leader)) = (&shard.snapshot.cluster, &self.last_elected);
        if index == 0 && (cluster.term, &cluster.leader) != (*term, leader) {
            if let Some(new) = &cluster.leader {
                require!(OneLeader, cluster.term > *term, "{new} leads in {:?}, after {term:?}", cluster.term);
                let unseated = leader.as_ref().filter(|old| shard.snapshot.member(old).is_some());
                require!(OneLeader, unseated.is_none(), "{new} has unseated {unseated:?}, whose lease stands");
            }
            self.last_elected = (cluster.term, cluster.leader.clone());
        }
        if index == 0 && cluster.duties != self.duties {
            for (duty, new) in &cluster.duties {
                let ousted = self.duties.get(duty).filter(|old| *old != new && shard.snapshot.member(old).is_some());
                require!(OneLeader, ousted.is_none(), "{new} has taken {duty} from {ousted:?}, whose lease stands");
            }
            self.duties = cluster.duties.clone();
        }
        Ok(())
    }

    /// Call it after a shard has answered a pool.
    pub fn request(
        &mut self,
        pool: &PartitionConfig,
        shard: usize,
        kind: &RequestKind,
        reply: &thallo_core::Result<Reply>,
    ) -> Verdict {
        if let (RequestKind::Exchange(request), Ok(Reply::Exchange(reply)), RunOn::Leader) = (kind, reply, pool.run_on)
            && !reply.claimed.is_empty()
        {
            let (term, member) = (request.leader.as_ref().map(|leader| leader.term), &request.holder.member);
            require!(OneLeader, term >= Some(self.claimed_in[shard]), "{member} claimed after a later leader");
            self.claimed_in[shard] = term.unwrap_or_default();
        }
        Ok(())
    }

    pub fn end(&self, scenario: &Scenario, script: &Script, job: &Job) -> Verdict {
        let Job { id, state, counts, .. } = job;
        let as_it_should = match state {
            State::Succeeded => counts.attempts == script.failures + 1,
            // A job may be on five dying nodes by chance, but not if only another job kills them.
            State::Dead => counts.crashes >= 5 && (script.kills_its_node || !scenario.has_only(&Fault::OF_THE_STORE)),
            _ => true,
        };
        require!(NoHarm, as_it_should, "{id} ended as {state} with {counts:?}");
        Ok(())
    }
}
