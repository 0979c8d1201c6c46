//! Keeps count of each tenant's jobs, and decides which tenants may start one.
//!
//! A tenant's ready jobs wait in its *line* (`lines.rs`). A tenant with jobs in line is in one of two places:
//!
//! - in the queue's *ring* (`ring.rs`), from which a claim deals jobs in turns (`deal.rs`);
//! - *held*, by a limit, a pause or a throttle. An index by time says when to look at it again.
//!
//! A request that changes a tenant only marks it. `place_tenants` then moves each marked tenant to where it belongs. So
//! a claim meets no tenant that is held, and costs the same with ten tenants or a million.

use std::ops::Bound;

use super::queue::QueueTransaction;
use super::tenant_cache::{Loaded, TenantCache};
use super::tenant_rows::TenantPlace;
use super::{HeldTenant, JobRow, Scan, Substate, TenantRow, WakeTime};
use crate::Result;
use crate::job::{NEVER, State};
use crate::store::request::{MAX_REQUEST_JOBS, RATE_SLACK, TenantKey, TenantLimits};
use crate::time::{LONGEST, Timestamp};

const SLACK_MICROS: i64 = RATE_SLACK.as_micros() as i64;
/// A clock that has gone back by more than this has stepped. Transactions may be out of order by less.
const CLOCK_STEP: std::time::Duration = std::time::Duration::from_secs(1);

impl TenantRow {
    fn limits(&self, key: &TenantKey, per_tenant: TenantLimits) -> TenantLimits {
        if key.is_plugin() { TenantLimits::default() } else { self.controls.overrides.limits.or(per_tenant) }
    }

    pub(super) fn weight(&self) -> u32 {
        self.controls.overrides.weight.map_or(1, Into::into)
    }

    /// Until when it may start no job, if it may not start one now. That is for ever if it waits for a job to end.
    fn held_until(&mut self, limits: TenantLimits, now: Timestamp) -> Option<Timestamp> {
        let (controls, horizon) = (&mut self.controls, now.0 * 1000 + SLACK_MICROS);
        let mut until = controls.paused_until.max(controls.throttled_until);
        if let Some(rate) = limits.rate.filter(|_| controls.spent_until > horizon) {
            // Without this bound, a tenant whose rate was raised would wait out its last start at the old rate.
            controls.spent_until = controls.spent_until.min(horizon + rate_time(controls.last_cost, rate.period()));
            until = until.max(Timestamp((controls.spent_until - SLACK_MICROS / 2 + 999) / 1000));
        }
        let is_full = limits.concurrency.is_some_and(|most| self.counts.running >= most.get().into());
        if until > now { Some(until) } else { is_full.then_some(NEVER) }
    }
}

/// The microseconds of a rate that `units` use up.
pub(super) fn rate_time(units: impl Into<f64>, period: std::time::Duration) -> i64 {
    ((units.into() * (period.as_nanos() as f64 / 1e3)).ceil() as i64).min(LONGEST.as_micros() as i64)
}

/// What a job adds to each count of its tenant: unfinished, in line, and running.
///
/// A job that is suspected of killing nodes keeps its place among the running ones while it waits for its barrier.
/// Otherwise it would either pass its tenant's `concurrency`, or never find room.
fn share_of_counts(job: &JobRow, substate: Option<Substate>) -> [i64; 3] {
    let Some(substate) = substate.filter(|substate| !substate.state().has_ended()) else { return [0; 3] };
    let is_suspect = substate == Substate::Exclusive && !job.flow.ignores_limits;
    [1, (substate == Substate::InLine).into(), (substate.state() == State::Running || is_suspect).into()]
}

