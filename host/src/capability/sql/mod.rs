//! `thallo:plugin/sql`: statements and transactions on the databases of the plugin's `sql` table.
//!
//! Each operation is a future that owns what it needs, so `calls` can run the same one in the background.

mod database;
mod driver;
mod functions;
mod keep_alive;
mod mysql;
mod once;
mod once_table;
mod open_transactions;
mod postgres;
mod routine;
mod sqlite;
mod statement;
mod tokens;
mod transaction;

use std::pin::pin;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

pub use self::database::Database;
pub use self::driver::Reply;
use self::open_transactions::{Handle, SkipGuard};
pub use self::open_transactions::{OpenTransaction, Transactions};
use super::bindings::thallo::plugin::sql::{Host, HostTransaction, Rows, Value};
use super::trace::end_span;
use super::{Call, Capabilities, Error, Grants};
use crate::config;
use crate::telemetry::Span;

/// What the guest wants back from a statement.
#[derive(Clone, Copy)]
pub enum ResultKind {
    Rows,
    Count,
}

impl Host for Capabilities {
    async fn query(&mut self, database: String, statement: String, parameters: Vec<Value>) -> Result<Rows, Error> {
        Ok(self.run_standalone(database, statement, parameters, ResultKind::Rows)?.await?.rows)
    }

    async fn execute(&mut self, database: String, statement: String, parameters: Vec<Value>) -> Result<u64, Error> {
        Ok(self.run_standalone(database, statement, parameters, ResultKind::Count)?.await?.changed)
    }

    async fn begin(&mut self, database: String) -> Result<Handle, Error> {
        let opened = self.begin_transaction(database)?.await?;
        Ok(self.sql.insert(opened))
    }
}

impl HostTransaction for Capabilities {
    async fn query(&mut self, handle: Handle, statement: String, parameters: Vec<Value>) -> Result<Rows, Error> {
        Ok(self.run_in_transaction(&handle, statement, parameters, ResultKind::Rows)?.await?.rows)
    }

    async fn execute(&mut self, handle: Handle, statement: String, parameters: Vec<Value>) -> Result<u64, Error> {
        Ok(self.run_in_transaction(&handle, statement, parameters, ResultKind::Count)?.await?.changed)
    }

    async fn commit(&mut self, handle: Handle) -> Result<(), Error> {
        self.commit_transaction(&handle)?.await
    }

    async fn rollback(&mut self, handle: Handle) -> Result<(), Error> {
        self.sql.once.remove(&handle.rep());
        let opened = self.sql.open.remove(&handle.rep()).ok_or_else(ended)?;
        opened.transaction.lock().await.take().ok_or_else(ended)?.rollback().await;
        Ok(())
    }

    async fn drop(&mut self, handle: Handle) -> wasmtime::Result<()> {
        // This fails only if the transaction has ended already, as it has after a commit.
        let _ = self.rollback(handle).await;
        Ok(())
    }
}

impl Capabilities {
    pub(super) fn run_standalone(
        &mut self,
        name: String,
        statement: String,
        parameters: Vec<Value>,
        wanted: ResultKind,
    ) -> Result<impl Future<Output = Result<Reply, Error>> + use<>, Error> {
        let (call, grants, has_open_transaction) = (self.running()?, self.grants.clone(), !self.sql.open.is_empty());
        check_granted(&grants, &name)?;
        call.reach_outside();
        let last_insert_id = self.sql.last_insert_id(&name);
        let span = statement_span(&call, &grants, &name, &statement);
        Ok(async move {
            let work = with_last_insert_id(&last_insert_id, async |id| {
                let (settings, reply) = (&grants.connection_settings, wanted.reply(&grants));
                grants.sql[&name].run(settings, has_open_transaction, &statement, parameters, reply, id).await
            });
            end_span(span, call.gate.run_while_open(work).await).map_err(about(&name))
        })
    }

    pub(super) fn begin_transaction(
        &mut self,
        database: String,
    ) -> Result<impl Future<Output = Result<OpenTransaction, Error>> + use<>, Error> {
        let (call, grants, has_open_transaction) = (self.running()?, self.grants.clone(), !self.sql.open.is_empty());
        check_granted(&grants, &database)?;
        let last_insert_id = self.sql.last_insert_id(&database).load(Relaxed);
        let span = statement_span(&call, &grants, &database, "BEGIN");
        Ok(async move {
            let (settings, idle_timeout) = (&grants.connection_settings, call.gate.lease());
            // BEGIN may take locks, so a suspension undoes it too. The guest has lost nothing yet, and need not know.
            loop {
                let gate = call.gate.watch().await;
                let work = grants.sql[&database].begin(settings, has_open_transaction, last_insert_id, idle_timeout);
                if let Some(begun) = gate.run_until_closed(work).await.filter(|_| !gate.has_closed()) {
                    let transaction = end_span(span, begun).map_err(about(&database))?;
                    return Ok(OpenTransaction::new(database, transaction, &call, gate));
                }
            }
        })
    }

