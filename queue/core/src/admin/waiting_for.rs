//! Finds out why a job is not running.
//!
//! Several things may hold a job at once. The answer is the one that the job would meet first on its way to a worker.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::tenants::{TenantStatus, per_tenant};
use super::{Admin, NodeStatus};
use crate::Result;
use crate::cluster::{BarrierScope, PoolReport};
use crate::job::{CallRecord, Job, JobId, NEVER, State, StepName, Task, WaitReason, WaitingFor, workflow_steps};
use crate::store::{Blocker, ClusterSnapshot, MAX_REQUEST_JOBS, RATE_SLACK, Store, StoredTenant, TenantKey};
use crate::time::Timestamp;

/// A group is a linked list, so the way to its head is as long as the group. The search gives up after this time.
const LONGEST_SEARCH: Duration = Duration::from_millis(500);

fn waits(reason: WaitReason, message: impl Into<String>) -> WaitingFor {
    WaitingFor { reason, message: message.into(), job: None, until: None }
}

fn waits_until(reason: WaitReason, until: Timestamp, message: String) -> WaitingFor {
    WaitingFor { until: Some(until), ..waits(reason, message) }
}

/// One waiting job, and what is known of its cluster.
struct Inquiry<'a> {
    admin: &'a Admin,
    store: &'a Store,
    job: &'a Job,
    permitted_tasks: Option<Vec<Task>>,
    snapshot: ClusterSnapshot,
    nodes: Vec<NodeStatus>,
}

impl Admin {
    /// None for a job that is running or has ended.
    pub(super) async fn waiting_for(
        &self,
        store: &Store,
        (job, steps): (&Job, &[(StepName, Bytes)]),
        permitted_tasks: Option<Vec<Task>>,
    ) -> Result<Option<WaitingFor>> {
        if job.state.has_ended() || job.state == State::Running {
            return Ok(None);
        } else if let Some(due) = job.run_at().filter(|due| *due > store.now()) {
            return for_time(store, job, due).await.map(Some);
        } else if job.state == State::Waiting && job.at > Some(store.now()) {
            return Ok(Some(for_signal_or_children(job, steps)));
        }
        let snapshot = self.shards.main.snapshot().await?;
        let nodes = self.nodes_in(&snapshot).await?;
        Inquiry { admin: self, store, job, permitted_tasks, snapshot, nodes }.run().await.map(Some)
    }
}

async fn for_time(store: &Store, job: &Job, due: Timestamp) -> Result<WaitingFor> {
    let (reason, what) = match (job.state, job.history.started_at) {
        (State::Retrying, _) => (WaitReason::Time, "its next attempt"),
        (_, Some(_)) => {
            let tenant = store.load_tenants(&job.spec.queue, &[TenantKey::of_job(&job.spec)]).await?.pop().flatten();
            let throttled_until = tenant.map(|details| details.tenant.controls.throttled_until);
            if let Some(until) = throttled_until.filter(|until| *until >= due) {
                return Ok(for_throttle(job, until));
            }
            (WaitReason::Time, "the end of its snooze")
        }
        _ if job.spec.options.debounce.is_some() => (WaitReason::Debounce, "the end of its debounce"),
        _ => (WaitReason::Time, "its time"),
    };
    Ok(waits_until(reason, due, format!("{what}, at {due}")))
}

fn for_signal_or_children(job: &Job, steps: &[(StepName, Bytes)]) -> WaitingFor {
    let awaited = steps.iter().find(|(name, _)| *name == workflow_steps::awaited());
    let awaited = awaited.map(|(_, name)| String::from_utf8_lossy(name)).unwrap_or_default();
    if let Some(name) = workflow_steps::signal_name(&awaited) {
        return match job.at.filter(|deadline| *deadline != NEVER) {
            Some(deadline) => {
                waits_until(WaitReason::Signal, deadline, format!("the signal {name:?}, until {deadline}"))
            }
            None => waits(WaitReason::Signal, format!("the signal {name:?}")),
        };
    }
    let call = steps.iter().find_map(|(name, value)| {
        let (name, record) = (workflow_steps::call_name(name)?, CallRecord::decode(value).ok()?);
        awaited.contains(&*record.wait).then_some(name)
    });
    waits(
        WaitReason::Children,
        match call {
            Some(name) => format!("the children of its call {name:?}"),
            None => "a child that an operator has retried".into(),
        },
    )
}

