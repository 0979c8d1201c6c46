//! What a seed sets up. Each seed uses only some features and faults, so that rare ones meet often.

use std::num::NonZeroUsize;

use fastrand::Rng;
use thallo_core::job::{Options, PartitionName, Queue, Scope, Task, TenantLimits};
use thallo_core::time::Period;

use super::clock::{MS, SECOND, Time, duration};
use crate::config::{Backoff, PartitionConfig, RunOn};

/// Every node has the first. Only the first node has the second.
pub const TASKS: [&str; 2] = ["common.main", "rare.main"];

#[derive(Debug)]
pub struct Scenario {
    pub seed: u64,
    pub nodes: usize,
    pub heartbeat: Time,
    pub lease: Time,
    /// The longest that a healthy network takes, one way.
    pub latency: Time,
    /// A healthy network always takes that long, so the same party wins each race.
    pub is_even: bool,
    /// The share of requests that meet trouble while faults last.
    pub noise: f32,
    /// At most the last has a shard of its own.
    pub partitions: Vec<(PartitionName, PartitionConfig)>,
    /// Each node whose configuration lacks a partition with `run_on = "leader"`, and that partition's index.
    pub lacking: Vec<(usize, usize)>,
    pub jobs: Vec<Script>,
    pub faults: Vec<(Time, Fault)>,
    /// No fault begins after this.
    pub faults_end: Time,
    pub flaw: Option<Flaw>,
}

/// One job, and what its guest does. A job's payload is the index of its script.
#[derive(Debug)]
pub struct Script {
    pub at: Time,
    pub partition: usize,
    pub queue: Queue,
    pub task: Task,
    pub options: Options,
    pub takes: Time,
    /// Attempts that fail before one succeeds.
    pub failures: u32,
    pub kills_its_node: bool,
    /// Its first run throttles its tenant.
    pub throttles: bool,
    /// How long after its enqueue each of its signals is sent. It waits until it has got them all.
    pub signals: Vec<Time>,
    /// The timeouts of its first waits. The later ones have none.
    pub timeouts: Vec<Time>,
    /// A flood: whenever such a job ends, another is enqueued. Others must get their turn all the same.
    pub endless: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Crash,
    /// SIGSTOP.
    Freeze,
    /// SIGTERM.
    Stop,
    /// Trouble between one node and the store.
    Link,
    /// A shard answers nobody.
    Outage,
    /// The store's clock steps forward or back, by about a lease or by an hour.
    ClockStep,
    /// An operator pauses a queue, drains a node or scales a partition.
    Control,
    Cancel,
}

impl Fault {
    /// The ones that are to be likelier come twice.
    pub const ALL: [Self; 10] = {
        use Fault::*;
        [Crash, Freeze, Freeze, Stop, Link, Link, Outage, ClockStep, Control, Cancel]
    };
    /// Those that must cost no node its lease.
    pub const OF_THE_STORE: [Self; 4] = [Self::Outage, Self::ClockStep, Self::Control, Self::Cancel];
}

/// A safety rule taken out, to show that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    GuestsIgnoreTheGate,
    AnyMemberSettles,
    LateRequestsApply,
    GroupsAreIgnored,
    BusyPoolsAcknowledge,
    SwapsIgnoreTheRevision,
    TenantsAreIgnored,
    LimitsAreIgnored,
    WaitsMissEarlierSignals,
    TimeoutsAreNotSaved,
}

