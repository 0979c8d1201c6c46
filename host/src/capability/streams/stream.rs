//! One open stream: its pipe, and the task that serves it.

use std::sync::Arc;

use super::{Pipe, StreamError};
use crate::capability::Call;
use crate::capability::task::OwnedTask;

pub struct Stream {
    pub pipe: Arc<Pipe>,
    pub(super) kind: Kind,
    pub(super) task: OwnedTask<()>,
    pub(super) has_logged_error: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Socket,
    Gateway,
    /// The body of a response.
    Download,
}

impl Stream {
    /// Spawns the stream's task, which runs `work` whenever the job is not suspended. The result of `work` ends the
    /// stream.
    pub fn spawn(
        kind: Kind,
        pipe: Arc<Pipe>,
        call: Arc<Call>,
        work: impl Future<Output = Result<(), StreamError>> + Send + 'static,
    ) -> Self {
        let task_side = pipe.clone();
        let task = OwnedTask::spawn(async move { task_side.finish(call.gate.run_while_open(work).await) });
        Self { pipe, kind, task, has_logged_error: false }
    }
}
