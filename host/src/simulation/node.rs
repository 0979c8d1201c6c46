//! One process. It does with events what `HeartbeatLoop`, `Driver` and the daemon do with tasks.

use std::time::Duration;

use thallo_core::Result;
use thallo_core::store::{ClusterSnapshot, Notification};

use super::clock::{MS, SECOND, Time, duration};
use super::network::{Address, Call, Input, Network};
use super::scenario::{Flaw, TASKS};
use super::workers::Workers;
use crate::cluster::{ClusterView, Identity, PoolStatus, Protocol};
use crate::config::{PartitionConfig, RunOn};
use crate::decide::Policy;
use crate::partition::dispatch::{DesiredState, Dispatcher, Now, Phase, Reply, Request, Shard};

/// The index in `alarms` of the first thread of each kind. There are at most two of a kind.
const HEARTBEATS: usize = 0;
const POOLS: usize = 2;
const WORKERS: usize = 4;
const EXIT: usize = 6;

pub struct Node {
    pub address: Address,
    pub id: String,
    /// One for each shard, the main one first.
    pub heartbeats: Vec<HeartbeatTask>,
    pub pools: Vec<Pool>,
    pub frozen_until: Time,
    pub has_exited: bool,
    /// When each thread next runs.
    pub alarms: [Time; 7],
    /// How fast its clock goes, in thousandths.
    rate: u64,
    phase: Phase,
    /// What each pool last told the heartbeat.
    statuses: Vec<PoolStatus>,
}

pub struct HeartbeatTask {
    pub view: ClusterView,
    protocol: Protocol,
    due: Time,
    /// When the heartbeat that is on its way was sent.
    sent: Option<Time>,
    has_news: bool,
    failed: bool,
}

pub struct Pool {
    pub workers: Workers,
    policy: Policy,
    dispatcher: Dispatcher<Workers>,
    has_ended: bool,
}

impl Node {
    pub fn start(address: Address, net: &mut Network) -> Self {
        let (scenario, id) = (net.scenario, format!("n{}-{}", address.slot, address.incarnation));
        let identity = Identity {
            id: id.clone(),
            name: format!("n{}", address.slot).parse().unwrap(),
            heartbeat: duration(scenario.heartbeat),
            lease: duration(scenario.lease),
            prefers_lead: net.rng.u8(..4) == 0,
        };
        let shards = 1 + scenario.partitions.iter().filter(|(_, config)| config.store.is_some()).count();
        let task = |shard| {
            let protocol = Protocol::new(identity.clone(), shard == 0);
            HeartbeatTask { view: ClusterView::default(), protocol, due: 0, sent: None, has_news: false, failed: false }
        };
        let pools = scenario.partitions.iter().enumerate().map(|(index, (name, config))| {
            // A node that lacks a partition gets the pool that a reload would leave behind, which serves no queue.
            let config = match scenario.lacking.contains(&(address.slot, index)) {
                true => PartitionConfig { retired: true, run_on: RunOn::All, ..config.clone() },
                false => config.clone(),
            };
            let (workers, policy) =
                (Workers::default(), Policy { node: identity.name.clone(), config, tasks: Default::default() });
            let tasks = TASKS.iter().take(if address.slot == 0 { 2 } else { 1 });
            workers.0.borrow_mut().tasks = std::sync::Arc::new(tasks.map(|task| task.parse().unwrap()).collect());
            let dispatcher = Dispatcher::new(name.clone(), policy.clone(), workers.clone());
            Pool { workers, policy, dispatcher, has_ended: false }
        });
        let pools: Vec<_> = pools.collect();
        let mut alarms = [Time::MAX; 7];
        alarms[HEARTBEATS..shards].fill(net.now);
        Self {
            address,
            id,
            heartbeats: (0..shards).map(task).collect(),
            statuses: pools.iter().map(|pool| pool.dispatcher.status()).collect(),
            pools,
            frozen_until: 0,
            has_exited: false,
            alarms,
            rate: net.rng.u64(980..=1020),
            phase: Phase::Running,
        }
    }

    pub fn uptime(&self, now: Time) -> Duration {
        duration((now + SECOND) * self.rate / 1000)
    }

    /// Runs the thread whose alarm rang.
    pub fn ring(&mut self, alarm: usize, net: &mut Network) {
        self.alarms[alarm] = Time::MAX;
        match alarm {
            HEARTBEATS..POOLS => self.beat(alarm - HEARTBEATS, net),
            POOLS..WORKERS => self.step(alarm - POOLS, None, net),
            WORKERS..EXIT => self.work(alarm - WORKERS, net),
            _ => self.leave(net),
        }
    }

    pub fn take(&mut self, input: Input, net: &mut Network) {
        let uptime = self.uptime(net.now);
        match input {
            Input::HeartbeatReply(shard, snapshot) => self.heartbeat_answered(shard, snapshot, net),
            Input::Replied(pool, request, reply) => self.step(pool, Some((request, reply)), net),
            Input::Notification(shard, Notification::Leader(leader)) => {
                self.heartbeats[shard].protocol.heard_leader(leader, uptime)
            }
            Input::Notification(_, Notification::Work(queue)) => {
                let serves = |pool: &Pool| pool.policy.config.queues.iter().flatten().any(|it| *it == queue);
                let index = self.pools.iter().position(serves).unwrap();
                self.pools[index].dispatcher.wake(Some(&queue));
                self.wake(POOLS + index, net);
            }
            Input::Notification(shard, _) => self.send_heartbeat_soon(shard, net),
            Input::Phase(phase) => {
                self.phase = self.phase.max(phase);
                (0..self.pools.len()).for_each(|pool| self.wake(POOLS + pool, net));
                if phase == Phase::Aborting {
                    self.alarms[EXIT] = self.alarms[EXIT].min(net.now + 3 * SECOND);
                }
            }
        }
    }

