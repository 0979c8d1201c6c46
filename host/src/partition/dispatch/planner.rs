//! Decides how many jobs each of a pool's queues may claim.

use std::time::Duration;

use thallo_core::store::{Claim, ExchangeReply, MAX_REQUEST_JOBS};

use super::consumer::QueueConsumer;
use super::prefetch::PrefetchEstimator;
use super::settings::Settings;
use super::{Finished, WorkerPool};

#[derive(Default)]
pub(super) struct ClaimPlanner {
    prefetch: PrefetchEstimator,
    /// The partition's `rate` allows no claim before this uptime.
    throttled_until: Duration,
    /// How many claims the pool has sent.
    claims_sent: u64,
    /// For each consumer, the value of `claims_sent` at its last claim. The lowest has waited longest, and goes first.
    last_turns: Vec<u64>,
}

impl ClaimPlanner {
    /// Divides the room for jobs among the consumers that want some. Gives each consumer's claim.
    pub fn plan(
        &self,
        now: Duration,
        settings: &Settings,
        consumers: &[QueueConsumer],
        workers: &impl WorkerPool,
    ) -> Vec<Claim> {
        let mut claims = vec![Claim::Nothing; consumers.len()];
        let pending: usize = consumers.iter().map(QueueConsumer::jobs_requested).sum();
        // Under a rate only one queue asks at a time. Otherwise the same one would always take all that is allowed.
        let has_rate = settings.rate_period().is_some();
        if now < self.throttled_until || has_rate && pending > 0 {
            return claims;
        }
        // The store counts a job against the rate when it is claimed, so it has to start at once.
        let prefetch = if has_rate { 0 } else { self.prefetch.estimate(now) };
        let backlog: usize = consumers.iter().map(QueueConsumer::settlement_backlog).sum();
        let mut room = (settings.concurrency() + prefetch).saturating_sub(workers.load() + pending + backlog);

        let mut turns: Vec<usize> = (0..consumers.len()).filter(|index| consumers[*index].wants_jobs()).collect();
        turns.sort_by_key(|index| self.last_turns.get(*index).copied().unwrap_or(0));
        turns.truncate(if has_rate { 1 } else { turns.len() });
        for (served, index) in turns.iter().enumerate() {
            let count = room.div_ceil(turns.len() - served).min(MAX_REQUEST_JOBS);
            room -= count;
            if count > 0 {
                claims[*index] = Claim::UpTo { count, tasks: workers.tasks() };
            }
        }
        claims
    }

    pub fn throttled_until(&self) -> Duration {
        self.throttled_until
    }

    /// Call it when the partition's `rate` may have changed.
    pub fn forget_throttle(&mut self) {
        self.throttled_until = Duration::ZERO;
    }

    /// Sends the consumer to the back of the turns.
    pub fn claim_sent(&mut self, consumer: usize) {
        self.claims_sent += 1;
        self.last_turns.resize(self.last_turns.len().max(consumer + 1), 0);
        self.last_turns[consumer] = self.claims_sent;
    }

    pub fn exchanged(&mut self, now: Duration, consumer: usize, took: Duration, reply: &ExchangeReply) {
        self.prefetch.add_round_trip(took);
        if let Some(wait) = reply.throttled.filter(|_| !reply.exhausted) {
            self.throttled_until = now + wait;
            if let Some(turn) = self.last_turns.get_mut(consumer).filter(|_| reply.claimed.is_empty()) {
                // Another node had used up the rate, so this queue has not had its turn yet.
                *turn = 0;
            }
        }
    }

    pub fn jobs_finished(&mut self, now: Duration, jobs: &[Finished]) {
        self.prefetch.add_quick_jobs(now, jobs.iter().filter(|job| job.quick).count());
    }
}
