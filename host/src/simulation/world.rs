//! One run: it takes events in the order of time until every job has ended.

use super::check::Checker;
use super::clock::{MS, SECOND, Time};
use super::cluster::Cluster;
use super::network::{Call, Event, Input, Network, Repair};
use super::node::Node;
use super::promise::{Promise, Violation};
use super::scenario::Scenario;
use super::shard::Shard;
use crate::partition::dispatch;

/// How long after the last fault every job must have ended.
const TIME_TO_FINISH: Time = 120 * SECOND;
/// A run that takes more events than this is in an endless loop.
const MAX_EVENTS: u64 = 300_000;

pub struct World<'a> {
    cluster: Cluster<'a>,
    checker: Checker,
    /// How many jobs have not ended, not counting those of floods.
    awaited: usize,
    /// How many jobs have been enqueued.
    enqueued: u64,
    traced: bool,
}

impl<'a> World<'a> {
    pub fn new(scenario: &'a Scenario, traced: bool) -> Self {
        if traced {
            println!("{scenario:#?}");
        }
        let mut net = Network::new(scenario);
        for slot in 0..scenario.nodes {
            let at = net.rng.u64(..scenario.heartbeat) * net.rng.u64(..2);
            net.after(at, Event::Repair(Repair::Start(slot)));
        }
        for (index, script) in scenario.jobs.iter().enumerate() {
            // A flood has more jobs than there are slots to run them.
            (0..if script.endless { 8 } else { 1 }).for_each(|_| net.after(script.at, Event::Enqueue(index)));
        }
        scenario.faults.iter().for_each(|(at, fault)| net.after(*at, Event::Fault(*fault)));
        Self {
            cluster: Cluster {
                net,
                shards: [(); 2].map(|()| Shard::new(scenario.flaw)),
                nodes: (0..scenario.nodes).map(|_| None).collect(),
                started: 0,
            },
            checker: Checker::default(),
            awaited: scenario.jobs.iter().filter(|script| !script.endless).count(),
            enqueued: 0,
            traced,
        }
    }

    /// Gives how many events it took.
    pub fn run(mut self) -> Result<u64, Violation> {
        let scenario = self.cluster.net.scenario;
        let last_fault = scenario.faults.iter().map(|(at, _)| *at).max().unwrap_or(0);
        for events in 0..MAX_EVENTS {
            self.advance()?;
            self.checker.after_event(&self.cluster.net, &self.cluster.shards, &self.cluster.nodes)?;
            let now = self.cluster.net.now;
            let awake = |node: &Option<Node>| node.as_ref().is_none_or(|node| node.frozen_until < now);
            if self.awaited == 0 && now > last_fault && self.cluster.nodes.iter().all(awake) && self.has_leader() {
                return Ok(events);
            }
            if now > scenario.faults_end + TIME_TO_FINISH {
                break;
            }
        }
        let rows = self.cluster.shards.iter().flat_map(|shard| &shard.jobs).map(|job| &job.stored);
        let left = rows.filter(|row| !scenario.jobs[usize::from(row.job.spec.payload[0])].endless);
        let left: Vec<_> = left.map(|row| (&row.job.id, row.job.state)).collect();
        Err(Promise::Progress.broken(format!("these have not ended: {left:?}; a node leads: {}", self.has_leader())))
    }

    fn has_leader(&self) -> bool {
        let seated = self.cluster.shards[0].snapshot.leader().map(|leader| leader.id.node());
        self.cluster
            .nodes
            .iter()
            .flatten()
            .any(|node| node.heartbeats[0].view.leader.is_some() && seated == Some(&node.id))
    }

