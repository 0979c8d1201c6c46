//! Operators' orders to the cluster. They are kept in the cluster's state, so nodes see them at once and after a
//! restart.

use std::fmt;
use std::time::Duration;

use super::Admin;
use crate::Result;
use crate::cluster::{ClusterState, Controls, Event, EventKind, PartitionControl};
use crate::job::{NodeName, PartitionName, Queue, ScheduleName};
use crate::store::{ClusterSnapshot, Notification, StateSwap};

/// How long to wait for the live nodes to apply an order.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(3);
const CONFIRM_POLL_PERIOD: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq)]
pub enum Control {
    PauseQueue(Queue),
    ResumeQueue(Queue),
    /// For a schedule of the configuration.
    PauseSchedule(ScheduleName),
    ResumeSchedule(ScheduleName),
    DrainNode(NodeName),
    ResumeNode(NodeName),
    /// Stops the nodes of this name that are running now.
    StopNode(NodeName),
    /// Sets a partition's concurrency. With None, each node's configuration decides again.
    Scale(PartitionName, Option<usize>),
    Assign {
        partition: PartitionName,
        add: Vec<Queue>,
        remove: Vec<Queue>,
    },
    ResetQueues(PartitionName),
}

impl Control {
    fn apply(&self, controls: &mut Controls, snapshot: &ClusterSnapshot) {
        match self {
            Self::PauseQueue(queue) => _ = controls.paused_queues.insert(queue.clone()),
            Self::ResumeQueue(queue) => _ = controls.paused_queues.remove(queue),
            Self::PauseSchedule(name) => _ = controls.paused_schedules.insert(name.clone()),
            Self::ResumeSchedule(name) => _ = controls.paused_schedules.remove(name),
            Self::DrainNode(name) => _ = controls.drained_nodes.insert(name.clone()),
            Self::ResumeNode(name) => _ = controls.drained_nodes.remove(name),
            Self::StopNode(name) => {
                let named = snapshot.live().filter(|member| member.status.name == *name);
                controls.stopping_nodes.extend(named.map(|member| member.id.node().to_owned()));
            }
            Self::Scale(partition, concurrency) => {
                controls.partitions.entry(partition.clone()).or_default().concurrency = *concurrency
            }
            Self::Assign { partition, add, remove } => {
                for any in controls.partitions.values_mut() {
                    any.added.retain(|queue| !add.contains(queue));
                }
                let own = controls.partitions.entry(partition.clone()).or_default();
                own.added.retain(|queue| !remove.contains(queue));
                own.added.extend(add.iter().cloned());
                own.removed.retain(|queue| !add.contains(queue));
                own.removed.extend(remove.iter().cloned());
            }
            Self::ResetQueues(partition) => {
                if let Some(own) = controls.partitions.get_mut(partition) {
                    *own = PartitionControl { concurrency: own.concurrency, ..PartitionControl::default() };
                }
            }
        }
        controls.partitions.retain(|_, control| *control != PartitionControl::default());
        controls.stopping_nodes.retain(|node| snapshot.members.iter().any(|member| member.id.node() == node));
        controls.revision += 1;
    }
}

impl fmt::Display for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PauseQueue(queue) => write!(f, "queue {queue} is paused"),
            Self::ResumeQueue(queue) => write!(f, "queue {queue} is resumed"),
            Self::PauseSchedule(name) => write!(f, "schedule {name} is paused"),
            Self::ResumeSchedule(name) => write!(f, "schedule {name} is resumed"),
            Self::DrainNode(name) => write!(f, "node {name} finishes its jobs and takes no more"),
            Self::ResumeNode(name) => write!(f, "node {name} takes jobs again"),
            Self::StopNode(name) => write!(f, "node {name} finishes its jobs and stops"),
            Self::Scale(partition, Some(count)) => {
                write!(f, "partition {partition} runs {count} jobs at once on each node")
            }
            Self::Scale(partition, None) => write!(f, "partition {partition} has its configured concurrency"),
            Self::Assign { partition, add, remove } => {
                let change = [("gains", add), ("loses", remove)].into_iter().filter(|(_, queues)| !queues.is_empty());
                let change: Vec<_> = change.map(|(verb, queues)| format!("{verb} {}", queues.join(", "))).collect();
                write!(f, "partition {partition} {}", change.join(" and "))
            }
            Self::ResetQueues(partition) => write!(f, "partition {partition} has its configured queues"),
        }
    }
}

impl Admin {
    /// Stores the order, and then waits a little for the live nodes to apply it. Gives those that have not yet.
    pub(super) async fn control(&self, control: &Control) -> Result<Vec<NodeName>> {
        let store = &self.shards.main;
        let mut notifications = store.notifications();
        let ordered =
            self.edit_cluster_state(|cluster, snapshot| control.apply(&mut cluster.controls, snapshot)).await?;
        if ordered.listening {
            let event =
                Event { detail: Some(control.to_string()), ..Event::new(store.now(), EventKind::Control, "ordered") };
            self.publish(&[event]).await;
        }
        let began = std::time::Instant::now();
        loop {
            let snapshot = store.snapshot().await?;
            let late = snapshot.live().filter(|member| {
                member.is_present(snapshot.now) && member.status.applied_revision < ordered.cluster.controls.revision
            });
            let late: Vec<_> = late.map(|member| member.status.name.clone()).collect();
            if late.is_empty() || began.elapsed() > CONFIRM_TIMEOUT {
                return Ok(late);
            }
            Notification::wait(&mut notifications, Notification::Cluster, CONFIRM_POLL_PERIOD).await;
        }
    }

    /// Edits the cluster's state, and starts over if somebody else changed it meanwhile. Gives the state as it was
    /// stored.
    pub async fn edit_cluster_state(
        &self,
        edit: impl Fn(&mut ClusterState, &ClusterSnapshot),
    ) -> Result<ClusterSnapshot> {
        loop {
            let snapshot = self.shards.main.snapshot().await?;
            let mut swap = StateSwap { revision: snapshot.revision, cluster: snapshot.cluster.clone() };
            edit(&mut swap.cluster, &snapshot);
            if swap.cluster == snapshot.cluster || self.shards.main.swap_state(&swap).await? {
                return Ok(ClusterSnapshot { cluster: swap.cluster, ..snapshot });
            }
        }
    }
}
