//! `thallo:plugin/sql`: statements and transactions on the databases of the plugin's `sql` table.

mod database;
mod driver;
mod mysql;
mod postgres;
mod routine;
mod sqlite;
mod statement;
mod tokens;
mod transaction;

use std::collections::BTreeMap;

use wasmtime::component::Resource;

pub use self::database::Database;
use self::driver::Reply;
use self::transaction::Transaction;
use super::bindings::thallo::plugin::sql::{self as wit, Host, HostTransaction, Rows, Value};
use super::{Capabilities, Error, Grants, JobLog};

type Handle = Resource<wit::Transaction>;

/// The transactions of an instance's current job, and the ids of its last rows.
#[derive(Default)]
pub struct Transactions {
    /// With the database's name.
    open: BTreeMap<u32, (String, Transaction)>,
    /// Counts on across jobs, so that a handle which a guest has kept names no later transaction.
    last: u32,
    /// By database, what `last_insert_rowid()` or `LAST_INSERT_ID()` gives the job on whichever connection it gets.
    last_insert_ids: BTreeMap<String, i64>,
}

impl Transactions {
    /// Closes their connections, which rolls them back.
    pub(super) fn abandon(&mut self, log: &JobLog) {
        self.last_insert_ids.clear();
        while let Some((_, (name, _))) = self.open.pop_first() {
            log.warn(format!("a transaction on the database {name:?} was still open, and is rolled back"));
        }
    }
}

impl Host for Capabilities {
    async fn query(&mut self, database: String, statement: String, parameters: Vec<Value>) -> Result<Rows, Error> {
        Ok(self.run_alone(&database, &statement, parameters, Reply::rows).await?.rows)
    }

    async fn execute(&mut self, database: String, statement: String, parameters: Vec<Value>) -> Result<u64, Error> {
        Ok(self.run_alone(&database, &statement, parameters, Reply::count).await?.changed)
    }

    async fn begin(&mut self, database: String) -> Result<Handle, Error> {
        let (call, granted) = (self.running()?, granted(&self.grants, &database)?);
        let last_insert_id = self.sql.last_insert_ids.get(&database).copied().unwrap_or_default();
        let begun = call.gate.hold(granted.begin(&self.grants, !self.sql.open.is_empty(), last_insert_id)).await;
        let transaction = begun.map_err(about(&database))?;
        self.sql.last = self.sql.last.wrapping_add(1);
        self.sql.open.insert(self.sql.last, (database, transaction));
        Ok(Resource::new_own(self.sql.last))
    }
}

impl HostTransaction for Capabilities {
    async fn query(&mut self, handle: Handle, statement: String, parameters: Vec<Value>) -> Result<Rows, Error> {
        Ok(self.run_within(&handle, &statement, parameters, Reply::rows).await?.rows)
    }

    async fn execute(&mut self, handle: Handle, statement: String, parameters: Vec<Value>) -> Result<u64, Error> {
        Ok(self.run_within(&handle, &statement, parameters, Reply::count).await?.changed)
    }

    async fn commit(&mut self, handle: Handle) -> Result<(), Error> {
        let (name, transaction) = self.sql.open.remove(&handle.rep()).ok_or_else(ended)?;
        let call = self.running()?;
        let last_insert_id = self.sql.last_insert_ids.entry(name.clone()).or_default();
        call.gate.hold(transaction.commit(last_insert_id)).await.map_err(about(&name))
    }

    async fn rollback(&mut self, handle: Handle) -> Result<(), Error> {
        self.sql.open.remove(&handle.rep()).ok_or_else(ended)?.1.rollback().await;
        Ok(())
    }

    async fn drop(&mut self, handle: Handle) -> wasmtime::Result<()> {
        // It fails only if the transaction has ended already.
        let _ = self.rollback(handle).await;
        Ok(())
    }
}

impl Capabilities {
    async fn run_alone(
        &mut self,
        name: &str,
        statement: &str,
        parameters: Vec<Value>,
        wanted: fn(&Grants) -> Reply,
    ) -> Result<Reply, Error> {
        let (call, grants, holds_one) = (self.running()?, &self.grants, !self.sql.open.is_empty());
        let database = granted(grants, name)?;
        call.reach_outside();
        let last_insert_id = self.sql.last_insert_ids.entry(name.into()).or_default();
        let work = database.run(grants, holds_one, statement, parameters, wanted(grants), last_insert_id);
        call.gate.hold(work).await.map_err(about(name))
    }

    async fn run_within(
        &mut self,
        handle: &Handle,
        statement: &str,
        parameters: Vec<Value>,
        wanted: fn(&Grants) -> Reply,
    ) -> Result<Reply, Error> {
        let call = self.running()?;
        let (name, transaction) = self.sql.open.get_mut(&handle.rep()).ok_or_else(ended)?;
        call.reach_outside();
        call.gate
            .hold(transaction.run(&self.grants, statement, parameters, wanted(&self.grants)))
            .await
            .map_err(about(name))
    }
}

fn granted<'a>(grants: &'a Grants, name: &str) -> Result<&'a Database, Error> {
    let deny = || grants.deny(&format!("the database {name:?}"), "sql", &format!("{name} = \"URL\""));
    grants.sql.get(name).ok_or_else(deny)
}

fn about(name: &str) -> impl FnOnce(Error) -> Error {
    move |error| error.about(&format!("database {name:?}"))
}

fn ended() -> Error {
    Error::Invalid("the transaction has ended: it was committed or rolled back, or its job is over".into())
}
