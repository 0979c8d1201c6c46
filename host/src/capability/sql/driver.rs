//! What each kind of database implements.

use async_trait::async_trait;
use sqlx::error::BoxDynError;

use super::{Rows, Value};
use crate::capability::pool::Ping;
use crate::capability::{Error, Grants};

/// One connection. Dropping it stops its statement and rolls back its transaction.
#[async_trait]
pub trait Driver: Ping + Send {
    /// Runs one statement of a guest.
    async fn run(&mut self, statement: &str, parameters: Vec<Value>, reply: Reply) -> Result<Reply, Fault>;

    /// Runs BEGIN, COMMIT or ROLLBACK.
    async fn control(&mut self, word: &'static str) -> Result<(), Fault>;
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
    pub fn explain(self, grants: &Grants) -> Error {
        match self {
            Self::TooLarge => grants.too_large("the result"),
            fault => fault.into(),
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

pub fn check_count(expected: usize, given: &[Value]) -> Result<(), Fault> {
    if expected == given.len() {
        return Ok(());
    }
    let why = format!("the statement takes {expected} parameters, and was given {}", given.len());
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
    pub fn rows(grants: &Grants) -> Self {
        Self { room: Some(grants.config.max_reply), ..Self::count(grants) }
    }

    pub fn count(_: &Grants) -> Self {
        Self { rows: Rows { columns: Vec::new(), rows: Vec::new() }, changed: 0, room: None }
    }

    /// Sets the columns. The first row has the last word, since a statement may be older than its table's columns.
    pub fn name<'a>(&mut self, columns: impl Iterator<Item = &'a str>) {
        if self.room.is_some() && self.rows.rows.is_empty() {
            self.rows.columns = columns.map(Into::into).collect();
        }
    }

    /// Adds a row, of the value that `read` gives for each column.
    pub fn push(&mut self, read: impl Fn(usize) -> Result<Value, BoxDynError>) -> Result<(), Fault> {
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
