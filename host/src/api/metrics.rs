//! `GET /metrics`. Only the pools keep counters for it. Every other value is read at each scrape.

use std::fmt;
use std::time::Duration;

use axum::response::IntoResponse;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeCounterValue, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use thallo_core::admin::{QueueStatus, Status};
use thallo_core::cluster::{Histogram, PluginReport, PoolReport, Totals};
use thallo_core::job::{Counts, Queue, State};
use thallo_core::store::TenantTotals;

use super::error::{Code, Error, Result};
use super::shared::Node;
use crate::partition::TaskTotals;
use crate::sandbox::MemoryUsage;

/// How long a scrape waits for the store before it leaves out the cluster's metrics.
const STORE_TIMEOUT: Duration = Duration::from_secs(3);
/// Producers can name any queue, so the number of labels needs a limit. Further queues are summed under the empty name.
const MAX_QUEUE_LABELS: usize = 200;

type Labels<'a> = Vec<(&'static str, &'a str)>;

#[derive(Debug)]
struct Scrape {
    ready: bool,
    is_leader: bool,
    memory: MemoryUsage,
    plugins: Vec<PluginReport>,
    pools: Vec<(PoolReport, TaskTotals)>,
    expired: u64,
    debounced: u64,
    status: Option<Status>,
    tenants: Vec<(Queue, TenantTotals)>,
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "monitoring",
    responses((status = 200, body = String, description = "In Prometheus' text format")))]
