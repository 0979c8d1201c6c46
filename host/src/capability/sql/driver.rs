//! What each kind of database implements.

use std::time::Duration;

use async_trait::async_trait;
use thallo_core::database;

use super::statement::Statement;
use super::{Rows, Value};
use crate::capability::Error;
use crate::capability::connection_settings::ConnectionSettings;
use crate::capability::pool::Ping;

pub type BoxDynError = Box<dyn std::error::Error + Send + Sync>;

/// One connection. Dropping it stops its statement and rolls back its transaction.
///
/// A session is one transaction, or one statement outside any. Nothing of it may reach the next session,
/// except the id of the row that the job last inserted, which the job carries from one to the next.
#[async_trait]
pub trait Driver: Ping + Send {
    /// Runs a guest's statement as a session of its own.
    async fn run_standalone(
        &mut self,
        statement: &Statement<'_>,
        parameters: Vec<Value>,
        reply: Reply,
        last_insert_id: &mut i64,
    ) -> Result<Reply, DriverError>;

    /// Starts a transaction. A server is to roll it back once it has had no statement and no ping for `idle_timeout`.
    async fn begin(&mut self, last_insert_id: i64, idle_timeout: Option<Duration>) -> Result<(), DriverError>;

    /// Runs a guest's statement in the transaction.
    async fn run(
        &mut self,
        statement: &Statement<'_>,
        parameters: Vec<Value>,
        reply: Reply,
    ) -> Result<Reply, DriverError>;

    /// Ends the transaction. `word` is COMMIT or ROLLBACK.
    async fn end(&mut self, word: &'static str, last_insert_id: &mut i64) -> Result<(), DriverError>;

    /// What the connection needs once a session has ended.
    fn cleanup(&self) -> Cleanup;

    /// Clears the session's state, and tells whether that succeeded.
    async fn reset(&mut self) -> bool {
        false
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cleanup {
    Nothing,
    Reset,
    Close,
}

pub enum DriverError {
    /// The statement failed, and the connection can still be used. After any other variant it must be closed.
    Refused(Error),
    /// The result is past the limit, and its rest is unread.
    TooLarge,
    /// A column's name, and why its value cannot be converted for the guest.
    Unreadable(String, BoxDynError),
    Lost(String),
}

impl DriverError {
    pub fn explain(self, settings: &ConnectionSettings) -> Error {
        match self {
            Self::TooLarge => settings.too_large("the result"),
            error => error.into(),
        }
    }
}

impl From<database::Error> for DriverError {
    fn from(error: database::Error) -> Self {
        const POSTGRES_SYNTAX_ERROR: &str = "42601";
        const MYSQL_SYNTAX_ERROR: u16 = 1064;
        match error {
            database::Error::TooLarge => Self::TooLarge,
            database::Error::Server(refusal) if !refusal.is_fatal => {
                let is_syntax = refusal.sqlstate == POSTGRES_SYNTAX_ERROR || refusal.number == Some(MYSQL_SYNTAX_ERROR);
                Self::Refused(if is_syntax { Error::Invalid } else { Error::Failed }(refusal.to_string()))
            }
            error => Self::Lost(error.to_string()),
        }
    }
}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        match error {
            DriverError::Refused(error) => error,
            DriverError::TooLarge => Self::TooLarge("the result is too large".into()),
            DriverError::Unreadable(column, why) => Self::Invalid(format!("column {column:?}: {why}; cast it to text")),
            DriverError::Lost(why) => Self::Failed(why),
        }
    }
}

/// The error for a statement that makes or needs `what`, a part of the session, outside a transaction.
pub fn needs_transaction(what: &str) -> Error {
    Error::Invalid(format!("{what} lasts only within a transaction; {USE_A_TRANSACTION}"))
}

pub const USE_A_TRANSACTION: &str = "start one with `begin`, and run the statements that belong together in it";

pub fn check_count(expected: usize, given: usize) -> Result<(), DriverError> {
    if expected == given {
        return Ok(());
    }
    let why = format!("the statement takes {expected} parameters, and was given {given}");
    Err(DriverError::Refused(Error::Invalid(why)))
}

/// A statement's result, as it arrives.
pub struct Reply {
    pub rows: Rows,
    pub changed: u64,
    /// How many more bytes the rows may take. None if they are not wanted.
    remaining: Option<usize>,
}

impl Reply {
    pub fn rows(max_reply: usize) -> Self {
        Self { remaining: Some(max_reply), ..Self::count() }
    }

    pub fn count() -> Self {
        Self { rows: Rows { columns: Vec::new(), rows: Vec::new() }, changed: 0, remaining: None }
    }

    /// How many more bytes the rows may take. None if they are not wanted.
    pub fn remaining(&self) -> Option<usize> {
        self.remaining
    }

    /// Sets the columns' names, unless there are rows already. A driver may call this again for the first row, since a
    /// cached statement may be older than its table's columns.
    pub fn set_columns(&mut self, columns: impl Iterator<Item = impl Into<String>>) {
        if self.remaining.is_some() && self.rows.rows.is_empty() {
            self.rows.columns = columns.map(Into::into).collect();
        }
    }

    /// Adds a row, of the value that `read` gives for each column.
    pub fn push(&mut self, mut read: impl FnMut(usize) -> Result<Value, BoxDynError>) -> Result<(), DriverError> {
        let Some(remaining) = &mut self.remaining else { return Ok(()) };
        let mut spend = |bytes| remaining.checked_sub(bytes).map(|left| *remaining = left).ok_or(DriverError::TooLarge);
        spend(size_of::<Vec<Value>>() + self.rows.columns.len() * size_of::<Value>())?;
        let mut row = Vec::with_capacity(self.rows.columns.len());
        for (index, column) in self.rows.columns.iter().enumerate() {
            let value = read(index).map_err(|why| DriverError::Unreadable(column.clone(), why))?;
            spend(match &value {
                Value::Text(text) | Value::Json(text) => text.len(),
                Value::Bytes(bytes) => bytes.len(),
                _ => 0,
            })?;
            row.push(value);
        }
        self.rows.rows.push(row);
        Ok(())
    }
}

/// Formats a time as `HH:MM:SS`, with three or six decimals if they are needed. The hours may exceed 23.
pub fn time_text(microseconds: u64) -> String {
    let (seconds, fraction) = (microseconds / 1_000_000, microseconds % 1_000_000);
    let whole = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    match fraction {
        0 => whole,
        _ if fraction % 1000 == 0 => format!("{whole}.{:03}", fraction / 1000),
        _ => format!("{whole}.{fraction:06}"),
    }
}
