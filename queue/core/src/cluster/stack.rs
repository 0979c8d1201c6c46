//! How an operator asks a node where one of its jobs is. The request goes into the cluster's state, and the answer into
//! that node's report.

use serde::{Deserialize, Serialize};

use crate::job::{Frame, JobId};
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StackRequest {
    /// Tells this request from others for the same job.
    pub id: String,
    pub job: JobId,
    /// The id of the process that holds the job.
    pub node: String,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StackAnswer {
    /// The id of the request.
    pub request: String,
    /// The innermost frame first, or why there is no stack.
    pub frames: Result<Vec<Frame>, String>,
}
