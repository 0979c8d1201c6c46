//! One granted database and its pool.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;

use super::driver::{Cleanup, Driver, DriverError, Reply, needs_transaction};
use super::statement::{Kind, Statement};
use super::tokens::Dialect;
use super::transaction::Transaction;
use super::{Value, mysql, postgres, sqlite};
use crate::capability::Error;
use crate::capability::connection_settings::ConnectionSettings;
use crate::capability::pool::{Pool, PooledConnection};
use crate::capability::task::OwnedTask;
use crate::config::Database as Address;

/// How long a job that has a transaction open waits for a second connection. Jobs that each hold one connection and
/// want another could otherwise deadlock.
const SECOND_CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Database {
    address: Address,
    pool: Arc<Pool<dyn Driver>>,
    /// The table of `once` has been seen.
    pub(super) has_once_table: AtomicBool,
    /// The latest pruning of that table for each shard, and the uptime at which it began.
    pub(super) prunings: Mutex<BTreeMap<String, (Duration, OwnedTask<()>)>>,
}

impl Database {
    pub fn new(address: Address, connections: usize) -> Self {
        Self { address, pool: Pool::new(connections), has_once_table: false.into(), prunings: Mutex::default() }
    }

    /// Tries the database for `thallo check`. A missing SQLite file is not created.
    pub async fn check(&self, settings: &ConnectionSettings) -> Result<String, Error> {
        let statement = match &self.address {
            Address::Sqlite { path, write: true } if !path.exists() && sqlite::has_folder(path) => {
                return Ok(format!("{} will be created", path.display()));
            }
            Address::Sqlite { .. } => "SELECT count(*) FROM sqlite_schema",
            _ => "SELECT 1",
        };
        self.run(settings, false, statement, Vec::new(), Reply::count(), &mut 0).await.map(|_| "it answers".into())
    }

    /// Runs a statement outside any transaction. `has_open_transaction` says that the job holds another connection.
    pub(super) async fn run(
        &self,
        settings: &ConnectionSettings,
        has_open_transaction: bool,
        statement: &str,
        parameters: Vec<Value>,
        reply: Reply,
        last_insert_id: &mut i64,
    ) -> Result<Reply, Error> {
        let statement = Statement::new(statement, self.dialect());
        if matches!(statement.kind, Kind::Control | Kind::Savepoint | Kind::RollbackTo) {
            return Err(Error::Invalid("each statement gets any connection; start a transaction with `begin`".into()));
        } else if let Some(what) = statement.session_use() {
            return Err(needs_transaction(what));
        }
        let mut pooled = self.checkout(settings, has_open_transaction).await?;
        let result = pooled.connection.run_standalone(&statement, parameters, reply, last_insert_id).await;
        match (&result, pooled.connection.cleanup()) {
            (Ok(_) | Err(DriverError::Refused(_)), Cleanup::Nothing) => pooled.release(),
            (Ok(_) | Err(DriverError::Refused(_)), Cleanup::Reset) => {
                pooled.release_after(|connection| connection.reset())
            }
            (Err(DriverError::Lost(_)), _) => pooled.close_with_idle(),
            _ => {}
        }
        result.map_err(|error| error.explain(settings))
    }

    pub(super) async fn begin(
        &self,
        settings: &ConnectionSettings,
        has_open_transaction: bool,
        last_insert_id: i64,
        idle_timeout: Option<Duration>,
    ) -> Result<Transaction, Error> {
        let pooled = self.checkout(settings, has_open_transaction).await?;
        Transaction::begin(pooled, self.dialect(), last_insert_id, idle_timeout).await
    }

    pub(super) fn dialect(&self) -> Dialect {
        match self.address {
            Address::Postgres(_) => Dialect::Postgres,
            Address::MySql(_) => Dialect::MySql,
            Address::Sqlite { .. } => Dialect::Sqlite,
        }
    }

    async fn checkout(
        &self,
        settings: &ConnectionSettings,
        has_open_transaction: bool,
    ) -> Result<PooledConnection<dyn Driver>, Error> {
        let timeout = if has_open_transaction { SECOND_CONNECTION_TIMEOUT } else { Duration::MAX };
        let permit = tokio::time::timeout(timeout, self.pool.permit()).await.map_err(|_| {
            let key = settings.key("connections");
            Error::Failed(format!("no connection came free while the job held a transaction; use that, or raise {key}"))
        })?;
        // Boxed, to keep a handshake's large state out of every statement's future.
        self.pool.checkout_untimed(permit, Box::pin(self.connect(settings))).await
    }

    async fn connect(&self, settings: &ConnectionSettings) -> Result<Box<dyn Driver>, Error> {
        let connected = match &self.address {
            Address::Postgres(url) => postgres::connect(&url.0, settings).await,
            Address::MySql(url) => mysql::connect(&url.0, settings.max_reply).await,
            Address::Sqlite { path, write } => sqlite::open(path.clone(), *write, settings.max_reply).await,
        };
        connected.map_err(|error| match error.into() {
            denied @ Error::Denied(_) => denied,
            error => Error::Failed(format!("cannot connect: {}", error.into_text())),
        })
    }
}
