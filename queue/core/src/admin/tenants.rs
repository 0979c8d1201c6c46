//! Lists tenants, and changes their limits and pauses.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use serde::Serialize;

use super::{Admin, NodeStatus, Obeyed};
use crate::Result;
use crate::cluster::{Event, EventKind};
use crate::hint::did_you_mean;
use crate::job::{JobId, Queue, Rate, Tenant};
use crate::store::{
    MAX_REQUEST_JOBS, Store, StoredTenant, TenantChange, TenantControls, TenantDetails, TenantKey, TenantLimits,
    TenantOverrides, TenantTotals,
};
use crate::time::{Period, Timestamp};

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TenantList {
    pub tenants: Vec<TenantStatus>,
    /// How many there are, with those that the limit has left out.
    pub total: usize,
}

/// One tenant of one queue.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TenantStatus {
    pub queue: Queue,
    pub tenant: Tenant,
    /// Its jobs that have not ended and are not running.
    pub backlog: u64,
    /// Those of them that wait only for its turn and its limits.
    pub ready: u64,
    pub running: u64,
    /// When the job that is next in its line was due.
    pub waiting_since: Option<Timestamp>,
    /// Its own limit, or else the partition's `per_tenant`.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<u32>))]
    pub concurrency: Option<NonZeroU32>,
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub rate: Option<Rate>,
    pub weight: u32,
    /// Whether an operator has set any of those three.
    pub overridden: bool,
    pub paused: bool,
    /// Null for a pause that lasts until it is resumed.
    pub paused_until: Option<Timestamp>,
    pub throttled_until: Option<Timestamp>,
}

impl TenantStatus {
    pub(super) fn new(queue: &Queue, stored: &StoredTenant, per_tenant: TenantLimits) -> Option<Self> {
        let StoredTenant { key, counts, controls: TenantControls { overrides, paused_until, throttled_until, .. } } =
            stored;
        let TenantLimits { concurrency, rate } = overrides.limits.or(per_tenant);
        // A store gives the default for a time that has passed.
        let if_set = |time: &Timestamp| Some(*time).filter(|time| *time != Timestamp::default());
        Some(Self {
            queue: queue.clone(),
            tenant: key.tenant()?,
            backlog: counts.unfinished.saturating_sub(counts.running),
            ready: counts.in_line,
            running: counts.running,
            waiting_since: None,
            concurrency,
            rate,
            weight: overrides.weight.map_or(1, Into::into),
            overridden: *overrides != TenantOverrides::default(),
            paused: if_set(paused_until).is_some(),
            paused_until: if_set(paused_until).filter(|until| *until < TenantControls::UNTIL_RESUMED),
            throttled_until: if_set(throttled_until),
        })
    }

    /// The largest comes first.
    fn rank(&self) -> (Reverse<u64>, Reverse<u64>, Queue, Tenant) {
        (Reverse(self.backlog), Reverse(self.running), self.queue.clone(), self.tenant.clone())
    }
}

impl Admin {
    /// The `limit` tenants with the largest backlogs. It reads all tenants to find them, unless it is given one.
    pub async fn tenants(&self, queue: Option<&Queue>, tenant: Option<&Tenant>, limit: usize) -> Result<TenantList> {
        let (nodes, mut list) = (self.nodes().await?, TenantList { tenants: Vec::new(), total: 0 });
        for (store, name) in self.queues_with_tenants().await? {
            if queue.is_none_or(|queue| *queue == name) {
                let per_tenant = per_tenant(&store, &name, &nodes).await?;
                let (mut largest, total) = largest_tenants(&store, &name, tenant, per_tenant, limit).await?;
                for page in largest.chunks_mut(MAX_REQUEST_JOBS) {
                    add_waits(&store, &name, page).await?;
                }
                list.tenants.extend(largest);
                list.total += total;
            }
        }
        list.tenants.sort_by_cached_key(TenantStatus::rank);
        list.tenants.truncate(limit);
        Ok(list)
    }

    /// The totals of up to `limit` queues that have tenants.
    pub async fn tenant_totals(&self, limit: usize) -> Result<Vec<(Queue, TenantTotals)>> {
        let mut all = BTreeMap::new();
        // The main shard comes first, so a queue that has moved to another has the totals of that one.
        for (store, queue) in self.queues_with_tenants().await?.into_iter().take(limit) {
            all.insert(queue.clone(), store.tenant_totals(&queue).await?);
        }
        Ok(all.into_iter().collect())
    }

