//! The jobs of a chaos run, and their producer.

use fastrand::Rng;
use serde_json::json;
use thallo_core::Error;
use thallo_queue::client::{Client, Publisher, SourceConfig, StoreConfig};
use thallo_queue::job::NewJob;

use super::pooler;
use super::script::Script;

/// Each is the only queue of a partition. The second runs only on the leader, and the third is fed from the outbox.
pub const QUEUES: [&str; 3] = ["everyone", "leader", pooler::QUEUE];

/// A job as the producer intends it, which the checker compares with what happened. Its id is its script's name.
#[derive(Clone, Debug)]
pub struct PlannedJob {
    pub script: Script,
    pub queue: &'static str,
    pub group: Option<String>,
    pub unique: Option<String>,
    pub exclusive: Option<&'static str>,
    pub priority: i32,
    pub tenant: Option<String>,
}

impl PlannedJob {
    pub fn plain(name: &str) -> Self {
        let script = Script { name: name.into(), counter: name.into(), ..Script::default() };
        Self { script, queue: QUEUES[0], group: None, unique: None, exclusive: None, priority: 0, tenant: None }
    }

    fn job(&self) -> NewJob {
        let Self { script, queue, group, unique, exclusive, priority, tenant } = self;
        let job = json!({
            "task": "witness", "id": script.name, "payload": script,
            "queue": queue, "group": group, "unique": unique, "exclusive": exclusive, "priority": priority,
            "tenant": tenant,
        });
        NewJob::from_json(&job.to_string(), usize::MAX).unwrap()
    }
}

/// Makes a random workload. Exclusive and long jobs come at a fixed rate for each tick, and not as a share of all jobs,
/// so that the cluster keeps up however many jobs there are.
pub fn generate(rng: &mut Rng, jobs: usize, ticks: usize) -> Vec<PlannedJob> {
    let per_tick = jobs.div_ceil(ticks);
    let planned = |index| {
        let mut planned = PlannedJob::plain(&format!("j{index}"));
        let script = &mut planned.script;
        planned.queue = QUEUES[[0, 0, 0, 1, 2][rng.usize(..5)]];
        planned.priority = [0, 0, 0, 0, 0, 0, 3, -3][rng.usize(..8)];
        script.counter = format!("shared-{}", rng.usize(..1000));
        script.ms = if rng.usize(..2 * per_tick) == 0 { rng.u64(200..800) } else { rng.u64(1..10) };
        script.failures = if rng.u8(..20) == 0 { rng.u32(1..=2) } else { 0 };
        script.fatal = rng.u16(..500) == 0;
        script.children = if rng.u8(..100) == 0 { rng.u32(1..=4) } else { 0 };
        if rng.usize(..15 * per_tick) == 0 {
            (planned.exclusive, script.ms) = (Some(["cluster", "partition"][rng.usize(..2)]), rng.u64(20..400));
        } else if rng.u8(..4) == 0 {
            // A few hot groups have jobs that end at once and seldom fail, so faults often hit a change of head.
            let failures = if rng.u8(..10) == 0 { script.failures } else { 0 };
            let group = format!("{}-hot-{}", planned.queue, rng.u8(..3));
            (script.ms, script.failures, script.children) = (0, failures, 0);
            (script.counter, planned.group) = (group.clone(), Some(group));
        } else if rng.u8(..3) == 0 {
            let group = format!("{}-{}", planned.queue, rng.usize(..per_tick));
            (script.counter, planned.group) = (group.clone(), Some(group));
        } else if rng.u8(..10) == 0 {
            planned.unique = Some(format!("{}-{}", planned.queue, rng.usize(..per_tick.div_ceil(20))));
        } else if rng.u8(..20) == 0 {
            // Long jobs among these would never commit if the short ones did not have to let them.
            (script.counter, script.ms) = (format!("contested-{}", rng.usize(..per_tick.div_ceil(20))), rng.u64(..30));
        } else if rng.u8(..25) == 0 {
            script.calls = rng.u32(1..=3);
        } else if rng.u8(..6) == 0 && planned.queue != pooler::QUEUE {
            // A signal needs its job to be in the store, so none goes to a job that may still be in the outbox.
            script.signals = rng.u32(1..=3);
        }
        // A few large tenants meet their limits, and many have a single job that must not wait for them.
        planned.tenant = match rng.u8(..10) {
            0..3 => Some(format!("large-{}", rng.usize(..per_tick.div_ceil(20)))),
            3 => Some(format!("single-{index}")),
            _ => None,
        };
        planned
    };
    (0..jobs).map(planned).collect()
}

/// Sends each batch once the one before is accepted, so each queue gets its jobs in the order of `batches`.
pub fn send<'a>(url: &str, outbox: SourceConfig, batches: impl IntoIterator<Item = &'a [PlannedJob]>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let mut store = StoreConfig::from(url);
    store.min_replicas = (!store.is_postgres()).then_some(1);
    let client = runtime.block_on(Client::connect(store)).unwrap();
    let outbox = Publisher::new(outbox).unwrap();
    let send_signals = |batch: &[PlannedJob], late: bool| {
        for Script { name, signals, .. } in batch.iter().map(|planned| &planned.script) {
            for value in (0..*signals).filter(|value| is_late(name, *value) == late) {
                crate::harness::until("the store accepts a signal", || {
                    let sent =
                        runtime.block_on(client.signal(&name.parse().unwrap(), "go", &value, Some(&value.to_string())));
                    // A conflict means that the job has ended. The checker judges whether it should have.
                    matches!(sent, Ok(_) | Err(Error::Conflict(_)))
                });
            }
        }
    };
    let mut previous: &[PlannedJob] = &[];
    for batch in batches {
        send_signals(std::mem::replace(&mut previous, batch), true);
        let (rows, jobs): (Vec<_>, Vec<_>) =
            batch.iter().map(PlannedJob::job).partition(|job| *job.spec().queue == *pooler::QUEUE);
        // Errors are expected while a fault lasts. One that persists fails the run when the wait runs out.
        crate::harness::eventually("the outbox accepts jobs", || {
            runtime.block_on(outbox.enqueue_all(rows.clone())).ok()
        });
        crate::harness::eventually("the store accepts jobs", || {
            runtime.block_on(client.enqueue_all(jobs.clone())).ok()
        });
        send_signals(batch, false);
        if let Some(job) = jobs.iter().find(|job| job.spec().options.unique.is_none()) {
            let impostor = NewJob::builder("other.task").id(job.id()).queue(&job.spec().queue).build().unwrap();
            crate::harness::until("another task is refused under a known id", || {
                let answer = runtime.block_on(client.enqueue(impostor.clone()));
                matches!(answer.expect_err("the store took another task under a known id"), Error::Conflict(_))
            });
        }
    }
    send_signals(previous, true);
}

/// An early signal follows its job at once, and races the start of the wait. A late one comes before the next batch, and
/// races the timeout. Every other job has an early one.
fn is_late(job: &str, value: u32) -> bool {
    value > 0 || job.bytes().last().is_some_and(|digit| digit % 2 == 0)
}
