//! Checks each claim against its tenant's limits, by a count of its own.

use std::collections::HashMap;

use thallo_core::job::{Queue, Spec, Tenant};
use thallo_core::store::{RATE_SLACK, StoredJob, TenantLimits};
use thallo_core::time::Timestamp;

use super::promise::{Verdict, require};

#[derive(Default)]
pub struct TenantLedger {
    /// Until when each tenant's starts have used up its rate, and until when it is throttled.
    accounts: HashMap<(Queue, Tenant), (Timestamp, Timestamp)>,
    last_claim: Timestamp,
}

/// None for a job that no tenant's limits concern.
fn key(spec: &Spec) -> Option<(Queue, Tenant)> {
    Some((spec.queue.clone(), spec.options.tenant.clone().filter(|_| spec.options.exclusive.is_none())?))
}

impl TenantLedger {
    pub fn throttled(&mut self, spec: &Spec, until: Timestamp) {
        if let Some(key) = key(spec) {
            let (_, throttled_until) = self.accounts.entry(key).or_default();
            *throttled_until = until.max(*throttled_until);
        }
    }

    /// A job that is parked has not started, and gets its cost back.
    pub fn parked(&mut self, spec: &Spec, limits: TenantLimits) {
        if let Some(((spent_until, _), rate)) = key(spec).and_then(|key| self.accounts.get_mut(&key)).zip(limits.rate) {
            *spent_until = *spent_until - rate.period() * spec.options.cost.unwrap_or(1);
        }
    }

    /// `jobs` are all of the shard's unfinished ones, as they are after the claim.
    pub fn claimed<'a>(
        &mut self,
        now: Timestamp,
        claimed: &StoredJob,
        limits: TenantLimits,
        jobs: impl Iterator<Item = &'a StoredJob>,
    ) -> Verdict {
        let (id, spec) = (&claimed.job.id, &claimed.job.spec);
        let Some(own) = key(spec) else { return Ok(()) };
        let running = jobs.filter(|it| it.holder.is_some() && key(&it.job.spec).as_ref() == Some(&own)).count();
        let fits = limits.concurrency.is_none_or(|most| running <= most.get() as usize);
        require!(TenantLimits, fits, "with {id}, {running} jobs of {own:?} are running");
        let (spent_until, throttled_until) = self.accounts.entry(own).or_default();
        // A suspect has had its turn before its barrier.
        if claimed.job.counts.crashes < 2 {
            require!(TenantLimits, *throttled_until <= now, "{id} was claimed before {throttled_until}, in a throttle");
            require!(
                TenantLimits,
                *spent_until <= now + RATE_SLACK,
                "{id} was claimed before {spent_until}, past its rate"
            );
        }
        if let Some(rate) = limits.rate {
            *spent_until = (*spent_until).max(now) + rate.period() * spec.options.cost.unwrap_or(1);
        }
        Ok(())
    }

    /// A step back of the store's clock leaves no way to compare times, so rates and throttles start afresh.
    pub fn follow_clock(&mut self, now: Timestamp) {
        if now < std::mem::replace(&mut self.last_claim, now) {
            self.accounts.clear();
        }
    }
}
