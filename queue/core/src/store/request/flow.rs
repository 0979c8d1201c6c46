//! What a store needs of a job to obey its `tenant`, `cost`, expiry and `debounce`.

use serde::{Deserialize, Serialize};

use super::TenantKey;
use crate::job::Spec;
use crate::time::{LONGEST, Timestamp};

/// A plain job has the default, and a store keeps nothing for that. A job loses all of it when it ends.
///
/// It is stored as bincode, so the order of fields is part of the format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlowControl {
    pub tenant: Option<TenantKey>,
    pub cost: u32,
    /// The job has a tenant and the option `exclusive`, so it takes no turns and no limit holds it.
    pub ignores_limits: bool,
    pub expiry: Option<Expiry>,
    /// Set until the job is first claimed. So long, later enqueues of its key may replace its payload.
    pub debounce: Option<Debounce>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expiry {
    pub at: Timestamp,
    /// The job has snoozed, so its next start goes on with the same attempt. The expiry counts again after a failure.
    pub is_suspended: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Debounce {
    /// When the job is due, as of the last enqueue of its key.
    pub due: Timestamp,
    /// No enqueue puts it off beyond this time.
    pub latest: Timestamp,
}

impl FlowControl {
    pub(crate) const PLAIN: Self = Self { tenant: None, cost: 1, ignores_limits: false, expiry: None, debounce: None };

    /// That of a new job.
    pub fn of(spec: &Spec) -> Self {
        let (options, enqueued_at) = (&spec.options, spec.enqueued_at);
        let debounce = options.debounce.map(|debounce| Debounce {
            due: enqueued_at + debounce.0,
            latest: enqueued_at + options.debounce_max.map_or(LONGEST, |max| max.0),
        });
        Self {
            tenant: options.tenant.as_ref().map(TenantKey::from),
            cost: options.cost.unwrap_or(1),
            ignores_limits: options.tenant.is_some() && options.exclusive.is_some(),
            expiry: spec.expiry().map(|at| Expiry { at: at.max(Timestamp(0)), is_suspended: false }),
            debounce,
        }
    }

    /// That of a job which an operator retries.
    pub fn of_retried(spec: &Spec) -> Self {
        Self { expiry: None, debounce: None, ..Self::of(spec) }
    }

    /// The time from which the job may not start.
    pub fn expires(&self) -> Option<Timestamp> {
        self.expiry.filter(|expiry| !expiry.is_suspended).map(|expiry| expiry.at)
    }
}

impl Default for FlowControl {
    fn default() -> Self {
        Self::PLAIN
    }
}
