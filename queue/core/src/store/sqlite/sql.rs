//! A transaction in progress, with its cached statements.

use std::collections::BTreeMap;
use std::path::Path;

use rusqlite::{CachedStatement, Connection};

use super::columns::{Columns, Parameters};
use super::error::SqliteResult;
use crate::Result;
use crate::store::columns::{Bind, Read};
use crate::store::machine::Keyed;
use crate::store::request::Notification;
use crate::time::Timestamp;

pub(super) struct Sql<'c> {
    connection: &'c Connection,
    path: &'c Path,
    pub now: Timestamp,
    /// To send if the transaction commits.
    pub notifications: Vec<Notification>,
    /// The last key of each table that the machine has been given.
    pub last_keys: BTreeMap<Keyed, i64>,
}

/// A statement that can be run many times.
pub(super) struct Prepared<'c>(CachedStatement<'c>);

impl<'c> Sql<'c> {
    pub fn new(connection: &'c Connection, path: &'c Path, now: Timestamp) -> Self {
        Self { connection, path, now, notifications: Vec::new(), last_keys: BTreeMap::new() }
    }

    pub fn prepare(&self, sql: &str) -> SqliteResult<Prepared<'c>> {
        Ok(Prepared(self.connection.prepare_cached(sql)?))
    }

    /// Gives how many rows changed.
    pub fn run(&self, sql: &str, parameters: impl Bind) -> SqliteResult<usize> {
        self.prepare(sql)?.run(parameters)
    }

    pub fn first<T: Read>(&self, sql: &str, parameters: impl Bind) -> SqliteResult<Option<T>> {
        self.prepare(sql)?.first(parameters)
    }

    pub fn all<T: Read>(&self, sql: &str, parameters: impl Bind) -> SqliteResult<Vec<T>> {
        let mut rows = Vec::new();
        self.prepare(sql)?.visit(parameters, |row| {
            rows.push(row);
            Ok(true)
        })?;
        Ok(rows)
    }

    pub fn exists(&self, sql: &str, parameters: impl Bind) -> SqliteResult<bool> {
        Ok(self.first::<i64>(sql, parameters)?.is_some())
    }

    /// Runs `work`, and gives its error in the form that the machine takes.
    pub fn for_machine<T>(&mut self, work: impl FnOnce(&mut Self) -> SqliteResult<T>) -> Result<T> {
        work(self).map_err(|error| error.in_file(self.path))
    }
}

impl Prepared<'_> {
    /// Gives how many rows changed.
    pub fn run(&mut self, parameters: impl Bind) -> SqliteResult<usize> {
        parameters.bind(&mut Parameters::of(&mut self.0))?;
        Ok(self.0.raw_execute()?)
    }

    pub fn first<T: Read>(&mut self, parameters: impl Bind) -> SqliteResult<Option<T>> {
        parameters.bind(&mut Parameters::of(&mut self.0))?;
        self.0.raw_query().next()?.map(|row| T::read(&mut Columns::of(row))).transpose()
    }

    /// Visits rows until `visit` gives false. SQLite reads none beyond that one.
    pub fn visit<T: Read>(
        &mut self,
        parameters: impl Bind,
        mut visit: impl FnMut(T) -> SqliteResult<bool>,
    ) -> SqliteResult<()> {
        parameters.bind(&mut Parameters::of(&mut self.0))?;
        let mut rows = self.0.raw_query();
        while let Some(row) = rows.next()?
            && visit(T::read(&mut Columns::of(row))?)?
        {}
        Ok(())
    }
}
