//! Each request of a store as data, and its reply as text that can be compared.

use std::fmt::{Debug, Write};
use std::time::Duration;

use bytes::Bytes;
use thallo_core::cluster::{BlobId, Event, MemberId, Report};
use thallo_core::job::{Group, JobId, PluginName, Queue, State, StateKey, StepName, Tenant};
use thallo_core::store::{
    Amendment, Enqueue, EventCursor, Exchange, Heartbeat, Holder, Retention, ScheduleSwap, Seniority, Settlement,
    ShardAddress, Signal, StateSwap, Store, TenantChange, TenantKey,
};

use super::stores::{Cluster, QUEUES};
use crate::harness::{PLUGIN, name, sorted};

/// Every job has one of this many ids, so that requests often meet the same jobs.
pub const IDS: usize = 20;
pub const GROUPS: [&str; 2] = ["g", "h"];
pub const TENANTS: [&str; 4] = ["t", "t 2", "u", "ü"];

pub fn all_ids() -> Vec<JobId> {
    (0..IDS).map(|number| name(&format!("j{number}"))).collect()
}

/// Most name the queue that they concern, and through it a shard. The others have the shard's number.
#[derive(Clone, Debug)]
pub enum Request {
    Enqueue(Queue, Enqueue),
    Exchange(Exchange),
    Resync(Holder, Queue, u64),
    Recover(MemberId, Queue, Vec<Settlement>),
    Amend(Queue, Vec<(JobId, Amendment)>),
    Signal(Queue, Signal),
    SwapSchedules(Vec<ScheduleSwap>),
    ChangeTenant(Queue, Tenant, TenantChange),
    RecordStart(MemberId, Queue, JobId),
    ReserveState(Queue, StateKey, JobId, Seniority),
    Watch(usize, JobId, Duration),
    Trim(Queue, Retention, Option<Retention>),
    /// Carries a shard's outbox to the shards that it is for. Unless it discards, the next one delivers the same again.
    Relay {
        from: usize,
        discards: bool,
    },
    WriteState(usize, StateKey, Option<Bytes>),
    SaveStep(MemberId, Queue, JobId, StepName, Bytes),
    WriteChunk(BlobId, u32, Bytes),
    DeleteBlob(BlobId),
    Heartbeat(usize, Box<Heartbeat>, Option<Report>),
    SwapState(usize, Box<StateSwap>),
    /// Lists a member's orphaned jobs, and tries to forget it.
    Forget(usize, MemberId),
    Listen(Duration),
    Publish(Event),
    /// Makes every request that only reads.
    ReadAll,
}

impl Request {
    /// Gives the reply, and then all jobs of the queue that the request concerns, a line for each.
    pub async fn send(&self, cluster: &Cluster) -> String {
        let main = &cluster.shards[0];
        let (reply, queue) = match self {
            Self::Enqueue(queue, request) => (text(cluster.of(queue).enqueue(request).await), Some(queue)),
            Self::Exchange(request) => {
                let mut reply = cluster.of(&request.queue).exchange(request).await;
                if let Ok(reply) = &mut reply {
                    reply.cancel_requested.sort();
                    // Each store numbers its jobs in its own way.
                    reply.claimed.iter_mut().for_each(|job| job.settle_order = 0);
                }
                (text(reply), Some(&request.queue))
            }
            Self::Resync(holder, queue, sequence) => {
                (text(cluster.of(queue).resync(holder, queue, *sequence).await.map(sorted)), None)
            }
            Self::Recover(member, queue, settlements) => {
                (text(cluster.of(queue).recover(member, queue, settlements).await), Some(queue))
            }
            Self::Amend(queue, amendments) => (text(cluster.of(queue).amend(queue, amendments).await), Some(queue)),
            Self::Signal(queue, signal) => {
                let store = cluster.of(queue);
                (text((store.signal(queue, signal).await, store.saved_steps(&signal.id).await)), Some(queue))
            }
            Self::SwapSchedules(swaps) => {
                (text((main.swap_schedules(swaps).await, main.due_schedules(None).await)), None)
            }
            Self::ChangeTenant(queue, tenant, change) => {
                (text(cluster.of(queue).change_tenant(queue, tenant, *change).await), Some(queue))
            }
            Self::Watch(shard, id, period) => {
                (text(cluster.shards[*shard].watch(std::slice::from_ref(id), *period).await), None)
            }
            Self::RecordStart(member, queue, id) => {
                (text(cluster.of(queue).record_start(member, queue, id).await), Some(queue))
            }
            Self::ReserveState(queue, key, id, seniority) => {
                let read = cluster.of(queue).reserve_state(&name(PLUGIN), key, id, *seniority).await;
                (text(read.map(|stored| stored.map(|stored| stored.value))), None)
            }
            Self::Trim(queue, finished, dead) => {
                (text(cluster.of(queue).trim(queue, *finished, *dead).await), Some(queue))
            }
            Self::Relay { from, discards } => (relay(cluster, &cluster.shards[*from], *discards).await, None),
            Self::WriteState(shard, key, value) => {
                (text(cluster.shards[*shard].write_state(&name(PLUGIN), key, value.clone()).await), None)
            }
            Self::SaveStep(member, queue, id, step, value) => {
                let saved = cluster.of(queue).save_step(member, queue, id, step, value.clone()).await;
                (text((saved, cluster.of(queue).saved_steps(id).await)), None)
            }
            Self::WriteChunk(blob, number, bytes) => (text(main.write_chunk(blob, *number, bytes.clone()).await), None),
            Self::DeleteBlob(blob) => (text(main.delete_blob(blob).await), None),
            Self::Heartbeat(shard, heartbeat, report) => {
                (text(cluster.shards[*shard].heartbeat(heartbeat, report.clone()).await), None)
            }
            Self::SwapState(shard, swap) => (text(cluster.shards[*shard].swap_state(swap).await), None),
            Self::Forget(shard, member) => {
                let store = &cluster.shards[*shard];
                let orphaned = store
                    .orphaned(member)
                    .await
                    .map(|all| Vec::from_iter(all.into_iter().map(|(queue, ids)| (queue, sorted(ids)))));
                (text((orphaned, store.forget(member).await, store.snapshot().await)), None)
            }
            Self::Listen(period) => (text(main.listen(*period).await), None),
            Self::Publish(event) => (text(main.publish(std::slice::from_ref(event)).await), None),
            Self::ReadAll => (read_all(cluster).await, None),
        };
        match queue {
            Some(queue) => reply + &jobs_of(cluster, queue).await + &tenants_of(cluster, queue).await,
            None => reply,
        }
    }
}

