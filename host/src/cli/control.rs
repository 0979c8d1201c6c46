//! `thallo queue`, `thallo node` and `thallo partition`

use clap::{ArgGroup, Subcommand, builder::RangedU64ValueParser};
use thallo_core::admin::Control;
use thallo_core::job::{NodeName, PartitionName, Queue};

use super::context::Context;
use super::output;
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

/// Stores a control, and reports which nodes have yet to confirm it.
pub(super) async fn apply(context: &Context, control: Control) -> anyhow::Result<()> {
    let obeyed = context.admin().await?.order(&control).await?.map_err(anyhow::Error::msg)?;
    obeyed.warning.iter().for_each(|warning| tracing::warn!("{warning}"));
    if !obeyed.unconfirmed.is_empty() {
        tracing::warn!(
            "the order is stored, and these nodes have yet to confirm it: {}",
            obeyed.unconfirmed.join(", ")
        );
    }
    if context.json { output::print_json(&obeyed) } else { Ok(output::print(obeyed.done)?) }
}
