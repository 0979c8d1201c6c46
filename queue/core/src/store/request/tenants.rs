//! Tenants, as a store's requests and replies name them.
//!
//! Most of these types are stored as bincode, so the order of their fields is part of the format.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use crate::job::TenantLimits;
use crate::job::{JobId, MAX_NAME, Spec, Tenant};
use crate::time::Timestamp;

/// The longest that one throttle holds a tenant.
pub const MAX_THROTTLE: Duration = Duration::from_secs(3600);

/// Names one of those who take turns in a queue.
///
/// Mostly that is a [`Tenant`]. When a job with no tenant is throttled, its plugin stands in for one: see
/// [`of_plugin`](Self::of_plugin).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct TenantKey(pub(crate) Arc<str>);

/// No tenant's name holds a control character.
const PLUGIN_PREFIX: char = '\u{1}';

impl TenantKey {
    /// The key under which a throttle holds this job: its tenant, or else its plugin.
    pub fn of_job(spec: &Spec) -> Self {
        spec.options.tenant.as_ref().map_or_else(|| Self::of_plugin(spec.task.plugin()), Self::from)
    }

    /// Holds the plugin's jobs that have no tenant, and that a claim has met while the plugin was throttled.
    pub fn of_plugin(plugin: &str) -> Self {
        format!("{PLUGIN_PREFIX}{plugin}").into()
    }

    /// Stands in the ring for all jobs that have no tenant. It sorts before every other key.
    pub(crate) fn none() -> Self {
        Self("".into())
    }

    /// It sorts after every other key.
    pub(crate) fn last() -> Self {
        char::MAX.to_string().repeat(MAX_NAME / 4 + 1).into()
    }

    pub fn is_plugin(&self) -> bool {
        self.0.starts_with(PLUGIN_PREFIX)
    }

    /// None for a plugin.
    pub fn tenant(&self) -> Option<Tenant> {
        self.0.parse().ok()
    }
}

impl From<&Tenant> for TenantKey {
    fn from(tenant: &Tenant) -> Self {
        Self(Arc::from(&**tenant))
    }
}

impl From<String> for TenantKey {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl From<TenantKey> for String {
    fn from(key: TenantKey) -> Self {
        key.0.to_string()
    }
}

/// What an operator has set for one tenant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TenantOverrides {
    pub limits: TenantLimits,
    /// How many jobs it gets in each turn. 1 if unset.
    pub weight: Option<std::num::NonZeroU32>,
}

/// What a store remembers of a tenant beside its jobs. A time that has passed means nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TenantControls {
    pub overrides: TenantOverrides,
    /// [`Self::UNTIL_RESUMED`], or the end of a pause for a time.
    pub paused_until: Timestamp,
    pub throttled_until: Timestamp,
    /// The time, in microseconds, until which its starts so far have used up its rate.
    pub spent_until: i64,
    /// The cost of the last start that spent any.
    pub last_cost: u32,
}

impl TenantControls {
    pub const UNTIL_RESUMED: Timestamp = crate::job::NEVER;

    /// The same, with the default for each time that has passed.
    pub(crate) fn as_of(self, now: Timestamp) -> Self {
        let unless_passed = |time: Timestamp| if time > now { time } else { Timestamp::default() };
        let (spent_until, last_cost) =
            if self.spent_until > now.0 * 1000 { (self.spent_until, self.last_cost) } else { (0, 0) };
        let (paused_until, throttled_until) = (unless_passed(self.paused_until), unless_passed(self.throttled_until));
        Self { overrides: self.overrides, paused_until, throttled_until, spent_until, last_cost }
    }

    /// From when they are as good as the default. None if that takes an operator.
    pub(crate) fn lapse_at(&self) -> Option<Timestamp> {
        let at = self.paused_until.max(self.throttled_until).max(Timestamp((self.spent_until + 999) / 1000));
        (self.overrides == TenantOverrides::default() && at < Self::UNTIL_RESUMED).then_some(at)
    }
}

/// What an operator does to a tenant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TenantChange {
    /// Sets the overrides that are given. With `reset`, it first removes all others.
    Limit {
        overrides: TenantOverrides,
        reset: bool,
    },
    /// For this long, or else until it is resumed.
    Pause(Option<Duration>),
    Resume,
}

/// Counts one tenant's jobs in one queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TenantCounts {
    /// All that have not ended.
    pub unfinished: u64,
    /// Those that wait only for its turn and its limits.
    pub in_line: u64,
    /// Those that count toward its `concurrency`.
    pub running: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredTenant {
    pub key: TenantKey,
    pub counts: TenantCounts,
    pub controls: TenantControls,
}

impl StoredTenant {
    /// None if it has no job, and its controls have lapsed. Such a tenant counts as absent until it is deleted.
    pub(crate) fn unless_lapsed(self, now: Timestamp) -> Option<Self> {
        let controls = self.controls.as_of(now);
        (self.counts.unfinished > 0 || controls != TenantControls::default()).then_some(Self { controls, ..self })
    }
}

/// One tenant, with the jobs that have been in its line for longest.
#[derive(Clone, Debug, PartialEq)]
pub struct TenantDetails {
    pub tenant: StoredTenant,
    /// The next job of a raised priority, the next of priority 0, and the next of a lowered one, where there are any.
    pub first_jobs: Vec<JobId>,
}

/// Sums up those tenants of a queue that have jobs in line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TenantTotals {
    /// The partition's `per_tenant`, as of the last exchange on this queue.
    pub limits: TenantLimits,
    /// The tenants that take turns, and the jobs in their lines.
    pub active: u64,
    pub active_jobs: u64,
    /// The tenants that a limit, a pause or a throttle holds, and the jobs in their lines.
    pub held: u64,
    pub held_jobs: u64,
}
