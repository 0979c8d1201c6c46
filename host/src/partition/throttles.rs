//! Keeps a pool from starting jobs that it had claimed before one of its handlers throttled their tenant.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use thallo_core::job::{Queue, Spec};
use thallo_core::store::TenantKey;

/// By then the store knows of the throttle, and the pool has no more jobs from earlier claims.
const REMEMBERED_FOR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct RecentThrottles {
    /// The uptime until which each applies.
    ends: Mutex<foldhash::HashMap<(Queue, TenantKey), Duration>>,
    /// The latest of those in microseconds, so that most jobs need not take the lock.
    last_end: AtomicU64,
}

impl RecentThrottles {
    pub fn add(&self, spec: &Spec, delay: Duration, now: Duration) {
        let (mut ends, end) = (self.ends.lock(), now + delay.min(REMEMBERED_FOR));
        // It is swept before it would grow, so each addition costs the same on average.
        if ends.len() == ends.capacity() {
            ends.retain(|_, end| *end > now);
        }
        ends.entry(key(spec)).and_modify(|earlier| *earlier = end.max(*earlier)).or_insert(end);
        self.last_end.fetch_max(end.as_micros() as u64, Ordering::Relaxed);
    }

    pub fn hold(&self, spec: &Spec, now: Duration) -> bool {
        now < Duration::from_micros(self.last_end.load(Ordering::Relaxed))
            && self.ends.lock().get(&key(spec)).is_some_and(|end| now < *end)
    }
}

fn key(spec: &Spec) -> (Queue, TenantKey) {
    let tenant = spec.options.tenant.as_ref();
    (spec.queue.clone(), tenant.map_or_else(|| TenantKey::of_plugin(spec.task.plugin()), TenantKey::from))
}
