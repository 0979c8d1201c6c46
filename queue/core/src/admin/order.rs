//! Stores an order, and warns the operator of effects that they may not have meant.

use serde::Serialize;

use super::{Admin, Control, Status};
use crate::Result;
use crate::hint::did_you_mean;
use crate::job::{NodeName, Queue, State};

/// An order that is stored.
// The name is in the released OpenAPI document, so generated clients depend on it.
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
    /// Stores the order. An unknown name only causes a warning, since that node or queue may appear later. But an order
    /// to stop an unknown node is refused, with the reason.
    pub async fn order(&self, control: &Control) -> Result<std::result::Result<Obeyed, String>> {
        let status = self.status().await?;
        let unknown_name = match (unknown_name_warning(control, &status), control) {
            (Some(why), Control::StopNode(_)) => return Ok(Err(why)),
            (unknown_name, _) => unknown_name,
        };
        let warning = unknown_name
            .into_iter()
            .chain(stranded_job_warnings(control, &status))
            .reduce(|all, one| format!("{all}; {one}"));
        Ok(Ok(Obeyed { unconfirmed: self.control(control).await?, done: control.to_string(), warning }))
    }
}

/// Warns of each queue that the order moves while it has unfinished jobs in its partition's own store. The new
/// partition may have another store, and the jobs do not move with the queue.
fn stranded_job_warnings(control: &Control, status: &Status) -> impl Iterator<Item = String> {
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

/// Gives a warning if the order names a queue, node or partition that the cluster does not know.
fn unknown_name_warning(control: &Control, status: &Status) -> Option<String> {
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
