//! Steps whose result commits in one transaction with their SQL.

use std::marker::PhantomData;

use super::{Database, Transaction};
use crate::capability::steps::{encode_result, inside, poll_inside, read};
use crate::sys::sql_once::{self, Begun};
use crate::{Async, Decode, Encode, Result};

impl Database<'_> {
    /// A step whose statements commit exactly once, in one transaction with its result. It needs PostgreSQL.
    ///
    /// Later attempts get that result, and skip `work`. If `work` fails, the transaction rolls back. The rules of
    /// [`Context::step`](crate::Context::step) hold.
    ///
    /// ```
    /// # use thallo_sdk::{Context, Result, params};
    /// fn credit(ctx: &Context, account: i64) -> Result<u64> {
    ///     ctx.sql("main").once("credit", |tx| {
    ///         Ok(tx.execute("UPDATE accounts SET balance = balance + 10 WHERE id = $1", params![account])?)
    ///     })
    /// }
    /// ```
    pub fn once<T: Encode + Decode>(&self, name: &str, work: impl FnOnce(&Transaction<'_>) -> Result<T>) -> Result<T> {
        let transaction = match sql_once::begin(self.0, name)? {
            Begun::Saved(bytes) => return read(name, bytes),
            Begun::Open(transaction) => Transaction(transaction, PhantomData),
        };
        let result = inside(name, || work(&transaction))?;
        commit(transaction, name, result)
    }
}

impl<'a> Database<'a, Async> {
    /// A step whose statements commit exactly once, in one transaction with its result. It needs PostgreSQL.
    ///
    /// Later attempts get that result, and skip `work`. If `work` fails or the future is dropped, the transaction rolls
    /// back. The handler's other futures are not polled while the transaction begins or commits. So await one
    /// before you start the next: a joined one that finds no free connection fails after 10 s.
    ///
    /// ```
    /// # use thallo_sdk::{AsyncContext, Result, params};
    /// async fn credit(ctx: &AsyncContext, account: i64) -> Result<u64> {
    ///     let credit = "UPDATE accounts SET balance = balance + 10 WHERE id = $1";
    ///     ctx.sql("main").once("credit", async |tx| Ok(tx.execute(credit, params![account]).await?)).await
    /// }
    /// ```
    pub fn once<T: Encode + Decode, Work: AsyncFnOnce(&Transaction<'a, Async>) -> Result<T>>(
        &self,
        name: &str,
        work: Work,
    ) -> impl Future<Output = Result<T>> + use<'a, T, Work> {
        let (database, name) = (self.0, name.to_owned());
        async move {
            let transaction = match sql_once::begin(database, &name)? {
                Begun::Saved(bytes) => return read(&name, bytes),
                Begun::Open(transaction) => Transaction(transaction, PhantomData),
            };
            let result = poll_inside(&name, async { work(&transaction).await }).await?;
            commit(transaction, &name, result)
        }
    }
}

/// Gives the result as it reads back, so that every attempt sees the same value.
fn commit<T: Encode + Decode, Mode>(transaction: Transaction<'_, Mode>, name: &str, result: T) -> Result<T> {
    let bytes = encode_result(name, result)?;
    sql_once::commit(&transaction.0, &bytes)?;
    read(name, bytes)
}
