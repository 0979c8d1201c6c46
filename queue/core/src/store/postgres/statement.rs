//! A statement with its parameters, and the rows of its answer. Both travel in PostgreSQL's binary form.

use std::convert::Infallible;
use std::fmt;

use bytes::{BufMut, BytesMut};
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::store::columns::{Bind, Binder, Read, Reader, Value};
use crate::{Error, Result};

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Names and types of columns, such as `job int8, name text, value bytea`.
#[derive(Clone, Copy)]
pub(super) struct Columns(pub &'static str);

impl Columns {
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.0.split(", ").map(|column| column.split(' ').next().unwrap_or(column))
    }

    /// The names with commas between them, each after `prefix`.
    pub fn list(self, prefix: &str) -> String {
        self.names().map(|name| format!("{prefix}{name}")).collect::<Vec<_>>().join(", ")
    }

    /// The type of each column, and that of an array of it.
    fn types(self) -> impl Iterator<Item = (Type, Type)> {
        self.0.split(", ").map(|column| match column.rsplit(' ').next() {
            Some("int8") => (Type::INT8, Type::INT8_ARRAY),
            Some("text") => (Type::TEXT, Type::TEXT_ARRAY),
            _ => (Type::BYTEA, Type::BYTEA_ARRAY),
        })
    }
}

/// Its text calls the store's schema `thallo`, whatever the real name is.
#[derive(Clone, PartialEq)]
pub(super) struct Statement {
    pub sql: String,
    pub parameters: Vec<Parameter>,
    /// About how many bytes its rows may have, if that is many.
    pub answer_size: usize,
}

impl Statement {
    pub fn new(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), parameters: Vec::new(), answer_size: 0 }
    }

    pub fn expecting(self, answer_size: usize) -> Self {
        Self { answer_size, ..self }
    }

    /// Fills the next parameters, one for each of the columns of `values`.
    pub fn with(mut self, values: impl Bind) -> Self {
        let Ok(()) = values.bind(&mut self.parameters);
        self
    }

    /// Fills the next parameters, one for each column, with an array of that column's values.
    pub fn with_arrays(mut self, columns: &[Columns], rows: impl IntoIterator<Item = impl Bind>) -> Self {
        let types = columns.iter().flat_map(|columns| columns.types());
        let mut arrays = Arrays { arrays: types.map(Parameter::empty_array).collect(), next: 0 };
        let mut length = 0_i32;
        for row in rows {
            let Ok(()) = row.bind(&mut arrays);
            (arrays.next, length) = (0, length + 1);
        }
        for mut array in arrays.arrays {
            array.bytes[ARRAY_LENGTH].copy_from_slice(&length.to_be_bytes());
            self.parameters.push(array);
        }
        self
    }

    /// Replaces `{given}` in the text by a table named `given`, which has these rows. Its last column, `n`, numbers them
    /// from 1. The rows travel as arrays, so the text does not depend on their number.
    pub fn given(self, columns: &[Columns], rows: impl IntoIterator<Item = impl Bind>) -> Self {
        let first = self.parameters.len();
        let statement = self.with_arrays(columns, rows);
        let numbers: Vec<_> = (first..statement.parameters.len()).map(|index| format!("${}", index + 1)).collect();
        let names: Vec<_> = columns.iter().map(|columns| columns.list("")).collect();
        let table = format!("unnest({}) WITH ORDINALITY AS given({}, n)", numbers.join(", "), names.join(", "));
        Self { sql: statement.sql.replace("{given}", &table), ..statement }
    }

    pub fn size(&self) -> usize {
        self.parameters.iter().map(|parameter| parameter.bytes.len()).sum()
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Parameter {
    pub kind: Type,
    bytes: Vec<u8>,
    is_null: bool,
}

/// Where an array's header has its length.
const ARRAY_LENGTH: std::ops::Range<usize> = 12..16;

impl Parameter {
    fn empty_array((element, kind): (Type, Type)) -> Self {
        let (dimensions, flags, length, first_index) = (1, 0, 0, 1);
        let header = [dimensions, flags, element.oid(), length, first_index];
        Self { kind, bytes: header.into_iter().flat_map(u32::to_be_bytes).collect(), is_null: false }
    }
}

/// The driver logs parameters, and these hold payloads.
impl fmt::Debug for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of {}", self.bytes.len(), self.kind)
    }
}