    /// Stores the change. It applies to every node's next claim. The tenant need not have jobs yet.
    pub async fn change_tenant(&self, queue: &Queue, tenant: &Tenant, change: TenantChange) -> Result<Obeyed> {
        let (store, main) = (self.shards.of(queue).await?, &self.shards.main);
        let is_known = async |store: &Store| -> Result<bool> {
            Ok(store.load_tenants(queue, &[tenant.into()]).await?.iter().any(Option::is_some))
        };
        let was_known = is_known(&store).await?;
        store.change_tenant(queue, tenant, change).await?;
        // Jobs that were enqueued before their queue had a shard of its own are still on the main one.
        if !Arc::ptr_eq(&store, main) && is_known(main).await? {
            main.change_tenant(queue, tenant, change).await?;
        }
        let done = format!("tenant {tenant} of queue {queue} {}", describe(change));
        if self.has_listeners().await {
            let event = Event::new(store.now(), EventKind::Control, "ordered");
            self.publish(&[Event { queue: Some(queue.clone()), detail: Some(done.clone()), ..event }]).await;
        }
        let warning = if was_known { None } else { Some(self.unknown_tenant_warning(queue, tenant).await?) };
        Ok(Obeyed { done, unconfirmed: Vec::new(), warning })
    }

    async fn unknown_tenant_warning(&self, queue: &Queue, tenant: &Tenant) -> Result<String> {
        let queues = self.status().await?.queues;
        Ok(match queues.iter().any(|known| known.name == *queue) {
            true => format!("queue {queue} has no job of the tenant {tenant:?} now"),
            false => format!("no queue is named {queue:?}{}", did_you_mean(queue, queues.iter().map(|it| &*it.name))),
        })
    }

    async fn queues_with_tenants(&self) -> Result<Vec<(Arc<Store>, Queue)>> {
        let mut queues = Vec::new();
        for store in self.shards.all().await? {
            queues.extend(store.queues_with_tenants().await?.into_iter().map(|queue| (store.clone(), queue)));
        }
        Ok(queues)
    }
}

/// The `per_tenant` of a live node that serves the queue, or else that of the last one that did.
pub(super) async fn per_tenant(store: &Store, queue: &Queue, nodes: &[NodeStatus]) -> Result<TenantLimits> {
    match nodes.iter().flat_map(|node| &node.report.pools).find(|pool| pool.queues.contains(queue)) {
        Some(pool) => Ok(pool.per_tenant),
        None => Ok(store.tenant_totals(queue).await?.limits),
    }
}

/// Also gives how many tenants the queue has.
async fn largest_tenants(
    store: &Store,
    queue: &Queue,
    only: Option<&Tenant>,
    per_tenant: TenantLimits,
    limit: usize,
) -> Result<(Vec<TenantStatus>, usize)> {
    let (mut largest, mut total, mut cursor) = (BTreeMap::new(), 0, None);
    loop {
        let (tenants, next) = match only {
            Some(tenant) => {
                let found = store.load_tenants(queue, &[tenant.into()]).await?;
                (found.into_iter().flatten().map(|details| details.tenant).collect(), None)
            }
            None => store.list_tenants(queue, cursor).await.map(|page| (page.tenants, page.next))?,
        };
        for status in tenants.iter().filter_map(|tenant| TenantStatus::new(queue, tenant, per_tenant)) {
            total += usize::from(largest.insert(status.rank(), status).is_none());
            if largest.len() > limit {
                largest.pop_last();
            }
        }
        cursor = next;
        if cursor.is_none() {
            return Ok((largest.into_values().collect(), total));
        }
    }
}

/// Fills in `waiting_since`, from the first jobs of each tenant's line.
async fn add_waits(store: &Store, queue: &Queue, tenants: &mut [TenantStatus]) -> Result<()> {
    let keys: Vec<_> = tenants.iter().map(|status| TenantKey::from(&status.tenant)).collect();
    let details = store.load_tenants(queue, &keys).await?;
    let ids: Vec<JobId> = details.iter().flatten().flat_map(|details| details.first_jobs.clone()).collect();
    let (mut due, mut unread) = (BTreeMap::new(), &ids[..]);
    while !unread.is_empty() {
        let loaded = store.load(queue, &unread[..unread.len().min(MAX_REQUEST_JOBS)]).await?;
        unread = &unread[loaded.len().max(1)..];
        let jobs = loaded.into_iter().flatten().map(|stored| stored.job);
        due.extend(jobs.map(|job| (job.id, job.spec.options.due.unwrap_or_default().max(job.spec.enqueued_at))));
    }
    for (status, details) in tenants.iter_mut().zip(details) {
        let first_jobs = details.iter().flat_map(|TenantDetails { first_jobs, .. }| first_jobs);
        status.waiting_since = first_jobs.filter_map(|id| due.get(id)).min().copied();
    }
    Ok(())
}

/// Completes "tenant NAME of queue NAME ...".
fn describe(change: TenantChange) -> String {
    match change {
        TenantChange::Pause(None) => "is paused".into(),
        TenantChange::Pause(Some(period)) => format!("is paused for {}", Period(period)),
        TenantChange::Resume => "is resumed".into(),
        TenantChange::Limit { overrides: TenantOverrides { limits, weight }, .. } => {
            let settings = [
                limits.concurrency.map(|count| format!("concurrency {count}")),
                limits.rate.map(|rate| format!("rate {rate}")),
                weight.map(|weight| format!("weight {weight}")),
            ];
            let settings: Vec<_> = settings.into_iter().flatten().collect();
            if settings.is_empty() {
                "has its partition's limits".into()
            } else {
                format!("has {}", settings.join(", "))
            }
        }
    }
}