pub(super) async fn metrics(Node { admin, producer, local }: Node) -> Result<impl IntoResponse> {
    // The gauge `store_up` reports a failure here.
    let (status, tenants) = tokio::join!(
        tokio::time::timeout(STORE_TIMEOUT, admin.status()),
        tokio::time::timeout(STORE_TIMEOUT, admin.tenant_totals(MAX_QUEUE_LABELS))
    );
    let pools =
        local.pools().iter().map(|pool| (pool.report(producer.shards.main.now()), pool.task_totals())).collect();
    let scrape = Scrape {
        ready: local.not_ready_reason().is_none(),
        is_leader: local.is_leader(),
        memory: local.memory_usage(),
        plugins: local.plugins(),
        pools,
        expired: local.expired_jobs(),
        debounced: thallo_core::store::debounced_enqueues(),
        status: status.ok().and_then(|status| status.ok()),
        tenants: tenants.ok().and_then(|tenants| tenants.ok()).unwrap_or_default(),
    };
    let (mut registry, mut text) = (Registry::with_prefix("thallo"), String::new());
    registry.register_collector(Box::new(scrape));
    prometheus_text::encode(&mut text, &registry).map_err(|error| Error::new(Code::Unreadable, error))?;
    Ok(([(http::header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text))
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut out = MetricWriter(encoder);
        self.encode_node(&mut out)?;
        self.encode_jobs(&mut out)?;
        self.encode_tenants(&mut out)?;
        self.status.as_ref().map_or(Ok(()), |status| encode_cluster(status, &mut out))
    }
}

impl Scrape {
    fn encode_node(&self, out: &mut MetricWriter) -> fmt::Result {
        out.gauges("build_info", "Always 1.", [(vec![("version", env!("CARGO_PKG_VERSION"))], 1)])?;
        out.gauge("ready", "Whether this node can take work.", self.ready.into())?;
        out.gauge("leader", "Whether this node leads.", self.is_leader.into())?;
        out.gauge("store_up", "Whether the store answered this scrape.", self.status.is_some().into())?;
        let memory = memory_stats::memory_stats().map_or(0, |memory| memory.physical_mem as u64);
        out.gauge("memory_bytes", "This node's resident memory.", memory)?;
        let MemoryUsage { budget, used, waiting_jobs, waits } = self.memory;
        out.gauge("instance_memory_budget_bytes", "What all instances may take: `node.memory`.", budget as u64)?;
        out.gauge("instance_memory_bytes", "What running and idle instances are charged.", used as u64)?;
        out.gauge("memory_waiting_jobs", "Jobs that wait for room in the budget.", waiting_jobs as u64)?;
        out.counters("memory_waits", "Times that a job has waited for room in the budget.", [(Vec::new(), waits)])?;
        let dropped = [(Vec::new(), crate::log_buffer::dropped())];
        out.counters("log_lines_dropped", "Lines of the log that stderr did not take.", dropped)?;
        let plugins = |value: fn(&PluginReport) -> bool| {
            self.plugins.iter().map(move |plugin| (vec![("plugin", &*plugin.name)], value(plugin).into()))
        };
        out.gauges("plugin_loaded", "Whether a version serves.", plugins(|plugin| plugin.digest.is_some()))?;
        let refused = plugins(|plugin| plugin.error.is_some() || plugin.refused.is_some());
        out.gauges("plugin_refused", "Whether its newest version did not load, or was rolled back.", refused)
    }

    fn encode_jobs(&self, out: &mut MetricWriter) -> fmt::Result {
        let pools =
            || self.pools.iter().map(|(pool, task_totals)| (vec![("partition", &*pool.partition)], pool, task_totals));
        out.gauges(
            "running_jobs",
            "Jobs that run now.",
            pools().map(|(labels, pool, _)| (labels, pool.running as u64)),
        )?;
        let slots = pools().map(|(labels, pool, _)| (labels, pool.concurrency as u64));
        out.gauges("concurrency", "Jobs that may run at once.", slots)?;
        let tasks = || {
            pools().flat_map(|(labels, _, task_totals)| {
                task_totals.tasks.iter().map(move |(task, totals)| {
                    ([&labels[..], &[("task", task.as_deref().unwrap_or_default())]].concat(), totals)
                })
            })
        };
        let attempts = tasks().flat_map(|(labels, task)| {
            [("succeeded", task.succeeded), ("failed", task.failed), ("dead", task.dead), ("deferred", task.deferred)]
                .map(|(outcome, count)| ([&labels[..], &[("outcome", outcome)]].concat(), count))
        });
        out.counters("attempts", "Attempts that have ended.", attempts)?;
        let counts = |count: fn(&Totals) -> u64| tasks().map(move |(labels, task)| (labels, count(task)));
        out.counters("throttles", "Attempts that throttled their tenant.", counts(|task| task.throttles))?;
        out.counters("batches", "Calls that ran several jobs.", counts(|task| task.batches))?;
        out.counters("batched_jobs", "The jobs of those calls.", counts(|task| task.batched_jobs))?;
        out.counters("batch_splits", "Batches that failed as a whole, and were split.", counts(|task| task.splits))?;
        out.counters("expired_jobs", "Jobs that this node has ended as expired.", [(Vec::new(), self.expired)])?;
        let debounced = [(Vec::new(), self.debounced)];
        out.counters("debounced_enqueues", "Enqueues through this node that made no job of their own.", debounced)?;
        out.histograms("run_seconds", "How long attempts took.", tasks().map(|(labels, task)| (labels, &task.run)))?;
        let seconds =
            |micros: fn(&Totals) -> u64| tasks().map(move |(labels, task)| (labels, micros(task) as f64 / 1e6));
        out.counters("cpu_seconds", "The processor's time that attempts took.", seconds(|task| task.cpu_micros))?;
        out.counters(
            "host_wait_seconds",
            "How long handlers waited in this node.",
            seconds(|task| task.host_wait_micros),
        )?;
        let peaks = tasks().map(|(labels, task)| (labels, task.peak_memory_bytes));
        out.gauges("peak_memory_bytes", "The most memory that an attempt has had.", peaks)?;
        let waits = pools().map(|(labels, pool, _)| (labels, &pool.totals.wait));
        out.histograms("wait_seconds", "How long jobs waited from being due to their first attempt.", waits)
    }

    fn encode_tenants(&self, out: &mut MetricWriter) -> fmt::Result {
        let by_state = |values: fn(&TenantTotals) -> [u64; 2]| {
            self.tenants.iter().flat_map(move |(queue, totals)| {
                let states = ["active", "held"].map(|state| vec![("queue", &**queue), ("state", state)]);
                states.into_iter().zip(values(totals))
            })
        };
        let help = "Tenants with ready jobs, which take turns or are held by a limit, a pause or a throttle.";
        out.gauges("queue_tenants", help, by_state(|totals| [totals.active, totals.held]))?;
        out.gauges("queue_tenant_jobs", "Their ready jobs.", by_state(|totals| [totals.active_jobs, totals.held_jobs]))
    }
}

fn encode_cluster(status: &Status, out: &mut MetricWriter) -> fmt::Result {
    out.gauge("cluster_nodes", "Live nodes.", status.nodes.len() as u64)?;
    let barrier = status.barriers.iter().map(|barrier| (status.now - barrier.raised_at).as_secs()).max();
    out.gauge("barrier_age_seconds", "How long the oldest barrier has stood, or 0.", barrier.unwrap_or(0))?;
    let mut queues: Vec<_> = status.queues.iter().collect();
    // Queues that a node serves come first, so they are the last to lose their own label.
    queues.sort_by_key(|queue| queue.consumers == 0);
    let (queues, others) = queues.split_at(queues.len().min(MAX_QUEUE_LABELS));
    let mut rest = Counts::default();
    others.iter().for_each(|queue| rest += queue.counts);
    let counted = queues.iter().filter(|queue| queue.error.is_none()).map(|queue| (&*queue.name, queue.counts));
    let jobs = counted.chain((!others.is_empty()).then_some(("", rest))).flat_map(|(queue, counts)| {
        State::ALL.map(|state| (vec![("queue", queue), ("state", state.name())], counts[state]))
    });
    out.gauges("queue_jobs", "Stored jobs.", jobs)?;
    let per_queue =
        |value: fn(&QueueStatus) -> u64| queues.iter().map(move |queue| (vec![("queue", &*queue.name)], value(queue)));
    out.gauges("queue_consumers", "Live nodes that serve it.", per_queue(|queue| queue.consumers as u64))?;
    out.gauges("queue_paused", "Whether an operator has paused it.", per_queue(|queue| queue.paused.into()))?;
    out.gauges(
        "queue_store_up",
        "Whether its store answered this scrape.",
        per_queue(|queue| queue.error.is_none().into()),
    )
}

struct MetricWriter<'a>(DescriptorEncoder<'a>);