    /// Takes the next event, or rings the next alarm.
    fn advance(&mut self) -> Result<(), Violation> {
        let (mut at, mut slot, mut alarm) = (Time::MAX, 0, 0);
        for node in self.cluster.nodes.iter().flatten() {
            let mut index = 0;
            while index < node.alarms.len() {
                if node.alarms[index] < at {
                    (at, slot, alarm) = (node.alarms[index], node.address.slot, index);
                }
                index += 1;
            }
        }
        if let Some(event) = self.cluster.net.next(at) {
            if self.traced {
                println!("{:>9} {event:?}", self.cluster.net.now);
            }
            return self.take(event);
        }
        self.cluster.net.now = at;
        let node = self.cluster.nodes[slot].as_mut().unwrap();
        if at < node.frozen_until {
            node.alarms[alarm] = node.frozen_until + self.cluster.net.rng.u64(..5 * MS);
            return Ok(());
        }
        node.ring(alarm, &mut self.cluster.net);
        for pool in &node.pools {
            let state = &mut *pool.workers.0.borrow_mut();
            for (id, shard, member) in state.started.drain(..) {
                let (now, shard) = (
                    self.cluster.net.store_time(),
                    &mut self.cluster.shards[usize::from(shard == dispatch::Shard::Own)],
                );
                shard.start(now, &member, &id);
                let wait = shard.run_waits(now, &member, &id, &self.cluster.net.scenario.jobs);
                state
                    .running
                    .iter_mut()
                    .rev()
                    .find(|guest| guest.job.id == id)
                    .into_iter()
                    .for_each(|guest| guest.wait.clone_from(&wait));
            }
        }
        if node.has_exited {
            let pause = self.cluster.net.rng.u64(..SECOND);
            self.cluster.kill(slot, pause);
        }
        Ok(())
    }

    fn take(&mut self, event: Event) -> Result<(), Violation> {
        match event {
            Event::Deliver(to, input) => {
                match self.cluster.nodes[to.slot].as_mut().filter(|node| node.address == to) {
                    Some(node) if self.cluster.net.now < node.frozen_until => {
                        let delay = node.frozen_until - self.cluster.net.now + self.cluster.net.rng.u64(..5 * MS);
                        self.cluster.net.after(delay, Event::Deliver(to, input));
                    }
                    Some(node) => node.take(input, &mut self.cluster.net),
                    None => {}
                }
                return Ok(());
            }
            Event::Enqueue(script) => self.enqueue(script),
            Event::Signal(shard, id) => self.cluster.shards[shard].signal(self.cluster.net.store_time(), &id),
            Event::Fault(fault) => self.cluster.inject(fault),
            Event::Repair(repair) => self.cluster.repair(repair),
            Event::Arrive(shard, call, caller) => {
                if let (Some(input), Some((caller, delay))) = (self.serve(shard, call)?, caller) {
                    self.cluster.net.after(delay, Event::Deliver(caller, input));
                }
            }
        }
        (0..self.cluster.shards.len()).try_for_each(|shard| self.send_notifications(shard))
    }

    fn enqueue(&mut self, index: usize) {
        let (scenario, now) = (self.cluster.net.scenario, self.cluster.net.store_time());
        let script = &scenario.jobs[index];
        self.enqueued += 1;
        let (shard, id) = (scenario.shard(script), format!("j{}", self.enqueued));
        self.cluster.shards[shard].enqueue(now, &id, index, script);
        script
            .signals
            .iter()
            .for_each(|delay| self.cluster.net.after(*delay, Event::Signal(shard, id.parse().unwrap())));
    }

    fn serve(&mut self, index: usize, call: Call) -> Result<Option<Input>, Violation> {
        let (now, shard) = (self.cluster.net.store_time(), &mut self.cluster.shards[index]);
        Ok(match call {
            Call::Heartbeat(beat) => {
                let snapshot = shard.heartbeat(now, beat);
                self.checker.heartbeat(self.cluster.net.scenario, index, shard)?;
                Some(Input::HeartbeatReply(index, Some(snapshot)))
            }
            Call::Pool(pool, request) => {
                let reply = shard.answer(now, &request.kind);
                self.checker.request(&self.cluster.net.scenario.partitions[pool].1, index, &request.kind, &reply)?;
                Some(Input::Replied(pool, request, reply))
            }
            Call::Reap(member) => {
                shard.reap(now, &member);
                None
            }
        })
    }

    /// Sends a shard's notifications, and follows up the jobs that ended there.
    fn send_notifications(&mut self, index: usize) -> Result<(), Violation> {
        let (scenario, shard) = (self.cluster.net.scenario, &mut self.cluster.shards[index]);
        std::mem::replace(&mut shard.verdict, Ok(()))?;
        while let Some(job) = shard.ended.pop() {
            let script = usize::from(job.spec.payload[0]);
            self.checker.end(scenario, &scenario.jobs[script], &job)?;
            match scenario.jobs[script].endless {
                true => self.cluster.net.after(0, Event::Enqueue(script)),
                false => self.awaited -= 1,
            }
        }
        while let Some(notification) = shard.notifications.pop() {
            self.cluster
                .nodes
                .iter()
                .flatten()
                .for_each(|node| self.cluster.net.notification(node.address, index, notification.clone()));
        }
        Ok(())
    }
}
