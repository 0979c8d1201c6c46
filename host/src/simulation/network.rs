//! Simulated time, and everything that is on its way.

use std::ops::Range;

use fastrand::Rng;
use thallo_core::cluster::MemberId;
use thallo_core::store::{ClusterSnapshot, Heartbeat, Notification};
use thallo_core::time::Timestamp;
use thallo_core::{Error, Result};

use super::clock::{MS, Time};
use super::scenario::{Fault, Scenario, pick};
use crate::partition::dispatch::{Phase, Reply, Request};

/// One process. A slot's next process has another `incarnation`, and gets none of this one's replies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address {
    pub slot: usize,
    pub incarnation: u64,
}

#[derive(Debug)]
pub enum Event {
    Enqueue(usize),
    /// A sender reaches this shard with the job's next signal.
    Signal(usize, thallo_core::job::JobId),
    Fault(Fault),
    Repair(Repair),
    /// A call reaches a shard. The reply, unless it is lost, takes that long to get back.
    Arrive(usize, Call, Option<(Address, Time)>),
    Deliver(Address, Input),
}

/// Undoes a fault.
#[derive(Debug)]
pub enum Repair {
    Start(usize),
    ResetControls,
}

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "few are on their way at a time")]
pub enum Call {
    Heartbeat(Heartbeat),
    Pool(usize, Request),
    Reap(MemberId),
}

#[derive(Debug)]
pub enum Input {
    HeartbeatReply(usize, Option<ClusterSnapshot>),
    Replied(usize, Request, Result<Reply>),
    Notification(usize, Notification),
    Phase(Phase),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NetworkFault {
    RequestLost,
    ReplyLost,
    /// The caller gives up, and the request arrives afterwards, behind later ones.
    Late,
    Slow,
    Repeated,
}

impl NetworkFault {
    pub const ALL: [Self; 5] = [Self::RequestLost, Self::ReplyLost, Self::Late, Self::Slow, Self::Repeated];
}

/// A lasting fault between some nodes and some shards.
pub struct Disruption {
    pub slots: Range<usize>,
    pub shards: Range<usize>,
    /// Heartbeats have a connection of their own, which may be the only one to break or to hold.
    pub heartbeats: Option<bool>,
    pub network_fault: NetworkFault,
    pub until: Time,
}

pub struct Network<'a> {
    pub scenario: &'a Scenario,
    pub rng: Rng,
    pub now: Time,
    pub disruptions: Vec<Disruption>,
    /// How far the store's clock has been stepped, in either direction.
    pub stepped: i64,
    /// The next one last.
    events: Vec<(Time, Box<Event>)>,
}

impl<'a> Network<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let rng = Rng::with_seed(!scenario.seed);
        Self { scenario, rng, now: 0, disruptions: Vec::new(), stepped: 0, events: Vec::new() }
    }

    pub fn store_time(&self) -> Timestamp {
        Timestamp(1_000_000_000 + (self.now as i64 + self.stepped) / MS as i64)
    }

    pub fn after(&mut self, delay: Time, event: Event) {
        let at = self.now + delay;
        self.events.insert(self.events.partition_point(|(other, _)| *other > at), (at, Box::new(event)));
    }

    /// Moves time to the next event, if that is no later than `limit`.
    pub fn next(&mut self, limit: Time) -> Option<Event> {
        let (at, event) = self.events.pop_if(|(at, _)| *at <= limit)?;
        self.now = at;
        Some(*event)
    }

    /// How long a thread takes to get a core.
    pub fn lag(&mut self) -> Time {
        let busy = self.now < self.scenario.faults_end && self.rng.f32() < self.scenario.noise;
        self.rng.u64(1..if busy { 150 * MS } else { MS })
    }

    pub fn call(&mut self, from: Address, shard: usize, call: Call) {
        let deadline = self.scenario.lease / 3;
        let network_fault = self.network_fault(from, shard, matches!(call, Call::Heartbeat(_)));
        let [there, back] = [(); 2].map(|()| {
            if network_fault == Some(NetworkFault::Slow) { self.rng.u64(1..deadline / 2) } else { self.latency() }
        });
        match network_fault {
            None | Some(NetworkFault::Slow) => self.after(there, Event::Arrive(shard, call, Some((from, back)))),
            Some(NetworkFault::Repeated) => {
                let again = self.rng.u64(1..deadline);
                self.after(again, Event::Arrive(shard, call.clone(), None));
                self.after(there, Event::Arrive(shard, call, Some((from, back))));
            }
            Some(network_fault) => {
                let noticed = pick(&mut self.rng, &[there + back, deadline]);
                if network_fault != NetworkFault::RequestLost {
                    let span = pick(&mut self.rng, &[deadline / 4, 4 * deadline]);
                    let there =
                        if network_fault == NetworkFault::Late { noticed + self.rng.u64(..span) } else { there };
                    self.after(there, Event::Arrive(shard, call.clone(), None));
                }
                let failure = match call {
                    Call::Heartbeat(_) => Input::HeartbeatReply(shard, None),
                    Call::Pool(pool, request) => Input::Replied(pool, request, Err(Error::Unavailable(String::new()))),
                    Call::Reap(_) => return,
                };
                self.after(noticed, Event::Deliver(from, failure));
            }
        }
    }

    pub fn notification(&mut self, to: Address, shard: usize, notification: Notification) {
        if self.network_fault(to, shard, false).is_none() {
            let delay = self.latency();
            self.after(delay, Event::Deliver(to, Input::Notification(shard, notification)));
        }
    }

    fn latency(&mut self) -> Time {
        if self.scenario.is_even { self.scenario.latency } else { self.rng.u64(1..self.scenario.latency) }
    }

    fn network_fault(&mut self, node: Address, shard: usize, is_heartbeat: bool) -> Option<NetworkFault> {
        let lasting = self.disruptions.iter().find(|it| {
            let on_the_way = it.slots.contains(&node.slot) && it.shards.contains(&shard);
            self.now < it.until && on_the_way && it.heartbeats.is_none_or(|only| only == is_heartbeat)
        });
        let by_chance = self.now < self.scenario.faults_end && self.rng.f32() < self.scenario.noise;
        lasting.map(|it| it.network_fault).or_else(|| by_chance.then(|| pick(&mut self.rng, &NetworkFault::ALL)))
    }
}