    pub(super) fn run_in_transaction(
        &mut self,
        handle: &Handle,
        statement: String,
        parameters: Vec<Value>,
        wanted: ResultKind,
    ) -> Result<impl Future<Output = Result<Reply, Error>> + use<>, Error> {
        let (call, grants) = (self.running()?, self.grants.clone());
        let opened = self.sql.open.get(&handle.rep()).ok_or_else(ended)?.clone();
        call.reach_outside();
        let span = statement_span(&call, &grants, &opened.database, &statement);
        let skip_guard = SkipGuard(Some(opened.has_skipped_statement.clone()));
        Ok(async move {
            let work = pin!(opened.unless_suspended(&call, async {
                let mut transaction = opened.lock().await?;
                let transaction = transaction.as_mut().ok_or_else(ended)?;
                let (settings, reply) = (&grants.connection_settings, wanted.reply(&grants));
                transaction.run(settings, &statement, parameters, reply).await
            }));
            // Declared after `work`, so that on a cancellation it is dropped before the next statement gets the lock.
            let mut skip_guard = skip_guard;
            let reply = work.await;
            skip_guard.0 = None;
            end_span(span, reply).map_err(about(&opened.database))
        })
    }

    pub(super) fn commit_transaction(
        &mut self,
        handle: &Handle,
    ) -> Result<impl Future<Output = Result<(), Error>> + use<>, Error> {
        if self.sql.once.contains_key(&handle.rep()) {
            return Err(Error::Invalid("the transaction of `once` commits by itself, with the step's result".into()));
        }
        let opened = self.sql.open.remove(&handle.rep()).ok_or_else(ended)?;
        let (call, last_insert_id) = (self.running()?, self.sql.last_insert_id(&opened.database));
        let span = statement_span(&call, &self.grants, &opened.database, "COMMIT");
        Ok(async move {
            let take = async { opened.lock().await?.take().ok_or_else(ended) };
            let transaction = opened.unless_suspended(&call, take).await.map_err(about(&opened.database))?;
            // A suspension does not stop a COMMIT that is on its way, or nobody would know whether it took effect.
            let work = with_last_insert_id(&last_insert_id, async |id| transaction.commit(id).await);
            end_span(span, opened.note_loss(&call, call.gate.run_while_open(work).await))
                .map_err(about(&opened.database))
        })
    }
}

impl ResultKind {
    fn reply(self, grants: &Grants) -> Reply {
        match self {
            Self::Rows => Reply::rows(grants.config.max_reply),
            Self::Count => Reply::count(),
        }
    }
}

/// Lends `work` the job's last inserted id. Only a new id is stored, since another statement may have run meanwhile.
async fn with_last_insert_id<T>(last_insert_id: &AtomicI64, work: impl AsyncFnOnce(&mut i64) -> T) -> T {
    let before = last_insert_id.load(Relaxed);
    let mut after = before;
    let output = work(&mut after).await;
    if after != before {
        last_insert_id.store(after, Relaxed);
    }
    output
}

fn statement_span(call: &Call, grants: &Grants, database: &str, statement: &str) -> Option<Span> {
    let system = match grants.config.sql.get(database)? {
        config::Database::Postgres(_) => "postgresql",
        config::Database::MySql(_) => "mysql",
        config::Database::Sqlite { .. } => "sqlite",
    };
    call.database_span(system, database, statement)
}

fn check_granted(grants: &Grants, name: &str) -> Result<(), Error> {
    let deny = || grants.deny(&format!("the database {name:?}"), "sql", &format!("{name} = \"URL\""));
    grants.sql.contains_key(name).then_some(()).ok_or_else(deny)
}

fn about(name: &str) -> impl FnOnce(Error) -> Error {
    move |error| error.about(&format!("database {name:?}"))
}

fn ended() -> Error {
    Error::Invalid("the transaction has ended: it was committed or rolled back, or its job is over".into())
}