fn text(value: impl Debug) -> String {
    format!("{value:?}\n")
}

async fn jobs_of(cluster: &Cluster, queue: &Queue) -> String {
    match cluster.of(queue).load(queue, &all_ids()).await {
        Ok(jobs) => jobs.iter().map(text).collect(),
        error => text(error),
    }
}

async fn tenants_of(cluster: &Cluster, queue: &Queue) -> String {
    let tenants = TENANTS.map(|tenant| TenantKey::from(&name::<Tenant>(tenant)));
    let keys = [&tenants[..], &["math", "mail"].map(TenantKey::of_plugin)].concat();
    let loaded = cluster.of(queue).load_tenants(queue, &keys).await.map(|all| all.iter().flatten().map(text).collect());
    loaded.unwrap_or_else(text) + &text(cluster.of(queue).tenant_totals(queue).await)
}

async fn relay(cluster: &Cluster, from: &Store, discards: bool) -> String {
    let addresses = from.outbox_addresses().await;
    let mut reply = text(&addresses);
    for address @ ShardAddress(queue) in addresses.iter().flatten() {
        let Ok(batch) = from.read_outbox(address).await else { return reply + "unreadable" };
        reply += &text(cluster.of(queue.as_deref().unwrap_or_default()).deliver(&batch).await);
        if discards {
            reply += &text(from.discard(&batch).await);
        }
        if let Some(queue) = queue {
            reply += &jobs_of(cluster, queue).await;
        }
    }
    reply
}

async fn read_all(cluster: &Cluster) -> String {
    let mut all = String::new();
    for queue in QUEUES.map(name::<Queue>) {
        let store = cluster.of(&queue);
        all += &jobs_of(cluster, &queue).await;
        all += &text(store.count_claimable(&queue, IDS).await);
        let mut tenants = store.list_tenants(&queue, None).await.unwrap().tenants;
        tenants.sort_by(|one, other| one.key.cmp(&other.key));
        assert!(tenants.is_empty() || store.queues_with_tenants().await.unwrap().contains(&queue));
        all += &text(tenants);
        for (id, limit) in all_ids().iter().zip([1, IDS].into_iter().cycle()) {
            all += &text(store.find_blocker(&queue, id, limit).await);
        }
        for (group, limit) in GROUPS.map(name::<Group>).iter().zip([IDS, 2]) {
            all += &text(store.summarize_group(&queue, group, limit).await);
        }
        for state in State::ALL {
            writeln!(all, "{queue} {state}: {}", listed(store, &queue, state).await).unwrap();
        }
    }
    let plugin: PluginName = name(PLUGIN);
    for store in &cluster.shards {
        all += &text((store.counts().await, store.snapshot().await, store.reports().await));
        all += &text(store.list_state(&plugin, "", None).await);
        all += &text(store.read_state(&plugin, &name("k")).await.map(|stored| stored.map(|stored| stored.value)));
        all += &text((store.outbox_addresses().await, store.has_open_waits().await));
        let mut expired = store.expired_jobs().await.unwrap();
        expired.jobs.sort();
        all += &text(expired);
        all += &text(store.unfinished(&all_ids()).await.map(sorted));
        for id in all_ids() {
            let mut steps = store.all_steps(&id).await.unwrap().unwrap();
            steps.sort();
            all += &text((store.locate(&id).await, store.saved_steps(&id).await, steps, id));
        }
    }
    let main = &cluster.shards[0];
    all += &text((main.list_schedules("", None).await, main.due_schedules(None).await));
    for blob in main.blobs().await.unwrap() {
        all += &text((main.read_chunk(&blob.id, 0).await, blob));
    }
    all + &text(main.events(EventCursor(1)).await)
}

/// The jobs that a listing finds in `state`. A store may list others too, and in an order of its own.
async fn listed(store: &Store, queue: &Queue, state: State) -> String {
    let (mut ids, mut cursor) = (Vec::new(), None);
    loop {
        let page = store.list(queue, state, cursor).await.unwrap();
        ids.extend(page.ids);
        cursor = page.next;
        if cursor.is_none() {
            break;
        }
    }
    ids.sort();
    ids.dedup();
    let jobs = if ids.is_empty() { Vec::new() } else { store.load(queue, &ids).await.unwrap() };
    sorted(jobs.into_iter().flatten().filter(|stored| stored.job.state == state).map(|stored| stored.job.id).collect())
}
