//! `GET /v1/history`: the cluster's last hours, as points for charts.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use thallo_core::cluster::Totals;
use thallo_core::time::{Period, Timestamp};
use utoipa::{IntoParams, ToSchema};

use super::error::{Error, Result};
use super::extract::{QueryParams, SharedState};
use super::sampler::{RETENTION, Sample};
use super::shared::Node;

/// The samples of a span are merged into about this many points.
const POINTS_PER_CHART: u32 = 150;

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
    State(shared): SharedState,
    node: Node,
    QueryParams(Span { span }): QueryParams<Span>,
) -> Result<Json<Chart>> {
    let span = span.map_or(Duration::from_secs(300), |span| span.0);
    if span > RETENTION {
        return Err(Error::invalid(format!("`span` is past the limit of {}", Period(RETENTION))));
    }
    shared.sampler.requested.notify_one();
    let (now, width) = (node.producer.shards.main.now(), (span / POINTS_PER_CHART).as_millis().max(1) as i64);
    let samples = shared.sampler.samples.lock();
    let shown: Vec<_> = samples.iter().filter(|sample| now - sample.at <= span).collect();
    let points = shown.chunk_by(|a, b| a.at.0 / width == b.at.0 / width).map(merge_into_point).collect();
    Ok(Json(Chart { now, points }))
}

fn merge_into_point(samples: &[&Sample]) -> Point {
    let seconds: f64 = samples.iter().map(|sample| sample.seconds).sum();
    let rate = |index: usize| samples.iter().map(|sample| sample.rates[index] * sample.seconds).sum::<f64>() / seconds;
    let peak = |index: usize| samples.iter().map(|sample| sample.counts[index]).max().unwrap_or(0);
    let mut totals = Totals::default();
    samples.iter().for_each(|sample| totals += &sample.totals);
    Point {
        at: samples.last().map(|sample| sample.at).unwrap_or_default(),
        seconds,
        succeeded: rate(0),
        failed: rate(1),
        dead: rate(2),
        ready: peak(0),
        retrying: peak(1),
        running: peak(2),
        run_p50: totals.run.quantile(0.5),
        run_p95: totals.run.quantile(0.95),
        wait_p50: totals.wait.quantile(0.5),
        wait_p95: totals.wait.quantile(0.95),
    }
}
