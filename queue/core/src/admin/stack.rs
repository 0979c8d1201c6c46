//! Asks a running job's node where the job is.

use std::time::Duration;

use serde::Serialize;

use super::{Admin, no_such_job};
use crate::Error;
use crate::cluster::{MemberId, StackRequest};
use crate::job::{Frame, JobId, NodeName, State};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_PERIOD: Duration = Duration::from_millis(20);
/// Requests are a part of the cluster's state, which must stay small since every heartbeat reads it.
const MAX_REQUESTS: usize = 16;

/// Where a running job is.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct JobStack {
    pub id: JobId,
    pub node: Option<NodeName>,
    /// The innermost first.
    pub frames: Vec<Frame>,
}

#[derive(Debug, thiserror::Error)]
pub enum StackError {
    #[error("{}", no_such_job(.0))]
    NoSuchJob(JobId),
    #[error("job {0} has no stack: {1}")]
    NotRunning(JobId, String),
    #[error("the node that runs job {0} has not answered within {ANSWER_TIMEOUT:?}")]
    NoAnswer(JobId),
    #[error("{MAX_REQUESTS} other requests for stacks are under way")]
    Busy,
    #[error(transparent)]
    Store(#[from] Error),
}

impl Admin {
    pub async fn stack(&self, id: &JobId) -> Result<JobStack, StackError> {
        let (_, stored) = self.shards.find(id).await?.ok_or_else(|| StackError::NoSuchJob(id.clone()))?;
        let Some(holder) = stored.holder.filter(|_| stored.job.state == State::Running) else {
            return Err(StackError::NotRunning(id.clone(), format!("it is {}, and not running", stored.job.state)));
        };
        let request = StackRequest {
            id: JobId::generate().to_string(),
            job: id.clone(),
            node: holder.node().into(),
            at: self.shards.main.now(),
        };
        let posted = self.edit_cluster_state(|cluster, snapshot| {
            // A caller that was stopped leaves its request behind.
            let requests = &mut cluster.controls.stack_requests;
            requests.retain(|other| (snapshot.now - other.at).max(other.at - snapshot.now) < ANSWER_TIMEOUT);
            requests.extend((requests.len() < MAX_REQUESTS).then(|| request.clone()));
        });
        let snapshot = posted.await?;
        if !snapshot.cluster.controls.stack_requests.contains(&request) {
            return Err(StackError::Busy);
        }
        let answer = tokio::time::timeout(ANSWER_TIMEOUT, self.await_answer(&request)).await;
        self.edit_cluster_state(|cluster, _| cluster.controls.stack_requests.retain(|other| *other != request)).await?;
        let (member, frames) = answer.map_err(|_| StackError::NoAnswer(id.clone()))??;
        let frames = frames.map_err(|why| StackError::NotRunning(id.clone(), why))?;
        Ok(JobStack { id: id.clone(), node: snapshot.member(&member).map(|it| it.status.name.clone()), frames })
    }

    async fn await_answer(&self, request: &StackRequest) -> crate::Result<(MemberId, Result<Vec<Frame>, String>)> {
        loop {
            tokio::time::sleep(POLL_PERIOD).await;
            for (member, report) in self.shards.main.reports().await? {
                if let Some(answer) = report.stacks.into_iter().find(|answer| answer.request == request.id) {
                    return Ok((member, answer.frames));
                }
            }
        }
    }
}
