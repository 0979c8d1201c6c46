//! Makes random requests. It looks at the store in memory as it goes, so that most of them meet jobs in a fitting
//! state.
//!
//! It leaves out the three cases in which stores may differ:
//!
//! - An exchange never skips a sequence number, which only Redis takes for a sign of lost writes.
//! - A job ends at the store's present time. Redis's retention goes by the order of settlements, not by their times.
//! - No exclusive job is parked. Redis would offer it after the other parked jobs of its task, whatever its priority.

mod flow;
mod workflow;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use thallo_core::cluster::{BlobId, ClusterState, Event, EventKind, Leader, MemberId, MemberStatus, Report, Term};
use thallo_core::job::{AttemptCounts, AttemptHistory, GroupTags, Job, JobId, NewJob, Queue, Spec, StateKey};
use thallo_core::store::{
    Amendment, Claim, DedupTombstones, Effects, Enqueue, Exchange, FlowControl, FollowUps, GroupClaim, Heartbeat,
    Holder, LeaseAction, PriorityClass, Retention, Seniority, Settlement, StateSwap, StoredJob, TaskSet, TenantLimits,
    Transition, UniqueClaim, Version,
};
use thallo_core::time::Timestamp;

use super::request::{GROUPS, IDS, Request, all_ids};
use super::stores::{Cluster, QUEUES, address_of, shard_of};
use crate::harness::{HOUR, PLUGIN, TASK, job, json, name};

/// From this seed on, jobs also have tenants, costs, expiries and debounces. Those below show that plain jobs need none
/// of that.
pub const FIRST_FLOW_SEED: u64 = 1 << 20;
/// From this seed on, jobs also wait for signals and children, and there are run-time schedules.
pub const FIRST_WORKFLOW_SEED: u64 = 2 << 20;
const STEPS: usize = 330;
const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
/// Tasks that jobs are parked for.
const TASKS: [&str; 3] = [TASK, "rare.one", "rare.two"];

#[derive(Clone)]
pub struct Step {
    pub now: Timestamp,
    pub request: Request,
    pub reply: String,
}

pub async fn trace(seed: u64) -> Vec<Step> {
    Generator::new(seed).run(STEPS).await
}

/// Two traces. All members leave at the end of the first, and keep their jobs. The second goes on in new stores, into
/// which those of the first have been imported.
pub async fn traces_around_a_transfer(seed: u64) -> [Vec<Step>; 2] {
    let mut generator = Generator::new(seed);
    let mut before = generator.run(STEPS / 2).await;
    for member in std::mem::take(&mut generator.members) {
        for shard in 0..2 {
            let heartbeat = generator.plain_heartbeat(member.clone(), LeaseAction::GiveUp);
            generator.send(Request::Heartbeat(shard, heartbeat, None)).await;
        }
    }
    before.append(&mut generator.steps);
    let old = std::mem::replace(&mut generator.cluster, Cluster::in_memory());
    generator.cluster.set_clock(generator.now);
    for (from, to) in old.shards.iter().zip(&generator.cluster.shards) {
        crate::transfer::transfer(from, to).await;
    }
    generator.sequences.clear();
    generator.send(Request::ReadAll).await;
    [before, generator.run(STEPS / 2).await]
}

/// An operator's retry of a job with this spec.
fn retry(spec: &Spec) -> Amendment {
    let (class, flow) = (PriorityClass::of(&spec.options), FlowControl::of_retried(spec));
    let caller = spec.options.caller.as_ref().map(|caller| caller.queue.clone()).zip(spec.options.parent.clone());
    Amendment::Retry { class, group: GroupClaim::of(spec), unique: UniqueClaim::of(spec), flow, caller }
}

struct Generator {
    rng: Rng,
    cluster: Cluster,
    now: Timestamp,
    queues: Vec<Queue>,
    /// Every member that has joined, the latest last.
    members: Vec<MemberId>,
    /// The last sequence number that the store has accepted, by member, partition and queue.
    sequences: BTreeMap<String, u64>,
    enqueues: Vec<Request>,
    /// Versions that an operator's write has made. Each store makes its own, so no job may claim to have read one.
    private_versions: HashSet<i64>,
    /// The `then` jobs that have asked for results.
    ids_with_results: HashSet<JobId>,
    steps: Vec<Step>,
    uses_flow_control: bool,
    uses_workflows: bool,
    per_tenant: TenantLimits,
}

