//! Statements on the databases of the plugin's `sql` table.
//!
//! ```
//! # use thallo_sdk::{Context, Result, params};
//! #[derive(serde::Deserialize)]
//! struct Member { id: i64, email: Option<String> }
//!
//! fn invite(ctx: &Context, club: i64) -> Result {
//!     let tx = ctx.sql("main").begin()?;
//!     for member in tx.query::<Member>("SELECT id, email FROM members WHERE club = $1", params![club])? {
//!         tx.execute("INSERT INTO invitations VALUES ($1, $2)", params![member.id, member.email])?;
//!     }
//!     Ok(tx.commit()?)
//! }
//! ```
//!
//! Placeholders are the database's own: `$1` or `?`. A row reads as a struct or map by the columns'
//! names, as a tuple by their order, or as a plain value if there is one column.

mod background;
mod once;
pub(crate) mod parameter;
mod row;
mod value;

use std::marker::PhantomData;

use serde::de::DeserializeOwned;

pub(crate) use self::row::Rows;
pub use self::value::Value;
use crate::{Blocking, Context, HostError, sys};

impl Context {
    /// The database with this name in the plugin's `sql` table.
    pub fn sql<'a>(&'a self, name: &'a str) -> Database<'a> {
        Database(name, PhantomData)
    }
}

/// A database. Each statement commits on its own.
#[derive(Clone, Copy, Debug)]
pub struct Database<'a, Mode = Blocking>(&'a str, PhantomData<Mode>);

impl<'a> Database<'a> {
    /// Runs a statement, and gives its rows.
    pub fn query<T: DeserializeOwned>(&self, statement: &str, parameters: &[Value]) -> Result<Vec<T>, HostError> {
        sys::sql::query(self.0, statement, parameters)?.decode()
    }

    /// Runs a statement, and gives how many rows changed.
    pub fn execute(&self, statement: &str, parameters: &[Value]) -> Result<u64, HostError> {
        sys::sql::execute(self.0, statement, parameters)
    }

    /// Starts a transaction.
    pub fn begin(&self) -> Result<Transaction<'a>, HostError> {
        Ok(Transaction(sys::sql::begin(self.0)?, PhantomData))
    }
}

/// Statements that commit together. Dropped with no commit, it rolls back.
#[derive(Debug)]
#[must_use = "a transaction rolls back unless it is committed"]
pub struct Transaction<'a, Mode = Blocking>(sys::sql::Transaction, PhantomData<(&'a Context, Mode)>);

impl Transaction<'_> {
    /// Runs a statement, and gives its rows.
    pub fn query<T: DeserializeOwned>(&self, statement: &str, parameters: &[Value]) -> Result<Vec<T>, HostError> {
        self.0.query(statement, parameters)?.decode()
    }

    /// Runs a statement, and gives how many rows changed.
    pub fn execute(&self, statement: &str, parameters: &[Value]) -> Result<u64, HostError> {
        self.0.execute(statement, parameters)
    }

    /// Commits at once, however the job then ends.
    pub fn commit(self) -> Result<(), HostError> {
        self.0.commit()
    }

    /// Undoes its statements.
    pub fn rollback(self) -> Result<(), HostError> {
        self.0.rollback()
    }
}
