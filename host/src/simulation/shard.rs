//! One shard: the real state machine on in-memory tables, and what the checks need to know of its jobs.

use std::collections::BTreeMap;
use std::sync::Arc;

use thallo_core::Result;
use thallo_core::cluster::{ClusterState, MemberId};
use thallo_core::job::{Job, JobId, NewJob, Progress, Queue, StepName};
use thallo_core::store::machine::{HolderRow, Row, Scan, Table, Transaction};
use thallo_core::store::{
    Amendment, Claim, ClusterSnapshot, Enqueue, Exchange, ExchangeReply, Heartbeat, Holder, MemoryTables, Notification,
    Settlement, StateSwap, StepWait, StoredJob, Transition,
};
use thallo_core::time::Timestamp;

use super::promise::{Verdict, require};
use super::scenario::{Flaw, Script};
use super::signals::{SignalLedger, run_waits};
use super::tenants::TenantLedger;
use crate::cluster::is_held_up;
use crate::decide;
use crate::partition::dispatch::{Reply, RequestKind};

pub struct Shard {
    tables: MemoryTables,
    flaw: Option<Flaw>,
    tenants: TenantLedger,
    signals: SignalLedger,
    /// The cluster as the tables have it now.
    pub snapshot: ClusterSnapshot,
    /// The jobs that have not ended, in the order in which they were enqueued.
    pub jobs: Vec<TrackedJob>,
    /// The jobs that have ended since the world last looked.
    pub ended: Vec<Job>,
    /// Not yet sent.
    pub notifications: Vec<Notification>,
    /// How many leases other members have revoked.
    pub revocations: usize,
    /// The first broken promise that it has seen.
    pub verdict: Verdict,
}

pub struct TrackedJob {
    /// As it was read back after the last request that named it.
    pub stored: StoredJob,
    /// The group that its producer gave it.
    group: Option<(Queue, String)>,
    /// How often it has been claimed. A claim carries this number as the job's progress, and so does its outcome.
    claims: u64,
    /// How often a guest has started it.
    starts: u64,
}

impl Shard {
    pub fn new(flaw: Option<Flaw>) -> Self {
        let (tables, tenants, signals, snapshot, jobs, ended, notifications) = Default::default();
        Self { tables, flaw, tenants, signals, snapshot, jobs, ended, notifications, revocations: 0, verdict: Ok(()) }
    }

    /// The member that holds a job, if any does.
    pub fn holder(&self, id: &JobId) -> Option<&MemberId> {
        self.find(id)?.stored.holder.as_ref()
    }

    /// The job's payload is `index`, by which its guest finds its script.
    pub fn enqueue(&mut self, now: Timestamp, id: &str, index: usize, script: &Script) {
        let mut job = NewJob::builder(&script.task).id(id).queue(&script.queue).priority(script.options.priority);
        if let Some(scope) = script.options.exclusive {
            job = job.exclusive(scope);
        }
        if let Some(group) = script.options.group.as_ref().filter(|_| self.flaw != Some(Flaw::GroupsAreIgnored)) {
            job = job.group(group);
        }
        if let Some(tenant) = script.options.tenant.as_ref().filter(|_| self.flaw != Some(Flaw::TenantsAreIgnored)) {
            job = job.tenant(tenant).cost(script.options.cost.unwrap_or(1));
        }
        let request =
            Enqueue::new(script.queue.clone(), vec![job.payload_bytes(vec![index as u8]).build().unwrap()], now);
        self.apply(now, |tx| tx.enqueue(&request)).unwrap();
        let stored = self.load(now, &script.queue, &[id.parse().unwrap()]).remove(0).unwrap();
        let group = script.options.group.as_ref().map(|group| (script.queue.clone(), group.to_string()));
        self.jobs.push(TrackedJob { stored, group, claims: 0, starts: 0 });
    }