impl MetricWriter<'_> {
    fn gauge(&mut self, name: &str, help: &str, value: u64) -> fmt::Result {
        self.0.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)
    }

    fn gauges<'l>(&mut self, name: &str, help: &str, all: impl IntoIterator<Item = (Labels<'l>, u64)>) -> fmt::Result {
        self.family(name, help, MetricType::Gauge, all, |one, value| one.encode_gauge(&value))
    }

    fn counters<'l, N: EncodeCounterValue>(
        &mut self,
        name: &str,
        help: &str,
        all: impl IntoIterator<Item = (Labels<'l>, N)>,
    ) -> fmt::Result {
        self.family(name, help, MetricType::Counter, all, |one, count| {
            one.encode_counter::<NoLabelSet, _, u64>(&count, None)
        })
    }

    fn histograms<'l>(
        &mut self,
        name: &str,
        help: &str,
        all: impl Iterator<Item = (Labels<'l>, &'l Histogram)>,
    ) -> fmt::Result {
        self.family(name, help, MetricType::Histogram, all, |one, histogram| {
            let buckets: Vec<_> = histogram.buckets().collect();
            one.encode_histogram::<NoLabelSet>(histogram.seconds(), histogram.count(), &buckets, None)
        })
    }

    fn family<'l, T>(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        all: impl IntoIterator<Item = (Labels<'l>, T)>,
        encode: impl Fn(&mut MetricEncoder, T) -> fmt::Result,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        all.into_iter().try_for_each(|(labels, value)| encode(&mut family.encode_family(&labels)?, value))
    }
}