impl ToSql for Parameter {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Failure> {
        out.put_slice(&self.bytes);
        Ok(if self.is_null { IsNull::Yes } else { IsNull::No })
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl Binder for Vec<Parameter> {
    type Error = Infallible;

    fn push(&mut self, value: Value) -> Result<(), Infallible> {
        let (kind, bytes) = match value {
            Value::Null => (Type::UNKNOWN, Vec::new()),
            Value::Integer(number) => (Type::INT8, number.to_be_bytes().into()),
            Value::Text(text) => (Type::TEXT, text.into()),
            Value::Bytes(bytes) => (Type::BYTEA, bytes.into()),
        };
        Vec::push(self, Parameter { kind, bytes, is_null: matches!(value, Value::Null) });
        Ok(())
    }
}

/// Appends each value of a row to the array of its column.
struct Arrays {
    arrays: Vec<Parameter>,
    next: usize,
}

impl Binder for Arrays {
    type Error = Infallible;

    fn push(&mut self, value: Value) -> Result<(), Infallible> {
        let array = &mut self.arrays[self.next].bytes;
        self.next += 1;
        let bytes: &[u8] = match value {
            Value::Null => {
                array.put_i32(-1);
                return Ok(());
            }
            Value::Integer(number) => &number.to_be_bytes(),
            Value::Text(text) => text.as_bytes(),
            Value::Bytes(bytes) => bytes,
        };
        array.put_u32(bytes.len() as u32);
        array.put_slice(bytes);
        Ok(())
    }
}

/// The rows that one statement gave.
#[derive(Default)]
pub(super) struct Rows(pub Vec<Row>);

impl Rows {
    pub fn all<T: Read>(&self) -> Result<Vec<T>> {
        self.0.iter().map(|row| T::read(&mut RowReader { row, next: 0 })).collect()
    }

    pub fn one<T: Read>(&self) -> Result<T> {
        self.all()?.pop().ok_or_else(unexpected)
    }

    /// For a statement whose rows each start with the `n` of a given row. Gives a result for each of those `count` rows.
    pub fn by_number<T: Read>(&self, count: usize) -> Result<Vec<Option<T>>> {
        let mut found: Vec<_> = std::iter::repeat_with(|| None).take(count).collect();
        for row in &self.0 {
            let (number, value) = <(usize, T)>::read(&mut RowReader { row, next: 0 })?;
            *found.get_mut(number.wrapping_sub(1)).ok_or_else(unexpected)? = Some(value);
        }
        Ok(found)
    }
}

pub(super) fn unexpected() -> Error {
    Error::Unreadable("the store is damaged: PostgreSQL gave a row that Thallo's schema cannot have".into())
}

struct RowReader<'r> {
    row: &'r Row,
    next: usize,
}

/// A column's bytes, whatever its type.
struct Raw<'r>(&'r [u8]);

impl<'r> FromSql<'r> for Raw<'r> {
    fn from_sql(_: &Type, bytes: &'r [u8]) -> Result<Self, Failure> {
        Ok(Self(bytes))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl<'r> RowReader<'r> {
    fn peek(&self) -> Result<Option<Raw<'r>>> {
        self.row.try_get(self.next).map_err(|_| unexpected())
    }
}

impl Reader for RowReader<'_> {
    type Error = Error;

    fn integer(&mut self) -> Result<i64> {
        match *self.bytes()? {
            [boolean] => Ok(boolean.into()),
            [a, b] => Ok(i16::from_be_bytes([a, b]).into()),
            [a, b, c, d] => Ok(i32::from_be_bytes([a, b, c, d]).into()),
            ref bytes => bytes.try_into().map(i64::from_be_bytes).map_err(|_| unexpected()),
        }
    }

    fn text(&mut self) -> Result<&str> {
        str::from_utf8(self.bytes()?).map_err(|_| unexpected())
    }

    fn bytes(&mut self) -> Result<&[u8]> {
        let Raw(bytes) = self.peek()?.ok_or_else(unexpected)?;
        self.next += 1;
        Ok(bytes)
    }

    fn skip_null(&mut self) -> Result<bool> {
        let is_null = self.peek()?.is_none();
        self.next += usize::from(is_null);
        Ok(is_null)
    }
}
