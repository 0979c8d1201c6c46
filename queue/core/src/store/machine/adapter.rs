//! What a database must offer, beside its [`Tables`](super::Tables), to be a store.

use tokio::sync::broadcast;

use super::Transaction;
use crate::Result;
use crate::cluster::MemberId;
use crate::job::Queue;
use crate::store::request::{IntakeRow, IntakeWatch, LeaseEnd, MigrationStep, Notification};
use crate::time::Timestamp;

/// One request, ready to run in a transaction.
pub type Work = Box<dyn FnOnce(&mut Transaction) -> Result<()> + Send>;

#[async_trait::async_trait]
pub trait Adapter: Send + Sync {
    /// Opens a transaction, and runs `work` in it with [`apply`](super::apply). If that succeeds, it commits and sends
    /// the notifications. If not, nothing has changed.
    ///
    /// The machine is synchronous, so an adapter that waits for a disk or a server runs it on a blocking thread.
    async fn transaction(&self, access: Access, work: Work) -> Result<()>;

    /// Whether the database has so little room left that finished jobs should be deleted ahead of their time.
    async fn is_nearly_full(&self) -> Result<bool>;

    /// Takes one bounded step from an older format toward the current one. The leases in `abandoned` do not block it.
    async fn migrate_step(&self, abandoned: Vec<LeaseEnd>) -> Result<MigrationStep>;

    /// The notifications of every process that uses the store.
    fn notifications(&self) -> broadcast::Receiver<Notification>;

    /// The store's clock, or the best estimate of it.
    fn now(&self) -> Timestamp;

    /// A sentence for each of the database's settings that puts jobs at risk.
    async fn risks(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn intake(&self) -> Option<&dyn Intake> {
        None
    }
}

/// Like [`Work`]. It also gets the ids of the intake's rows that its transaction has deleted.
pub type IntakeWork = Box<dyn FnOnce(&mut Transaction, Vec<i64>) -> Result<()> + Send>;

/// A table in the store's database, to which applications append jobs in their own transactions.
#[async_trait::async_trait]
pub trait Intake: Sync {
    /// The committed rows with the lowest ids, as many as fit in a request.
    async fn oldest_rows(&self) -> Result<Vec<IntakeRow>>;

    /// Deletes those of the rows that are still there, and runs `work`, in one transaction that locks `queue`.
    async fn take_rows(&self, queue: Queue, ids: Vec<i64>, work: IntakeWork) -> Result<()>;

    /// From now on, subscribers get [`Notification::Intake`] at each look that finds rows.
    fn watch(&self, pace: IntakeWatch);
}

/// What a transaction needs of its database.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    /// It only reads, from one snapshot, and should wait for no writer.
    Read,
    /// It writes. If a power loss undoes it, jobs may run again, but none is lost.
    Write(Lock),
    /// Like `Write`, with the lock of this queue. It starts by reading this member's row and its holders.
    Exchange(Queue, MemberId),
    /// It takes in jobs that their sender then forgets, so it must survive a power loss.
    Accept(Lock),
}

/// The rows that a transaction sets out to change. Transactions with the same lock run one at a time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lock {
    /// One queue and its jobs. It goes by name, since an empty queue has no row. The transaction may go on to use
    /// rows of [`Shared`](Self::Shared) too.
    Queue(Queue),
    /// The rows that belong to no one queue: state, waits, the outbox, rates and pushed files.
    Shared,
    Watches,
    Schedules,
    Events,
    /// Leases and the cluster's state. The transaction should not queue behind this process's other requests.
    Cluster,
}
