//! Converts Rust values to and from runs of SQL columns.

use bytes::Bytes;
use rusqlite::types::{FromSql, FromSqlError, Null, ToSql, ValueRef};
use rusqlite::{Row, Statement};

use super::error::SqliteResult;
use crate::Error;
use crate::cluster::{BlobId, ClusterState, MemberId, MemberStatus, Report, Term};
use crate::job::{Group, GroupTags, JobId, PartitionName, PluginName, Queue, Task};
use crate::store::codec::{decode_document, decode_record, encode_document, encode_record};
use crate::store::machine::{GroupTails, JobKey, QueueKey, Substate, SubstateCounts};
use crate::store::request::{GroupClaim, Seniority, ShardAddress, UniqueSlot, Version};
use crate::time::Timestamp;

/// A value that fills one or more parameters of a statement.
pub(super) trait Bind {
    fn bind(&self, binder: &mut Binder) -> SqliteResult<()>;
}

/// A value that is read from one or more columns of a row.
pub(super) trait Read: Sized {
    fn read(reader: &mut Reader) -> SqliteResult<Self>;
}

/// Fills a statement's parameters from the first on.
pub(super) struct Binder<'s, 'c> {
    statement: &'s mut Statement<'c>,
    filled: usize,
}

impl<'s, 'c> Binder<'s, 'c> {
    pub fn new(statement: &'s mut Statement<'c>) -> Self {
        Self { statement, filled: 0 }
    }

    fn push(&mut self, value: impl ToSql) -> SqliteResult<()> {
        self.filled += 1;
        Ok(self.statement.raw_bind_parameter(self.filled, value)?)
    }
}

/// Reads a row's columns from the first on.
pub(super) struct Reader<'r> {
    row: &'r Row<'r>,
    next: usize,
}

impl<'r> Reader<'r> {
    pub fn new(row: &'r Row<'r>) -> Self {
        Self { row, next: 0 }
    }

    fn take<T>(&mut self, convert: impl FnOnce(ValueRef<'r>) -> Result<T, FromSqlError>) -> SqliteResult<T> {
        self.next += 1;
        Ok(convert(self.row.get_ref(self.next - 1)?).map_err(rusqlite::Error::from)?)
    }

    fn text(&mut self) -> SqliteResult<&'r str> {
        self.take(|value| value.as_str())
    }

    fn blob(&mut self) -> SqliteResult<&'r [u8]> {
        self.take(|value| value.as_blob())
    }
}

/// Lists types of one column. Each comes with the expression that binds a `value`, and the one that reads from a `row`.
macro_rules! single_columns {
    ($($($type:ty),+: |$value:ident| $bind:expr, |$row:ident| $read:expr;)*) => {$($(
        impl Bind for $type {
            fn bind(&self, binder: &mut Binder) -> SqliteResult<()> {
                let $value = self;
                binder.push($bind)
            }
        }

        impl Read for $type {
            fn read($row: &mut Reader) -> SqliteResult<Self> {
                Ok($read)
            }
        }
    )+)*};
}

single_columns! {
    i64, i32, u32, u8, bool, String, Vec<u8>: |value| value, |row| row.take(FromSql::column_result)?;
    usize: |count| i64::try_from(*count).unwrap_or(i64::MAX), |row| i64::read(row)?.max(0) as usize;
    JobKey, QueueKey, Timestamp, Term, Version, Seniority: |number| number.0, |row| Self(i64::read(row)?);
    JobId, Queue, PartitionName, PluginName: |name| &**name, |row| row.text()?.parse()?;
    // These may hold any character, and SQLite's functions on text stop at a NUL.
    Group: |name| name.as_bytes(), |row| String::from_utf8_lossy(row.blob()?).parse()?;
    UniqueSlot: |slot| slot.0.as_bytes(), |row| Self(String::from_utf8_lossy(row.blob()?).into());
    // Jobs are read in batches, so a job with a damaged task or group must not fail its neighbours.
    Task: |task| &**task, |row| row.text()?.parse().unwrap_or_else(|_| Task::unreadable());
    GroupClaim: |group| [&group.tags.0, "\n", &group.name].concat().into_bytes(), |row| read_group(row.blob()?)?;
    GroupTails: |tails| tails_as_text(tails), |row| read_tails(row.text()?)?;
    SubstateCounts: |counts| encode_record(counts), |row| decode_record(row.blob()?)?;
    MemberId, BlobId: |id| id.as_str(), |row| String::read(row)?.into();
    ShardAddress: |address| address.text(), |row| Self::parse(row.text()?)?;
    Bytes: |bytes| &bytes[..], |row| Self::copy_from_slice(row.blob()?);
    ClusterState, MemberStatus, Report: |document| encode_document(document), |row| decode_document(row.blob()?)?;
    Substate: |substate| *substate as i64, |row| row.take(read_substate)?;
    // The key of a table that has one row, which is its `rowid`.
    (): |_key| 1, |row| row.take(|_| Ok(()))?;
}