    /// A guest starts the job. As the executor does, it first tells the store if the job has been on a dying node.
    pub fn start(&mut self, now: Timestamp, member: &MemberId, id: &JobId) {
        let Some(tracked) = self.jobs.iter_mut().find(|job| job.stored.job.id == *id) else { return };
        tracked.starts += 1;
        let (queue, counts) = (tracked.stored.job.spec.queue.clone(), tracked.stored.job.counts);
        if decide::must_record_start(counts) {
            // The store refuses only if the job is lost, and then the gate keeps its guest from acting.
            let _ = self.apply(now, |tx| tx.record_start(member, &queue, id));
        }
    }

    /// A guest that has started goes through its waits. Gives the one at which it stops.
    pub fn run_waits(
        &mut self,
        now: Timestamp,
        member: &MemberId,
        id: &JobId,
        scripts: &[Script],
    ) -> Option<Arc<StepWait>> {
        let (job, flaw) =
            (self.find(id).filter(|job| job.stored.holder.as_ref() == Some(member))?.stored.job.clone(), self.flaw);
        let script = &scripts[usize::from(job.spec.payload[0])];
        // A timeout is saved unless the job is lost, and then the gate keeps its guest from acting.
        let waits = self.apply(now, |tx| Ok(run_waits(tx, now, (member, &job), script, flaw).ok())).unwrap()?;
        let verdict = self.signals.ran(id, &waits);
        self.note(verdict);
        waits.stopped_at
    }

    /// Sends the next signal to a job, unless that has ended.
    pub fn signal(&mut self, now: Timestamp, id: &JobId) {
        let Some(job) = self.find(id).map(|job| job.stored.job.clone()) else { return };
        let (verdict, notifications) = self.tables.apply(now, |tx| self.signals.send(tx, &job)).unwrap();
        self.notifications.extend(notifications);
        self.note(verdict);
        self.read_back(now, &job.spec.queue, &[job.id]);
    }

    pub fn amend(&mut self, now: Timestamp, index: usize, amendment: Amendment) {
        let job = &self.jobs[index].stored.job;
        let (queue, id) = (job.spec.queue.clone(), job.id.clone());
        self.apply(now, |tx| tx.amend(&queue, &[(id.clone(), amendment)])).unwrap();
        self.read_back(now, &queue, &[id]);
    }

    pub fn heartbeat(&mut self, now: Timestamp, mut heartbeat: Heartbeat) -> ClusterSnapshot {
        // This is what `cluster::backoff` does after a step of the clock.
        for index in 0..self.jobs.len() {
            if is_held_up(&self.jobs[index].stored.job, now) {
                self.amend(now, index, Amendment::MakeDue);
            }
        }
        if let Some(swap) = heartbeat.swap.as_mut().filter(|_| self.flaw == Some(Flaw::SwapsIgnoreTheRevision)) {
            swap.revision = self.snapshot.revision;
        }
        let after = self.apply(now, |tx| tx.heartbeat(&heartbeat, None)).unwrap();
        let was_revoked = |member| self.snapshot.member(member).is_some() && after.member(member).is_none();
        self.revocations += heartbeat.revoke.iter().filter(|(member, _)| was_revoked(member)).count();
        self.snapshot = after.clone();
        after
    }

    /// An operator's change to the cluster's state.
    pub fn edit(&mut self, now: Timestamp, edit: impl FnOnce(&mut ClusterState)) {
        let mut swap = StateSwap { revision: self.snapshot.revision, cluster: self.snapshot.cluster.clone() };
        edit(&mut swap.cluster);
        self.snapshot = self.apply(now, |tx| tx.swap_state(&swap).and_then(|_| tx.snapshot())).unwrap();
    }

    pub fn answer(&mut self, now: Timestamp, request: &RequestKind) -> Result<Reply> {
        if self.flaw == Some(Flaw::LateRequestsApply) {
            let forgotten = self.holders().into_iter().map(|(key, row)| (key, Some(HolderRow { sequence: 0, ..row })));
            self.tables.write(forgotten.collect())?;
        }
        Ok(match request {
            RequestKind::Exchange(exchange) => Reply::Exchange(self.exchange(now, exchange)?),
            RequestKind::Resync { holder, queue, sequence } => {
                Reply::Resync(self.apply(now, |tx| tx.resync(holder, queue, *sequence))?)
            }
            // A real reply holds only so many records, and a pool has to ask again for the rest.
            RequestKind::Load { queue, ids } => Reply::Load(self.load(now, queue, &ids[..ids.len().min(2)])),
        })
    }

