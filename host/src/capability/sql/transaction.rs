//! A transaction, with PostgreSQL's rule on every database: once a statement fails, it can only roll back.
//!
//! MySQL and SQLite undo a whole transaction on some errors, and would then commit each later statement by itself.

use super::Value;
use super::driver::{Cleanup, Driver, DriverError, Reply};
use super::statement::{Kind, Statement};
use super::tokens::Dialect;
use crate::capability::Error;
use crate::capability::connection_settings::ConnectionSettings;
use crate::capability::pool::PooledConnection;

pub struct Transaction {
    /// None once the connection is closed, which has rolled the transaction back.
    pooled: Option<PooledConnection<dyn Driver>>,
    dialect: Dialect,
    has_failed: bool,
}

impl Transaction {
    pub async fn begin(
        mut pooled: PooledConnection<dyn Driver>,
        dialect: Dialect,
        last_insert_id: i64,
    ) -> Result<Self, Error> {
        match pooled.connection.begin(last_insert_id).await {
            Ok(()) => Ok(Self { pooled: Some(pooled), dialect, has_failed: false }),
            Err(error) => Err(close(pooled, error)),
        }
    }

    pub async fn run(
        &mut self,
        settings: &ConnectionSettings,
        statement: &str,
        parameters: Vec<Value>,
        reply: Reply,
    ) -> Result<Reply, Error> {
        let statement = Statement::new(statement, self.dialect);
        if statement.kind == Kind::Control {
            return Err(Error::Invalid("end a transaction with its `commit` or `rollback`".into()));
        }
        let may_go_on = !self.has_failed || statement.kind == Kind::RollbackTo;
        let mut pooled = self.pooled.take_if(|_| may_go_on).ok_or_else(must_roll_back)?;
        let result = pooled.connection.run(&statement, parameters, reply).await;
        self.has_failed = result.is_err();
        match &result {
            Ok(_) | Err(DriverError::Refused(_)) => self.pooled = Some(pooled),
            Err(DriverError::Lost(_)) => pooled.close_with_idle(),
            Err(_) => {}
        }
        result.map_err(|error| error.explain(settings))
    }

    pub async fn commit(self, last_insert_id: &mut i64) -> Result<(), Error> {
        if self.has_failed {
            self.rollback().await;
            return Err(must_roll_back());
        }
        self.end("COMMIT", last_insert_id).await
    }

    /// Rolls back. An error needs no report, since the connection is then closed, which rolls back too.
    pub async fn rollback(self) {
        let _ = self.end("ROLLBACK", &mut 0).await;
    }

    /// Commits or rolls back. This waits for the connection's reset too, so that the session's locks are free when it
    /// returns.
    async fn end(self, word: &'static str, last_insert_id: &mut i64) -> Result<(), Error> {
        let mut pooled = self.pooled.ok_or_else(must_roll_back)?;
        if let Err(error) = pooled.connection.end(word, last_insert_id).await {
            return Err(close(pooled, error));
        }
        let cleanup = pooled.connection.cleanup();
        if cleanup == Cleanup::Nothing || (cleanup == Cleanup::Reset && pooled.connection.reset().await) {
            pooled.release();
        }
        Ok(())
    }
}

fn close(pooled: PooledConnection<dyn Driver>, error: DriverError) -> Error {
    if let DriverError::Lost(_) = error {
        pooled.close_with_idle();
    }
    error.into()
}

fn must_roll_back() -> Error {
    Error::Failed("an earlier statement of the transaction failed, so it can only roll back".into())
}
