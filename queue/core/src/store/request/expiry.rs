//! The jobs whose expiry has come.

use std::time::Duration;

use crate::job::{JobId, Queue};
use crate::time::Timestamp;

/// A store sends a notification, and looks ahead, only for an expiry that comes within this time. So a node has to ask
/// for expired jobs more often than that.
pub const EXPIRY_HORIZON: Duration = Duration::from_secs(20);

#[derive(Debug, Default, PartialEq)]
pub struct ExpiredJobs {
    /// As many as fit in a request, of those that have been expired for longest.
    pub jobs: Vec<(Queue, JobId)>,
    /// The expiry of the first other job, if it is within [`EXPIRY_HORIZON`].
    pub next: Option<Timestamp>,
}
