//! Requests about tenants. lua/lib/tenants.lua describes what they read and write.

use std::num::NonZeroU32;

use bytes::Buf;

use super::{Redis, scripts, wire};
use crate::job::{Queue, Rate, Tenant};
use crate::store::request::{
    Cursor, StoredTenant, TenantChange, TenantControls, TenantCounts, TenantDetails, TenantKey, TenantLimits,
    TenantOverrides, TenantPage, TenantTotals,
};
use crate::time::{Timestamp, millis};
use crate::{Error, Result};

impl Redis {
    pub async fn change_tenant(&self, queue: &Queue, tenant: &Tenant, change: TenantChange) -> Result<()> {
        let controls = match change {
            TenantChange::Limit { overrides: TenantOverrides { limits, weight }, reset } => {
                let all = [
                    ("weight", weight.is_some(), number(weight).to_string()),
                    ("concurrency", limits.concurrency.is_some(), number(limits.concurrency).to_string()),
                    ("period", limits.rate.is_some(), period(limits.rate)),
                    ("rate", limits.rate.is_some(), limits.rate.as_ref().map_or_else(String::new, Rate::to_string)),
                ];
                all.into_iter().filter(|(_, is_given, _)| *is_given || reset).map(|(name, _, it)| (name, it)).collect()
            }
            TenantChange::Pause(Some(period)) => vec![("paused_until", format!("+{}", millis(period)))],
            TenantChange::Pause(None) => vec![("paused_until", TenantControls::UNTIL_RESUMED.0.to_string())],
            TenantChange::Resume => vec![("paused_until", "0".into())],
        };
        self.run(&scripts::CHANGE_TENANT, queue, |command| command.arg(&**tenant).arg(controls)).await
    }

    pub async fn queues_with_tenants(&self) -> Result<Vec<Queue>> {
        let mut names: Vec<String> = self.read("SMEMBERS", self.keys.of_shard("tenant_queues")).await?;
        names.sort();
        names.iter().map(|name| Ok(name.parse()?)).collect()
    }

    pub async fn list_tenants(&self, queue: &Queue, from: Option<Cursor>) -> Result<TenantPage> {
        let from: u64 = from.map_or(Ok(0), |cursor| cursor.0.parse()).map_err(|_| Cursor::foreign())?;
        let (now, next, states): (i64, u64, Vec<(String, Vec<u8>)>) =
            self.run(&scripts::LIST_TENANTS, queue, |command| command.arg(from)).await?;
        let tenants = states.into_iter().map(|(name, state)| parse_state(name.into(), &state));
        let tenants =
            tenants.collect::<Result<Vec<_>>>()?.into_iter().filter_map(|it| it.unless_lapsed(Timestamp(now)));
        Ok(TenantPage { tenants: tenants.collect(), next: (next != 0).then(|| Cursor(next.to_string())) })
    }

    pub async fn load_tenants(&self, queue: &Queue, keys: &[TenantKey]) -> Result<Vec<Option<TenantDetails>>> {
        type Found = Option<(Vec<u8>, Vec<String>)>;
        let names: Vec<&str> = keys.iter().map(|key| &*key.0).collect();
        let (now, found): (i64, Vec<Found>) =
            self.run(&scripts::LOAD_TENANTS, queue, |command| command.arg(names)).await?;
        let details = |(key, found): (&TenantKey, Found)| {
            let Some((state, mut ids)) = found else { return Ok(None) };
            ids.retain(|id| !id.is_empty());
            let (tenant, first_jobs) = (parse_state(key.clone(), &state)?, wire::ids(ids)?);
            Ok(tenant.unless_lapsed(Timestamp(now)).map(|tenant| TenantDetails { tenant, first_jobs }))
        };
        keys.iter().zip(found).map(details).collect()
    }

    pub async fn tenant_totals(&self, queue: &Queue) -> Result<TenantTotals> {
        let (limits, turns): (Option<String>, Option<String>) =
            self.read("HMGET", (self.keys.named("counts", queue), "per_tenant", "turns")).await?;
        let limits = limits.map_or(Some(TenantLimits::default()), |text| parse_limits(&text)).ok_or_else(damaged)?;
        let turns = turns.unwrap_or_default();
        let mut numbers = turns.split(' ').map(|number| number.parse().unwrap_or(0));
        let [active, active_jobs, held, held_jobs] = [(); 4].map(|()| numbers.next().unwrap_or(0));
        Ok(TenantTotals { limits, active, active_jobs, held, held_jobs })
    }
}

fn number(limit: Option<NonZeroU32>) -> u32 {
    limit.map_or(0, NonZeroU32::get)
}

/// In microseconds.
fn period(rate: Option<Rate>) -> String {
    rate.map_or(0.0, |rate| rate.period().as_nanos() as f64 / 1e3).to_string()
}

pub(super) fn limits_text(TenantLimits { concurrency, rate }: TenantLimits) -> String {
    format!("{} {} {}", number(concurrency), period(rate), rate.as_ref().map_or_else(String::new, Rate::to_string))
}

fn parse_limits(text: &str) -> Option<TenantLimits> {
    let mut parts = text.splitn(3, ' ');
    let (concurrency, rate) = (parts.next()?.parse().ok()?, parts.nth(1)?);
    let rate = if rate.is_empty() { None } else { Some(rate.parse().ok()?) };
    Some(TenantLimits { concurrency: NonZeroU32::new(concurrency), rate })
}

pub(super) fn controls_text(controls: &TenantControls) -> String {
    let TenantControls { overrides: TenantOverrides { limits, weight }, paused_until, throttled_until, .. } = *controls;
    format!("{} {} {} {}", paused_until.0, throttled_until.0, number(weight), limits_text(limits))
}

fn parse_controls(text: &str) -> Option<TenantControls> {
    if text.is_empty() {
        return Some(TenantControls::default());
    }
    let mut parts = text.splitn(4, ' ');
    let [paused_until, throttled_until] = [parts.next()?.parse().ok()?, parts.next()?.parse().ok()?].map(Timestamp);
    let (weight, limits) = (NonZeroU32::new(parts.next()?.parse().ok()?), parse_limits(parts.next()?)?);
    let overrides = TenantOverrides { limits, weight };
    Some(TenantControls { overrides, paused_until, throttled_until, ..TenantControls::default() })
}

/// Reads a value of `Q.tenants`.
pub(super) fn parse_state(key: TenantKey, state: &[u8]) -> Result<StoredTenant> {
    let parse = || {
        let (mut numbers, texts) = state.split_at_checked(52)?;
        let [unfinished, in_line, running, _sorted] = [(); 4].map(|()| u64::from(numbers.get_u32()));
        let (_turn, spent_until, last_cost) = (numbers.get_f64(), numbers.get_f64() as i64, numbers.get_u32());
        // Two more numbers concern only the scripts. Of the texts, `wake` comes first, and each ends with a NUL.
        let controls = str::from_utf8(texts.split(|byte| *byte == 0).nth(1)?).ok()?;
        let controls = TenantControls { spent_until, last_cost, ..parse_controls(controls)? };
        Some(StoredTenant { key, counts: TenantCounts { unfinished, in_line, running }, controls })
    };
    parse().ok_or_else(damaged)
}

fn damaged() -> Error {
    Error::Unreadable("the store is damaged: a tenant is not as Thallo writes it".into())
}
