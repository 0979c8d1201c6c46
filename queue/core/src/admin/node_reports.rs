//! Adds a running job's node and progress to its record. A claim writes no record, so these come from the nodes'
//! reports.

use super::{Admin, NodeStatus};
use crate::Result;
use crate::job::Job;
use crate::store::StoredJob;

pub(super) struct NodeReports {
    nodes: Vec<NodeStatus>,
}

impl NodeReports {
    pub async fn read(admin: &Admin, needed: bool) -> Result<Self> {
        Ok(Self { nodes: if needed { admin.nodes().await? } else { Vec::new() } })
    }

    pub fn complete(&self, StoredJob { mut job, holder, .. }: StoredJob) -> Job {
        let Some(holder) = holder else { return job };
        let node = self.nodes.iter().find(|node| node.id == holder.node());
        let mut pools = node.iter().flat_map(|node| &node.report.pools);
        job.history.progress = pools.find_map(|pool| pool.progress.get(&job.id)).copied();
        job.history.node = node.map(|node| node.name.clone());
        job
    }
}
