//! The statements of an `async` handler, which the node runs in the background.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use super::{Database, Transaction, Value};
use crate::capability::call::finish;
use crate::sys::calls::{self, Reply};
use crate::{Async, AsyncContext, Call, HostError};

impl AsyncContext {
    /// The database with this name in the plugin's `sql` table. Statements that overlap each take a connection.
    pub fn sql<'a>(&'a self, name: &'a str) -> Database<'a, Async> {
        Database(name, PhantomData)
    }
}

impl<'a> Database<'a, Async> {
    /// Runs a statement, and gives its rows.
    pub fn query<T: DeserializeOwned + 'a>(&self, statement: &str, parameters: &[Value]) -> Call<'a, Vec<T>> {
        let (name, statement, parameters) = (self.0, statement.to_owned(), parameters.to_vec());
        Box::pin(async move { rows(calls::start_query(name, &statement, &parameters)).await })
    }

    /// Runs a statement, and gives how many rows changed.
    pub fn execute(&self, statement: &str, parameters: &[Value]) -> Call<'a, u64> {
        let (name, statement, parameters) = (self.0, statement.to_owned(), parameters.to_vec());
        Box::pin(async move { changed(calls::start_execute(name, &statement, &parameters)).await })
    }

    /// Starts a transaction.
    pub fn begin(&self) -> Call<'a, Transaction<'a, Async>> {
        let name = self.0;
        let pick = |reply| if let Reply::Begin(transaction) = reply { Some(transaction) } else { None };
        Box::pin(async move { Ok(Transaction(finish(calls::start_begin(name), pick).await?, PhantomData)) })
    }
}

/// Its statements run in the order they are started. Dropping one while it runs rolls the transaction back.
impl<'a> Transaction<'a, Async> {
    /// Runs a statement, and gives its rows.
    pub fn query<'t, T: DeserializeOwned + 't>(&'t self, statement: &str, parameters: &[Value]) -> Call<'t, Vec<T>> {
        let (statement, parameters) = (statement.to_owned(), parameters.to_vec());
        Box::pin(async move { rows(calls::start_query_in(&self.0, &statement, &parameters)).await })
    }

    /// Runs a statement, and gives how many rows changed.
    pub fn execute(&self, statement: &str, parameters: &[Value]) -> Call<'_, u64> {
        let (statement, parameters) = (statement.to_owned(), parameters.to_vec());
        Box::pin(async move { changed(calls::start_execute_in(&self.0, &statement, &parameters)).await })
    }

    /// Commits at once, however the job then ends.
    pub fn commit(self) -> Call<'a, ()> {
        let pick = |reply| matches!(reply, Reply::Commit).then_some(());
        Box::pin(async move { finish(calls::start_commit(&self.0), pick).await })
    }

    /// Undoes its statements. The handler's other futures are not polled until the database has answered.
    pub fn rollback(self) -> Call<'a, ()> {
        Box::pin(async move { self.0.rollback() })
    }
}

async fn rows<T: DeserializeOwned>(id: u32) -> Result<Vec<T>, HostError> {
    finish(id, |reply| if let Reply::Query(rows) = reply { Some(rows) } else { None }).await?.decode()
}

async fn changed(id: u32) -> Result<u64, HostError> {
    finish(id, |reply| if let Reply::Execute(changed) = reply { Some(changed) } else { None }).await
}
