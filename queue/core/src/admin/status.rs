//! The cluster at a glance.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Admin;
use super::barriers::{BarrierStatus, PostponedJob};
use crate::Result;
use crate::cluster::{Controls, Member, Report, SourceReport, Term};
use crate::config::StoreConfig;
use crate::job::{Counts, NodeName, Queue};
use crate::store::ClusterSnapshot;
use crate::time::Timestamp;

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Status {
    pub now: Timestamp,
    pub leader: Option<NodeName>,
    pub term: Term,
    pub nodes: Vec<NodeStatus>,
    pub queues: Vec<QueueStatus>,
    pub barriers: Vec<BarrierStatus>,
    pub postponed: Vec<PostponedJob>,
    pub unfed: Vec<UnfedRows>,
    #[serde(skip)]
    pub controls: Controls,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeStatus {
    pub name: NodeName,
    /// New at each start.
    pub id: String,
    pub leader: bool,
    pub draining: bool,
    pub heartbeat_at: Timestamp,
    #[serde(flatten)]
    pub report: Report,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct QueueStatus {
    pub name: Queue,
    /// The live nodes that serve it.
    pub consumers: usize,
    pub paused: bool,
    /// Where it lives, if not in the main shard.
    pub store: Option<String>,
    /// Why that store's jobs are not counted.
    pub error: Option<String>,
    /// What feeds it, if a live node does.
    pub source: Option<SourceReport>,
    #[serde(flatten)]
    pub counts: Counts,
}

/// Rows of an outbox whose queue no live node feeds from it.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct UnfedRows {
    /// The database's URL, without its password.
    pub url: String,
    pub table: String,
    pub queue: String,
    /// Counted up to 10,000.
    pub rows: u64,
}

impl UnfedRows {
    /// Finds the rows that the nodes' feeders have seen in their outboxes, and that none of them takes.
    fn among(nodes: &[NodeStatus]) -> Vec<Self> {
        let outboxes = nodes.iter().flat_map(|node| &node.report.sources);
        let outboxes = outboxes.filter_map(|source| Some((source, source.table.as_ref()?)));
        let mut counts = BTreeMap::new();
        for (source, table) in outboxes.clone() {
            for (queue, rows) in &source.other_queues {
                let highest: &mut u64 = counts.entry((&source.url, table, queue.as_str())).or_default();
                *highest = (*highest).max(*rows);
            }
        }
        outboxes.for_each(|(source, table)| _ = counts.remove(&(&source.url, table, &*source.queue)));
        let rows = |((url, table, queue), rows): ((&String, &String, &str), u64)| Self {
            url: url.clone(),
            table: table.clone(),
            queue: queue.into(),
            rows,
        };
        counts.into_iter().map(rows).collect()
    }
}

impl Admin {
    /// The nodes whose leases have not run out, by name.
    pub async fn nodes(&self) -> Result<Vec<NodeStatus>> {
        self.nodes_in(&self.shards.main.snapshot().await?).await
    }

    pub async fn status(&self) -> Result<Status> {
        let snapshot = self.shards.main.snapshot().await?;
        let nodes = self.nodes_in(&snapshot).await?;
        let queues = self.queues(&snapshot, &nodes).await?;
        let pools: Vec<_> = nodes.iter().flat_map(|node| &node.report.pools).collect();
        let (barriers, postponed) = (self.barriers(&snapshot, &pools).await, self.postponed(&snapshot, &pools).await);
        let leader = nodes.iter().find(|node| node.leader).map(|node| node.name.clone());
        Ok(Status {
            now: snapshot.now,
            leader,
            term: snapshot.cluster.term,
            unfed: UnfedRows::among(&nodes),
            nodes,
            queues,
            barriers,
            postponed,
            controls: snapshot.cluster.controls,
        })
    }

    pub(super) async fn nodes_in(&self, snapshot: &ClusterSnapshot) -> Result<Vec<NodeStatus>> {
        let mut reports: BTreeMap<_, _> = self.shards.main.reports().await?.into_iter().collect();
        let node = |member: &Member| {
            let expires = member.expires.filter(|_| member.is_present(snapshot.now))?;
            Some(NodeStatus {
                name: member.status.name.clone(),
                id: member.id.node().to_owned(),
                leader: snapshot.cluster.leader.as_ref() == Some(&member.id),
                draining: member.status.draining,
                heartbeat_at: expires - member.status.lease,
                report: Report { stacks: Vec::new(), ..reports.remove(&member.id).unwrap_or_default() },
            })
        };
        let mut nodes: Vec<_> = snapshot.members.iter().filter_map(node).collect();
        nodes.sort_by(|a, b| (&a.name, a.heartbeat_at).cmp(&(&b.name, b.heartbeat_at)));
        Ok(nodes)
    }

    async fn queues(&self, snapshot: &ClusterSnapshot, nodes: &[NodeStatus]) -> Result<Vec<QueueStatus>> {
        let cluster = &snapshot.cluster;
        let mut consumers = BTreeMap::<&Queue, usize>::new();
        for node in nodes {
            for queue in BTreeSet::from_iter(node.report.pools.iter().flat_map(|pool| &pool.queues)) {
                *consumers.entry(queue).or_default() += 1;
            }
        }
        let sources = nodes.iter().rev().flat_map(|node| &node.report.sources);
        let sources: BTreeMap<_, _> = sources.map(|source| (&source.queue, source)).collect();
        let mut counts: BTreeMap<Queue, Counts> = self.shards.main.counts().await?.into_iter().collect();
        for queue in consumers.keys().copied().chain(cluster.routes.keys()).chain(&cluster.controls.paused_queues) {
            counts.entry(queue.clone()).or_default();
        }
        // Each shard is counted once, however many queues it has.
        let mut own_shards: Vec<(&StoreConfig, Result<BTreeMap<Queue, Counts>>)> = Vec::new();
        for (queue, route) in &cluster.routes {
            if !own_shards.iter().any(|(shard, _)| shard.same_shard(route)) {
                let counted = async { self.shards.of(queue).await?.counts().await }.await;
                own_shards.push((route, counted.map(BTreeMap::from_iter)));
            }
        }
        let status = |(name, mut counts): (Queue, Counts)| {
            let route = cluster.routes.get(&name);
            let own = own_shards.iter().find(|(shard, _)| route.is_some_and(|route| shard.same_shard(route)));
            let own = own.map(|(_, counted)| counted.as_ref()).transpose();
            counts += own.ok().flatten().and_then(|all| all.get(&name)).copied().unwrap_or_default();
            QueueStatus {
                consumers: consumers.get(&name).copied().unwrap_or(0),
                paused: cluster.controls.paused_queues.contains(&name),
                store: route.map(ToString::to_string),
                source: sources.get(&name).copied().cloned(),
                error: own.err().map(ToString::to_string),
                name,
                counts,
            }
        };
        Ok(counts.into_iter().map(status).collect())
    }
}
