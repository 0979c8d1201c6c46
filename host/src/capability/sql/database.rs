//! One granted database and its pool.

use std::sync::Arc;
use std::time::Duration;

use super::driver::{Cleanup, Driver, Fault, Reply, needs_transaction};
use super::statement::{Kind, Statement};
use super::tokens::Dialect;
use super::transaction::Transaction;
use super::{Value, mysql, postgres, sqlite};
use crate::capability::Error;
use crate::capability::connection_settings::ConnectionSettings;
use crate::capability::pool::{Lease, Pool};
use crate::config::Database as Address;

/// Jobs that each hold a connection and want another may be waiting for each other.
const WAIT_WHILE_HOLDING: Duration = Duration::from_secs(10);

pub struct Database {
    address: Address,
    pool: Arc<Pool<dyn Driver>>,
}

impl Database {
    pub fn new(address: Address, connections: usize) -> Self {
        Self { address, pool: Pool::new(connections) }
    }

    /// For `thallo check`, which creates nothing.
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

    /// Runs a statement outside any transaction. `holds_one` says that the job has one open beside it.
    pub(super) async fn run(
        &self,
        settings: &ConnectionSettings,
        holds_one: bool,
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
        let mut lease = self.lease(settings, holds_one).await?;
        let result = lease.connection.run_alone(&statement, parameters, reply, last_insert_id).await;
        match (&result, lease.connection.cleanup()) {
            (Ok(_) | Err(Fault::Refused(_)), Cleanup::Nothing) => lease.give_back(),
            (Ok(_) | Err(Fault::Refused(_)), Cleanup::Reset) => lease.give_back_after(|connection| connection.reset()),
            (Err(Fault::Lost(_)), _) => lease.condemn(),
            _ => {}
        }
        result.map_err(|fault| fault.explain(settings))
    }

    pub(super) async fn begin(
        &self,
        settings: &ConnectionSettings,
        holds_one: bool,
        last_insert_id: i64,
    ) -> Result<Transaction, Error> {
        Transaction::begin(self.lease(settings, holds_one).await?, self.dialect(), last_insert_id).await
    }

    fn dialect(&self) -> Dialect {
        match self.address {
            Address::Postgres(_) => Dialect::Postgres,
            Address::MySql(_) => Dialect::MySql,
            Address::Sqlite { .. } => Dialect::Sqlite,
        }
    }

    async fn lease(&self, settings: &ConnectionSettings, holds_one: bool) -> Result<Lease<dyn Driver>, Error> {
        let patience = if holds_one { WAIT_WHILE_HOLDING } else { Duration::MAX };
        let turn = tokio::time::timeout(patience, self.pool.turn()).await.map_err(|_| {
            let key = settings.key("connections");
            Error::Failed(format!("no connection came free while the job held a transaction; use that, or raise {key}"))
        })?;
        // Boxed, to keep a handshake's large state out of every statement's future.
        self.pool.lease_untimed(turn, Box::pin(self.connect(settings))).await
    }

    async fn connect(&self, settings: &ConnectionSettings) -> Result<Box<dyn Driver>, Error> {
        let connected = match &self.address {
            Address::Postgres(url) => postgres::connect(&url.0, settings.max_reply).await,
            Address::MySql(url) => mysql::connect(&url.0, settings.max_reply).await,
            Address::Sqlite { path, write } => sqlite::open(path.clone(), *write, settings.max_reply).await,
        };
        connected.map_err(|fault| Error::Failed(format!("cannot connect: {}", Error::from(fault).into_text())))
    }
}
