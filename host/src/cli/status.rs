//! `thallo status`

use bytesize::ByteSize;
use thallo_core::admin::{BarrierStatus, PostponedJob, Status, UnfedRows};
use thallo_core::cluster::{BarrierScope, RunningJob};
use thallo_core::job::{NodeName, State};

use super::context::Context;
use super::output::{self, ago, line, or_dash, print, print_table};

pub(super) async fn run(context: &Context) -> anyhow::Result<()> {
    let status = context.admin().await?.status().await?;
    if context.json {
        return output::print_json(&status);
    }
    if status.nodes.is_empty() {
        print("No node is running. Start one with `thallo run`.")?;
    } else {
        print_nodes(&status)?;
    }
    if !status.queues.is_empty() {
        print("")?;
        print_queues(&status)?;
    }
    print_sources(&status)?;
    status.barriers.iter().try_for_each(|barrier| print_barrier(&status, barrier))?;
    Ok(status.postponed.iter().try_for_each(|job| print_postponed(&status, job))?)
}

fn print_nodes(status: &Status) -> std::io::Result<()> {
    let nodes = status.nodes.iter().map(|node| {
        let role = if node.draining {
            "draining"
        } else if node.leader {
            "leader"
        } else {
            "member"
        };
        let report = &node.report;
        let plugins = report.plugins.iter().filter(|plugin| plugin.digest.is_some()).count();
        let (memory, started) = (ByteSize(report.memory_bytes).to_string(), ago(status.now, report.started_at));
        [node.name.to_string(), role.into(), report.version.clone(), plugins.to_string(), memory, started]
    });
    print_table(["NODE", "ROLE", "VERSION", "PLUGINS", "MEMORY", "STARTED"], nodes)?;
    print("")?;
    let pools = status.nodes.iter().flat_map(|node| node.report.pools.iter().map(move |pool| (node, pool))).map(
        |(node, pool)| {
            [
                pool.partition.to_string(),
                node.name.to_string(),
                pool.queues.join(", "),
                format!("{}/{}", pool.running, pool.concurrency),
                pool.finished.to_string(),
                or_dash(pool.last_progress_at.map(|at| ago(status.now, at))),
                or_dash(pool.held.as_ref()),
            ]
        },
    );
    print_table(["PARTITION", "NODE", "QUEUES", "RUNNING", "FINISHED", "LAST PROGRESS", "HELD"], pools)
}

fn print_queues(status: &Status) -> std::io::Result<()> {
    let rows = status.queues.iter().map(|queue| {
        let name = if queue.paused { format!("{} (paused)", queue.name) } else { queue.name.to_string() };
        let [a, b, c, d, e, f, g, h, i] = State::ALL.map(|state| queue.counts[state].to_string());
        [name, queue.consumers.to_string(), a, b, c, d, e, f, g, h, i]
    });
    print_table(
        [
            "QUEUE",
            "CONSUMERS",
            "SCHEDULED",
            "READY",
            "RUNNING",
            "RETRYING",
            "PARKED",
            "WAITING",
            "SUCCEEDED",
            "DEAD",
            "CANCELLED",
        ],
        rows,
    )?;
    let mut uncounted = status.queues.iter().filter_map(|queue| Some((&queue.name, queue.error.as_ref()?)));
    uncounted.try_for_each(|(name, error)| print(format_args!("Queue {name} is not counted: {}", line(error))))
}

fn print_sources(status: &Status) -> std::io::Result<()> {
    let fed = || status.nodes.iter().flat_map(|node| node.report.sources.iter().map(move |source| (node, source)));
    if fed().next().is_none() {
        return Ok(());
    }
    let rows = fed().map(|(node, source)| {
        let waiting = if source.error.is_some() { "down".into() } else { source.waiting.to_string() };
        let [held, taken, duplicates] =
            [source.held as u64, source.taken, source.duplicates].map(|count| count.to_string());
        [source.queue.to_string(), source.url.clone(), node.name.to_string(), waiting, held, taken, duplicates]
    });
    print("")?;
    print_table(["QUEUE", "SOURCE", "FEEDER", "WAITING", "HELD", "TAKEN", "DUPLICATES"], rows)?;
    let mut down = fed().filter_map(|(_, source)| Some((&source.queue, source.error.as_ref()?)));
    down.try_for_each(|(queue, error)| print(format_args!("Queue {queue} is not fed: {}", line(error))))?;
    for (_, source) in fed().filter(|(_, source)| source.oversized > 0) {
        let (queue, rows) = (&source.queue, source.oversized);
        print(format_args!("Rows that are too large for jobs, and stay in the outbox of queue {queue}: {rows}"))?;
    }
    status.unfed.iter().try_for_each(|UnfedRows { url, table, queue, rows }| {
        print(format_args!("Rows in table {table} of {url} for queue {queue:?}, which no node feeds from it: {rows}"))
    })
}

fn print_barrier(status: &Status, barrier: &BarrierStatus) -> std::io::Result<()> {
    let node = or_dash(barrier.node.as_ref());
    let scope = match barrier.scope {
        BarrierScope::Cluster => "the cluster".into(),
        BarrierScope::Partition => format!("partition {}", barrier.partition),
        BarrierScope::Node => format!("node {node}"),
    };
    let raised = ago(status.now, barrier.raised_at);
    print(format_args!("\nA barrier holds {scope} for job {}, raised by {node} {raised}.", barrier.job))?;
    print_awaited(status, &barrier.waiting_for_nodes, &barrier.waiting_for)
}

fn print_postponed(status: &Status, postponed: &PostponedJob) -> std::io::Result<()> {
    let (job, when) = (&postponed.job, ago(status.now, postponed.postponed_at));
    let seconds = (postponed.next_barrier_at - status.now).as_secs() + 1;
    print(format_args!(
        "\nExclusive job {job} is postponed: its barrier gave way {when} ({} in a row). \
         The next is due in {seconds}s, and waits twice as long.",
        postponed.count
    ))?;
    print_awaited(status, &postponed.waiting_for_nodes, &postponed.waiting_for)
}

/// Prints the nodes and the jobs that an exclusive job waits for.
fn print_awaited(status: &Status, nodes: &[NodeName], jobs: &[RunningJob]) -> std::io::Result<()> {
    if !nodes.is_empty() {
        print(format_args!("It waits for {}.", nodes.join(", ")))?;
    }
    if jobs.is_empty() {
        return Ok(());
    }
    let jobs = jobs.iter().map(|job| {
        [
            job.id.to_string(),
            job.task.to_string(),
            or_dash(job.node.as_ref()),
            or_dash(job.started_at.map(|at| ago(status.now, at))),
        ]
    });
    print_table(["WAITING FOR", "TASK", "NODE", "STARTED"], jobs)
}