    fn wake(&mut self, alarm: usize, net: &mut Network) {
        self.alarms[alarm] = self.alarms[alarm].min(net.now + net.lag());
    }

    /// Makes the node send a heartbeat at once.
    fn send_heartbeat_soon(&mut self, shard: usize, net: &mut Network) {
        self.heartbeats[shard].has_news = true;
        self.wake(HEARTBEATS + shard, net);
    }

    fn beat(&mut self, shard: usize, net: &mut Network) {
        let (uptime, stopping) = (self.uptime(net.now), shard == 0 && self.phase != Phase::Running);
        let (task, pools) = (&mut self.heartbeats[shard], if shard == 0 { &self.statuses[..] } else { &[] });
        if task.sent.is_some() {
            return;
        }
        let (beat, is_urgent) = task.protocol.plan(uptime, pools, &[], stopping);
        let (view, has_news) = (task.protocol.view(), std::mem::take(&mut task.has_news));
        if net.now >= task.due || (is_urgent || has_news) && !task.failed {
            task.sent = Some(net.now);
            net.call(self.address, shard, Call::Heartbeat(beat));
        } else {
            let timed = pools.iter().any(|pool| pool.barrier_request.is_some()) || !view.barriers.is_empty();
            let expiry = task.protocol.next_expiry(uptime).map(|expiry| (expiry - uptime).as_micros() as Time);
            let wake = expiry.map_or(task.due, |pause| task.due.min(net.now + pause * 1000 / self.rate + 10));
            self.alarms[HEARTBEATS + shard] = wake.min(if timed { net.now + net.rng.u64(MS..200 * MS) } else { !0 });
        }
        if task.view != view {
            task.view = view;
            (0..self.pools.len()).for_each(|pool| self.wake(POOLS + pool, net));
        }
    }

    fn heartbeat_answered(&mut self, shard: usize, snapshot: Option<ClusterSnapshot>, net: &mut Network) {
        let sent = self.heartbeats[shard].sent.take().unwrap();
        for gone in snapshot.iter().flat_map(|snapshot| &snapshot.members).filter(|member| !member.is_live()) {
            net.call(self.address, shard, Call::Reap(gone.id.clone()));
        }
        let (sent_at, now, task) = (self.uptime(sent), self.uptime(net.now), &mut self.heartbeats[shard]);
        task.failed = snapshot.is_none();
        task.due = sent + if task.failed { 200 * MS } else { net.scenario.heartbeat };
        task.protocol.answered(sent_at, now, snapshot);
        self.beat(shard, net);
    }

    fn step(&mut self, index: usize, reply: Option<(Request, Result<Reply>)>, net: &mut Network) {
        let now = Now { uptime: self.uptime(net.now), store: net.store_time() };
        let Pool { workers, dispatcher, has_ended: has_ended @ false, .. } = &mut self.pools[index] else { return };
        workers.0.borrow_mut().uptime = now.uptime;
        dispatcher.accept_finished(now, std::mem::take(&mut workers.0.borrow_mut().finished));
        let own_lease = self.heartbeats.last().unwrap().view.confirmed_lease.as_ref();
        let desired = DesiredState { view: &self.heartbeats[0].view, own_lease, phase: self.phase, node_queues: 0 };
        for request in dispatcher.step(now, &desired, reply) {
            net.call(self.address, usize::from(request.shard == Shard::Own), Call::Pool(index, request));
        }
        *has_ended = self.phase != Phase::Running && dispatcher.is_settled();
        let pause = (dispatcher.next_step(now.uptime) - now.uptime).as_micros() as Time;
        self.alarms[POOLS + index] = net.now + pause * 1000 / self.rate + 10;

        let mut state = dispatcher.status();
        if net.scenario.flaw == Some(Flaw::BusyPoolsAcknowledge) {
            state.drained_under = desired.view.barriers.iter().map(|barrier| barrier.number).collect();
        }
        if std::mem::take(&mut workers.0.borrow_mut().called) {
            self.wake(WORKERS + index, net);
        }
        if state != self.statuses[index] {
            self.statuses[index] = state;
            self.send_heartbeat_soon(0, net);
        }
        if self.pools.iter().all(|pool| pool.has_ended) {
            self.wake(EXIT, net);
        }
    }

    fn work(&mut self, index: usize, net: &mut Network) {
        let pool = &self.pools[index];
        let mut state = pool.workers.0.borrow_mut();
        state.uptime = self.uptime(net.now);
        let member = self.heartbeats[0].view.confirmed_lease.as_ref().map(|confirmed_lease| &confirmed_lease.member);
        let Some(next) = state.work(net, &pool.policy, member) else { return self.has_exited = true };
        let has_news = !state.finished.is_empty() && pool.dispatcher.can_use_finished_jobs();
        drop(state);
        self.alarms[WORKERS + index] = next;
        if has_news {
            self.wake(POOLS + index, net);
        }
    }

    fn leave(&mut self, net: &mut Network) {
        let uptime = self.uptime(net.now);
        for (shard, task) in self.heartbeats.iter_mut().enumerate() {
            if let Some(last_heartbeat) = task.protocol.last_heartbeat(uptime) {
                net.call(self.address, shard, Call::Heartbeat(last_heartbeat));
            }
        }
        self.has_exited = true;
    }
}