impl QueueTransaction<'_, '_> {
    /// Loads, in one call, those of these tenants that are not in memory yet.
    pub(super) fn preload_tenants(&mut self, keys: impl IntoIterator<Item = TenantKey>) -> Result<()> {
        let missing = keys.into_iter().filter(|key| !self.tenants.loaded.contains_key(key));
        let mut missing: Vec<_> = missing.map(|key| (self.name.clone(), key)).collect();
        missing.sort_unstable();
        missing.dedup();
        for (stored, (_, key)) in self.tx.read_all::<TenantRow>(&missing)?.into_iter().zip(missing) {
            let row = stored.unwrap_or_default();
            self.tenants.loaded.insert(key, Loaded { row, stored, counted: row, is_marked: false });
        }
        Ok(())
    }

    fn loaded_tenant(&mut self, key: &TenantKey) -> Result<&mut Loaded> {
        if !self.tenants.loaded.contains_key(key) {
            self.preload_tenants([key.clone()])?;
        }
        self.tenants.loaded.get_mut(key).ok_or_else(|| crate::Error::Internal("a tenant was not loaded".into()))
    }

    /// An unknown tenant has the default row.
    pub(super) fn tenant(&mut self, key: &TenantKey) -> Result<&TenantRow> {
        Ok(&self.loaded_tenant(key)?.row)
    }

    /// The tenant's row, for a change. It marks the tenant.
    pub(super) fn change_tenant(&mut self, key: &TenantKey) -> Result<&mut TenantRow> {
        if !std::mem::replace(&mut self.loaded_tenant(key)?.is_marked, true) {
            self.tenants.marked.push(key.clone());
        }
        Ok(&mut self.loaded_tenant(key)?.row)
    }

    /// Marks these tenants, and has them join the ring ahead of those that are marked already.
    pub(super) fn mark_tenants_first(&mut self, keys: Vec<TenantKey>) -> Result<()> {
        keys.iter().try_for_each(|key| self.change_tenant(key).map(drop))?;
        self.tenants.marked.splice(..0, keys);
        Ok(())
    }

    /// Counts a move of a job that may have a tenant. `None` stands for not being in the queue.
    pub(super) fn count_for_tenant(
        &mut self,
        job: &JobRow,
        from: Option<Substate>,
        to: Option<Substate>,
    ) -> Result<()> {
        let Some(key) = job.tenant() else { return Ok(()) };
        let (before, after) = (share_of_counts(job, from), share_of_counts(job, to));
        if before != after {
            let counts = &mut self.change_tenant(key)?.counts;
            let counts = [&mut counts.unfinished, &mut counts.in_line, &mut counts.running];
            for ((count, before), after) in counts.into_iter().zip(before).zip(after) {
                *count = count.saturating_add_signed(after - before);
            }
        }
        Ok(())
    }

    /// Whether the tenant has a job in line, and nothing holds it.
    pub(super) fn may_start(&mut self, key: &TenantKey) -> Result<bool> {
        let (per_tenant, now) = (self.turns.totals.limits, self.tx.now);
        let mut row = *self.tenant(key)?;
        Ok(row.counts.in_line > 0 && row.held_until(row.limits(key, per_tenant), now).is_none())
    }

    /// About how many jobs the tenant could start now.
    pub(super) fn room_of(&mut self, key: &TenantKey) -> Result<usize> {
        if !self.may_start(key)? {
            return Ok(0);
        }
        let (per_tenant, now) = (self.turns.totals.limits, self.tx.now.0 * 1000);
        let row = self.tenant(key)?;
        let TenantLimits { concurrency, rate } = row.limits(key, per_tenant);
        let slots = concurrency.map(|most| u64::from(most.get()) - row.counts.running);
        let starts = rate.map(|rate| {
            let unspent = now + SLACK_MICROS - row.controls.spent_until.max(now);
            (unspent / rate_time(row.controls.last_cost.max(1), rate.period()) + 1).unsigned_abs()
        });
        Ok([slots, starts].into_iter().flatten().fold(row.counts.in_line, u64::min) as usize)
    }

