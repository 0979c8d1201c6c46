//! `thallo events`

use clap::Args;
use thallo_core::cluster::{Event, EventKind};
use thallo_core::events::{EventFilter, EventStream};
use thallo_core::job::{Group, JobId, NodeName, Queue, Task};

use super::context::Context;
use super::output;

#[derive(Args)]
pub struct Events {
    /// job, node, leader, plugin, barrier or control; several with commas
    #[arg(long, value_delimiter = ',')]
    kind: Vec<EventKind>,
    /// What happened, such as succeeded, dead or loaded; several with commas
    #[arg(long, value_delimiter = ',')]
    event: Vec<String>,
    /// One job's
    #[arg(long)]
    id: Option<JobId>,
    #[arg(long)]
    queue: Option<Queue>,
    /// A task, or a plugin's name for all its tasks
    #[arg(long)]
    task: Option<Task>,
    #[arg(long)]
    group: Option<Group>,
    #[arg(long)]
    node: Option<NodeName>,
    /// Exit after this many
    #[arg(long)]
    limit: Option<usize>,
}

impl Events {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let Self { kind, event, id, queue, task, group, node, limit } = self;
        let filter = EventFilter { kinds: kind, events: event, id, queue, task, group, node };
        let mut stream = EventStream::follow(context.admin().await?.shards.main.clone(), filter).await?;
        tracing::info!("following events");
        let mut remaining = limit.unwrap_or(usize::MAX);
        while remaining > 0 && !output::reader_has_gone() {
            let (events, missed) = stream.next().await?;
            if missed {
                tracing::warn!("events came faster than they were read, and some are missing here");
            }
            for event in events.iter().take(remaining) {
                if context.json {
                    output::print_json(event)?
                } else {
                    output::print(output::line(&describe(event)))?
                }
                remaining -= 1;
            }
        }
        Ok(())
    }
}

fn describe(event: &Event) -> String {
    let named = [
        ("id", event.id.as_ref().map(ToString::to_string)),
        ("task", event.task.as_ref().map(ToString::to_string)),
        ("queue", event.queue.as_ref().map(ToString::to_string)),
        ("group", event.group.as_ref().map(ToString::to_string)),
        ("attempt", event.attempt.map(|attempt| attempt.to_string())),
        ("progress", event.progress.map(|progress| format!("{}/{}", progress.done, progress.total))),
        ("plugin", event.plugin.as_ref().map(ToString::to_string)),
        ("node", event.node.as_ref().map(ToString::to_string)),
    ];
    let named: String = named.into_iter().filter_map(|(name, value)| Some(format!(" {name}={}", value?))).collect();
    let detail = event.detail.as_ref().map_or_else(String::new, |detail| format!(": {detail}"));
    format!("{} {} {}{named}{detail}", event.at, format!("{:?}", event.kind).to_lowercase(), event.event)
}
