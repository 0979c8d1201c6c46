//! Makes the jobs of due ticks, for any number of schedules and wherever they are kept.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use thallo_core::admin::{Admin, NodeStatus};
use thallo_core::cluster::{Duty, Event, MemberId, Overlap, ScheduleState, ScheduledRun};
use thallo_core::job::{JobId, NewJob, NodeName, Queue, ScheduleName};
use thallo_core::shards::Shards;
use thallo_core::store::{ClusterSnapshot, DedupTombstones, Enqueue, MAX_REQUEST_JOBS, Store, split_into_requests};
use thallo_core::time::Timestamp;
use tokio::sync::watch;

use super::clock::{self, ClockReading};
use super::presence::Presence;
use super::ticks;
use super::tombstones::Tombstones;
use crate::clock::uptime;
use crate::cluster::{ClusterView, EventPublisher};
use crate::config::{Config, ScheduleConfig};

/// A job that was enqueued less than this before the next tick was late, and has had no time to run. So it does not
/// cause that tick to be skipped.
const MIN_TIME_TO_RUN: Duration = Duration::from_millis(500);

/// The schedules that this node runs, and the lease under which it does.
#[derive(Clone)]
pub(super) struct Holding {
    pub member: MemberId,
    /// Those of its configuration whose duties it holds, each with whether an operator has paused it.
    pub schedules: BTreeMap<ScheduleName, bool>,
    /// The leader runs the schedules that were made at run time.
    pub leads: bool,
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

/// One schedule in a pass.
pub(super) struct Entry {
    pub name: ScheduleName,
    pub schedule: ScheduleConfig,
    /// It moves past ticks only once their jobs are stored.
    pub state: ScheduleState,
    /// The duty of the nodes that can run it. With none, any node can.
    pub duty: Option<Duty>,
}

/// A schedule's due ticks, and the tick after them.
struct DueTicks<'e> {
    entry: &'e mut Entry,
    ticks: Vec<Timestamp>,
    next: Option<Timestamp>,
}

