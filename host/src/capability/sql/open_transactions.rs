//! The transactions that a job has open, by the handles that its guest holds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

use tokio::sync::{Mutex, MutexGuard};
use wasmtime::component::Resource;

use super::keep_alive;
use super::transaction::Transaction;
use crate::capability::bindings::thallo::plugin::sql as wit;
use crate::capability::gate::GateWatch;
use crate::capability::task::OwnedTask;
use crate::capability::{Call, Error, JobLog};

pub(super) type Handle = Resource<wit::Transaction>;

/// The transactions of an instance's current job, and the ids of its last rows.
#[derive(Default)]
pub struct Transactions {
    pub(super) open: BTreeMap<u32, OpenTransaction>,
    /// Those of them that are steps of `once`.
    pub(super) once: BTreeMap<u32, OnceStep>,
    /// The last handle. It keeps rising across jobs, so that a handle which a guest has kept cannot refer to a later
    /// transaction.
    last: u32,
    /// By database, what `last_insert_rowid()` or `LAST_INSERT_ID()` gives the job on whichever connection it gets.
    last_insert_ids: BTreeMap<String, Arc<AtomicI64>>,
}

/// Names the row in which a step of `once` saves its result.
#[derive(Clone)]
pub(super) struct OnceStep {
    pub database: String,
    pub token: String,
    pub name: String,
}

/// A transaction that has begun. Each statement holds the lock while it runs, which keeps them in order.
#[derive(Clone)]
pub struct OpenTransaction {
    pub(super) database: String,
    /// None once the transaction has ended.
    pub(super) transaction: Arc<Mutex<Option<Transaction>>>,
    /// One of the transaction's statements was started, and then cancelled or refused.
    pub(super) has_skipped_statement: Arc<AtomicBool>,
    /// The job's gate, since before the transaction began. Once that has closed, the transaction is lost.
    gate: GateWatch,
    _keep_alive: Option<Arc<OwnedTask<()>>>,
}

/// Sets a transaction's `has_skipped_statement` if it is dropped before its statement has run.
pub(super) struct SkipGuard(pub Option<Arc<AtomicBool>>);

impl Drop for SkipGuard {
    fn drop(&mut self) {
        self.0.take().inspect(|has_skipped_statement| has_skipped_statement.store(true, Relaxed));
    }
}

impl OpenTransaction {
    pub(super) fn new(database: String, transaction: Transaction, call: &Call, gate: GateWatch) -> Self {
        let transaction = Arc::new(Mutex::new(Some(transaction)));
        // On the node's own threads, since guests that spin could hold up a ping on the pool's.
        let keep_alive = call.gate.lease().zip(call.effects.lease.as_ref()).map(|(length, lease)| {
            let pings = keep_alive::run(Arc::downgrade(&transaction), gate.clone(), length);
            Arc::new(OwnedTask::spawn_on(&lease.shard.runtime, pings))
        });
        Self { database, transaction, has_skipped_statement: Arc::default(), gate, _keep_alive: keep_alive }
    }

    /// Runs `work` on the transaction, unless the node is suspended or has been since the transaction began. A statement
    /// that is stopped closes its connection.
    pub(super) async fn unless_suspended<T>(
        &self,
        call: &Call,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let lost = || Error::Failed("the transaction is rolled back, because the node's lease was in doubt".into());
        self.note_loss(call, self.gate.run_until_closed(work).await.unwrap_or_else(|| Err(lost())))
    }

    /// Notes a failure that followed a suspension, so that it costs the job no attempt.
    pub(super) fn note_loss<T>(&self, call: &Call, result: Result<T, Error>) -> Result<T, Error> {
        if result.is_err() && self.gate.has_closed() {
            call.effects.lost_transaction.store(true, Relaxed);
        }
        result
    }

    /// Waits until the transaction's earlier statements have run. Fails if one of them was skipped.
    pub(super) async fn lock(&self) -> Result<MutexGuard<'_, Option<Transaction>>, Error> {
        let transaction = self.transaction.lock().await;
        if self.has_skipped_statement.load(Relaxed) {
            return Err(Error::Failed("a statement of the transaction was cancelled, so it can only roll back".into()));
        }
        Ok(transaction)
    }
}

impl Transactions {
    pub fn insert(&mut self, opened: OpenTransaction) -> Handle {
        self.last = self.last.wrapping_add(1);
        self.open.insert(self.last, opened);
        Resource::new_own(self.last)
    }

    /// Ends the transactions that the job left open. Closing their connections rolls them back.
    pub fn abandon(&mut self, log: &JobLog) {
        self.last_insert_ids.clear();
        self.once.clear();
        while let Some((_, OpenTransaction { database, .. })) = self.open.pop_first() {
            log.warn(format!("a transaction on the database {database:?} was still open, and is rolled back"));
        }
    }

    pub(super) fn last_insert_id(&mut self, database: &str) -> Arc<AtomicI64> {
        self.last_insert_ids.entry(database.into()).or_default().clone()
    }
}
