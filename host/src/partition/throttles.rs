//! Keeps a pool from starting jobs that it had claimed before one of its handlers throttled their tenant.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use thallo_core::job::{Queue, Spec};
use thallo_core::store::{MAX_THROTTLE, TenantKey};

/// By then the store knows of a throttle. Jobs that are claimed later are for the store alone to hold.
const TIME_TO_STORE: Duration = Duration::from_secs(1);

/// Both times are uptimes.
#[derive(Default)]
struct Throttle {
    renewed_at: Duration,
    end: Duration,
}

#[derive(Default)]
pub(super) struct RecentThrottles {
    by_tenant: Mutex<foldhash::HashMap<(Queue, TenantKey), Throttle>>,
    /// The latest `renewed_at` and `TIME_TO_STORE`, in microseconds, so that most jobs need not take the lock.
    last_claim_held: AtomicU64,
}

impl RecentThrottles {
    pub fn add(&self, spec: &Spec, delay: Duration, now: Duration) {
        let mut by_tenant = self.by_tenant.lock();
        // It is swept when it is full, and then gets room for as many again. So each addition costs the same on average.
        if by_tenant.len() == by_tenant.capacity() {
            by_tenant.retain(|_, throttle| throttle.end > now);
            let kept = by_tenant.len();
            by_tenant.reserve(kept);
        }
        let throttle = by_tenant.entry(key(spec)).or_default();
        *throttle = Throttle { renewed_at: now, end: throttle.end.max(now + delay.min(MAX_THROTTLE)) };
        self.last_claim_held.fetch_max((now + TIME_TO_STORE).as_micros() as u64, Ordering::Relaxed);
    }

    pub fn hold(&self, spec: &Spec, claimed_at: Duration, now: Duration) -> bool {
        let holds = |throttle: &Throttle| now < throttle.end && claimed_at < throttle.renewed_at + TIME_TO_STORE;
        claimed_at < Duration::from_micros(self.last_claim_held.load(Ordering::Relaxed))
            && self.by_tenant.lock().get(&key(spec)).is_some_and(holds)
    }
}

fn key(spec: &Spec) -> (Queue, TenantKey) {
    (spec.queue.clone(), TenantKey::of_job(spec))
}
