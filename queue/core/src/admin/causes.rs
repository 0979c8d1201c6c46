//! Jobs grouped by their errors.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::Selection;
use super::filter::cause;
use crate::Result;
use crate::job::{Digest, JobId, Task};
use crate::store::MAX_REQUEST_JOBS;
use crate::time::Timestamp;

/// Selecting stops at about this many causes.
const MAX_CAUSES: usize = 200;

/// Jobs of one task whose errors differ only in their numbers and ids.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Cause {
    pub task: Task,
    /// What the errors share. With `task`, it selects these jobs.
    pub cause: String,
    pub count: u64,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
    /// The job that changed last.
    pub last_job: JobId,
    /// The start of that job's error.
    pub last_error: String,
    /// The plugin version that last ran that job.
    pub last_digest: Option<Digest>,
}

impl Selection {
    /// Groups the matches, most frequent first.
    pub async fn causes(&mut self) -> Result<Vec<Cause>> {
        let mut causes = BTreeMap::new();
        while causes.len() < MAX_CAUSES
            && let Some(jobs) = self.next(MAX_REQUEST_JOBS).await?
        {
            for job in jobs {
                let (at, error) = (job.last_changed(), job.history.error.as_deref().unwrap_or_default());
                let found =
                    causes.entry((job.spec.task.clone(), cause(error))).or_insert_with_key(|(task, cause)| Cause {
                        task: task.clone(),
                        cause: cause.clone(),
                        count: 0,
                        first_at: at,
                        last_at: at,
                        last_job: job.id.clone(),
                        last_error: String::new(),
                        last_digest: None,
                    });
                if found.count == 0 || at > found.last_at {
                    (found.last_at, found.last_job, found.last_error) =
                        (at, job.id, error.chars().take(1000).collect());
                    found.last_digest = job.history.digest;
                }
                (found.count, found.first_at) = (found.count + 1, found.first_at.min(at));
            }
        }
        let mut causes: Vec<_> = causes.into_values().collect();
        causes.sort_by_key(|cause| Reverse(cause.count));
        Ok(causes)
    }
}
