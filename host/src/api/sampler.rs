//! Samples the status of the whole cluster for the charts. Each node does so itself, and keeps its samples in memory.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use thallo_core::admin::{Admin, Status};
use thallo_core::cluster::Totals;
use thallo_core::job;
use thallo_core::time::Timestamp;
use tokio::sync::Notify;

pub(super) const RETENTION: Duration = Duration::from_secs(6 * 3600);
/// The time between samples while somebody asks for the charts.
const ACTIVE_PERIOD: Duration = Duration::from_secs(2);
/// The time between samples while nobody does.
const IDLE_PERIOD: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Sampler {
    /// Oldest first.
    pub samples: Mutex<VecDeque<Sample>>,
    /// Notified by each request for the charts, which brings the next sample forward.
    pub requested: Notify,
}

pub(super) struct Sample {
    pub at: Timestamp,
    /// The time since the previous sample.
    pub seconds: f64,
    /// Attempts a second that ended as succeeded, failed and dead.
    pub rates: [f64; 3],
    /// The attempts since the previous sample.
    pub totals: Totals,
    /// How many jobs are ready, retrying and running.
    pub counts: [u64; 3],
}

/// One node's totals as of its latest heartbeat. They change only with a heartbeat, so rates are measured from one
/// heartbeat to another and not from one sample to the next.
#[derive(Clone, Default)]
struct NodeTotals {
    at: Timestamp,
    totals: Totals,
    rates: [f64; 3],
}

impl Sampler {
    pub async fn run(&self, admin: &Admin) {
        let mut before = None;
        loop {
            // While the store is unavailable the charts have a gap. The heartbeat logs the outage.
            let status = admin.status().await.ok();
            before = status.map(|status| (status.now, self.sample(&status, before.take())));
            tokio::time::sleep(ACTIVE_PERIOD).await;
            // Either outcome, a request or the timeout, means that the next sample is due.
            let _ = tokio::time::timeout(IDLE_PERIOD - ACTIVE_PERIOD, self.requested.notified()).await;
        }
    }

    /// Adds a sample of what has changed since `before`. Gives each node's totals, to compare the next status with.
    fn sample(
        &self,
        status: &Status,
        before: Option<(Timestamp, HashMap<String, NodeTotals>)>,
    ) -> HashMap<String, NodeTotals> {
        let count = |state| status.queues.iter().map(|queue| queue.counts[state]).sum();
        let counts = [job::State::Ready, job::State::Retrying, job::State::Running].map(count);
        let (then, mut previous) = before.unwrap_or_else(|| (status.now, HashMap::new()));
        let seconds = (status.now - then).as_secs_f64();
        let mut sample = Sample { at: status.now, seconds, rates: [0.0; 3], totals: Totals::default(), counts };
        let nodes = status.nodes.iter().map(|node| {
            let mut now = NodeTotals { at: node.heartbeat_at, ..NodeTotals::default() };
            node.report.pools.iter().for_each(|pool| now.totals += &pool.totals);
            let started = (node.report.started_at > then)
                .then(|| NodeTotals { at: node.report.started_at, ..NodeTotals::default() });
            if let Some(old) = previous.remove(&node.id).or(started) {
                let (new, elapsed) = (now.totals.since(&old.totals), (now.at - old.at).as_secs_f64());
                let rates = [new.succeeded, new.failed, new.dead].map(|count| count as f64 / elapsed);
                now.rates = if elapsed > 0.0 { rates } else { old.rates };
                sample.totals += &new;
            }
            sample.rates.iter_mut().zip(now.rates).for_each(|(sum, rate)| *sum += rate);
            (node.id.clone(), now)
        });
        let nodes = nodes.collect();
        let mut samples = self.samples.lock();
        while samples.pop_front_if(|oldest| status.now - oldest.at > RETENTION).is_some() {}
        samples.extend((seconds > 0.0).then_some(sample));
        nodes
    }
}
