//! Chooses the next request of each queue. A queue has one on its way at a time.

use std::time::Duration;

use thallo_queue::store::{BATCH, Claim, Exchange, Holder};

use super::obey::HOARDED;
use super::{Ask, Crew, Dispatcher, Hold, Now, Request};
use crate::config::Rate;
use crate::partition::line::Line;

/// A claim of this many jobs has paid for its round trip, and followers cost the store more than other jobs.
const BROAD: usize = 64;

impl<C: Crew> Dispatcher<C> {
    pub(super) fn requests(&mut self, now: Now) -> Vec<Request> {
        self.lines.iter_mut().for_each(|line| line.poll(now.uptime));
        let mut claims = self.shares(now);
        if let Some((index, id)) = self.next_alone(now) {
            claims[index] = Claim::Alone(id);
        }
        claims.into_iter().enumerate().filter_map(|(index, claim)| self.request(now, index, claim)).collect()
    }

    /// When to step again if nothing happens.
    pub fn next_step(&self, now: Duration) -> Duration {
        let lines =
            self.lines.iter().filter(|line| line.asked.is_none()).flat_map(|line| [line.poll_at, line.retry_at]);
        let times = lines
            .chain(self.crew.waiting_since().map(|since| since + HOARDED))
            .chain([self.safe_until, self.throttled_until]);
        times.filter(|time| *time > now).fold(now + Duration::from_secs(1), Duration::min)
    }

    /// Divides the free slots among the queues that may have jobs, in turns.
    fn shares(&mut self, now: Now) -> Vec<Claim> {
        let mut claims = vec![Claim::Nothing; self.lines.len()];
        let asked: usize = self.lines.iter().filter_map(|line| line.asked).sum();
        // Under a rate, one queue asks at a time, or the first to ask would always take all that is allowed.
        let paced = self.policy.config.rate.is_some();
        if self.hold.is_some() || now.uptime < self.throttled_until || paced && asked > 0 {
            return claims;
        }
        // A job that was claimed ahead would start later than its turn.
        let [ahead, followers] = [&self.appetite, &self.streak].map(|it| if paced { 0 } else { it.ahead(now.uptime) });
        // Followers take no slot from other jobs, since the job before them may be slow.
        let following = self.crew.following();
        let followers = followers.saturating_sub(following);
        let unsent: usize = self.lines.iter().map(|line| line.ledger.unsent().saturating_sub(BATCH)).sum();
        let mut room = (self.concurrency + ahead).saturating_sub(self.load - following + asked + unsent);
        // A queue that is only settling keeps its turn: its share waits for it.
        let hungry = |line: &Line| {
            line.is_open()
                && line.promising
                && line.failures == 0
                && line.member.is_some()
                && line.asked.is_none_or(|count| count == 0)
        };
        let mut turns: Vec<usize> = (0..self.lines.len()).filter(|index| hungry(&self.lines[*index])).collect();
        turns.sort_by_key(|index| self.lines[*index].turn);
        turns.truncate(if paced { 1 } else { turns.len() });
        for (served, index) in turns.iter().enumerate() {
            let count = room.div_ceil(turns.len() - served).min(BATCH);
            room -= count;
            if count > 0 {
                let followers = if self.lines[*index].breadth < BROAD { followers } else { 0 };
                claims[*index] = Claim::UpTo { count, tasks: self.crew.tasks(), followers };
            }
        }
        claims
    }

    fn request(&mut self, now: Now, index: usize, claim: Claim) -> Option<Request> {
        let line = &mut self.lines[index];
        if line.asked.is_some() || now.uptime < line.retry_at {
            return None;
        }
        let holder = Holder { member: line.member.clone()?, partition: self.partition.clone() };
        let queue = line.queue.clone();
        // A pool that could act on no news only listens for the cancellation of its own jobs.
        let cares = !line.ledger.is_empty() || line.served && matches!(self.hold, None | Some(Hold::Barrier));
        let unread = line.head.as_ref().filter(|head| cares && head.needs.is_none());
        let (ask, asked) = if line.ledger.is_in_doubt() {
            (Ask::Holdings { holder, queue, sequence: line.ledger.next_sequence() }, 0)
        } else if !line.ledger.unread().is_empty() {
            (Ask::Inspect { queue, ids: line.ledger.unread().to_vec() }, 0)
        } else if let Some(head) = unread {
            (Ask::Inspect { queue, ids: vec![head.id.clone()] }, 0)
        } else if claim != Claim::Nothing || line.ledger.unsent() > 0 || (line.stale && cares) {
            let asked = match &claim {
                Claim::Nothing => 0,
                Claim::Alone(_) => 1,
                Claim::UpTo { count, .. } => {
                    self.turns += 1;
                    (line.turn, line.promising) = (self.turns, false);
                    *count
                }
            };
            line.stale = false;
            let (sequence, settlements) = (line.ledger.next_sequence(), line.ledger.send());
            let (leader, pace) = (self.leader.clone(), self.policy.config.rate.map(Rate::period));
            (Ask::Exchange(Exchange { holder, queue, sequence, settlements, claim, leader, pace }), asked)
        } else {
            return None;
        };
        line.asked = Some(asked);
        Some(Request { shard: line.shard, ask, line: index, sent: now.uptime })
    }
}
