//! What one attempt has done with signals and children, and what it may therefore not do.

use std::collections::HashMap;
use std::sync::Arc;

use thallo_core::job::{JobId, NewJob, Queue, SignalName};
use thallo_core::store::{Signal, StepWait};

use super::Error;
use super::signal_wait::SignalProgress;

#[derive(Default)]
pub(super) struct Waits {
    /// The wait as which the attempt ends.
    pub begun: Option<Arc<StepWait>>,
    /// The children that start with that wait, and the key under which their ends are collected.
    pub children: Option<(JobId, Vec<NewJob>)>,
    pub received: HashMap<SignalName, SignalProgress>,
    /// The signals that leave with the job's success, each with the queue of its job.
    pub sent: Vec<(Queue, Signal)>,
    /// The names of those, and of the ones that were dropped because their job is unknown.
    pub sent_names: Vec<SignalName>,
}

impl Waits {
    /// A signal leaves only with the job's success, so a job that waited for the answer would wait for ever.
    pub fn refuse_after_send(&self) -> Result<(), Error> {
        self.sent_names.first().map_or(Ok(()), |name| {
            Err(Error::Invalid(format!(
                "cannot wait after sending the signal {name:?}, which leaves only with this job's success. To ask and \
                 wait for an answer, use `call`"
            )))
        })
    }

    /// A handler that catches its wait as if it were a failure must not go on to undo its work.
    pub fn refuse_new_step(&self) -> Result<(), Error> {
        let refuse =
            || Error::Failed("no step begins now, since the job is about to wait. Pass the wait's error on".into());
        if self.begun.is_some() { Err(refuse()) } else { Ok(()) }
    }
}