    /// One step of the reaper: it recovers a few jobs, and forgets the member once that has none.
    pub fn reap(&mut self, now: Timestamp, member: &MemberId) {
        if let Some((queue, mut ids)) = self.apply(now, |tx| tx.orphaned(member)).unwrap().pop() {
            ids.truncate(3);
            let jobs = self.load(now, &queue, &ids).into_iter().flatten();
            let settlements: Vec<_> = jobs.map(|stored| decide::after_crash(stored, now)).collect();
            let refused = self.apply(now, |tx| tx.recover(member, &queue, &settlements)).unwrap();
            self.check_settlements(&settlements, &refused);
            self.read_back(now, &queue, &ids);
        }
        self.snapshot = self.apply(now, |tx| tx.forget(member).and_then(|()| tx.snapshot())).unwrap();
    }

    fn exchange(&mut self, now: Timestamp, request: &Exchange) -> Result<ExchangeReply> {
        if self.flaw == Some(Flaw::AnyMemberSettles) {
            self.settle_as_the_real_holders(now, request);
        }
        let mut reply = match self.flaw {
            Some(Flaw::LimitsAreIgnored) => {
                self.apply(now, |tx| tx.exchange(&Exchange { per_tenant: Default::default(), ..request.clone() }))?
            }
            Some(Flaw::WaitsMissEarlierSignals) => {
                let request = self.blind_to_earlier_signals(now, request.clone());
                self.apply(now, |tx| tx.exchange(&request))?
            }
            _ => self.apply(now, |tx| tx.exchange(request))?,
        };
        self.check_settlements(&request.settlements, &reply.refused);
        self.tenants.follow_clock(now);
        for settlement in request.settlements.iter().filter(|settlement| !reply.refused.contains(&settlement.id)) {
            let spec = self.find(&settlement.id).unwrap().stored.job.spec.clone();
            match &settlement.transition {
                Transition::Wait(wait) => self.signals.began_wait(&settlement.id, wait),
                Transition::Throttle(delay, _) => self.tenants.throttled(&spec, now + *delay),
                Transition::Park(_) => self.tenants.parked(&spec, request.per_tenant),
                _ => {}
            }
        }
        let named = request.settlements.iter().map(|it| &it.id).chain(reply.claimed.iter().map(|it| &it.id));
        self.read_back(now, &request.queue, &Vec::from_iter(named.cloned()));
        for claimed in &mut reply.claimed {
            let index = self.jobs.iter().position(|job| job.stored.job.id == claimed.id).unwrap();
            self.jobs[index].claims += 1;
            claimed.record.as_mut().unwrap().1.progress = Some(Progress { done: self.jobs[index].claims, total: 0 });
            self.note(check_group_order(&self.jobs[..index], &self.jobs[index]));
            let jobs = self.jobs.iter().map(|job| &job.stored);
            let within_limits = self.tenants.claimed(now, &self.jobs[index].stored, request.per_tenant, jobs);
            self.note(within_limits);
        }
        Ok(reply)
    }

    /// Plants [`Flaw::WaitsMissEarlierSignals`]: a wait whose signal is there already waits for something else.
    fn blind_to_earlier_signals(&mut self, now: Timestamp, mut request: Exchange) -> Exchange {
        for Settlement { id, transition, .. } in &mut request.settlements {
            if let Transition::Wait(wait) = transition
                && self.apply(now, |tx| tx.read_step(id, &wait.step)).unwrap().is_some()
            {
                Arc::make_mut(wait).step = StepName::recording();
            }
        }
        request
    }

