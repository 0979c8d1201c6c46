//! One attempt at a job, as its pool and its guest share it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use thallo_core::cluster::MemberId;
use thallo_core::job::{JobId, LogLine, Progress, Spec};
use thallo_core::store::{Settlement, Store};

use super::{AttemptTrace, Error, Gate, JobLease, MemoryWait, PendingEffects, Probe};

const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct Call {
    pub id: JobId,
    pub spec: Spec,
    /// From 1. It rises if a version on probation spends it, and the job runs again under the same claim.
    pub attempt: AtomicU32,
    pub max_attempts: u32,
    /// Only the time during which `gate` is open, and the job does not wait for memory, counts toward it.
    pub timeout: Duration,
    /// The largest result, in bytes.
    pub max_result: usize,
    pub gate: Arc<Gate>,
    pub memory_wait: MemoryWait,
    /// The guest's last report, and the `uptime()` when it was made.
    pub progress: Mutex<Option<(Progress, Duration)>>,
    pub effects: PendingEffects,
    pub observer: Option<Arc<dyn Observer>>,
    pub probe: Probe,
    pub trace: Option<Box<AttemptTrace>>,
    /// If there are any, this call runs these jobs as a batch. It has the first one's id and spec, and is itself never
    /// settled.
    pub batch: Vec<Arc<Call>>,
}

/// Follows each job of a node as it runs, in place of the node's log. It is called on the job's own thread.
pub trait Observer: Send + Sync {
    fn logged(&self, call: &Call, line: &LogLine);

    /// The store has yet to take `settlement`, so the job may still run again, as after a conflict over state.
    fn ended(&self, call: &Call, settlement: &Settlement);
}

impl Call {
    /// An attempt that no pool runs and no store holds, as under `thallo exec`.
    pub fn standalone(id: JobId, spec: Spec, timeout: Duration, max_result: usize) -> Self {
        let (memory_wait, progress, effects, observer, probe, trace, batch) = Default::default();
        let (attempt, max_attempts, gate) = (1.into(), 1, Gate::always_open());
        Self {
            id,
            spec,
            attempt,
            max_attempts,
            timeout,
            max_result,
            gate,
            memory_wait,
            progress,
            effects,
            observer,
            probe,
            trace,
            batch,
        }
    }

    /// The jobs of its batch, or else its own.
    pub fn jobs(self: &Arc<Self>) -> &[Arc<Self>] {
        if self.batch.is_empty() { std::slice::from_ref(self) } else { &self.batch }
    }

    pub fn attempt(&self) -> u32 {
        self.attempt.load(Ordering::Relaxed)
    }

    /// Moves on to the next attempt, unless this was the last.
    pub fn spend_attempt(&self) -> bool {
        let next = |attempt| (attempt < self.max_attempts).then(|| attempt + 1);
        self.attempt.fetch_update(Ordering::Relaxed, Ordering::Relaxed, next).is_ok()
    }

    /// Notes that the guest is sending something to a server, which no second run could take back.
    pub(super) fn reach_outside(&self) {
        self.effects.reached_outside.store(true, Ordering::Relaxed);
    }

    pub fn has_reached_outside(&self) -> bool {
        self.effects.reached_outside.load(Ordering::Relaxed)
    }

    /// Whether the job was delivered to an application that lacks its task.
    pub fn task_is_unknown(&self) -> bool {
        self.effects.task_is_unknown.load(Ordering::Relaxed)
    }

    /// Whether the run that has just ended lost an SQL transaction to the node's suspension. Asking clears that.
    pub fn take_lost_transaction(&self) -> bool {
        self.effects.lost_transaction.swap(false, Ordering::Relaxed)
    }

    /// Refuses `bytes` that are larger than a payload may be.
    pub(super) fn bounded(&self, what: &str, bytes: Vec<u8>) -> Result<Bytes, Error> {
        let (size, limit) = (bytes.len(), self.max_result);
        if size > limit {
            return Err(Error::TooLarge(format!(
                "{what} is {size} bytes, past the limit of {limit} (`limits.payload`)"
            )));
        }
        Ok(bytes.into())
    }

    /// Like [`ask_store`](Self::ask_store), for a request that changes nothing. A replay may send those too.
    pub(super) async fn read_store<T, F>(&self, request: impl Fn(Arc<Store>) -> F) -> Result<T, Error>
    where
        T: Default + Send + 'static,
        F: Future<Output = thallo_core::Result<T>> + Send + 'static,
    {
        match &self.effects.read_only_store {
            Some(store) => request(store.clone()).await.map_err(|error| Error::Failed(error.to_string())),
            None => self.ask_store(|store, _| request(store)).await,
        }
    }

    /// Sends a request to the job's store, and sends it again for as long as the store cannot be reached. So an outage
    /// suspends a job, and does not fail it.
    pub(super) async fn ask_store<T, F>(&self, request: impl Fn(Arc<Store>, &MemberId) -> F) -> Result<T, Error>
    where
        T: Default + Send + 'static,
        F: Future<Output = thallo_core::Result<T>> + Send + 'static,
    {
        let Some(JobLease { shard, member }) = &self.effects.lease else { return Ok(T::default()) };
        loop {
            let answer = shard.runtime.spawn(request(shard.store.clone(), member)).await;
            match answer.map_err(|error| Error::Failed(error.to_string()))? {
                Err(thallo_core::Error::Unavailable(_)) => tokio::time::sleep(RETRY_PAUSE).await,
                answer => return answer.map_err(|error| Error::Failed(error.to_string())),
            }
            self.gate.passed().await;
        }
    }
}