impl Generator {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        // Each seed dwells on some of the queues, so that those get long histories.
        let queues = (0..3).map(|_| name(rng.choice([QUEUES[0], QUEUES[0], QUEUES[1], QUEUES[2]]).unwrap())).collect();
        Self {
            rng,
            cluster: Cluster::in_memory(),
            // Redis expires the replies to enqueues by its real clock, so the test's has to be ahead of that.
            now: Timestamp::now() + 24 * HOUR,
            queues,
            members: Vec::new(),
            sequences: BTreeMap::new(),
            enqueues: Vec::new(),
            private_versions: HashSet::new(),
            ids_with_results: HashSet::new(),
            steps: Vec::new(),
            uses_flow_control: seed >= FIRST_FLOW_SEED && (seed < FIRST_WORKFLOW_SEED || seed.is_multiple_of(2)),
            uses_workflows: seed >= FIRST_WORKFLOW_SEED,
            per_tenant: TenantLimits::default(),
        }
    }

    /// Two members join, and about `count` steps follow.
    async fn run(&mut self, count: usize) -> Vec<Step> {
        self.cluster.set_clock(self.now);
        self.join().await;
        self.join().await;
        while self.steps.len() < count {
            self.pass_time();
            self.step().await;
        }
        self.send(Request::ReadAll).await;
        std::mem::take(&mut self.steps)
    }

    async fn step(&mut self) {
        let queue = self.rng.choice(&self.queues).unwrap().clone();
        let shard = shard_of(&queue);
        if self.workflow_chance(25) {
            let request = self.workflow_request(queue).await;
            self.send(request).await;
            return;
        } else if self.flow_chance(15) {
            let request = self.flow_request(queue).await;
            self.send(request).await;
            return;
        }
        let request = match self.rng.u8(..110) {
            0..20 => self.enqueue(queue),
            20..58 => return self.exchange(queue).await,
            58..60 => return self.resync(queue).await,
            60..68 => self.amend(queue).await,
            68..75 => Request::Relay { from: self.pick([shard, shard, 1 - shard]), discards: self.chance(70) },
            75..80 => Request::Trim(queue, self.retention(), self.chance(40).then(|| self.retention())),
            80..82 => Request::Watch(shard, self.any_id(), self.pick([SECOND, HOUR])),
            82..83 => return self.write_state(shard).await,
            83..87 => self.save_step(queue).await,
            87..91 => self.heartbeat(shard).await,
            91..93 => return self.replace_member().await,
            93..95 => self.recover(queue).await,
            95..96 => Request::Forget(shard, self.any_member()),
            96..97 => Request::SwapState(shard, self.swap(shard).await.into()),
            97..99 => self.file_or_event(),
            99..102 => {
                let (member, id) = self.any_running(&queue).await;
                Request::RecordStart(member, queue, id)
            }
            102..109 => {
                let (_, id) = self.any_running(&queue).await;
                Request::ReserveState(queue, name(self.pick(["k", "k", "l"])), id, Seniority(self.rng.i64(1..4)))
            }
            _ => Request::ReadAll,
        };
        self.send(request).await;
    }

    /// Sends a request to the store in memory, and adds it to the trace. Says whether the store accepted it.
    async fn send(&mut self, request: Request) -> bool {
        let reply = request.send(&self.cluster).await;
        self.steps.push_mut(Step { now: self.now, request, reply }).reply.starts_with("Ok")
    }

    /// The periods that requests name are among these, so that things often happen exactly when they are due.
    fn pass_time(&mut self) {
        self.now = self.now
            + match self.rng.u16(..1000) {
                0..600 => Duration::ZERO,
                600..800 => self.pick([MS, 5 * MS, 20 * MS]),
                800..980 => SECOND,
                980..990 => 120 * SECOND,
                990..997 => HOUR,
                _ => 7 * 24 * HOUR,
            };
        self.cluster.set_clock(self.now);
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.rng.choice(choices).unwrap()
    }

    fn retention(&mut self) -> Retention {
        Retention { count: self.pick([0, 1, 3, 99]), age: self.pick([SECOND, HOUR]) }
    }

    fn any_id(&mut self) -> JobId {
        name(&format!("j{}", self.rng.usize(..IDS)))
    }

    /// Mostly one of the two that joined last.
    fn any_member(&mut self) -> MemberId {
        let earliest = if self.chance(90) { self.members.len() - 2 } else { self.members.len().saturating_sub(4) };
        self.members[self.rng.usize(earliest..self.members.len())].clone()
    }

    fn any_holder(&mut self) -> Holder {
        Holder { member: self.any_member(), partition: name(self.pick(["p", "p", "p", "q"])) }
    }

    fn any_job(&mut self, queue: &Queue) -> NewJob {
        let group = self.pick([None, None, Some(GROUPS[0]), Some(GROUPS[0]), Some(GROUPS[1])]);
        let exclusive = (group.is_none() && self.chance(15)).then_some("cluster");
        let delay = self.chance(20).then(|| self.pick(["0s", "1s", "1s", "2s", "1h"]));
        let unique = self.pick([None, None, None, Some("u"), Some("v")]);
        let unique_for = unique.and_then(|_| self.pick([None, None, Some("1s"), Some("5s"), Some("1h")]));
        let mut fields = json!({
            "queue": queue, "group": group, "exclusive": exclusive, "delay": delay, "unique": unique,
            "unique_for": unique_for, "priority": self.pick([0, 0, 0, 0, 1, 2, -1]), "payload": self.rng.u8(..),
            "task": self.pick([TASK, TASK, TASK, TASK, "math.mul", "mail.send"]),
        });
        if self.flow_chance(90) {
            self.add_flow_fields(&mut fields);
        }
        // A store remembers only the ids that senders chose. Each id is always of one kind, since Thallo's never repeat.
        let id = self.any_id();
        if id.ends_with(['0', '1', '2']) {
            return job(&id, fields);
        }
        NewJob::from_json(&fields.to_string(), 1024).unwrap().with_default_id(|| id)
    }

    async fn jobs(&self, queue: &Queue) -> Vec<StoredJob> {
        self.cluster.of(queue).load(queue, &all_ids()).await.unwrap().into_iter().flatten().collect()
    }

    fn enqueue(&mut self, queue: Queue) -> Request {
        if self.chance(15) && !self.enqueues.is_empty() {
            let recent = self.enqueues.len().saturating_sub(3)..self.enqueues.len();
            return self.enqueues[self.rng.usize(recent)].clone();
        }
        let count = self.rng.usize(1..6);
        let jobs = (0..count).map(|_| self.any_job(&queue)).collect();
        let mut request =
            Enqueue::new(queue.clone(), jobs, self.now - self.pick([0, 0, 0, 0, 0, 0, 0, 1, 119, 120]) * SECOND);
        if self.chance(30) {
            let forget = (0..self.rng.usize(..8)).map(|_| self.any_id()).collect();
            let names = (0..count * usize::from(self.chance(30))).map(|_| self.any_id()).collect();
            request.tombstones =
                Some(DedupTombstones { fence: self.chance(50).then(|| self.any_member()), forget, names });
        }
        self.enqueues.push_mut(Request::Enqueue(queue, request)).clone()
    }

    async fn exchange(&mut self, queue: Queue) {
        let (holder, jobs) = (self.any_holder(), self.jobs(&queue).await);
        let key = format!("{holder:?} {queue}");
        let last = self.sequences.get(&key).copied().unwrap_or(0);
        let sequence = if last > 0 && self.chance(5) { last } else { last + 1 };
        let settlements = self.settlements(&queue, &holder.member, &jobs).await;
        let exclusive: Vec<_> = jobs.iter().filter(|stored| stored.job.spec.options.exclusive.is_some()).collect();
        let claim = match self.rng.u8(..10) {
            0 => Claim::Nothing,
            1 => {
                Claim::Exclusive(self.rng.choice(exclusive).map_or_else(|| name("j0"), |stored| stored.job.id.clone()))
            }
            _ => Claim::UpTo { count: self.pick([1, 2, 3, 9]), tasks: self.task_set() },
        };
        let leader = self.chance(20).then(|| Leader { term: Term(self.rng.i64(1..5)), member: self.any_member() });
        let rate_period = self.chance(30).then(|| self.pick([MS / 3, 7 * MS, 15 * MS, 1500 * MS]));
        if self.flow_chance(6) {
            self.per_tenant = self.limits();
        }
        let (per_tenant, turn_size) = (self.per_tenant, if self.flow_chance(50) { self.pick([2, 3]) } else { 1 });
        let request =
            Exchange { holder, queue, sequence, settlements, claim, leader, rate_period, per_tenant, turn_size };
        if self.send(Request::Exchange(request)).await {
            self.sequences.insert(key, sequence);
        }
    }

    async fn resync(&mut self, queue: Queue) {
        let holder = self.any_holder();
        let key = format!("{holder:?} {queue}");
        let sequence = (self.sequences.get(&key).copied().unwrap_or(0) + self.rng.u64(..4)).max(1);
        if self.send(Request::Resync(holder, queue, sequence)).await {
            self.sequences.insert(key, sequence);
        }
    }

    fn task_set(&mut self) -> Arc<TaskSet> {
        let tasks = |names: &[&str]| names.iter().map(|task| name(task)).collect();
        Arc::new(match self.rng.u8(..4) {
            0 => TaskSet::default(),
            1 => TaskSet { named: tasks(&[TASKS[2], TASK]), ..TaskSet::default() },
            _ => TaskSet {
                named: tasks(&[TASK]),
                plugins: vec![name("rare")],
                except: tasks(&TASKS[1..self.rng.usize(1..3)]),
            },
        })
    }

    /// For most of the jobs that `member` holds, and now and then for one that may be anybody's.
    async fn settlements(&mut self, queue: &Queue, member: &MemberId, jobs: &[StoredJob]) -> Vec<Settlement> {
        let mut chosen: Vec<_> =
            jobs.iter().filter(|job| job.holder.as_ref() == Some(member) && self.chance(70)).collect();
        chosen.extend(self.rng.choice(jobs).filter(|_| self.chance(40)));
        self.rng.shuffle(&mut chosen);
        // Now and then most jobs throttle, so that throttles of one tenant meet.
        let (mut settlements, throttling) = (Vec::new(), if self.flow_chance(15) { 80 } else { 8 });
        for StoredJob { job, .. } in chosen {
            let mut class = PriorityClass::of(&job.spec.options);
            class.exclusive |= self.chance(2) || self.flow_chance(4);
            let delay = self.pick([Duration::ZERO, SECOND, SECOND, HOUR]);
            let transition = match self.rng.u8(..12) {
                _ if self.flow_chance(throttling) => Transition::Throttle(delay * 2, name(job.spec.task.plugin())),
                _ if self.flow_chance(3) => Transition::Expire,
                _ if self.flow_chance(5) => Transition::Postpone(delay),
                _ if job.expires_at.is_some() && self.chance(30) => Transition::Retry(HOUR),
                0 | 1 => Transition::Die { halt: self.chance(40) },
                2 | 3 => Transition::Retry(delay),
                4 => Transition::Snooze(delay),
                5 if !class.exclusive => Transition::Park(name(self.pick(TASKS))),
                6 | 7 => Transition::Release,
                _ => Transition::Succeed,
            };
            let counts =
                AttemptCounts { attempts: self.rng.u32(..9), crashes: self.rng.u8(..2), conflicts: self.rng.u8(..3) };
            let mut history = AttemptHistory { error: Some(self.rng.u8(..).to_string()), ..AttemptHistory::default() };
            if self.workflow_chance(70) {
                self.add_result(&mut history);
            }
            let record = self.chance(60).then(|| (counts, history).into());
            let effects = if self.chance(50) { Some(self.effects(queue, &job.id).await) } else { None };
            let (transition, effects) =
                if self.workflow_chance(35) { self.wait(queue, &job.id) } else { (transition, effects) };
            let (id, tenant) = (job.id.clone(), job.spec.options.tenant.clone().filter(|_| counts.attempts > 2));
            settlements.push(Settlement { id, transition, class, at: self.now, record, effects, tenant });
        }
        settlements
    }

    async fn effects(&mut self, queue: &Queue, parent: &JobId) -> Arc<Effects> {
        let mut effects = Effects::new(name(PLUGIN));
        for key in self.pick(["", "k", "k", "k l"]).split_whitespace().map(name::<StateKey>) {
            let stored = self.cluster.of(queue).read_state(&effects.plugin, &key).await.unwrap();
            let version = stored.map(|stored| stored.version).unwrap_or_default();
            let is_stale = self.chance(10) || self.private_versions.contains(&version.0);
            effects.reads.push((key, if is_stale { Version(-1) } else { version }));
        }
        effects.writes.push((name(self.pick(["k", "k", "l"])), self.chance(70).then(|| parent.to_string().into())));
        effects.seniority = self.chance(30).then(|| Seniority(self.rng.i64(1..4)));
        let follow_up = |this: &mut Self| {
            let other = this.rng.choice(&this.queues).unwrap().clone();
            let target = this.pick([queue, &other]).clone();
            let (sender, granted) =
                this.pick([("math", None), ("math", Some("mail")), ("mail", None), ("rare", Some("*"))]);
            this.any_job(&target).sent_by(|| GroupTags::of_follow_up(&name(sender), granted))
        };
        let jobs = (0..self.rng.usize(..4)).map(|_| follow_up(self)).collect();
        let then = self.chance(50).then(|| follow_up(self)).filter(|job| job.spec().options.debounce.is_none());
        // An id comes again here, and a wait's key must not.
        let then = then.map(|job| {
            let gets_results = self.workflow_chance(60) && self.ids_with_results.insert(job.id().clone());
            job.getting_results(gets_results)
        });
        effects.follow_ups = FollowUps::new((parent, queue, address_of(queue)), jobs, then, self.now);
        while self.workflow_chance(40) {
            let target = self.rng.choice(&self.queues).unwrap().clone();
            effects.follow_ups.signals.push((target.clone(), self.any_signal(&target).await));
        }
        Arc::new(effects)
    }

    async fn amend(&mut self, queue: Queue) -> Request {
        let jobs = self.jobs(&queue).await;
        let mut amendments = Vec::new();
        for _ in 0..self.rng.usize(1..7) {
            let job = self.rng.choice(&jobs).filter(|_| self.chance(90)).map(|stored| &stored.job);
            // An amendment carries its job's keys. Only those that carry none may name a job that has not been read.
            let Some(Job { id, spec, .. }) = job else {
                amendments.push((self.any_id(), self.pick([Amendment::Cancel, Amendment::MakeDue])));
                continue;
            };
            let (id, delete, retry) = (id.clone(), Amendment::Delete { unique: UniqueClaim::of(spec) }, retry(spec));
            let choices = [Amendment::Cancel, delete.clone(), delete, Amendment::MakeDue, retry.clone(), retry];
            amendments.push((id, self.pick(choices)));
        }
        Request::Amend(queue, amendments)
    }

    async fn write_state(&mut self, shard: usize) {
        let (key, value): (StateKey, _) = (name(self.pick(["k", "l"])), self.chance(50).then(|| "operator".into()));
        self.send(Request::WriteState(shard, key.clone(), value)).await;
        let stored = self.cluster.shards[shard].read_state(&name(PLUGIN), &key).await.unwrap();
        self.private_versions.extend(stored.map(|stored| stored.version.0));
    }

    /// Mostly a running job, and mostly the member that holds it.
    async fn any_running(&mut self, queue: &Queue) -> (MemberId, JobId) {
        let running: Vec<_> =
            self.jobs(queue).await.into_iter().filter_map(|it| Some((it.holder?, it.job.id))).collect();
        let (holder, id) = self.rng.choice(running).unwrap_or_else(|| (self.any_member(), self.any_id()));
        (if self.chance(70) { holder } else { self.any_member() }, id)
    }

    async fn save_step(&mut self, queue: Queue) -> Request {
        let (member, id) = self.any_running(&queue).await;
        Request::SaveStep(member, queue, id, name(self.pick(["pay", "mail"])), vec![self.rng.u8(..)].into())
    }

    fn plain_heartbeat(&mut self, member: MemberId, lease: LeaseAction) -> Box<Heartbeat> {
        let (name, draining) = (name(member.node()), self.chance(20));
        let status = MemberStatus {
            name,
            lease: 10 * SECOND,
            prefers_lead: false,
            draining,
            acknowledged: Vec::new(),
            applied_revision: 0,
            duties: Default::default(),
        };
        Box::new(Heartbeat { member, lease, status, revoke: Vec::new(), swap: None })
    }

    /// A renewal. It may try to revoke a lease by an expiry that is out of date, which must fail.
    async fn heartbeat(&mut self, shard: usize) -> Request {
        let (member, lease) = (self.any_member(), LeaseAction::Renew);
        let mut heartbeat = self.plain_heartbeat(member, lease);
        let other = self.any_member();
        let expires = self.cluster.shards[shard].snapshot().await.unwrap().member(&other).and_then(|it| it.expires);
        heartbeat.revoke.extend(expires.filter(|_| other != heartbeat.member).map(|expires| (other, expires - MS)));
        if self.chance(50) {
            heartbeat.swap = Some(self.swap(shard).await);
        }
        Request::Heartbeat(
            shard,
            heartbeat,
            self.chance(50).then(|| Report { pid: self.rng.u32(..), ..Report::default() }),
        )
    }

    async fn swap(&mut self, shard: usize) -> StateSwap {
        let revision = self.cluster.shards[shard].snapshot().await.unwrap().revision + self.pick([0, 0, 0, 1]);
        let (term, leader) = (Term(self.rng.i64(1..4)), self.chance(80).then(|| self.any_member()));
        StateSwap { revision, cluster: ClusterState { term, leader, ..ClusterState::default() } }
    }

    async fn join(&mut self) {
        let member = self.members.push_mut(MemberId::new(&format!("n{}", self.members.len()), 1)).clone();
        for shard in 0..2 {
            let heartbeat = self.plain_heartbeat(member.clone(), LeaseAction::Take);
            self.send(Request::Heartbeat(shard, heartbeat, None)).await;
        }
    }

    /// A new member joins. The older of the two latest gives up its leases or has them revoked, and keeps its jobs.
    async fn replace_member(&mut self) {
        let lost = self.members[self.members.len() - 2].clone();
        self.join().await;
        for shard in 0..2 {
            let mut heartbeat = self.plain_heartbeat(lost.clone(), LeaseAction::GiveUp);
            let snapshot = self.cluster.shards[shard].snapshot().await.unwrap();
            if let Some(expires) = snapshot.member(&lost).and_then(|member| member.expires).filter(|_| self.chance(70))
            {
                heartbeat = self.plain_heartbeat(self.members.last().unwrap().clone(), LeaseAction::Renew);
                heartbeat.revoke.push((lost.clone(), expires));
            }
            self.send(Request::Heartbeat(shard, heartbeat, None)).await;
        }
        for queue in self.queues.clone() {
            let request = self.recover(queue).await;
            self.send(request).await;
        }
    }

    /// Mostly for a member that has lost its lease.
    async fn recover(&mut self, queue: Queue) -> Request {
        let jobs = self.jobs(&queue).await;
        let lost = &self.members[..self.members.len() - 2];
        let orphaned = jobs.iter().filter_map(|job| job.holder.clone()).find(|holder| lost.contains(holder));
        let member = orphaned.unwrap_or_else(|| self.any_member());
        let settlements = self.settlements(&queue, &member, &jobs).await;
        Request::Recover(member, queue, settlements)
    }

    fn file_or_event(&mut self) -> Request {
        let blob = BlobId::from(self.pick(["x", "y"]).to_owned());
        match self.rng.u8(..7) {
            0..2 => Request::WriteChunk(blob, self.rng.u32(..2), vec![self.rng.u8(..)].into()),
            2 => Request::DeleteBlob(blob),
            3..5 => Request::Listen(self.pick([SECOND, 120 * SECOND])),
            _ => Request::Publish(Event::new(self.now, EventKind::Node, "joined")),
        }
    }
}