impl Scenario {
    pub fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let heartbeat = pick(rng, &[500 * MS, SECOND]);
        let lease = heartbeat * rng.u64(3..=4);
        let count = rng.usize(1..=2);
        let mut scenario = Self {
            seed,
            nodes: rng.usize(2..=3),
            heartbeat,
            lease,
            latency: pick(rng, &[MS, 5 * MS, 15 * MS]),
            is_even: rng.u8(..3) == 0,
            noise: pick(rng, &[0.0, 0.0, 0.05, 0.2]),
            partitions: (0..count).map(|index| partition(rng, index, index + 1 == count)).collect(),
            lacking: Vec::new(),
            jobs: Vec::new(),
            faults: Vec::new(),
            faults_end: lease * 2,
            flaw: None,
        };
        scenario.add_jobs(rng);
        scenario.add_faults(rng);
        scenario.vary_configurations(rng);
        if rng.u8(..3) == 0 {
            scenario.add_tenants(rng);
        }
        if rng.u8(..3) == 0 {
            scenario.add_signals(rng);
        }
        scenario
    }

    /// Which of the two shards has a script's jobs.
    pub fn shard(&self, script: &Script) -> usize {
        usize::from(self.partitions[script.partition].1.store.is_some())
    }

    /// Whether nothing but `faults` troubles the nodes.
    pub fn has_only(&self, faults: &[Fault]) -> bool {
        self.noise == 0.0 && self.faults.iter().all(|(_, fault)| faults.contains(fault))
    }

    fn add_jobs(&mut self, rng: &mut Rng) {
        let bursts = [(); 2].map(|()| rng.u64(..self.faults_end));
        let (exclusive, rare) = (pick(rng, &[0.0, 0.2, 0.5]), pick(rng, &[0.0, 0.0, 0.3]));
        let grouped = pick(rng, &[0.0, 0.0, 0.5, 0.9]);
        for _ in 0..rng.usize(4..=10) {
            let mut script = self.script(rng, exclusive);
            script.at = pick(rng, &bursts) + rng.u64(..20 * MS);
            let longest = pick(rng, &[2 * MS, 2 * MS, 400 * MS, 400 * MS, 400 * MS, self.lease * 3 / 2]);
            script.takes = rng.u64(..longest);
            (script.options.priority, script.failures) = (pick(rng, &[0, 0, 5]), pick(rng, &[0, 0, 0, 1, 2]));
            if rng.f32() < grouped && script.options.exclusive.is_none() {
                script.options.group = Some(pick(rng, &["g", "g", "h"]).parse().unwrap());
            }
            if rng.f32() < rare && self.partitions[script.partition].1.run_on == RunOn::All {
                script.task = TASKS[1].parse().unwrap();
            }
            self.jobs.push(script);
        }
        self.jobs[0].kills_its_node = rng.u8(..40) == 0;
        // Such a job is still running when its node loses one of its two leases and takes it again.
        let on_own_shard = self.jobs.iter().position(|script| self.shard(script) == 1);
        on_own_shard.into_iter().for_each(|index| self.jobs[index].takes = self.lease * 2);
        for _ in 0..pick(rng, &[0, 0, 0, 0, 0, 0, 1, 2]) {
            let script = self.script(rng, 0.6);
            // Each flood has a job of its own kind to starve, which may be in any queue.
            let rival = Script { options: script.options.clone(), ..self.script(rng, 0.0) };
            self.jobs.push(Script { at: bursts[0] + SECOND, ..rival });
            self.jobs.push(Script { at: bursts[0], takes: rng.u64(260 * MS..500 * MS), endless: true, ..script });
        }
    }

    fn script(&self, rng: &mut Rng, exclusive: f32) -> Script {
        let partition = rng.usize(..self.partitions.len());
        let (name, config) = &self.partitions[partition];
        let exclusive = (rng.f32() < exclusive).then(|| pick(rng, &[Scope::Cluster, Scope::Partition]));
        Script {
            at: 0,
            partition,
            queue: pick(rng, &config.queues_or(name)),
            task: TASKS[0].parse().unwrap(),
            options: Options { exclusive, ..Options::default() },
            takes: 0,
            failures: 0,
            kills_its_node: false,
            throttles: false,
            signals: Vec::new(),
            timeouts: Vec::new(),
            endless: false,
        }
    }

    /// Gives most jobs a tenant, and the partitions limits. Sometimes one more tenant floods a queue at a high priority.
    fn add_tenants(&mut self, rng: &mut Rng) {
        for (_, config) in &mut self.partitions {
            let rate = pick(rng, &[None, Some("4/s"), Some("50/s")]).map(|rate| rate.parse().unwrap());
            config.per_tenant = TenantLimits { concurrency: pick(rng, &[0, 1, 1, 2]).try_into().ok(), rate };
        }
        // A snooze, and so a throttle, ends at a time on the store's clock, however that steps.
        let may_throttle = self.faults.iter().all(|(_, fault)| *fault != Fault::ClockStep);
        for script in self.jobs.iter_mut().filter(|script| !script.endless) {
            script.options.tenant = pick(rng, &[None, Some("a"), Some("a"), Some("b")]).map(|it| it.parse().unwrap());
            (script.options.cost, script.throttles) = (Some(rng.u32(1..=3)), may_throttle && rng.u8(..6) == 0);
        }
        if rng.u8(..3) == 0 {
            let Script { partition, queue, .. } = &self.jobs[rng.usize(..self.jobs.len())];
            let options = Options { tenant: Some("flood".parse().unwrap()), priority: 9, ..Options::default() };
            let (partition, queue, takes) = (*partition, queue.clone(), rng.u64(260 * MS..500 * MS));
            self.jobs.push(Script { partition, queue, options, takes, endless: true, ..self.script(rng, 0.0) });
        }
    }

    /// Has most jobs wait for signals. Those come about when a run ends, a wait times out, or a fault begins.
    fn add_signals(&mut self, rng: &mut Rng) {
        // A timeout ends at a time on the store's clock, however that steps.
        let may_time_out = self.faults.iter().all(|(_, fault)| *fault != Fault::ClockStep);
        for script in self.jobs.iter_mut().filter(|script| !script.endless) {
            script.takes = script.takes.min(self.lease / 2);
            let timeout = pick(rng, &[0, 50 * MS, 500 * MS]);
            script.timeouts = vec![timeout; if may_time_out { rng.usize(..3) } else { 0 }];
            let fault = pick(rng, &self.faults).0.saturating_sub(script.at);
            let moments = [0, script.takes / 2, script.takes, timeout, script.takes + timeout, fault, self.lease];
            script.signals = (0..rng.usize(..4)).map(|_| pick(rng, &moments) + rng.u64(..4 * self.latency)).collect();
        }
    }

    /// Takes some partitions that run on the leader away from some nodes. At least one node keeps each.
    fn vary_configurations(&mut self, rng: &mut Rng) {
        for (index, (_, config)) in self.partitions.iter().enumerate() {
            if config.run_on == RunOn::Leader && rng.bool() {
                let keeper = rng.usize(..self.nodes);
                let slots = (0..self.nodes).filter(|slot| *slot != keeper && rng.u8(..3) > 0);
                self.lacking.extend(slots.map(|slot| (slot, index)));
            }
        }
    }

    /// Each fault comes soon after some job, where it has most to break.
    fn add_faults(&mut self, rng: &mut Rng) {
        let kinds: Vec<_> = (0..rng.usize(1..=3)).map(|_| pick(rng, &Fault::ALL)).collect();
        for _ in 0..rng.usize(1..=4) {
            let soon = pick(rng, &[10 * self.latency, 500 * MS, self.lease]);
            let at = self.jobs[rng.usize(..self.jobs.len())].at + rng.u64(..soon);
            self.faults.push((at.min(self.faults_end), pick(rng, &kinds)));
        }
        if let Some(script) = self.jobs.iter().find(|script| self.shard(script) == 1) {
            self.faults.push((script.at + 200 * MS, Fault::Link));
        }
    }
}

fn partition(rng: &mut Rng, index: usize, may_have_a_shard: bool) -> (PartitionName, PartitionConfig) {
    let queues = (0..pick(rng, &[1, 1, 2])).map(|queue| format!("q{index}{queue}").parse().unwrap());
    let backoff = Period(duration(pick(rng, &[0, 100 * MS])));
    let config = PartitionConfig {
        queues: Some(queues.collect()),
        concurrency: NonZeroUsize::new(rng.usize(1..=2)).unwrap(),
        run_on: pick(rng, &[RunOn::All, RunOn::All, RunOn::Leader]),
        backoff: Backoff { initial: backoff, max: backoff },
        exclusive_wait: Period(duration(pick(rng, &[SECOND, 300 * SECOND]))),
        store: (may_have_a_shard && rng.u8(..4) == 0).then(Default::default),
        ..PartitionConfig::default()
    };
    (format!("p{index}").parse().unwrap(), config)
}

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}
