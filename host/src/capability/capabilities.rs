//! The state that the imports of one instance share. Each interface's own file implements it on this type.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::bindings::thallo::plugin::batch;
use super::monotonic::MonotonicClock;
use super::pending::PendingIo;
use super::{Call, Error, Gate, Grants, JobLog, Tape, http, redis, sql};

/// The state behind one instance's imports.
pub struct Capabilities {
    pub(super) grants: Arc<Grants>,
    /// The job that the instance is running. There is none while it idles or lists its tasks.
    pub call: Option<Arc<Call>>,
    /// Set while the instance's one job is recorded or replayed.
    pub tape: Option<Tape>,
    pub(super) log: JobLog,
    pub(super) panic: Option<String>,
    pub(super) is_retired: bool,
    /// What it would mean if the running job snoozed.
    pub snooze_kind: SnoozeKind,
    /// The handlers that the guest has declared to take batches.
    pub batch_handlers: Vec<String>,
    /// The guest has read the running call's jobs as a batch.
    pub(super) is_in_batch: bool,
    /// What the guest has said of each of those jobs.
    pub batch_outcomes: Vec<batch::Outcome>,
    pub(super) wasi_requests: http::WasiRequests,
    pub(super) pending: PendingIo,
    pub monotonic: MonotonicClock,
    pub(super) sql: sql::Transactions,
    pub(super) redis: redis::Transactions,
}

#[derive(Clone, Copy)]
pub enum SnoozeKind {
    Plain,
    Throttle,
    /// The job has not reached its handler.
    Postponement,
}

impl Capabilities {
    pub fn new(grants: Arc<Grants>, log: JobLog) -> Self {
        log.mask(grants.mask.clone());
        Self {
            grants,
            call: None,
            tape: None,
            log,
            panic: None,
            is_retired: false,
            snooze_kind: SnoozeKind::Plain,
            batch_handlers: Vec::new(),
            is_in_batch: false,
            batch_outcomes: Vec::new(),
            wasi_requests: Default::default(),
            pending: Default::default(),
            monotonic: Default::default(),
            sql: Default::default(),
            redis: Default::default(),
        }
    }

    pub fn begin(&mut self, call: &Arc<Call>) {
        self.log.begin(call);
        self.monotonic.follow(&call.gate);
        self.call = Some(call.clone());
        (self.snooze_kind, self.is_in_batch) = (SnoozeKind::Plain, false);
    }

    /// Ends the job: stops its streams and calls, and rolls back its transactions. Gives the message of the guest's
    /// panic, if it reported one.
    pub fn end(&mut self) -> Option<String> {
        if self.call.take().is_some_and(|call| call.effects.lost_transaction.load(Ordering::Relaxed)) {
            self.log.warn("a transaction was rolled back, because the node's lease was in doubt".to_owned());
        }
        self.pending.clear();
        self.sql.abandon(&self.log);
        self.redis.clear();
        self.panic.take()
    }

    /// Whether the instance should be dropped, and run no further job.
    pub fn should_retire(&self) -> bool {
        self.is_retired || self.wasi_requests.should_retire() || self.pending.is_low_on_ids()
    }

    pub(super) fn running(&self) -> Result<Arc<Call>, Error> {
        self.call.clone().ok_or_else(|| Error::Invalid("no job is running".into()))
    }

    /// How much of the node's memory the job's buffers, pending effects and recording take.
    pub fn held_bytes(&self) -> usize {
        let effects = self.call.as_ref().map_or(0, |call| call.effects.bytes());
        self.pending.buffered_bytes() + effects + self.tape.as_ref().map_or(0, Tape::held_bytes)
    }

    pub fn log(&self) -> &JobLog {
        &self.log
    }

    /// Gives the job's gate if that is closed now, in which case the guest must wait at it.
    pub fn closed_gate(&self) -> Option<Arc<Gate>> {
        self.call.as_ref().map(|call| &call.gate).filter(|gate| !gate.is_open()).cloned()
    }
}
