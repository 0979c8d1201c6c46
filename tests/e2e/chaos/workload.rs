//! The jobs of a chaos run, and their producer.

use fastrand::Rng;
use serde_json::json;
use thallo_queue::client::{Client, Publisher, SourceConfig, StoreConfig};
use thallo_queue::job::NewJob;

use super::pooler;
use super::script::Script;

/// Each is the one queue of a partition. The second runs on the leader alone, and the third is fed from the outbox.
pub const QUEUES: [&str; 3] = ["everyone", "leader", pooler::QUEUE];

/// A job as the producer means it. Its id is its script's name.
#[derive(Clone, Debug)]
pub struct Order {
    pub script: Script,
    pub queue: &'static str,
    pub group: Option<String>,
    pub exclusive: Option<&'static str>,
    pub priority: i32,
}

impl Order {
    pub fn plain(name: &str) -> Self {
        let script = Script { name: name.into(), counter: name.into(), ..Script::default() };
        Self { script, queue: QUEUES[0], group: None, exclusive: None, priority: 0 }
    }

    fn job(&self) -> NewJob {
        let Self { script, queue, group, exclusive, priority } = self;
        let job = json!({
            "task": "witness", "id": script.name, "payload": script,
            "queue": queue, "group": group, "exclusive": exclusive, "priority": priority,
        });
        NewJob::from_json(&job.to_string(), usize::MAX).unwrap()
    }
}

/// Exclusive and long jobs come at a rate in time, so that the cluster keeps up at any size.
pub fn draw(rng: &mut Rng, jobs: usize, ticks: usize) -> Vec<Order> {
    let per_tick = jobs.div_ceil(ticks);
    let order = |index| {
        let mut order = Order::plain(&format!("j{index}"));
        let script = &mut order.script;
        order.queue = QUEUES[[0, 0, 0, 1, 2][rng.usize(..5)]];
        order.priority = [0, 0, 0, 0, 0, 0, 3, -3][rng.usize(..8)];
        script.counter = format!("shared-{}", rng.usize(..1000));
        script.ms = if rng.usize(..2 * per_tick) == 0 { rng.u64(200..800) } else { rng.u64(1..10) };
        script.failures = if rng.u8(..20) == 0 { rng.u32(1..=2) } else { 0 };
        script.fatal = rng.u16(..500) == 0;
        script.children = if rng.u8(..100) == 0 { rng.u32(1..=4) } else { 0 };
        if rng.usize(..15 * per_tick) == 0 {
            (order.exclusive, script.ms) = (Some(["cluster", "partition"][rng.usize(..2)]), rng.u64(20..400));
        } else if rng.u8(..4) == 0 {
            // A few hot groups have jobs that end at once and seldom fail, so faults often hit a change of head.
            let failures = if rng.u8(..10) == 0 { script.failures } else { 0 };
            let group = format!("{}-hot-{}", order.queue, rng.u8(..3));
            (script.ms, script.failures, script.children) = (0, failures, 0);
            (script.counter, order.group) = (group.clone(), Some(group));
        } else if rng.u8(..3) == 0 {
            let group = format!("{}-{}", order.queue, rng.usize(..per_tick));
            (script.counter, order.group) = (group.clone(), Some(group));
        }
        order
    };
    (0..jobs).map(order).collect()
}

/// Sends each batch once the one before is accepted. So the order of `batches` is that of each queue.
pub fn send<'a>(url: &str, outbox: SourceConfig, batches: impl IntoIterator<Item = &'a [Order]>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let mut store = StoreConfig::from(url);
    store.min_replicas = Some(1);
    let client = runtime.block_on(Client::connect(store)).unwrap();
    let outbox = Publisher::new(outbox).unwrap();
    for batch in batches {
        let (rows, jobs): (Vec<_>, Vec<_>) =
            batch.iter().map(Order::job).partition(|job| *job.spec().queue == *pooler::QUEUE);
        crate::harness::eventually("the outbox accepts jobs", || {
            runtime.block_on(outbox.enqueue_all(rows.clone())).ok()
        });
        crate::harness::eventually("the store accepts jobs", || {
            runtime.block_on(client.enqueue_all(jobs.clone())).ok()
        });
    }
}
