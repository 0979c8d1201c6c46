//! One pass over the schedules that this node holds.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use thallo_core::admin::{Admin, NodeStatus};
use thallo_core::cluster::{Duty, Event, MemberId, ScheduleState, ScheduledRun};
use thallo_core::job::{JobId, NewJob, Queue, ScheduleName};
use thallo_core::shards::Shards;
use thallo_core::store::{ClusterSnapshot, DedupTombstones, Enqueue, REQUEST_MEMORY, Store};
use thallo_core::time::Timestamp;
use tokio::sync::watch;

use super::clock::{self, ClockReading};
use super::presence::Presence;
use super::ticks;
use crate::clock::uptime;
use crate::cluster::{ClusterView, EventPublisher};
use crate::config::{Config, Overlap, ScheduleConfig};

/// A job that was enqueued less than this before the next tick was late, and has had no time to run. So it does not
/// cause that tick to be skipped.
const MIN_TIME_TO_RUN: Duration = Duration::from_millis(500);

/// The tombstones that this node has created in each queue, so that it can delete them later. Each id has the uptime of
/// its creation, and the oldest is first.
#[derive(Default)]
pub(super) struct Tombstones(Mutex<BTreeMap<Queue, VecDeque<(Duration, JobId)>>>);

/// The schedules whose duties this node holds, and the lease under which it holds them.
#[derive(Clone)]
pub(super) struct Holding {
    pub member: MemberId,
    pub schedules: BTreeSet<ScheduleName>,
    pub presence: Presence,
}

pub(super) struct SchedulePass<'a> {
    pub shards: &'a Arc<Shards>,
    pub event_publisher: &'a EventPublisher,
    pub view: &'a watch::Receiver<ClusterView>,
    pub config: &'a Config,
    /// When a reload added each schedule. For those that the node started with, the earliest time.
    pub configured_since: &'a BTreeMap<ScheduleName, Timestamp>,
    pub held: &'a Holding,
    /// Changes once `held` is out of date.
    pub holding: &'a watch::Receiver<Option<Holding>>,
    pub tombstones: &'a Tombstones,
}

