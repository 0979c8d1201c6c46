//! Stores an order, and warns the operator of effects that they may not have meant.

use serde::Serialize;

use super::{Admin, Control, Status};
use crate::Result;
use crate::cluster::ClusterState;
use crate::hint::did_you_mean;
use crate::job::{NodeName, Queue};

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
    /// to stop an unknown node is refused, with the reason, and so is one that would strand a queue's jobs.
    pub async fn order(&self, control: &Control) -> Result<std::result::Result<Obeyed, String>> {
        let warning = match (unknown_name_warning(control, &self.status().await?), control) {
            (Some(why), Control::StopNode(_)) => return Ok(Err(why)),
            (warning, _) => warning,
        };
        let cluster = self.shards.main.snapshot().await?.cluster;
        for (queue, target) in moved_queues(control, &cluster) {
            self.check_move(&cluster, queue, target).await?;
        }
        Ok(Ok(Obeyed { unconfirmed: self.control(control).await?, done: control.to_string(), warning }))
    }
}

/// The queues that the order gives to another partition, each with the origin of that partition's own store, if known.
///
/// A queue that is no longer assigned goes back to the partition that has it in a node's configuration. Only that node
/// knows which this is.
fn moved_queues<'a>(control: &'a Control, cluster: &'a ClusterState) -> Vec<(&'a Queue, Option<&'a str>)> {
    let assigned = |partition| cluster.controls.partitions.get(partition).into_iter().flat_map(|own| &own.added);
    match control {
        Control::Assign { partition, add, remove } => {
            let target = cluster.partition_origins.get(partition).map(String::as_str);
            let given_back = assigned(partition).filter(|queue| remove.contains(queue)).map(|queue| (queue, None));
            add.iter().map(|queue| (queue, target)).chain(given_back).collect()
        }
        Control::ResetQueues(partition) => assigned(partition).map(|queue| (queue, None)).collect(),
        _ => Vec::new(),
    }
}

/// Gives a warning if the order names a queue, node or partition that the cluster does not know.
fn unknown_name_warning(control: &Control, status: &Status) -> Option<String> {
    let (what, name, known): (_, &str, Vec<&str>) = match control {
        Control::PauseQueue(queue) | Control::ResumeQueue(queue) => {
            ("queue", queue, status.queues.iter().map(|queue| &*queue.name).collect())
        }
        // Whoever gives these orders has looked the schedule up.
        Control::PauseSchedule(_) | Control::ResumeSchedule(_) => return None,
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