fn read_group(stored: &[u8]) -> SqliteResult<GroupClaim> {
    let text = str::from_utf8(stored).unwrap_or_default();
    let (tags, name) = text.split_once('\n').unwrap_or_default();
    Ok(GroupClaim { name: name.parse().or_else(|_| "unreadable".parse())?, tags: GroupTags(tags.into()) })
}

fn tails_as_text(GroupTails(lists): &GroupTails) -> String {
    lists.iter().map(|(job, tags)| format!("{}\t{}", job.0, tags.0)).collect::<Vec<_>>().join("\n")
}

fn read_tails(text: &str) -> SqliteResult<GroupTails> {
    let list = |line: &str| {
        line.split_once('\t').and_then(|(job, tags)| Some((JobKey(job.parse().ok()?), GroupTags(tags.into()))))
    };
    let lists = text.lines().map(list).collect::<Option<_>>();
    Ok(GroupTails(lists.ok_or_else(|| Error::Unreadable("the store is damaged: a group has no last job".into()))?))
}

fn read_substate(value: ValueRef) -> Result<Substate, FromSqlError> {
    let number = value.as_i64()?;
    Substate::from_number(number).ok_or(FromSqlError::OutOfRange(number))
}

impl<T: Bind> Bind for &T {
    fn bind(&self, binder: &mut Binder) -> SqliteResult<()> {
        T::bind(self, binder)
    }
}

/// One value after another.
impl<T: Bind> Bind for Vec<&T> {
    fn bind(&self, binder: &mut Binder) -> SqliteResult<()> {
        self.iter().try_for_each(|value| value.bind(binder))
    }
}

/// For a statement that has no parameters.
pub(super) struct NoParameters;

impl Bind for NoParameters {
    fn bind(&self, _: &mut Binder) -> SqliteResult<()> {
        Ok(())
    }
}

/// `T` must be of one column, which is NULL for `None`.
impl<T: Bind> Bind for Option<T> {
    fn bind(&self, binder: &mut Binder) -> SqliteResult<()> {
        match self {
            Some(value) => value.bind(binder),
            None => binder.push(Null),
        }
    }
}

impl<T: Read> Read for Option<T> {
    fn read(reader: &mut Reader) -> SqliteResult<Self> {
        if reader.row.get_ref(reader.next)? == ValueRef::Null {
            reader.next += 1;
            return Ok(None);
        }
        T::read(reader).map(Some)
    }
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),+))*) => {$(
        impl<$($part: Bind),+> Bind for ($($part,)+) {
            fn bind(&self, binder: &mut Binder) -> SqliteResult<()> {
                $(self.$index.bind(binder)?;)+
                Ok(())
            }
        }

        impl<$($part: Read),+> Read for ($($part,)+) {
            fn read(reader: &mut Reader) -> SqliteResult<Self> {
                Ok(($($part::read(reader)?,)+))
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

/// Lists structs, each with its fields in the order of their columns.
macro_rules! struct_columns {
    ($($type:ident { $($field:ident),+ })*) => {$(
        impl Bind for $type {
            fn bind(&self, binder: &mut Binder) -> SqliteResult<()> {
                $(self.$field.bind(binder)?;)+
                Ok(())
            }
        }

        impl Read for $type {
            fn read(reader: &mut Reader) -> SqliteResult<Self> {
                Ok(Self { $($field: Read::read(reader)?),+ })
            }
        }
    )*};
}
pub(super) use struct_columns;
