//! One connection, on which async callers run their transactions one after another.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::Mutex;

use super::error::SqliteResult;
use super::format;
use super::locking::{wait_eagerly, wait_patiently};
use super::notifier::Notifier;
use super::space::{self, Disk, Pages};
use super::sql::Sql;
use crate::store::machine::{Access, Lock};
use crate::time::{Clock, Timestamp};
use crate::{Error, Result};

/// While another process has the file locked, each caller waits in vain, and the last would wait for the sum of all
/// those times. This bounds a caller's wait for the connection.
const LONGEST_WAIT: Duration = Duration::from_secs(15);

/// What a commit survives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Durability {
    /// The death of any process. A power loss may undo the latest commits, but damages none.
    Crash,
    PowerLoss,
}

pub(super) struct SharedConnection {
    session: Arc<Mutex<Session>>,
    path: Arc<Path>,
}

struct Session {
    connection: Connection,
    path: Arc<Path>,
    /// What the connection is set to.
    durability: Option<Durability>,
    notifier: Notifier,
    clock: Clock,
}

impl SharedConnection {
    pub fn new(connection: Connection, path: Arc<Path>, notifier: Notifier, clock: Clock) -> Self {
        let session = Session { connection, path: path.clone(), durability: None, notifier, clock };
        Self { session: Arc::new(Mutex::new(session)), path }
    }

    /// Runs `work` on one snapshot. It waits for no writer.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Sql) -> SqliteResult<T> + Send + 'static,
    ) -> Result<T> {
        self.when_free(|Session { connection, path, clock, .. }| {
            let transaction = connection.transaction()?;
            format::require_current(&transaction, path)?;
            work(&mut Sql::new(&transaction, path, clock()))
        })
        .await
    }

    /// Commits all that `work` does, or nothing if it fails or the disk has no room for it.
    pub async fn write<T: Send + 'static>(
        &self,
        (access, durability): (Access, Durability),
        work: impl FnOnce(&mut Sql) -> SqliteResult<T> + Send + 'static,
    ) -> Result<T> {
        self.when_free(move |session| session.write(access, durability, work)).await
    }

    /// Lends out the connection, outside any transaction and whatever the file's format.
    pub async fn lend<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection, &Path, Timestamp) -> SqliteResult<T> + Send + 'static,
    ) -> Result<T> {
        self.when_free(|Session { connection, path, clock, .. }| work(connection, path, clock())).await
    }

    async fn when_free<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Session) -> SqliteResult<T> + Send + 'static,
    ) -> Result<T> {
        let Ok(mut session) = tokio::time::timeout(LONGEST_WAIT, self.session.clone().lock_owned()).await else {
            return Err(Error::Unavailable(format!("the SQLite store {} is too busy to answer", self.path.display())));
        };
        blocking(move || work(&mut session).map_err(|error| error.in_file(&session.path))).await
    }
}

impl Session {
    fn write<T>(
        &mut self,
        access: Access,
        durability: Durability,
        work: impl FnOnce(&mut Sql) -> SqliteResult<T>,
    ) -> SqliteResult<T> {
        if self.durability != Some(durability) {
            let level = match durability {
                Durability::Crash => "NORMAL",
                Durability::PowerLoss => "FULL",
            };
            self.connection.pragma_update(None, "synchronous", level)?;
            self.durability = Some(durability);
        }
        self.connection.busy_handler(Some(if matches!(access, Access::Accept(_)) {
            wait_patiently
        } else {
            wait_eagerly
        }))?;
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        format::require_current(&transaction, &self.path)?;
        let before = Pages::of(&transaction)?;
        let mut sql = Sql::new(&transaction, &self.path, (self.clock)());
        let reply = work(&mut sql)?;
        let notifications = std::mem::take(&mut sql.notifications);
        self.notifier.tell_other_processes(&sql, &notifications)?;
        let after = Pages::of(&transaction)?;
        let disk = Disk::of(&self.path, after);
        disk.admit(&access, (before, after), &self.path)?;
        transaction.commit()?;
        self.notifier.tell_this_process(notifications);
        // The request has succeeded whatever comes of this, and the next one tries again.
        if !matches!(access, Access::Accept(_) | Access::Write(Lock::Cluster))
            && let Err(error) = space::tidy(&self.connection, (before, after), disk)
        {
            tracing::debug!("cannot shrink {} now: {error}", self.path.display());
        }
        Ok(reply)
    }
}

pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let joined = tokio::task::spawn_blocking(work).await;
    joined.map_err(|error| Error::Unavailable(format!("a request to the SQLite store was cut short: {error}")))?
}
