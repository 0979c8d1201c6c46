//! All of a pool's consumers, filed so that a step costs the same with ten queues or ten thousand.
//!
//! A step looks only at the *active* consumers, which hold jobs or are in the middle of something. The others wait in
//! line for a turn to ask the store, or for their next poll.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::{Index, Range};
use std::sync::Arc;
use std::time::Duration;

use thallo_core::job::Queue;

use super::Shard;
use super::consumer::QueueConsumer;
use super::leases::Leases;

/// No consumer is ever removed, so an index names one for good.
#[derive(Default)]
pub(super) struct Consumers {
    all: Vec<QueueConsumer>,
    /// Each queue has a consumer on each of the pool's shards.
    by_queue: HashMap<Queue, Range<usize>>,
    served: Arc<Vec<Queue>>,
    active: BTreeSet<usize>,
    /// Those that want to claim jobs.
    claim_turns: Line,
    /// Those that are not active, and want to hear of exclusive jobs.
    news_turns: Line,
    /// Each consumer, by the time of its next poll.
    polls: BTreeSet<(Duration, usize)>,
}

/// First come, first served. A consumer that no longer wants its turn stays until it reaches the front.
#[derive(Default)]
struct Line {
    order: VecDeque<usize>,
    members: HashSet<usize>,
}

impl Line {
    fn join(&mut self, index: usize) {
        if self.members.insert(index) {
            self.order.push_back(index);
        }
    }

    /// It is quick for those near the front.
    fn leave(&mut self, index: usize) {
        if self.members.remove(&index) {
            self.order.iter().position(|other| *other == index).map(|position| self.order.remove(position));
        }
    }

    fn first(&mut self, count: usize, wants_turn: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut first = Vec::new();
        while first.len() < count
            && let Some(&index) = self.order.get(first.len())
        {
            if wants_turn(index) { first.push(index) } else { self.leave(index) }
        }
        first
    }
}

impl Index<usize> for Consumers {
    type Output = QueueConsumer;
    fn index(&self, index: usize) -> &QueueConsumer {
        &self.all[index]
    }
}

impl Consumers {
    /// Serves `queues` from now on, and no others.
    pub fn serve(&mut self, queues: &[Queue], paused: &BTreeSet<Queue>, shards: &[Shard], leases: &Leases) {
        for queue in queues {
            if !self.by_queue.contains_key(queue) {
                self.by_queue.insert(queue.clone(), self.all.len()..self.all.len() + shards.len());
                for shard in shards {
                    let consumer = QueueConsumer::new(*shard, queue.clone(), leases.member(*shard).cloned());
                    self.polls.insert((consumer.poll_at(), self.all.len()));
                    self.all.push(consumer);
                }
            }
        }
        let served: HashSet<_> = queues.iter().collect();
        self.change_all(|it| it.set_controls(served.contains(it.queue()), paused.contains(it.queue())));
        let on_main = self.all.iter().filter(|consumer| consumer.is_served() && consumer.shard() == Shard::Main);
        self.served = Arc::new(on_main.map(|consumer| consumer.queue().clone()).collect());
    }

    pub fn served(&self) -> &Arc<Vec<Queue>> {
        &self.served
    }

    pub fn all(&self) -> &[QueueConsumer] {
        &self.all
    }

    pub fn active(&self) -> impl Iterator<Item = &QueueConsumer> {
        self.active.iter().map(|index| &self.all[*index])
    }

    pub fn active_indexes(&self) -> impl Iterator<Item = usize> {
        self.active.iter().copied()
    }

    /// Changes a consumer, and files it anew.
    pub fn change<T>(&mut self, index: usize, change: impl FnOnce(&mut QueueConsumer) -> T) -> T {
        let consumer = &mut self.all[index];
        let poll_at = consumer.poll_at();
        let result = change(consumer);
        if consumer.poll_at() != poll_at {
            self.polls.remove(&(poll_at, index));
            self.polls.insert((consumer.poll_at(), index));
        }
        if consumer.is_active() {
            self.active.insert(index)
        } else {
            self.active.remove(&index)
        };
        if consumer.wants_jobs() {
            self.claim_turns.join(index);
        }
        if consumer.waits_for_news() {
            self.news_turns.join(index);
        }
        result
    }

    pub fn change_all(&mut self, change: impl Fn(&mut QueueConsumer)) {
        (0..self.all.len()).for_each(|index| self.change(index, &change));
    }

    pub fn wake(&mut self, queue: &Queue) {
        self.by_queue
            .get(queue)
            .cloned()
            .into_iter()
            .flatten()
            .for_each(|index| self.change(index, QueueConsumer::wake));
    }

    /// Wakes those whose time has come.
    pub fn poll(&mut self, now: Duration, idle_period: Duration) {
        while let Some(&(_, index)) = self.polls.first().filter(|(at, _)| *at <= now) {
            self.change(index, |consumer| consumer.poll(now, idle_period));
        }
    }

    /// The uptimes at which some consumer may want to send a request without being woken.
    pub fn timers(&self) -> impl Iterator<Item = Duration> {
        self.active().flat_map(QueueConsumer::timers).chain(self.polls.first().map(|(at, _)| *at))
    }

    /// The `count` consumers that have waited longest to claim, and about how many are waiting in all.
    pub fn next_to_claim(&mut self, count: usize) -> (Vec<usize>, usize) {
        let first = self.claim_turns.first(count, |index| self.all[index].wants_jobs());
        (first, self.claim_turns.order.len())
    }

    /// Whether a consumer that is near the front of the line would claim as soon as a worker is free.
    pub fn may_claim_at_once(&self) -> bool {
        self.claim_turns.order.iter().take(self.active.len() + 1).any(|index| !self.all[*index].awaits_reply())
    }

    /// Call it once the consumer has sent a claim. When it next wants jobs, it joins the back of the line.
    pub fn end_turn(&mut self, index: usize) {
        self.claim_turns.leave(index);
    }

    /// Puts a consumer whose claim was in vain at the front of the line.
    pub fn give_turn_back(&mut self, index: usize) {
        self.claim_turns.leave(index);
        self.claim_turns.members.insert(index);
        self.claim_turns.order.push_front(index);
    }

    pub fn next_to_ask_for_news(&mut self) -> Option<usize> {
        self.news_turns.first(1, |index| self.all[index].waits_for_news()).pop()
    }
}
