//! Simulated time, and everything that is on its way.

use std::ops::Range;

use fastrand::Rng;
use thallo_queue::cluster::MemberId;
use thallo_queue::store::{Beat, Error, Result, Signal, View};
use thallo_queue::time::Timestamp;

use super::faults::{Fault, Mend};
use super::scenario::{Scenario, pick};
use super::{MS, Time};
use crate::partition::dispatch::{Phase, Reply, Request};

/// One process. A slot's next process has another `life`, and gets none of this one's replies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address {
    pub slot: usize,
    pub life: u64,
}

#[derive(Debug)]
pub enum Event {
    Enqueue(usize),
    Fault(Fault),
    Mend(Mend),
    /// A call reaches a shard. The reply, unless it is lost, takes that long to get back.
    Arrive(usize, Call, Option<(Address, Time)>),
    Deliver(Address, Input),
}

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "few are on their way at a time")]
pub enum Call {
    Beat(Beat),
    Pool(usize, Request),
    Reap(MemberId),
}

#[derive(Debug)]
pub enum Input {
    Viewed(usize, Option<View>),
    Replied(usize, Request, Result<Reply>),
    Signal(usize, Signal),
    Phase(Phase),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    RequestLost,
    ReplyLost,
    /// The caller gives up, and the request arrives afterwards, behind later ones.
    Late,
    Slow,
    Repeated,
}

impl Trouble {
    pub const ALL: [Self; 5] = [Self::RequestLost, Self::ReplyLost, Self::Late, Self::Slow, Self::Repeated];
}

/// Lasting trouble between some nodes and some shards.
pub struct Break {
    pub slots: Range<usize>,
    pub shards: Range<usize>,
    /// Heartbeats have a connection of their own, which may be the only one to break or to hold.
    pub heartbeats: Option<bool>,
    pub trouble: Trouble,
    pub until: Time,
}

pub struct Network<'a> {
    pub scenario: &'a Scenario,
    pub rng: Rng,
    pub now: Time,
    pub breaks: Vec<Break>,
    /// How far the store's clock has been stepped, in either direction.
    pub stepped: i64,
    /// The next one last.
    events: Vec<(Time, Box<Event>)>,
}

impl<'a> Network<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let rng = Rng::with_seed(!scenario.seed);
        Self { scenario, rng, now: 0, breaks: Vec::new(), stepped: 0, events: Vec::new() }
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
        let busy = self.now < self.scenario.calm && self.rng.f32() < self.scenario.noise;
        self.rng.u64(1..if busy { 150 * MS } else { MS })
    }

    pub fn call(&mut self, from: Address, shard: usize, call: Call) {
        let deadline = self.scenario.lease / 3;
        let trouble = self.trouble(from, shard, matches!(call, Call::Beat(_)));
        let [there, back] = [(); 2]
            .map(|()| if trouble == Some(Trouble::Slow) { self.rng.u64(1..deadline / 2) } else { self.latency() });
        match trouble {
            None | Some(Trouble::Slow) => self.after(there, Event::Arrive(shard, call, Some((from, back)))),
            Some(Trouble::Repeated) => {
                let again = self.rng.u64(1..deadline);
                self.after(again, Event::Arrive(shard, call.clone(), None));
                self.after(there, Event::Arrive(shard, call, Some((from, back))));
            }
            Some(trouble) => {
                let noticed = pick(&mut self.rng, &[there + back, deadline]);
                if trouble != Trouble::RequestLost {
                    let span = pick(&mut self.rng, &[deadline / 4, 4 * deadline]);
                    let there = if trouble == Trouble::Late { noticed + self.rng.u64(..span) } else { there };
                    self.after(there, Event::Arrive(shard, call.clone(), None));
                }
                let failure = match call {
                    Call::Beat(_) => Input::Viewed(shard, None),
                    Call::Pool(pool, request) => Input::Replied(pool, request, Err(Error::Unavailable(String::new()))),
                    Call::Reap(_) => return,
                };
                self.after(noticed, Event::Deliver(from, failure));
            }
        }
    }

    pub fn signal(&mut self, to: Address, shard: usize, signal: Signal) {
        if self.trouble(to, shard, false).is_none() {
            let delay = self.latency();
            self.after(delay, Event::Deliver(to, Input::Signal(shard, signal)));
        }
    }

    fn latency(&mut self) -> Time {
        if self.scenario.is_even { self.scenario.latency } else { self.rng.u64(1..self.scenario.latency) }
    }

    fn trouble(&mut self, node: Address, shard: usize, is_heartbeat: bool) -> Option<Trouble> {
        let lasting = self.breaks.iter().find(|it| {
            let on_the_way = it.slots.contains(&node.slot) && it.shards.contains(&shard);
            self.now < it.until && on_the_way && it.heartbeats.is_none_or(|only| only == is_heartbeat)
        });
        let by_chance = self.now < self.scenario.calm && self.rng.f32() < self.scenario.noise;
        lasting.map(|it| it.trouble).or_else(|| by_chance.then(|| pick(&mut self.rng, &Trouble::ALL)))
    }
}
