//! What happened in a chaos run, according to records that the nodes do not keep themselves: the producer's, the
//! guests' journals and the log of the store's writes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::{fmt, fs};

use serde::Deserialize;

use super::script::{RunResult, Script};
use super::store::ReplicatedStore;
use super::workload::PlannedJob;
use crate::harness::Site;

/// Microseconds since 1970. Guests and the store read the same clock.
pub type Time = u64;

#[derive(Default)]
pub struct History {
    /// The jobs that the store or the outbox accepted, in order.
    pub planned_jobs: Vec<PlannedJob>,
    /// Each job's runs, claims and ends, by its id.
    pub traces: HashMap<String, Trace>,
    /// What `job list` shows in the end.
    pub stored: Vec<StoredJob>,
    /// What `state list` shows in the end.
    pub counters: BTreeMap<String, u64>,
    pub leases_ended: usize,
    /// How many of the store's writes have been read.
    pub writes: u64,
}

#[derive(Default)]
pub struct Trace {
    pub runs: Vec<Run>,
    /// When the store gave the job to a node, rounded down to a millisecond.
    pub claims: Vec<Time>,
    /// The numbers of the writes that did so.
    pub claim_writes: Vec<u64>,
    /// How many times the store recorded the job's end.
    pub ends: usize,
    /// The numbers of the writes that stored the job and that ended it.
    pub life: Range<u64>,
    /// How many times a node told the store that the job was about to start.
    pub recorded_starts: usize,
    /// The counts that the store last recorded for the job.
    pub crashes: usize,
    pub conflicts: usize,
}

impl Trace {
    /// Whether there was a moment at which the store had both jobs, and neither had ended.
    pub fn was_live_with(&self, other: &Self) -> bool {
        self.life.start < other.life.end && other.life.start < self.life.end
    }

    /// Whether two runs share a claim, as they do when the first fails on a version on probation.
    pub fn ran_on_fallback(&self) -> bool {
        let claims_before = |run: &Run| self.claims.iter().filter(|claim| **claim <= run.first).count();
        self.runs.iter().map(claims_before).collect::<HashSet<_>>().len() < self.runs.len()
    }
}

/// One run of a handler, with the times of its first and last line in the journal.
#[derive(Debug)]
pub struct Run {
    pub name: String,
    pub first: Time,
    pub last: Time,
}

#[derive(Debug, Deserialize)]
pub struct StoredJob {
    pub id: String,
    pub queue: String,
    pub tenant: Option<String>,
    pub group: Option<String>,
    pub exclusive: Option<String>,
    pub state: String,
    pub attempt: u32,
    pub enqueued_at: String,
    pub payload: Script,
    pub result: Option<RunResult>,
    pub error: Option<String>,
    plugin_digest: Option<String>,
}

impl StoredJob {
    /// Whether the job is dead because too many nodes died while they ran it.
    pub fn is_dead_of_node_crashes(&self) -> bool {
        self.state == "dead" && self.error.as_ref().is_some_and(|error| error.contains("nodes died"))
    }
}

impl History {
    pub fn read(site: &Site, store: &impl ReplicatedStore, planned_jobs: Vec<PlannedJob>) -> Self {
        let listed = site.ok(&["job", "list", "--limit", "1000000000", "--json"]);
        let stored = listed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let counters = site.json(&["state", "list", "witness"]).into_iter();
        let counters = counters.map(|it| (it["key"].as_str().unwrap().into(), it["value"].as_u64().unwrap())).collect();
        let mut history = Self { planned_jobs, stored, counters, ..Self::default() };
        for journal in fs::read_dir(site.path("journal")).unwrap() {
            let text = fs::read_to_string(journal.unwrap().path()).unwrap();
            text.lines().for_each(|line| history.add_journal_line(line));
        }
        store.read_writes(&mut history);
        history
    }

    pub fn runs(&self, id: &str) -> &[Run] {
        self.traces.get(id).map_or(&[], |trace| &trace.runs)
    }

    fn add_journal_line(&mut self, line: &str) {
        let [id, name, time] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("a torn line: {line:?}") };
        let (runs, time) = (&mut self.traces.entry(id.into()).or_default().runs, time.parse().unwrap());
        match runs.last_mut().filter(|run| run.name == name) {
            Some(run) => run.last = time,
            None => runs.push(Run { name: name.into(), first: time, last: time }),
        }
    }

    fn duplicates(&self) -> usize {
        self.planned_jobs.iter().filter(|planned| !self.traces.contains_key(&planned.script.name)).count()
    }
}

/// Prints figures that show how much there was to check, and how much the faults disturbed.
impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let planned_jobs =
            |which: fn(&PlannedJob) -> bool| self.planned_jobs.iter().filter(|planned| which(planned)).count();
        let stored = |which: fn(&StoredJob) -> bool| self.stored.iter().filter(|job| which(job)).count();
        let total = |count: fn(&Trace) -> usize| self.traces.values().map(count).sum::<usize>();
        let versions: HashSet<_> = self.stored.iter().filter_map(|job| job.plugin_digest.as_ref()).collect();
        let figures = [
            ("jobs sent", self.planned_jobs.len()),
            ("  in groups", planned_jobs(|planned| planned.group.is_some())),
            ("  exclusive", planned_jobs(|planned| planned.exclusive.is_some())),
            ("  with tenants", planned_jobs(|planned| planned.tenant.is_some())),
            ("  with retries", planned_jobs(|planned| planned.script.failures > 0)),
            ("  with signals", planned_jobs(|planned| planned.script.signals > 0)),
            (
                "    whose first wait timed out",
                stored(|job| job.result.as_ref().is_some_and(|it| it.waits.timed_out.0)),
            ),
            ("  with calls", planned_jobs(|planned| planned.script.calls > 0)),
            ("follow-ups, children and `then` jobs", stored(|job| job.id != job.payload.name)),
            ("succeeded", stored(|job| job.state == "succeeded")),
            ("sum of the counters in state", self.counters.values().sum::<u64>() as usize),
            ("dead", stored(|job| job.state == "dead")),
            ("  for being on five dying nodes", stored(StoredJob::is_dead_of_node_crashes)),
            ("unique jobs that were stored", planned_jobs(|planned| planned.unique.is_some()) - self.duplicates()),
            ("  and that were not", self.duplicates()),
            ("jobs with more than two conflicts", total(|trace| (trace.conflicts > 2).into())),
            ("recorded starts", total(|trace| trace.recorded_starts)),
            ("claims", total(|trace| trace.claims.len())),
            ("runs", total(|trace| trace.runs.len())),
            ("attempts spent", self.stored.iter().map(|job| job.attempt as usize).sum()),
            ("leases revoked or given up", self.leases_ended),
            ("plugin versions", versions.len()),
        ];
        f.write_str(&figures.map(|(what, count)| format!("{count:>8} {what}")).join("\n"))
    }
}