    /// Spends the cost of a job that is being claimed from its tenant's rate.
    pub(super) fn spend_tenant_rate(&mut self, job: &JobRow) -> Result<()> {
        let Some(key) = job.tenant().filter(|_| !job.flow.ignores_limits) else { return Ok(()) };
        let (per_tenant, now) = (self.turns.totals.limits, self.tx.now.0 * 1000);
        let row = self.change_tenant(key)?;
        if let Some(rate) = row.limits(key, per_tenant).rate {
            row.controls.spent_until = row.controls.spent_until.max(now) + rate_time(job.flow.cost, rate.period());
            row.controls.last_cost = job.flow.cost;
        }
        Ok(())
    }

    /// Gives back the cost of a job that its node could not start.
    pub(super) fn refund_tenant_rate(&mut self, job: &JobRow) -> Result<()> {
        let Some(key) = job.tenant().filter(|_| !job.flow.ignores_limits) else { return Ok(()) };
        let per_tenant = self.turns.totals.limits;
        let row = self.change_tenant(key)?;
        if let Some(rate) = row.limits(key, per_tenant).rate {
            row.controls.spent_until = (row.controls.spent_until - rate_time(job.flow.cost, rate.period())).max(0);
        }
        Ok(())
    }

    /// Holds a tenant until `until`, unless it is held for longer already.
    pub(super) fn throttle(&mut self, key: &TenantKey, until: Timestamp) -> Result<()> {
        let controls = &mut self.change_tenant(key)?.controls;
        controls.throttled_until = controls.throttled_until.max(until);
        if key.is_plugin() {
            self.turns.plugins_throttled_until = self.turns.plugins_throttled_until.max(until);
        }
        Ok(())
    }

    pub(super) fn set_per_tenant(&mut self, limits: TenantLimits) {
        if std::mem::replace(&mut self.turns.totals.limits, limits) != limits && self.turns.totals.held > 0 {
            self.turns.generation += 1;
        }
    }

    /// The first held tenants, up to those of the time `last`.
    fn first_held(&mut self, last: Timestamp, max_rows: usize) -> Result<Vec<(WakeTime, TenantKey)>> {
        let (first, last) = (self.turns.first_wake, WakeTime { generation: self.turns.generation, at: last });
        if self.turns.totals.held == 0 || first > last {
            return Ok(Vec::new());
        }
        std::mem::take(&mut self.tenants.held).save(self.tx.tables)?;
        let (from, to) = ((self.key, first, TenantKey::none()), (self.key, last, TenantKey::last()));
        let scan = Scan { max_rows, ..Scan::of((Bound::Included(from), Bound::Included(to))) };
        let held: Vec<_> = self.tx.scan::<HeldTenant>(scan)?.into_iter().map(|((_, at, key), _)| (at, key)).collect();
        self.turns.first_wake = held.first().map_or(WakeTime { at: Timestamp(last.at.0 + 1), ..last }, |(at, _)| *at);
        Ok(held)
    }

    /// Marks the held tenants whose time has come, as many as one request may.
    pub(super) fn wake_tenants(&mut self) -> Result<()> {
        if self.turns.totals.held > 0 && self.tx.now + CLOCK_STEP < self.turns.held_at {
            (self.turns.generation, self.turns.held_at) = (self.turns.generation + 1, self.tx.now);
        }
        let due = self.first_held(self.tx.now, MAX_REQUEST_JOBS)?;
        self.preload_tenants(due.iter().map(|(_, key)| key.clone()))?;
        due.iter().try_for_each(|(_, key)| self.change_tenant(key).map(drop))
    }

    /// When the next held tenant is to be looked at.
    pub(super) fn next_wake(&mut self) -> Result<Option<Timestamp>> {
        let first = self.first_held(Timestamp(NEVER.0 - 1), 1)?.pop();
        Ok(first.map(|(wake, _)| if wake.generation < self.turns.generation { self.tx.now } else { wake.at }))
    }

