//! `thallo queue`, `thallo node` and `thallo partition`

use anyhow::bail;
use clap::{ArgGroup, Subcommand, builder::RangedU64ValueParser};
use thallo_queue::admin::{Control, Status};
use thallo_queue::hint::did_you_mean;
use thallo_queue::job::{NodeName, PartitionName, Queue, State};

use super::{Context, output};
use crate::config::MAX_CONCURRENCY;

#[derive(Subcommand)]
pub enum QueueCommand {
    /// Start no more of its jobs. Running ones finish
    Pause { queue: Queue },
    /// Start its jobs again
    Resume { queue: Queue },
}

#[derive(Subcommand)]
pub enum NodeCommand {
    /// Finish running jobs and take no more, also after a restart
    Drain { name: NodeName },
    /// Take jobs again
    Resume { name: NodeName },
    /// Finish running jobs and exit, as on SIGTERM
    Stop { name: NodeName },
}

#[derive(Subcommand)]
pub enum PartitionCommand {
    /// Set how many of its jobs each node runs at once
    Scale {
        partition: PartitionName,
        #[arg(required_unless_present = "reset", value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_CONCURRENCY as u64))]
        concurrency: Option<usize>,
        /// Go back to each node's configuration
        #[arg(long, conflicts_with = "concurrency")]
        reset: bool,
    },
    /// Add or remove its queues. A queue that is added leaves every other partition
    #[command(group = ArgGroup::new("change").required(true).multiple(true))]
    Assign {
        partition: PartitionName,
        #[arg(long, value_name = "QUEUE", group = "change")]
        add: Vec<Queue>,
        #[arg(long, value_name = "QUEUE", group = "change")]
        remove: Vec<Queue>,
        /// Go back to each node's configuration
        #[arg(long, group = "change", conflicts_with_all = ["add", "remove"])]
        reset: bool,
    },
}

impl From<QueueCommand> for Control {
    fn from(command: QueueCommand) -> Self {
        match command {
            QueueCommand::Pause { queue } => Self::PauseQueue(queue),
            QueueCommand::Resume { queue } => Self::ResumeQueue(queue),
        }
    }
}

impl From<NodeCommand> for Control {
    fn from(command: NodeCommand) -> Self {
        match command {
            NodeCommand::Drain { name } => Self::DrainNode(name),
            NodeCommand::Resume { name } => Self::ResumeNode(name),
            NodeCommand::Stop { name } => Self::StopNode(name),
        }
    }
}

impl From<PartitionCommand> for Control {
    fn from(command: PartitionCommand) -> Self {
        match command {
            PartitionCommand::Scale { partition, concurrency, .. } => Self::Scale(partition, concurrency),
            PartitionCommand::Assign { partition, reset: true, .. } => Self::ResetQueues(partition),
            PartitionCommand::Assign { partition, add, remove, .. } => Self::Assign { partition, add, remove },
        }
    }
}

pub(super) async fn order(context: &Context, control: Control) -> anyhow::Result<()> {
    let admin = context.admin().await?;
    let status = admin.status().await?;
    warn_of_stranded_jobs(&control, &status);
    match (stranger(&control, &status), &control) {
        (Some(why), Control::StopNode(_)) => bail!(why),
        (Some(why), _) => tracing::warn!("{why}"),
        (None, _) => {}
    }
    let late = admin.control(&control).await?;
    if !late.is_empty() {
        tracing::warn!("the order is stored, and these nodes have yet to confirm it: {}", late.join(", "));
    }
    if context.json {
        return output::print_json(&serde_json::json!({ "done": control.to_string(), "unconfirmed": late }));
    }
    Ok(output::print(control)?)
}

/// A queue that changes partitions may change stores, and its jobs do not go with it.
fn warn_of_stranded_jobs(control: &Control, status: &Status) {
    let moves = |queue: &Queue| match control {
        Control::Assign { add, .. } => add.contains(queue),
        Control::ResetQueues(partition) => {
            status.controls.partitions.get(partition).is_some_and(|own| own.added.contains(queue))
        }
        _ => false,
    };
    for queue in status.queues.iter().filter(|queue| moves(&queue.name)) {
        let count: u64 =
            State::ALL.into_iter().filter(|state| !state.has_ended()).map(|state| queue.counts[state]).sum();
        if let (Some(store), 1..) = (&queue.store, count) {
            let name = &queue.name;
            tracing::warn!(
                "queue {name} has {count} unfinished jobs in {store}; they run only while its partition has that store"
            );
        }
    }
}

/// Says so if the order is about a name that the cluster does not know. It may be for a node to come.
fn stranger(control: &Control, status: &Status) -> Option<String> {
    let (what, name, known): (_, &str, Vec<&str>) = match control {
        Control::PauseQueue(queue) | Control::ResumeQueue(queue) => {
            ("queue", queue, status.queues.iter().map(|queue| &*queue.name).collect())
        }
        Control::DrainNode(name) | Control::ResumeNode(name) | Control::StopNode(name) => {
            ("live node", name, status.nodes.iter().map(|node| &*node.name).collect())
        }
        Control::Scale(partition, _) | Control::Assign { partition, .. } | Control::ResetQueues(partition) => {
            let pools = status.nodes.iter().flat_map(|node| &node.report.pools);
            ("partition of a live node", partition, pools.map(|pool| &*pool.partition).collect())
        }
    };
    (!known.contains(&name)).then(|| format!("no {what} is named {name:?}{}", did_you_mean(name, known)))
}