impl SchedulePass<'_> {
    /// Enqueues the jobs of the entries' due ticks. Gives what went wrong. One schedule's failure holds up no other, nor
    /// does a queue whose store is down.
    pub async fn advance(
        &self,
        entries: &mut [Entry],
        snapshot: &ClusterSnapshot,
    ) -> anyhow::Result<Option<anyhow::Error>> {
        let (now, node) = (snapshot.now, self.node_name(snapshot)?);
        let is_overdue = |entry: &Entry| entry.state.next_run.is_some_and(|next| next <= self.held.presence.since);
        let nodes =
            if entries.iter().any(is_overdue) { Admin::from(self.shards.clone()).nodes().await? } else { Vec::new() };
        let (mut by_queue, mut failure) = (BTreeMap::<Queue, Vec<DueTicks>>::new(), None);
        for entry in entries {
            entry.state.node = Some(node.clone());
            clock::rewind(&entry.schedule, &mut entry.state, now);
            let (mut next, up_since) = (entry.state.next_run, self.up_since(entry, snapshot, &nodes));
            let ticks = ticks::take_due(&entry.schedule, &mut next, up_since, now);
            match ticks.last().map(|tick| self.job(entry, *tick)) {
                None => entry.state.next_run = next,
                Some(Err(error)) => failure = Some(error),
                Some(Ok(_)) => {
                    by_queue.entry(entry.state.queue.clone()).or_default().push(DueTicks { entry, ticks, next })
                }
            }
        }
        let advances = by_queue.into_iter().map(async |(queue, due)| {
            let first = due[0].entry.name.clone();
            self.advance_queue(&queue, due).await.with_context(|| format!("schedule {first}")).err()
        });
        Ok(futures_util::future::join_all(advances).await.into_iter().flatten().next().or(failure))
    }

    fn node_name(&self, snapshot: &ClusterSnapshot) -> anyhow::Result<NodeName> {
        Ok(snapshot.member(&self.held.member).context("this node has lost its lease")?.status.name.clone())
    }

    fn job(&self, Entry { name, schedule, state, .. }: &Entry, tick: Timestamp) -> anyhow::Result<NewJob> {
        schedule
            .job(name, tick, state.replay, self.config.limits.payload)
            .map_err(|why| anyhow!("schedule {name}: {why}"))
    }

    /// Since when a node that can run the schedule has been up. Its ticks before then were missed, and later ones are late.
    fn up_since(
        &self,
        Entry { name, duty, .. }: &Entry,
        snapshot: &ClusterSnapshot,
        nodes: &[NodeStatus],
    ) -> Timestamp {
        let Holding { member: me, presence, .. } = self.held;
        if (ClockReading { time: snapshot.now, uptime: uptime() }).ahead_of(presence.clock) > self.config.node.lease.0 {
            // The clock was set forward since the last heartbeat, and no node was there for the ticks that it passed.
            return snapshot.now;
        }
        let configured_since = self.configured_since.get(name).copied().unwrap_or_default();
        if !presence.is_since_start {
            return presence.since.max(configured_since);
        }
        // A tick from before this node's start was not missed if another node that can run it was there for it.
        let can_run = |duties: &BTreeSet<Duty>| duty.as_ref().is_none_or(|duty| duties.contains(duty));
        let starts = nodes.iter().filter_map(|node| {
            let member = snapshot.live().find(|it| it.id.node() == node.id && can_run(&it.status.duties))?;
            Some(if member.id == *me { node.report.started_at.max(configured_since) } else { node.report.started_at })
        });
        starts.fold(presence.since.max(configured_since), Timestamp::min)
    }

    async fn advance_queue(&self, queue: &Queue, mut due: Vec<DueTicks<'_>>) -> anyhow::Result<()> {
        let store = self.shards.of(queue).await?;
        let mut busy = HashSet::new();
        for last_jobs in
            Vec::from_iter(due.iter().filter_map(DueTicks::job_to_wait_for).cloned()).chunks(MAX_REQUEST_JOBS)
        {
            busy.extend(store.unfinished(last_jobs).await?);
        }
        for DueTicks { entry, ticks, next } in
            due.extract_if(.., |it| it.job_to_wait_for().is_some_and(|id| busy.contains(id)))
        {
            // There may be very many run-time schedules, so their skips are only counted.
            if entry.duty.is_some() {
                tracing::info!(schedule = &*entry.name, tick = %ticks[0], "a tick is skipped: the last one's job has not ended");
            }
            (entry.state.skipped, entry.state.next_run) = (entry.state.skipped + ticks.len() as u64, next);
        }
        // The jobs are made as they are sent, since a long outage may have left each schedule with many ticks.
        let ticks: Vec<_> =
            due.iter().enumerate().flat_map(|(at, it)| it.ticks.iter().map(move |tick| (at, *tick))).collect();
        let jobs = ticks.into_iter().map(|(at, tick)| (at, self.job(due[at].entry, tick)));
        let mut last_jobs = HashMap::new();
        for request in split_into_requests(jobs, |(_, job)| job.as_ref().map_or(0, |job| job.spec().weight())) {
            let (places, jobs): (Vec<_>, Vec<_>) = request.into_iter().unzip();
            let ids = self.enqueue(&store, queue, jobs.into_iter().collect::<Result<_, _>>()?).await?;
            last_jobs.extend(places.into_iter().zip(ids));
        }
        for (at, DueTicks { entry, ticks, next }) in due.into_iter().enumerate() {
            let run = |(tick, job): (&Timestamp, _)| ScheduledRun { tick: *tick, enqueued_at: store.now(), job };
            (entry.state.last_run, entry.state.next_run) = (ticks.last().zip(last_jobs.remove(&at)).map(run), next);
        }
        Ok(())
    }

    /// Enqueues the jobs. Gives the id of each, or of the job that it duplicates.
    async fn enqueue(&self, store: &Store, queue: &Queue, jobs: Vec<NewJob>) -> anyhow::Result<Vec<JobId>> {
        let mut ids: Vec<JobId> = jobs.iter().map(|job| job.id().clone()).collect();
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
        let mut known = HashMap::<_, _>::from_iter(store.enqueue(&request).await?.duplicates);
        self.event_publisher
            .add(events.into_iter().zip(0..).filter(|(_, at)| !known.contains_key(at)).map(|(event, _)| event));
        self.tombstones.add(queue, ids.clone());
        ids.iter_mut().zip(0..).for_each(|(id, at)| known.remove(&at).into_iter().for_each(|original| *id = original));
        Ok(ids)
    }
}

impl DueTicks<'_> {
    /// The job that must have ended, or the ticks are skipped: the last one, if it has had time to run.
    fn job_to_wait_for(&self) -> Option<&JobId> {
        let last = self.entry.state.last_run.as_ref().filter(|_| self.entry.schedule.overlap == Overlap::Skip)?;
        (last.enqueued_at + MIN_TIME_TO_RUN <= *self.ticks.first()?).then_some(&last.job)
    }
}

/// What a part of a pass has left to do.
#[derive(Default)]
pub(super) struct Progress {
    /// When to make the next pass.
    pub next: Option<Timestamp>,
    pub failure: Option<anyhow::Error>,
}
