//! Decides how many jobs each of a pool's queues may claim.

use std::time::Duration;

use thallo_core::store::ExchangeReply;

use super::consumer::QueueConsumer;
use super::consumers::Consumers;
use super::prefetch::PrefetchEstimator;
use super::settings::Settings;
use super::{Finished, WorkerPool};

/// The most claims that are on their way at once. With more, each would be too small to be worth its request.
const MAX_CLAIMS: usize = 4;
/// How soon to look again whether the workers have memory for more jobs.
const MEMORY_CHECK_PERIOD: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct ClaimPlanner {
    prefetch: PrefetchEstimator,
    /// The partition's `rate` allows no claim before this uptime.
    throttled_until: Duration,
    check_memory_at: Duration,
}

impl ClaimPlanner {
    /// Divides the room for jobs among the consumers whose turn it is. Gives their indexes, each with its share.
    pub fn plan(
        &mut self,
        now: Duration,
        settings: &Settings,
        consumers: &mut Consumers,
        workers: &impl WorkerPool,
    ) -> Vec<(usize, usize)> {
        if !workers.has_memory_for_more() {
            self.check_memory_at = now + MEMORY_CHECK_PERIOD;
            return Vec::new();
        }
        if now < self.throttled_until {
            return Vec::new();
        }
        // The store counts a job against the rate when it is claimed, so it has to start at once. And only one queue
        // asks at a time, or the same one would always take all that is allowed.
        let (prefetch, max_claims) =
            if settings.rate_period().is_some() { (0, 1) } else { (self.prefetch.estimate(now), MAX_CLAIMS) };
        let taken: usize = consumers.active().map(|it| it.slots_requested() + it.settlement_backlog()).sum();
        let mut room = (settings.concurrency() + prefetch).saturating_sub(workers.slots_taken() + taken);

        let claims = consumers.active().map(QueueConsumer::jobs_requested).filter(|count| *count > 0).count();
        let (turns, waiting) = consumers.next_to_claim(max_claims.saturating_sub(claims));
        // Slow jobs keep their workers for long, so every queue that waits should get some. Quick ones free them soon
        // enough for the next queues, and are cheaper in large claims.
        let sharing = if prefetch == 0 && max_claims > 1 { waiting } else { turns.len() };
        let share = |(served, index): (usize, usize)| {
            let (count, slots) = consumers[index].jobs_for(room.div_ceil(sharing - served));
            room -= slots;
            (count > 0).then_some((index, count))
        };
        turns.into_iter().enumerate().filter_map(share).collect()
    }

    /// The uptimes at which it may allow a claim that it does not allow now.
    pub fn timers(&self) -> [Duration; 2] {
        [self.throttled_until, self.check_memory_at]
    }

    /// Call it when the partition's `rate` may have changed.
    pub fn forget_throttle(&mut self) {
        self.throttled_until = Duration::ZERO;
    }

    /// Says whether another node had used up the rate, so that the queue has not had its turn yet.
    pub fn exchanged(&mut self, now: Duration, took: Duration, reply: &ExchangeReply) -> bool {
        self.prefetch.add_round_trip(took);
        let Some(wait) = reply.throttled.filter(|_| !reply.exhausted) else { return false };
        self.throttled_until = now + wait;
        reply.claimed.is_empty()
    }

    pub fn jobs_finished(&mut self, now: Duration, jobs: &[Finished]) {
        self.prefetch.add_quick_jobs(now, jobs.iter().filter(|job| job.quick).count());
    }
}
