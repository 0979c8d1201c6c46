//! Gives an order, and tells the operator what they may not have meant.

use serde::Serialize;

use super::{Admin, Control, Status};
use crate::Result;
use crate::hint::did_you_mean;
use crate::job::{NodeName, Queue, State};

/// An order that is stored.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Obeyed {
    /// What it does, as a sentence.
    pub done: String,
    /// The live nodes that have not acted on it yet.
    pub unconfirmed: Vec<NodeName>,
    /// Why it may not have the effect that was meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl Admin {
    /// An order may be for a node or a queue to come. Only one to stop is refused, with the reason,
    /// if no live node has that name.
    pub async fn order(&self, control: &Control) -> Result<std::result::Result<Obeyed, String>> {
        let status = self.status().await?;
        let stranger = match (stranger(control, &status), control) {
            (Some(why), Control::StopNode(_)) => return Ok(Err(why)),
            (stranger, _) => stranger,
        };
        let warning = stranger.into_iter().chain(stranded(control, &status)).reduce(|all, one| format!("{all}; {one}"));
        Ok(Ok(Obeyed { unconfirmed: self.control(control).await?, done: control.to_string(), warning }))
    }
}

/// A queue that changes partitions may change stores, and its jobs do not go with it.
fn stranded(control: &Control, status: &Status) -> impl Iterator<Item = String> {
    let moves = move |queue: &Queue| match control {
        Control::Assign { add, .. } => add.contains(queue),
        Control::ResetQueues(partition) => {
            status.controls.partitions.get(partition).is_some_and(|own| own.added.contains(queue))
        }
        _ => false,
    };
    status.queues.iter().filter(move |queue| moves(&queue.name)).filter_map(|queue| {
        let count: u64 =
            State::ALL.into_iter().filter(|state| !state.has_ended()).map(|state| queue.counts[state]).sum();
        let (name, store) = (&queue.name, queue.store.as_ref().filter(|_| count > 0)?);
        Some(format!(
            "queue {name} has {count} unfinished jobs in {store}; they run only while its partition has that store"
        ))
    })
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
