//! A transaction, with PostgreSQL's rule on every database: once a statement fails, it can only roll back.
//!
//! MySQL and SQLite undo a whole transaction on some errors, and would then commit each later statement by itself.

use std::time::{Duration, Instant};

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
    /// A ping has found the connection broken.
    was_lost_while_idle: bool,
    /// When the server last answered.
    idle_since: Instant,
}

impl Transaction {
    pub async fn begin(
        mut pooled: PooledConnection<dyn Driver>,
        dialect: Dialect,
        last_insert_id: i64,
        idle_timeout: Option<Duration>,
    ) -> Result<Self, Error> {
        match pooled.connection.begin(last_insert_id, idle_timeout).await {
            Ok(()) => Ok(Self {
                pooled: Some(pooled),
                dialect,
                has_failed: false,
                was_lost_while_idle: false,
                idle_since: Instant::now(),
            }),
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
        let mut pooled = self.pooled.take_if(|_| may_go_on).ok_or_else(|| cannot_go_on(self.was_lost_while_idle))?;
        let result = pooled.connection.run(&statement, parameters, reply).await;
        (self.has_failed, self.idle_since) = (result.is_err(), Instant::now());
        match &result {
            Ok(_) | Err(DriverError::Refused(_)) => self.pooled = Some(pooled),
            Err(DriverError::Lost(_)) => pooled.close_with_idle(),
            Err(_) => {}
        }
        result.map_err(|error| error.explain(settings))
    }

    /// Keeps the server from ending the transaction as idle.
    pub async fn ping_if_idle_for(&mut self, period: Duration) {
        // The connection is taken out, so that a ping which is cut short closes it.
        let Some(mut pooled) = self.pooled.take_if(|_| self.idle_since.elapsed() >= period) else { return };
        if pooled.connection.ping().await {
            (self.pooled, self.idle_since) = (Some(pooled), Instant::now());
        } else {
            self.was_lost_while_idle = true;
            pooled.close_with_idle();
        }
    }

    /// Rolls back by closing the connection, which waits for no answer.
    pub fn close(&mut self) {
        self.pooled = None;
    }

    pub async fn commit(self, last_insert_id: &mut i64) -> Result<(), Error> {
        if self.has_failed {
            self.rollback().await;
            return Err(cannot_go_on(false));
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
        let mut pooled = self.pooled.ok_or_else(|| cannot_go_on(self.was_lost_while_idle))?;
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

fn cannot_go_on(was_lost_while_idle: bool) -> Error {
    let why = if was_lost_while_idle {
        "the connection was lost while the transaction was idle, so it is rolled back"
    } else {
        "an earlier statement of the transaction failed, so it can only roll back"
    };
    Error::Failed(why.into())
}
