//! The requests with which operators read and change tenants.

use std::ops::Bound;

use super::{JobQuery, Position, QueueRow, Scan, Substate, TenantRow, Transaction};
use crate::Result;
use crate::job::{Queue, Tenant};
use crate::store::request::{
    Cursor, MAX_REQUEST_JOBS, StoredTenant, TenantChange, TenantControls, TenantDetails, TenantKey, TenantOverrides,
    TenantPage, TenantTotals,
};
use crate::time::Timestamp;

impl Transaction<'_> {
    pub fn change_tenant(&mut self, queue: &Queue, tenant: &Tenant, change: TenantChange) -> Result<()> {
        self.listener_unless_importing()?;
        let now = self.now;
        self.change_queue(queue, |queue| {
            let controls = &mut queue.change_tenant(&tenant.into())?.controls;
            match change {
                TenantChange::Limit { overrides: TenantOverrides { limits, weight }, reset } => {
                    let kept = if reset { TenantOverrides::default() } else { controls.overrides };
                    controls.overrides =
                        TenantOverrides { limits: limits.or(kept.limits), weight: weight.or(kept.weight) };
                }
                TenantChange::Pause(period) => {
                    controls.paused_until = period.map_or(TenantControls::UNTIL_RESUMED, |period| now + period);
                }
                TenantChange::Resume => controls.paused_until = Timestamp::default(),
            }
            queue.must_notify_pools = true;
            Ok(())
        })
    }

    pub fn queues_with_tenants(&mut self) -> Result<Vec<Queue>> {
        let mut queues: Vec<Queue> = Vec::new();
        loop {
            let from =
                queues.last().map_or(Bound::Unbounded, |last| Bound::Excluded((last.clone(), TenantKey::last())));
            match self.scan::<TenantRow>(Scan { from, max_rows: 1, ..Scan::of(..) })?.pop() {
                Some(((queue, _), _)) => queues.push(queue),
                None => return Ok(queues),
            }
        }
    }

    pub fn list_tenants(&mut self, queue: &Queue, from: Option<Cursor>) -> Result<TenantPage> {
        let after = from.map_or_else(TenantKey::none, |cursor| cursor.0.into());
        let range = (Bound::Excluded((queue.clone(), after)), Bound::Included((queue.clone(), TenantKey::last())));
        let rows = self.scan::<TenantRow>(Scan { max_rows: MAX_REQUEST_JOBS, ..Scan::of(range) })?;
        let next = rows.get(MAX_REQUEST_JOBS - 1).map(|((_, key), _)| Cursor(key.clone().into()));
        let tenants = rows.into_iter().filter_map(|((_, key), row)| stored_tenant(key, &row).unless_lapsed(self.now));
        Ok(TenantPage { tenants: tenants.collect(), next })
    }

    pub fn load_tenants(&mut self, queue: &Queue, keys: &[TenantKey]) -> Result<Vec<Option<TenantDetails>>> {
        let rows = self.read_all::<TenantRow>(&Vec::from_iter(keys.iter().map(|key| (queue.clone(), key.clone()))))?;
        let mut details: Vec<_> = Vec::from_iter(keys.iter().zip(&rows).map(|(key, row)| {
            let tenant = stored_tenant(key.clone(), row.as_ref()?).unless_lapsed(self.now)?;
            Some(TenantDetails { tenant, first_jobs: Vec::new() })
        }));
        let Some(queue) = self.queue_key(queue)? else { return Ok(details) };
        let lines = rows.iter().enumerate().filter_map(|(index, row)| Some((index, (*row)?)));
        let lines: Vec<_> = lines.filter(|(_, row)| row.counts.in_line > 0).collect();
        for (highest, lowest) in [(i32::MAX, 1), (0, 0), (-1, i32::MIN)] {
            let first = |(_, row): &(usize, TenantRow)| {
                let ranks = Position::numbered_rank(row.line, highest)..=Position::numbered_rank(row.line, lowest);
                JobQuery::new(queue, Substate::InLine, 1).ranked(ranks)
            };
            let found = self.tables.select_from_lines(&Vec::from_iter(lines.iter().map(first)))?;
            for ((index, _), jobs) in lines.iter().zip(found) {
                details[*index].iter_mut().for_each(|it| it.first_jobs.extend(jobs.iter().map(|job| job.id.clone())));
            }
        }
        Ok(details)
    }

    pub fn tenant_totals(&mut self, queue: &Queue) -> Result<TenantTotals> {
        Ok(self.read::<QueueRow>(queue.clone())?.map(|row| row.turns.totals).unwrap_or_default())
    }
}

fn stored_tenant(key: TenantKey, row: &TenantRow) -> StoredTenant {
    StoredTenant { key, counts: row.counts, controls: row.controls }
}
