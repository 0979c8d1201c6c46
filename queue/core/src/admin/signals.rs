//! Sends a signal to a job.

use bytes::Bytes;
use serde::Serialize;

use super::Admin;
use crate::job::{Job, JobId, SignalName, signal_value};
use crate::retry::retry_for;
use crate::store::{MAX_SIGNAL_BYTES, Signal, SignalOutcome};
use crate::{Error, Result};

/// How long a signal is sent again while its store does not answer.
const RETRY_PERIOD: std::time::Duration = std::time::Duration::from_secs(2);

impl Admin {
    /// `value` must have passed [`signal_value`]. A job takes one signal of each name and `key`.
    pub async fn signal(&self, job: &Job, name: SignalName, key: Option<&str>, value: Bytes) -> Result<SignalOutcome> {
        let Some((store, queue)) = self.shards.locate(&job.id).await? else { return Ok(SignalOutcome::Unknown) };
        let signal = Signal::new(job.id.clone(), job.task().clone(), name, key, value);
        let outcome = match retry_for(RETRY_PERIOD, || store.signal(&queue, &signal)).await? {
            // With no key, it can only have met an earlier try of its own.
            SignalOutcome::Duplicate if key.is_none() => SignalOutcome::Stored,
            outcome => outcome,
        };
        if outcome == SignalOutcome::Stored && self.has_listeners().await {
            self.publish(&[crate::cluster::Event { queue: Some(queue), ..signal.event(outcome, store.now()) }]).await;
        }
        Ok(outcome)
    }

    /// For a Rust producer. Says whether the signal is new.
    pub async fn signal_with_value(
        &self,
        id: &JobId,
        name: &str,
        value: &impl Serialize,
        key: Option<&str>,
    ) -> Result<bool> {
        let invalid = |why: &dyn std::fmt::Display| Error::Config(why.to_string());
        let value = serde_json::to_vec(value).map_err(|error| invalid(&error))?;
        let value = signal_value(value.into(), MAX_SIGNAL_BYTES).map_err(|why| invalid(&why))?;
        let name = name.parse().map_err(|why| invalid(&why))?;
        let outcome = match self.job(id).await? {
            Some(job) => self.signal(&job, name, key, value).await?,
            None => SignalOutcome::Unknown,
        };
        outcome.refusal(id).map_or(Ok(outcome == SignalOutcome::Stored), |why| Err(Error::Conflict(why)))
    }
}
