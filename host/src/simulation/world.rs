//! One run: it takes events in the order of time until every job has ended.

use thallo_queue::job::Spec;
use thallo_queue::store::Signal;

use super::check::{Checker, Promise, Violation};
use super::faults::Mend;
use super::network::{Address, Call, Event, Input, Network};
use super::node::Node;
use super::scenario::Scenario;
use super::shard::Shard;
use super::{MS, SECOND, Time};

/// How long after the last fault every job must have ended.
const PATIENCE: Time = 120 * SECOND;
/// A run that takes more is spinning.
const MOST_EVENTS: u64 = 300_000;

pub struct World<'a> {
    pub net: Network<'a>,
    /// The main one, and that of the partition which has its own.
    pub shards: [Shard; 2],
    pub nodes: Vec<Option<Node>>,
    checker: Checker,
    /// Jobs that have not ended, floods aside.
    awaited: usize,
    /// Names jobs and processes.
    counter: u64,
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
            net.after(at, Event::Mend(Mend::Start(slot)));
        }
        for (index, script) in scenario.jobs.iter().enumerate() {
            // A flood has more jobs than there are slots to run them.
            (0..if script.endless { 8 } else { 1 }).for_each(|_| net.after(script.at, Event::Enqueue(index)));
        }
        scenario.faults.iter().for_each(|(at, fault)| net.after(*at, Event::Fault(*fault)));
        Self {
            net,
            shards: [(); 2].map(|()| Shard::new(scenario.flaw)),
            nodes: (0..scenario.nodes).map(|_| None).collect(),
            checker: Checker::default(),
            awaited: scenario.jobs.iter().filter(|script| !script.endless).count(),
            counter: 0,
            traced,
        }
    }

    /// Gives how many events it took.
    pub fn run(mut self) -> Result<u64, Violation> {
        let scenario = self.net.scenario;
        let last_fault = scenario.faults.iter().map(|(at, _)| *at).max().unwrap_or(0);
        for events in 0..MOST_EVENTS {
            self.advance()?;
            self.checker.moment(&self.net, &self.shards, &self.nodes)?;
            let now = self.net.now;
            let awake = |node: &Option<Node>| node.as_ref().is_none_or(|node| node.frozen_until < now);
            if self.awaited == 0 && now > last_fault && self.nodes.iter().all(awake) && self.has_leader() {
                return Ok(events);
            }
            if now > scenario.calm + PATIENCE {
                break;
            }
        }
        let rows = self.shards.iter().flat_map(|shard| &shard.jobs.rows);
        let left = rows.filter(|row| !scenario.jobs[usize::from(row.job.spec.payload[0])].endless);
        let left: Vec<_> = left.map(|row| (&row.job.id, row.job.state)).collect();
        Err(Promise::Progress.broken(format!("these have not ended: {left:?}; a node leads: {}", self.has_leader())))
    }

    pub fn start(&mut self, slot: usize) {
        self.counter += 1;
        self.nodes[slot] = Some(Node::start(Address { slot, life: self.counter }, &mut self.net));
    }

    /// Ends a process, and starts the next one after `pause`.
    pub fn bury(&mut self, slot: usize, pause: Time) {
        self.nodes[slot] = None;
        self.net.after(pause, Event::Mend(Mend::Start(slot)));
    }

    fn has_leader(&self) -> bool {
        let seated = self.shards[0].view.leader().map(|leader| leader.id.node());
        self.nodes.iter().flatten().any(|node| node.hearts[0].standing.leader.is_some() && seated == Some(&node.id))
    }

    /// Takes the next event, or rings the next alarm.
    fn advance(&mut self) -> Result<(), Violation> {
        let (mut at, mut slot, mut alarm) = (Time::MAX, 0, 0);
        for node in self.nodes.iter().flatten() {
            let mut index = 0;
            while index < node.alarms.len() {
                if node.alarms[index] < at {
                    (at, slot, alarm) = (node.alarms[index], node.address.slot, index);
                }
                index += 1;
            }
        }
        if let Some(event) = self.net.next(at) {
            if self.traced {
                println!("{:>9} {event:?}", self.net.now);
            }
            return self.take(event);
        }
        self.net.now = at;
        let node = self.nodes[slot].as_mut().unwrap();
        if at < node.frozen_until {
            node.alarms[alarm] = node.frozen_until + self.net.rng.u64(..5 * MS);
            return Ok(());
        }
        node.ring(alarm, &mut self.net);
        if node.has_exited {
            let pause = self.net.rng.u64(..SECOND);
            self.bury(slot, pause);
        }
        Ok(())
    }

    fn take(&mut self, event: Event) -> Result<(), Violation> {
        match event {
            Event::Deliver(to, input) => {
                match self.nodes[to.slot].as_mut().filter(|node| node.address == to) {
                    Some(node) if self.net.now < node.frozen_until => {
                        let delay = node.frozen_until - self.net.now + self.net.rng.u64(..5 * MS);
                        self.net.after(delay, Event::Deliver(to, input));
                    }
                    Some(node) => node.take(input, &mut self.net),
                    None => {}
                }
                return Ok(());
            }
            Event::Enqueue(script) => self.enqueue(script),
            Event::Fault(fault) => self.inflict(fault),
            Event::Mend(mend) => self.mend(mend),
            Event::Arrive(shard, call, caller) => {
                if let (Some(input), Some((caller, delay))) = (self.serve(shard, call)?, caller) {
                    self.net.after(delay, Event::Deliver(caller, input));
                }
            }
        }
        (0..self.shards.len()).try_for_each(|shard| self.spread_news(shard))
    }

    fn enqueue(&mut self, index: usize) {
        let script = &self.net.scenario.jobs[index];
        let spec = Spec {
            task: script.task.clone(),
            queue: script.queue.clone(),
            payload: vec![index as u8].into(),
            enqueued_at: self.net.store_time(),
            options: script.options.clone(),
        };
        self.counter += 1;
        self.shards[self.net.scenario.shard(script)].jobs.enqueue(format!("j{}", self.counter).parse().unwrap(), spec);
    }

    fn serve(&mut self, index: usize, call: Call) -> Result<Option<Input>, Violation> {
        let (now, shard) = (self.net.store_time(), &mut self.shards[index]);
        Ok(match call {
            Call::Beat(beat) => {
                let view = shard.beat(now, beat);
                self.checker.heartbeat(self.net.scenario, index, shard)?;
                Some(Input::Viewed(index, Some(view)))
            }
            Call::Pool(pool, request) => {
                let reply = shard.answer(now, &request.ask);
                self.checker.request(&self.net.scenario.partitions[pool].1, index, &request.ask, &reply)?;
                Some(Input::Replied(pool, request, reply))
            }
            Call::Reap(member) => {
                shard.reap(now, &member);
                None
            }
        })
    }

    /// Sends a shard's signals, and follows up the jobs that ended there.
    fn spread_news(&mut self, index: usize) -> Result<(), Violation> {
        let (scenario, shard) = (self.net.scenario, &mut self.shards[index]);
        shard.jobs.violation.take().map_or(Ok(()), Err)?;
        while let Some(job) = shard.jobs.ended.pop() {
            let script = usize::from(job.spec.payload[0]);
            self.checker.end(scenario, &scenario.jobs[script], &job)?;
            match scenario.jobs[script].endless {
                true => self.net.after(0, Event::Enqueue(script)),
                false => self.awaited -= 1,
            }
        }
        while let Some(signal) = shard.signals.pop().or_else(|| shard.jobs.woken.pop().map(Signal::Work)) {
            self.nodes.iter().flatten().for_each(|node| self.net.signal(node.address, index, signal.clone()));
        }
        Ok(())
    }
}