impl SchedulePass<'_> {
    /// Gives the next tick, and what went wrong. One schedule's failure holds up no other.
    pub async fn run(&self) -> (Option<Timestamp>, Option<String>) {
        let mut failure = None;
        let next = self.advance_all(&mut failure).await.map_err(|error| failure = Some(error));
        (next.ok().flatten(), failure.map(|error| format!("{error:#}")))
    }

    async fn advance_all(&self, failure: &mut Option<anyhow::Error>) -> anyhow::Result<Option<Timestamp>> {
        let admin = Admin::from(self.shards.clone());
        let snapshot = self.shards.main.snapshot().await?;
        let (before, now) = (&snapshot.cluster.schedules, snapshot.now);
        let me = snapshot.member(&self.held.member).context("this node has lost its lease")?;
        let held = self.config.schedules.iter().filter(|(name, _)| self.held.schedules.contains(*name));
        let is_overdue = |state: &ScheduleState| state.next_run.is_some_and(|next| next <= self.held.presence.since);
        let needs_nodes = held.clone().any(|(name, _)| before.get(name).is_some_and(is_overdue));
        let nodes = if needs_nodes { admin.nodes().await? } else { Vec::new() };
        let advances = held.map(async |(name, schedule)| {
            let mut state = schedule.resume(before.get(name).cloned(), now);
            state.node = Some(me.status.name.clone());
            clock::rewind(schedule, &mut state, now);
            let advanced =
                self.advance(name, schedule, &mut state, (self.up_since(name, &snapshot, &nodes), now)).await;
            (name.clone(), state, advanced.with_context(|| format!("schedule {name}")))
        });
        let mut after = BTreeMap::new();
        for (name, state, advanced) in futures_util::future::join_all(advances).await {
            after.insert(name, state);
            *failure = advanced.err().or(failure.take());
        }
        let are_stored = |stored: &BTreeMap<_, _>| after.iter().all(|(name, state)| stored.get(name) == Some(state));
        if !are_stored(before) {
            let recorded = admin.edit_cluster_state(|cluster, snapshot| {
                for (name, state) in &after {
                    if snapshot.holder(&Duty::Schedule(name.clone())).is_some_and(|holder| holder.id == me.id) {
                        cluster.schedules.insert(name.clone(), state.clone());
                    }
                }
            });
            ensure!(are_stored(&recorded.await?.cluster.schedules), "this node no longer holds it");
        }
        Ok(after.values().filter_map(|state| state.next_run).min())
    }

    /// Since when a node that has the schedule has been up. Its ticks before then were missed, and later ones are late.
    fn up_since(&self, name: &ScheduleName, snapshot: &ClusterSnapshot, nodes: &[NodeStatus]) -> Timestamp {
        let Holding { member: me, presence, .. } = self.held;
        if (ClockReading { time: snapshot.now, uptime: uptime() }).ahead_of(presence.clock) > self.config.node.lease.0 {
            // The clock was set forward since the last heartbeat, and no node was there for the ticks that it passed.
            return snapshot.now;
        }
        let configured_since = self.configured_since.get(name).copied().unwrap_or_default();
        if !presence.is_since_start {
            return presence.since.max(configured_since);
        }
        // A tick from before this node's start was not missed if another node that has the schedule was there for it.
        let duty = Duty::Schedule(name.clone());
        let starts = nodes.iter().filter_map(|node| {
            let member = snapshot.live().find(|it| it.id.node() == node.id && it.status.duties.contains(&duty))?;
            Some(if member.id == *me { node.report.started_at.max(configured_since) } else { node.report.started_at })
        });
        starts.fold(presence.since.max(configured_since), Timestamp::min)
    }

    /// Enqueues the jobs of one schedule's due ticks. It changes `state` only once they are stored.
    async fn advance(
        &self,
        name: &ScheduleName,
        schedule: &ScheduleConfig,
        state: &mut ScheduleState,
        (up_since, now): (Timestamp, Timestamp),
    ) -> anyhow::Result<()> {
        let mut next = state.next_run;
        let ticks = ticks::take_due(schedule, &mut next, up_since, now);
        if let (Some(&first), Some(&tick)) = (ticks.first(), ticks.last()) {
            let store = self.shards.of(&state.queue).await?;
            if schedule.overlap == Overlap::Skip && is_busy(&store, state, first).await? {
                tracing::info!(schedule = &**name, %tick, "a tick is skipped: the last one's job has not ended");
                state.skipped += ticks.len() as u64;
            } else {
                let jobs = ticks.iter().map(|tick| schedule.job(name, *tick, state.replay, self.config.limits.payload));
                let job = self.enqueue(&store, &state.queue, jobs.collect::<Result<_, _>>()?).await?;
                state.last_run = job.map(|job| ScheduledRun { tick, enqueued_at: store.now(), job });
            }
        }
        state.next_run = next;
        Ok(())
    }

    /// Enqueues the jobs. Gives the id of the last one, or of the job that it duplicates.
    async fn enqueue(&self, store: &Store, queue: &Queue, jobs: Vec<NewJob>) -> anyhow::Result<Option<JobId>> {
        let ids: Vec<JobId> = jobs.iter().map(|job| job.id().clone()).collect();
        let to_publish = jobs.iter().filter(|_| self.event_publisher.has_listeners());
        let events: Vec<_> =
            to_publish.map(|job| Event::of_job(store.now(), "enqueued", job.id(), job.spec())).collect();
        let mut request = Enqueue::new(queue.clone(), jobs, store.now());
        // The duty is checked just before sending. The request expires, so it cannot be applied long after this node
        // has handed the schedule back.
        let has_lease = self.view.borrow().confirmed_lease.as_ref().is_some_and(|lease| uptime() < lease.until);
        ensure!(
            has_lease && self.holding.has_changed().is_ok_and(|changed| !changed),
            "this node may no longer hold it"
        );
        request.tombstones =
            Some(DedupTombstones { forget: self.tombstones.take_old(queue, &ids), ..Default::default() });
        let mut known = store.enqueue(&request).await?.duplicates;
        let is_new = |position| known.iter().all(|(other, _)| *other != position);
        self.event_publisher.add(events.into_iter().zip(0..).filter(|(_, at)| is_new(*at)).map(|(event, _)| event));
        let last = known.pop().filter(|(position, _)| position + 1 == ids.len()).map(|(_, original)| original);
        let last = last.or_else(|| ids.last().cloned());
        self.tombstones.add(queue, ids);
        Ok(last)
    }
}

/// Whether the last job has had time to run before `tick`, and has not ended.
async fn is_busy(store: &Store, state: &ScheduleState, tick: Timestamp) -> anyhow::Result<bool> {
    let Some(last) = state.last_run.as_ref().filter(|last| last.enqueued_at + MIN_TIME_TO_RUN <= tick) else {
        return Ok(false);
    };
    let loaded = store.load(&state.queue, std::slice::from_ref(&last.job)).await?;
    Ok(loaded.iter().flatten().any(|loaded| !loaded.job.state.has_ended()))
}

impl Tombstones {
    fn add(&self, queue: &Queue, ids: Vec<JobId>) {
        self.0.lock().entry(queue.clone()).or_default().extend(ids.into_iter().map(|id| (uptime(), id)));
    }

    /// Takes the tombstones that no request can need any more, except those of the jobs that are being `sent` again.
    fn take_old(&self, queue: &Queue, sent: &[JobId]) -> Vec<JobId> {
        let mut all = self.0.lock();
        let tombstones = all.entry(queue.clone()).or_default();
        let old = tombstones.partition_point(|(at, _)| *at + REQUEST_MEMORY * 2 < uptime());
        tombstones.drain(..old).map(|(_, id)| id).filter(|id| !sent.contains(id)).collect()
    }
}
