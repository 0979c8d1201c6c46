//! Gives values to SQLite's statements, and takes them from its rows.

use rusqlite::types::{FromSqlResult, ToSqlOutput, ValueRef};
use rusqlite::{Row, Statement};

use super::error::{SqliteError, SqliteResult};
use crate::store::columns::{Binder, Reader, Value};

pub(super) struct Parameters<'s, 'c> {
    statement: &'s mut Statement<'c>,
    filled: usize,
}

impl<'s, 'c> Parameters<'s, 'c> {
    pub fn of(statement: &'s mut Statement<'c>) -> Self {
        Self { statement, filled: 0 }
    }
}

impl Binder for Parameters<'_, '_> {
    type Error = SqliteError;

    fn push(&mut self, value: Value) -> SqliteResult<()> {
        let value = match value {
            Value::Null => ValueRef::Null,
            Value::Integer(number) => ValueRef::Integer(number),
            Value::Text(text) => text.into(),
            Value::Bytes(bytes) => bytes.into(),
        };
        self.filled += 1;
        Ok(self.statement.raw_bind_parameter(self.filled, ToSqlOutput::Borrowed(value))?)
    }
}

pub(super) struct Columns<'r> {
    row: &'r Row<'r>,
    next: usize,
}

impl<'r> Columns<'r> {
    pub fn of(row: &'r Row<'r>) -> Self {
        Self { row, next: 0 }
    }

    fn take<T>(&mut self, convert: impl FnOnce(ValueRef<'r>) -> FromSqlResult<T>) -> SqliteResult<T> {
        self.next += 1;
        Ok(convert(self.row.get_ref(self.next - 1)?).map_err(rusqlite::Error::from)?)
    }
}

impl Reader for Columns<'_> {
    type Error = SqliteError;

    fn integer(&mut self) -> SqliteResult<i64> {
        self.take(|value| value.as_i64())
    }

    fn text(&mut self) -> SqliteResult<&str> {
        self.take(|value| value.as_str())
    }

    fn bytes(&mut self) -> SqliteResult<&[u8]> {
        self.take(|value| value.as_blob())
    }

    fn skip_null(&mut self) -> SqliteResult<bool> {
        let is_null = self.row.get_ref(self.next)? == ValueRef::Null;
        self.next += usize::from(is_null);
        Ok(is_null)
    }
}
