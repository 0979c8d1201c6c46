//! A transaction in progress: its time, its cached statements, and the signals that it will send.

use std::cell::RefCell;
use std::str::FromStr;

use rusqlite::types::FromSql;
use rusqlite::{Connection, Params, Row};

use super::fault::Result;
use crate::job::Invalid;
use crate::store::Signal;
use crate::time::Timestamp;

pub(super) struct Tx<'a> {
    connection: &'a Connection,
    /// Read once the lock is held, so that time does not run backwards from one write to the next.
    pub(super) now: Timestamp,
    signals: RefCell<Vec<Signal>>,
}

impl<'a> Tx<'a> {
    pub(super) fn new(connection: &'a Connection) -> Self {
        Self { connection, now: Timestamp::now(), signals: RefCell::default() }
    }

    /// Gives how many rows changed.
    pub(super) fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    /// Gives the new row's key, or `None` if a conflict clause left it out.
    pub(super) fn insert(&self, sql: &str, params: impl Params) -> Result<Option<i64>> {
        Ok((self.run(sql, params)? > 0).then(|| self.connection.last_insert_rowid()))
    }

    /// Visits rows until `visit` gives false. SQLite reads none beyond that one.
    pub(super) fn visit(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(&Row) -> Result<bool>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()?
            && visit(row)?
        {}
        Ok(())
    }

    pub(super) fn all<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
        self.connection.prepare_cached(sql)?.query_and_then(params, read)?.collect()
    }

    pub(super) fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.connection.prepare_cached(sql)?.query_and_then(params, read)?.next().transpose()
    }

    /// For a query that always has a row.
    pub(super) fn one<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row) -> Result<T>) -> Result<T> {
        Ok(self.first(sql, params, read)?.ok_or(rusqlite::Error::QueryReturnedNoRows)?)
    }

    pub(super) fn exists(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.connection.prepare_cached(sql)?.exists(params)?)
    }

    /// Sends `signal` if the transaction commits.
    pub(super) fn signal(&self, signal: Signal) {
        let mut signals = self.signals.borrow_mut();
        if !signals.contains(&signal) {
            signals.push(signal);
        }
    }

    pub(super) fn take_signals(&self) -> Vec<Signal> {
        self.signals.take()
    }
}

/// Reads a row of one column.
pub(super) fn value<T: FromSql>(row: &Row) -> Result<T> {
    Ok(row.get(0)?)
}

pub(super) fn name<T: FromStr<Err = Invalid>>(row: &Row, column: usize) -> Result<T> {
    Ok(row.get_ref(column)?.as_str().map_err(rusqlite::Error::from)?.parse()?)
}

pub(super) fn blob<'r>(row: &'r Row, column: usize) -> Result<Option<&'r [u8]>> {
    Ok(row.get_ref(column)?.as_blob_or_null().map_err(rusqlite::Error::from)?)
}
