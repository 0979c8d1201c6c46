//! One connection, on which async callers run transactions in turn.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::Mutex;

use super::signals::Announcer;
use super::tx::Tx;
use super::{blocking, fault};
use crate::store::{Error, Result};

/// Bounds the wait of the last in line, when each before it waits for a locked file in vain.
const LONGEST_WAIT: Duration = Duration::from_secs(15);

/// What a commit survives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Durability {
    /// The death of any process. A power loss may undo the latest commits, but breaks none.
    Crash,
    PowerLoss,
}

pub(super) struct Link {
    session: Arc<Mutex<Session>>,
    path: Arc<Path>,
}

struct Session {
    connection: Connection,
    durability: Option<Durability>,
    announcer: Announcer,
}

impl Link {
    pub(super) fn new(connection: Connection, path: Arc<Path>, announcer: Announcer) -> Self {
        Self { session: Arc::new(Mutex::new(Session { connection, durability: None, announcer })), path }
    }

    /// Runs `work` on one snapshot. It waits for no writer.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tx) -> fault::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.in_turn(|session| work(&Tx::new(&*session.connection.transaction()?))).await
    }

    /// Commits all that `work` does, or nothing if it fails.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        durability: Durability,
        work: impl FnOnce(&Tx) -> fault::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.in_turn(move |session| session.write(durability, work)).await
    }

    async fn in_turn<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Session) -> fault::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.path.clone();
        let Ok(mut session) = tokio::time::timeout(LONGEST_WAIT, self.session.clone().lock_owned()).await else {
            return Err(Error::Unavailable(format!("the SQLite store {} is too busy to answer", path.display())));
        };
        blocking(move || work(&mut session).map_err(|fault| fault.in_file(&path))).await
    }
}

impl Session {
    fn write<T>(&mut self, durability: Durability, work: impl FnOnce(&Tx) -> fault::Result<T>) -> fault::Result<T> {
        if self.durability != Some(durability) {
            let level = match durability {
                Durability::Crash => "NORMAL",
                Durability::PowerLoss => "FULL",
            };
            self.connection.pragma_update(None, "synchronous", level)?;
            self.durability = Some(durability);
        }
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let tx = Tx::new(&transaction);
        let answer = work(&tx)?;
        let signals = tx.take_signals();
        self.announcer.tell_other_processes(&tx, &signals)?;
        transaction.commit()?;
        self.announcer.tell_this_process(signals);
        Ok(answer)
    }
}
