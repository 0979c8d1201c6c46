//! A transaction, with PostgreSQL's rule on every database: once a statement fails, it can only roll back.
//!
//! MySQL and SQLite undo a whole transaction on some errors, and would then commit each later statement by itself.

use super::Value;
use super::driver::{Driver, Fault, Reply};
use super::statement::{self, Kind};
use crate::capability::pool::Lease;
use crate::capability::{Error, Grants};

pub struct Transaction {
    /// None once the connection is closed, which has rolled it back.
    lease: Option<Lease<dyn Driver>>,
    is_postgres: bool,
    has_failed: bool,
    is_plain: bool,
}

impl Transaction {
    pub async fn begin(lease: Lease<dyn Driver>, is_postgres: bool) -> Result<Self, Error> {
        let lease = control(lease, "BEGIN").await?;
        Ok(Self { lease: Some(lease), is_postgres, has_failed: false, is_plain: true })
    }

    pub async fn run(
        &mut self,
        grants: &Grants,
        statement: &str,
        parameters: Vec<Value>,
        reply: Reply,
    ) -> Result<Reply, Error> {
        let kind = statement::kind(statement, self.is_postgres);
        if kind == Kind::Control {
            return Err(Error::Invalid("end a transaction with its `commit` or `rollback`".into()));
        }
        let may_go_on = !self.has_failed || kind == Kind::RollbackTo;
        let mut lease = self.lease.take_if(|_| may_go_on).ok_or_else(doomed)?;
        let result = lease.connection.run(statement, parameters, reply).await;
        self.has_failed = result.is_err();
        self.is_plain &= kind != Kind::Unknown;
        match &result {
            Ok(_) | Err(Fault::Refused(_)) => self.lease = Some(lease),
            Err(Fault::Lost(_)) => lease.condemn(),
            Err(_) => {}
        }
        result.map_err(|fault| fault.explain(grants))
    }

    pub async fn commit(self) -> Result<(), Error> {
        if self.has_failed {
            self.rollback().await;
            return Err(doomed());
        }
        self.end("COMMIT").await
    }

    /// If the server does not confirm it, the connection is closed, to the same effect.
    pub async fn rollback(self) {
        let _ = self.end("ROLLBACK").await;
    }

    async fn end(self, word: &'static str) -> Result<(), Error> {
        let lease = control(self.lease.ok_or_else(doomed)?, word).await?;
        if self.is_plain {
            lease.give_back();
        }
        Ok(())
    }
}

async fn control(mut lease: Lease<dyn Driver>, word: &'static str) -> Result<Lease<dyn Driver>, Error> {
    let Err(fault) = lease.connection.control(word).await else { return Ok(lease) };
    if let Fault::Lost(_) = fault {
        lease.condemn();
    }
    Err(fault.into())
}

fn doomed() -> Error {
    Error::Failed("an earlier statement of the transaction failed, so it can only roll back".into())
}