fn for_throttle(job: &Job, until: Timestamp) -> WaitingFor {
    waits_until(WaitReason::Throttle, until, format!("a handler has throttled {} until {until}", owner(job)))
}

/// Names the job's tenant, or its plugin if it has none.
fn owner(Job { spec, .. }: &Job) -> String {
    match &spec.options.tenant {
        Some(tenant) => format!("tenant {tenant}"),
        None => format!("plugin {}", spec.task.plugin()),
    }
}

impl Inquiry<'_> {
    async fn run(&self) -> Result<WaitingFor> {
        let queue = &self.job.spec.queue;
        if let Some(found) = self.other_job().await? {
            return Ok(found);
        } else if self.snapshot.cluster.controls.paused_queues.contains(queue) {
            return Ok(waits(WaitReason::QueuePaused, format!("queue {queue} is paused until `thallo queue resume`")));
        }
        let tenant = self.tenant_limit().await?;
        if let Some(found) = tenant.or_else(|| self.missing_node()) {
            return Ok(found);
        } else if let Some(found) = self.barrier().await? {
            return Ok(found);
        }
        let pools = || self.serving().map(|(_, pool)| pool);
        let (busy, slots) = pools().fold((0, 0), |(busy, slots), pool| (busy + pool.running, slots + pool.concurrency));
        Ok(match pools().find_map(|pool| Some((pool, pool.rate?))).filter(|_| busy < slots) {
            Some((pool, rate)) => waits(
                WaitReason::PartitionRate,
                format!("its turn within the rate of partition {}, which is {rate}", pool.partition),
            ),
            None => waits(WaitReason::Worker, format!("its turn at a worker; {busy} of {slots} are busy")),
        })
    }

    /// The pools that serve the job's queue, each with its node.
    fn serving(&self) -> impl Iterator<Item = (&NodeStatus, &PoolReport)> {
        let pools = self.nodes.iter().flat_map(|node| node.report.pools.iter().map(move |pool| (node, pool)));
        pools.filter(|(_, pool)| pool.queues.contains(&self.job.spec.queue))
    }

    /// The head of its group, the holder of its key, or its parent's follow-ups.
    async fn other_job(&self) -> Result<Option<WaitingFor>> {
        let Job { id, spec, state, .. } = self.job;
        let (began, mut from, mut passed) = (Instant::now(), id.clone(), 0);
        let group = spec.options.group.as_deref().unwrap_or_default();
        loop {
            match self.store.find_blocker(&spec.queue, &from, MAX_REQUEST_JOBS).await? {
                Some(Blocker::KeyHolder(holder)) => {
                    return self.behind(WaitReason::UniqueKey, holder, "which has its unique key").await.map(Some);
                }
                Some(Blocker::GroupHead(head)) => {
                    return self
                        .behind(WaitReason::Group, head, &format!("the head of its group {group:?}"))
                        .await
                        .map(Some);
                }
                Some(Blocker::AheadInGroup(ahead)) => (from, passed) = (ahead, passed + MAX_REQUEST_JOBS),
                None if passed > 0 => {
                    return self
                        .behind(WaitReason::Group, from, &format!("the head of its group {group:?}"))
                        .await
                        .map(Some);
                }
                None => {
                    let is_then = *state == State::Scheduled && self.job.run_at().is_none();
                    return Ok(is_then.then(|| waits(WaitReason::FollowUps, "the ends of its parent's follow-ups")));
                }
            }
            if began.elapsed() > LONGEST_SEARCH {
                return Ok(Some(waits(
                    WaitReason::Group,
                    format!("over {passed} earlier jobs of its group {group:?}"),
                )));
            }
        }
    }

    /// Says that the job waits for `other`, and names that if the caller may see it. `role` says what it is to the job.
    async fn behind(&self, reason: WaitReason, other: JobId, role: &str) -> Result<WaitingFor> {
        let is_permitted = |job: &Job| {
            self.permitted_tasks.as_ref().is_none_or(|tasks| tasks.iter().any(|task| task.covers(job.task())))
        };
        let Some(other) = self.admin.job(&other).await?.filter(is_permitted) else {
            return Ok(waits(reason, format!("another job, {role}")));
        };
        let advice = if other.state == State::Dead { ": retry it or delete it" } else { "" };
        let message = format!("job {}, {role}; that job is {}{advice}", other.id, other.state);
        Ok(WaitingFor { job: Some(other.id), ..waits(reason, message) })
    }

    /// A pause, a throttle or a limit of its tenant.
    async fn tenant_limit(&self) -> Result<Option<WaitingFor>> {
        let spec = &self.job.spec;
        let Some(details) = self.store.load_tenants(&spec.queue, &[TenantKey::of_job(spec)]).await?.pop().flatten()
        else {
            return Ok(None);
        };
        let per_tenant = per_tenant(self.store, &spec.queue, &self.nodes).await?;
        let StoredTenant { controls, counts, .. } = &details.tenant;
        let (status, now) = (TenantStatus::new(&spec.queue, &details.tenant, per_tenant), self.store.now());
        let whose = owner(self.job);
        let (throttled_until, spent_until) = (controls.throttled_until, Timestamp(controls.spent_until / 1000));
        Ok(match status {
            Some(TenantStatus { paused_until: Some(until), .. }) => {
                Some(waits_until(WaitReason::TenantPaused, until, format!("{whose} is paused until {until}")))
            }
            Some(TenantStatus { paused: true, .. }) => {
                Some(waits(WaitReason::TenantPaused, format!("{whose} is paused until `thallo tenant resume`")))
            }
            _ if spec.options.exclusive.is_some() => None,
            _ if throttled_until > now => Some(for_throttle(self.job, throttled_until)),
            Some(TenantStatus { concurrency: Some(most), .. }) if counts.running >= most.get().into() => {
                Some(waits(WaitReason::TenantConcurrency, format!("{whose} is at its concurrency of {most}")))
            }
            Some(TenantStatus { rate: Some(rate), .. }) if spent_until > now + RATE_SLACK / 4 => {
                let message = format!("{whose} is at its rate of {rate}; it may start its next job at {spent_until}");
                Some(waits_until(WaitReason::TenantRate, spent_until, message))
            }
            _ => None,
        })
    }

    fn missing_node(&self) -> Option<WaitingFor> {
        let (queue, task) = (&self.job.spec.queue, &self.job.spec.task);
        let has_task = |node: &NodeStatus| node.report.plugins.iter().any(|it| it.takes(task) && !it.paused);
        let able: Vec<_> = self.serving().filter(|(node, _)| has_task(node)).collect();
        let held_as = |pool: &PoolReport| pool.held.clone().filter(|why| why != "barrier");
        let message = if self.serving().next().is_none() {
            format!("no live node serves queue {queue}")
        } else if able.is_empty() || self.job.state == State::Parked {
            let cause = self.job.error().filter(|_| self.job.state == State::Parked);
            format!("a node that can run the task {task}{}", cause.map(|it| format!(" ({it})")).unwrap_or_default())
        } else {
            let held = able.iter().map(|(node, pool)| Some(format!("{} is {}", node.name, held_as(pool)?)));
            format!("no node takes jobs of queue {queue} now: {}", held.collect::<Option<Vec<_>>>()?.join(", "))
        };
        Some(waits(WaitReason::NoNode, message))
    }

    async fn barrier(&self) -> Result<Option<WaitingFor>> {
        let stops_all = |scope, partition| match scope {
            BarrierScope::Cluster => true,
            BarrierScope::Partition => self.serving().any(|(_, pool)| pool.partition == partition),
            BarrierScope::Node => self.serving().all(|(_, pool)| pool.held.is_some()),
        };
        let standing = self.snapshot.barriers().find(|it| stops_all(it.scope, it.partition.clone()));
        match standing.filter(|barrier| barrier.job != self.job.id) {
            Some(barrier) => self.behind(WaitReason::Barrier, barrier.job.clone(), "which runs alone").await.map(Some),
            None if standing.is_some() || self.job.spec.options.exclusive.is_some() => Ok(Some(waits(
                WaitReason::Barrier,
                "running jobs to end, since it runs alone; `thallo status` lists them",
            ))),
            None => Ok(None),
        }
    }
}
