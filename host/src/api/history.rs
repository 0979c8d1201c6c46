//! The whole cluster's last hours, for charts. Each node samples what all report, and keeps it in memory.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use thallo_core::admin::{Admin, Status};
use thallo_core::cluster::Totals;
use thallo_core::job;
use thallo_core::time::{Period, Timestamp};
use tokio::sync::Notify;
use utoipa::{IntoParams, ToSchema};

use super::Node;
use super::error::{Error, Result};
use super::extract::{App, Params};

const KEPT: Duration = Duration::from_secs(6 * 3600);
/// How often to sample while somebody looks, and while nobody does.
const WATCHED: Duration = Duration::from_secs(2);
const UNWATCHED: Duration = Duration::from_secs(10);
const POINTS: u32 = 150;

#[derive(Default)]
pub(super) struct History {
    samples: Mutex<VecDeque<Sample>>,
    asked: Notify,
}

struct Sample {
    at: Timestamp,
    /// The time since the sample before.
    seconds: f64,
    /// Succeeded, failed and dead, a second.
    rates: [f64; 3],
    /// The attempts since the sample before.
    totals: Totals,
    /// Ready, retrying and running.
    counts: [u64; 3],
}

/// A node's latest report. Reports come with heartbeats, so rates go by those and not by the samples.
#[derive(Clone, Default)]
struct Seen {
    at: Timestamp,
    totals: Totals,
    rates: [f64; 3],
}

impl History {
    pub async fn record(&self, admin: &Admin) {
        let mut before = None;
        loop {
            // While the store is away the charts have a gap.
            let status = admin.status().await.ok();
            before = status.map(|status| (status.now, self.sample(&status, before.take())));
            tokio::time::sleep(WATCHED).await;
            let _ = tokio::time::timeout(UNWATCHED - WATCHED, self.asked.notified()).await;
        }
    }

    fn sample(&self, status: &Status, before: Option<(Timestamp, HashMap<String, Seen>)>) -> HashMap<String, Seen> {
        let count = |state| status.queues.iter().map(|queue| queue.counts[state]).sum();
        let counts = [job::State::Ready, job::State::Retrying, job::State::Running].map(count);
        let (then, mut seen) = before.unwrap_or_else(|| (status.now, HashMap::new()));
        let seconds = (status.now - then).as_secs_f64();
        let mut sample = Sample { at: status.now, seconds, rates: [0.0; 3], totals: Totals::default(), counts };
        let nodes = status.nodes.iter().map(|node| {
            let mut now = Seen { at: node.heartbeat_at, ..Seen::default() };
            node.report.pools.iter().for_each(|pool| now.totals += &pool.totals);
            let started =
                (node.report.started_at > then).then(|| Seen { at: node.report.started_at, ..Seen::default() });
            if let Some(old) = seen.remove(&node.id).or(started) {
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
        while samples.pop_front_if(|oldest| status.now - oldest.at > KEPT).is_some() {}
        samples.extend((seconds > 0.0).then_some(sample));
        nodes
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Span {
    /// How far back, such as `1h`. By default `5m`, and at most `6h`.
    #[param(value_type = Option<String>, pattern = "^[0-9]+(s|m|h)$")]
    span: Option<Period>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Chart {
    now: Timestamp,
    /// Oldest first.
    points: Vec<Point>,
}

/// The cluster over the `seconds` up to `at`. Rates are attempts a second, and times are seconds.
#[derive(Serialize, ToSchema)]
struct Point {
    at: Timestamp,
    seconds: f64,
    succeeded: f64,
    /// Failed, and to be tried again.
    failed: f64,
    dead: f64,
    /// The most at one time, as are the next two.
    ready: u64,
    retrying: u64,
    running: u64,
    run_p50: Option<f64>,
    run_p95: Option<f64>,
    wait_p50: Option<f64>,
    wait_p95: Option<f64>,
}

/// Chart the cluster's throughput, failures, backlog and latency
///
/// It reaches back no further than this node's start.
#[utoipa::path(get, path = "/v1/history", tag = "monitoring", params(Span),
    responses((status = 200, body = Chart, description = "About 150 points at most")))]
pub(super) async fn history(
    State(shared): App,
    node: Node,
    Params(Span { span }): Params<Span>,
) -> Result<Json<Chart>> {
    let span = span.map_or(Duration::from_secs(300), |span| span.0);
    if span > KEPT {
        return Err(Error::invalid(format!("`span` is past the limit of {}", Period(KEPT))));
    }
    shared.history.asked.notify_one();
    let (now, width) = (node.producer.shards.main.now(), (span / POINTS).as_millis().max(1) as i64);
    let samples = shared.history.samples.lock();
    let shown: Vec<_> = samples.iter().filter(|sample| now - sample.at <= span).collect();
    let points = shown.chunk_by(|a, b| a.at.0 / width == b.at.0 / width).map(point).collect();
    Ok(Json(Chart { now, points }))
}

fn point(samples: &[&Sample]) -> Point {
    let seconds: f64 = samples.iter().map(|sample| sample.seconds).sum();
    let rate = |index: usize| samples.iter().map(|sample| sample.rates[index] * sample.seconds).sum::<f64>() / seconds;
    let most = |index: usize| samples.iter().map(|sample| sample.counts[index]).max().unwrap_or(0);
    let mut totals = Totals::default();
    samples.iter().for_each(|sample| totals += &sample.totals);
    Point {
        at: samples.last().map(|sample| sample.at).unwrap_or_default(),
        seconds,
        succeeded: rate(0),
        failed: rate(1),
        dead: rate(2),
        ready: most(0),
        retrying: most(1),
        running: most(2),
        run_p50: totals.run.quantile(0.5),
        run_p95: totals.run.quantile(0.95),
        wait_p50: totals.wait.quantile(0.5),
        wait_p95: totals.wait.quantile(0.95),
    }
}