    /// Moves each marked tenant to where it belongs.
    pub(super) fn place_tenants(&mut self) -> Result<()> {
        for key in std::mem::take(&mut self.tenants.marked) {
            if std::mem::take(&mut self.loaded_tenant(&key)?.is_marked) {
                self.place_tenant(&key)?;
            }
        }
        Ok(())
    }

    fn place_tenant(&mut self, key: &TenantKey) -> Result<()> {
        let (per_tenant, generation, now) = (self.turns.totals.limits, self.turns.generation, self.tx.now);
        let row = &mut self.loaded_tenant(key)?.row;
        let place = match (row.counts.in_line, row.held_until(row.limits(key, per_tenant), now), row.place) {
            (0, ..) => TenantPlace::Idle,
            (_, Some(at), _) => TenantPlace::Held(WakeTime { generation, at }),
            (_, None, TenantPlace::Ring(number)) => TenantPlace::Ring(number),
            (_, None, _) => {
                self.has_unclaimed = true;
                TenantPlace::Ring(self.push_to_ring(key.clone())?)
            }
        };
        self.move_tenant(key, place)
    }

    /// Records a tenant's new place in its row, in the index of held tenants, and in the queue's totals.
    pub(super) fn move_tenant(&mut self, key: &TenantKey, place: TenantPlace) -> Result<()> {
        let loaded = self.loaded_tenant(key)?;
        loaded.row.place = place;
        let (before, after) = (std::mem::replace(&mut loaded.counted, loaded.row), loaded.row);
        if let (TenantPlace::Held(wake), true) = (before.place, before.place != place) {
            self.tenants.held.set((self.key, wake, key.clone()), None);
        }
        if let (TenantPlace::Held(wake), true) = (place, before.place != place) {
            self.tenants.held.set((self.key, wake, key.clone()), Some(HeldTenant { since: self.tx.now }));
            self.turns.first_wake = self.turns.first_wake.min(wake);
            self.turns.held_at = self.turns.held_at.max(self.tx.now);
        }
        for (row, sign) in [(before, -1), (after, 1)] {
            let totals = &mut self.turns.totals;
            let (tenants, jobs) = match row.place {
                TenantPlace::Idle => continue,
                TenantPlace::Ring(_) => (&mut totals.active, &mut totals.active_jobs),
                TenantPlace::Held(_) => (&mut totals.held, &mut totals.held_jobs),
            };
            *tenants = tenants.saturating_add_signed(sign);
            *jobs = jobs.saturating_add_signed(sign * row.counts.in_line.cast_signed());
        }
        Ok(())
    }

    /// Holds the marked tenants that have jobs in line until the next exchange, which wakes them in the order of their
    /// names. So the order of turns after an import does not depend on the kind of store that was exported.
    pub(super) fn hold_marked_tenants(&mut self) -> Result<()> {
        for key in std::mem::take(&mut self.tenants.marked) {
            let loaded = self.loaded_tenant(&key)?;
            loaded.is_marked = false;
            if loaded.row.counts.in_line > 0 {
                self.move_tenant(&key, TenantPlace::Held(WakeTime::default()))?;
            }
        }
        Ok(())
    }

    /// Call it after `place_tenants`.
    pub(super) fn save_tenants(&mut self) -> Result<()> {
        let TenantCache { loaded, held, .. } = std::mem::take(&mut self.tenants);
        let changed = loaded.into_iter().filter(|(_, it)| it.row != it.stored.unwrap_or_default());
        let changes = changed.filter_map(|(key, Loaded { row, stored, .. })| {
            let row = row.expires().is_none_or(|expires| expires > self.tx.now).then_some(row);
            (row != stored).then(|| ((self.name.clone(), key), row))
        });
        let mut changes: Vec<_> = changes.collect();
        changes.sort_unstable_by(|((_, key), _), ((_, other), _)| key.cmp(other));
        self.tx.write_all(changes)?;
        held.save(self.tx.tables)
    }
}
