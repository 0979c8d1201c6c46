//! What each kind of database implements.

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
    async fn run_alone(
        &mut self,
        statement: &Statement<'_>,
        parameters: Vec<Value>,
        reply: Reply,
        last_insert_id: &mut i64,
    ) -> Result<Reply, Fault>;

    async fn begin(&mut self, last_insert_id: i64) -> Result<(), Fault>;

    /// Runs a guest's statement in the transaction.
    async fn run(&mut self, statement: &Statement<'_>, parameters: Vec<Value>, reply: Reply) -> Result<Reply, Fault>;

    /// `word` is COMMIT or ROLLBACK.
    async fn end(&mut self, word: &'static str, last_insert_id: &mut i64) -> Result<(), Fault>;

    /// What the connection needs once a session has ended.
    fn cleanup(&self) -> Cleanup;

    /// Whether it succeeded.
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

pub enum Fault {
    /// The connection can go on.
    Refused(Error),
    /// The rest of the reply is unread, so the connection cannot go on. Nor can it after the others.
    TooLarge,
    /// A column's name, and why its value is none that a guest can have.
    Unreadable(String, BoxDynError),
    Lost(String),
}

impl Fault {
    pub fn explain(self, settings: &ConnectionSettings) -> Error {
        match self {
            Self::TooLarge => settings.too_large("the result"),
            fault => fault.into(),
        }
    }
}

impl From<database::Error> for Fault {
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

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Refused(error) => error,
            Fault::TooLarge => Self::TooLarge("the result is too large".into()),
            Fault::Unreadable(column, why) => Self::Invalid(format!("column {column:?}: {why}; cast it to text")),
            Fault::Lost(why) => Self::Failed(why),
        }
    }
}

/// Refuses a statement outside a transaction that makes or needs `what`.
pub fn needs_transaction(what: &str) -> Error {
    Error::Invalid(format!("{what} lasts only within a transaction; {USE_A_TRANSACTION}"))
}

pub const USE_A_TRANSACTION: &str = "start one with `begin`, and run the statements that belong together in it";

pub fn check_count(expected: usize, given: usize) -> Result<(), Fault> {
    if expected == given {
        return Ok(());
    }
    let why = format!("the statement takes {expected} parameters, and was given {given}");
    Err(Fault::Refused(Error::Invalid(why)))
}

/// A statement's result, as it arrives.
pub struct Reply {
    pub rows: Rows,
    pub changed: u64,
    /// How many more bytes the rows may take. None if they are not wanted.
    room: Option<usize>,
}

impl Reply {
    pub fn rows(max_reply: usize) -> Self {
        Self { room: Some(max_reply), ..Self::count() }
    }

    pub fn count() -> Self {
        Self { rows: Rows { columns: Vec::new(), rows: Vec::new() }, changed: 0, room: None }
    }

    /// How many more bytes the rows may take. None if they are not wanted.
    pub fn room(&self) -> Option<usize> {
        self.room
    }

    /// Sets the columns. The first row has the last word, since a statement may be older than its table's columns.
    pub fn name(&mut self, columns: impl Iterator<Item = impl Into<String>>) {
        if self.room.is_some() && self.rows.rows.is_empty() {
            self.rows.columns = columns.map(Into::into).collect();
        }
    }

    /// Adds a row, of the value that `read` gives for each column.
    pub fn push(&mut self, mut read: impl FnMut(usize) -> Result<Value, BoxDynError>) -> Result<(), Fault> {
        let Some(room) = &mut self.room else { return Ok(()) };
        let mut spend = |bytes| room.checked_sub(bytes).map(|left| *room = left).ok_or(Fault::TooLarge);
        spend(size_of::<Vec<Value>>() + self.rows.columns.len() * size_of::<Value>())?;
        let mut row = Vec::with_capacity(self.rows.columns.len());
        for (index, column) in self.rows.columns.iter().enumerate() {
            let value = read(index).map_err(|why| Fault::Unreadable(column.clone(), why))?;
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

/// `HH:MM:SS`, with three or six more digits if they are needed. The hours may be more than a day's.
pub fn time_text(microseconds: u64) -> String {
    let (seconds, fraction) = (microseconds / 1_000_000, microseconds % 1_000_000);
    let whole = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    match fraction {
        0 => whole,
        _ if fraction % 1000 == 0 => format!("{whole}.{:03}", fraction / 1000),
        _ => format!("{whole}.{fraction:06}"),
    }
}
