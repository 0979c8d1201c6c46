//! A transaction, with PostgreSQL's rule on every database: once a statement fails, it can only roll back.
//!
//! MySQL and SQLite undo a whole transaction on some errors, and would then commit each later statement by itself.

use super::Value;
use super::driver::{Cleanup, Driver, Fault, Reply};
use super::statement::{Kind, Statement};
use super::tokens::Dialect;
use crate::capability::Error;
use crate::capability::connection_settings::ConnectionSettings;
use crate::capability::pool::Lease;

pub struct Transaction {
    /// None once the connection is closed, which has rolled it back.
    lease: Option<Lease<dyn Driver>>,
    dialect: Dialect,
    has_failed: bool,
}

impl Transaction {
    pub async fn begin(mut lease: Lease<dyn Driver>, dialect: Dialect, last_insert_id: i64) -> Result<Self, Error> {
        match lease.connection.begin(last_insert_id).await {
            Ok(()) => Ok(Self { lease: Some(lease), dialect, has_failed: false }),
            Err(fault) => Err(close(lease, fault)),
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
        let mut lease = self.lease.take_if(|_| may_go_on).ok_or_else(doomed)?;
        let result = lease.connection.run(&statement, parameters, reply).await;
        self.has_failed = result.is_err();
        match &result {
            Ok(_) | Err(Fault::Refused(_)) => self.lease = Some(lease),
            Err(Fault::Lost(_)) => lease.condemn(),
            Err(_) => {}
        }
        result.map_err(|fault| fault.explain(settings))
    }

    pub async fn commit(self, last_insert_id: &mut i64) -> Result<(), Error> {
        if self.has_failed {
            self.rollback().await;
            return Err(doomed());
        }
        self.end("COMMIT", last_insert_id).await
    }

    /// If the server does not confirm it, the connection is closed, to the same effect.
    pub async fn rollback(self) {
        let _ = self.end("ROLLBACK", &mut 0).await;
    }

    /// It waits for the reset, so the transaction's locks are free when it returns.
    async fn end(self, word: &'static str, last_insert_id: &mut i64) -> Result<(), Error> {
        let mut lease = self.lease.ok_or_else(doomed)?;
        if let Err(fault) = lease.connection.end(word, last_insert_id).await {
            return Err(close(lease, fault));
        }
        let cleanup = lease.connection.cleanup();
        if cleanup == Cleanup::Nothing || (cleanup == Cleanup::Reset && lease.connection.reset().await) {
            lease.give_back();
        }
        Ok(())
    }
}

fn close(lease: Lease<dyn Driver>, fault: Fault) -> Error {
    if let Fault::Lost(_) = fault {
        lease.condemn();
    }
    fault.into()
}

fn doomed() -> Error {
    Error::Failed("an earlier statement of the transaction failed, so it can only roll back".into())
}