    /// Plants [`Flaw::AnyMemberSettles`]: each settlement for another member's job is applied in that member's name.
    fn settle_as_the_real_holders(&mut self, now: Timestamp, request: &Exchange) {
        for settlement in &request.settlements {
            let Some(member) = self.holder(&settlement.id).filter(|it| **it != request.holder.member).cloned() else {
                continue;
            };
            let (holder, settlements) = (Holder { member, ..request.holder.clone() }, vec![settlement.clone()]);
            let forged = Exchange { holder, sequence: u64::MAX, settlements, claim: Claim::Nothing, ..request.clone() };
            let sequences = self.holders().into_iter().map(|(key, row)| (key, Some(row))).collect();
            if let Ok(reply) = self.apply(now, |tx| tx.exchange(&forged)) {
                self.check_settlements(&forged.settlements, &reply.refused);
                self.read_back(now, &request.queue, std::slice::from_ref(&settlement.id));
                Table::<HolderRow>::write(&mut self.tables, sequences).unwrap();
            }
        }
    }

    fn apply<T>(&mut self, now: Timestamp, request: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let (reply, notifications) = self.tables.apply(now, request)?;
        self.notifications.extend(notifications);
        Ok(reply)
    }

    fn load(&mut self, now: Timestamp, queue: &Queue, ids: &[JobId]) -> Vec<Option<StoredJob>> {
        self.apply(now, |tx| tx.load(queue, ids)).unwrap()
    }

    fn holders(&mut self) -> BTreeMap<<HolderRow as Row>::Key, HolderRow> {
        self.tables.scan(&Scan::of(..)).unwrap().into_iter().collect()
    }

    fn find(&self, id: &JobId) -> Option<&TrackedJob> {
        self.jobs.iter().find(|job| job.stored.job.id == *id)
    }

    /// Updates these jobs from the tables.
    fn read_back(&mut self, now: Timestamp, queue: &Queue, ids: &[JobId]) {
        if ids.is_empty() {
            return;
        }
        for stored in self.load(now, queue, ids).into_iter().flatten() {
            let Some(index) = self.jobs.iter().position(|job| job.stored.job.id == stored.job.id) else { continue };
            if stored.job.state.has_ended() {
                self.jobs.remove(index);
                self.ended.push(stored.job);
            } else {
                self.note(self.signals.check_awake(&stored.job, now));
                self.jobs[index].stored = stored;
            }
        }
    }

    /// Call it before the jobs are read back.
    fn check_settlements(&mut self, settlements: &[Settlement], refused: &[JobId]) {
        for settlement in settlements.iter().filter(|settlement| !refused.contains(&settlement.id)) {
            self.note(check_settlement(self.find(&settlement.id).unwrap(), settlement));
        }
    }

    fn note(&mut self, verdict: Verdict) {
        if self.verdict.is_ok() {
            self.verdict = verdict;
        }
    }
}

/// `earlier` are the jobs that were enqueued before `claimed`, and have not ended.
fn check_group_order(earlier: &[TrackedJob], claimed: &TrackedJob) -> Verdict {
    if let Some(ahead) = earlier.iter().find(|job| job.group.is_some() && job.group == claimed.group) {
        require!(GroupOrder, false, "{} was claimed before {} had ended", claimed.stored.job.id, ahead.stored.job.id);
    }
    Ok(())
}

/// Checks a settlement that the store has applied against the job as it was before.
fn check_settlement(before: &TrackedJob, settlement: &Settlement) -> Verdict {
    let (Job { id, spec, counts, .. }, record) = (&before.stored.job, settlement.record.as_deref());
    if settlement.transition == Transition::Succeed {
        let claim = record.and_then(|(_, history)| history.progress).map(|progress| progress.done);
        require!(
            OneSettlement,
            claim == Some(before.claims),
            "{id} was settled by claim {claim:?} of {}",
            before.claims
        );
    }
    let new = record.map_or(*counts, |(counts, _)| *counts);
    let never_falls = new.attempts >= counts.attempts && new.crashes >= counts.crashes;
    require!(OneSettlement, never_falls, "{id} went from {counts:?} back to {new:?}");
    let starts = before.starts;
    require!(NoHarm, u64::from(new.crashes) <= starts + 1, "{id} has {new:?}, and was started {starts} times");
    let class = (spec.options.priority, spec.options.exclusive.is_some() || new.crashes > 1);
    let keeps_class = (settlement.class.priority, settlement.class.exclusive) == class;
    let dies = matches!(settlement.transition, Transition::Die { .. });
    require!(NoHarm, keeps_class || dies, "{id} went to {:?}", settlement.class);
    Ok(())
}
