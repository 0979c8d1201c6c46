//! Converts Rust values to and from runs of SQL columns, for the adapters of SQLite and PostgreSQL.

use bytes::Bytes;

use super::codec::{decode_document, decode_record, encode_document, encode_record};
use super::machine::*;
use super::request::{
    Blob, FlowControl, GroupClaim, PriorityClass, Seniority, ShardAddress, TenantKey, UniqueSlot, Version, Versioned,
    WaitLink,
};
use crate::cluster::{BlobId, ClusterState, MemberId, MemberStatus, Report, Term};
use crate::job::{AttemptCounts, Group, GroupTags, Invalid, JobId, PartitionName, PluginName, Queue, Task};
use crate::time::Timestamp;
use crate::{Error, Result};

/// What one column holds.
#[derive(Clone, Copy)]
pub(super) enum Value<'v> {
    Null,
    Integer(i64),
    Text(&'v str),
    Bytes(&'v [u8]),
}

/// Fills a statement's parameters from the first on.
pub(super) trait Binder {
    type Error;

    fn push(&mut self, value: Value) -> Result<(), Self::Error>;
}

/// Reads a row's columns from the first on.
pub(super) trait Reader {
    type Error: From<Error> + From<Invalid>;

    fn integer(&mut self) -> Result<i64, Self::Error>;

    fn text(&mut self) -> Result<&str, Self::Error>;

    fn bytes(&mut self) -> Result<&[u8], Self::Error>;

    /// Passes over the next column if it is NULL, and says whether it was.
    fn skip_null(&mut self) -> Result<bool, Self::Error>;
}

/// A value that fills one or more parameters of a statement.
pub(super) trait Bind {
    fn bind<B: Binder>(&self, binder: &mut B) -> Result<(), B::Error>;
}

/// A value that is read from one or more columns of a row.
pub(super) trait Read: Sized {
    fn read<R: Reader>(reader: &mut R) -> Result<Self, R::Error>;
}

/// Lists types of one column. Each comes with the expression that binds a `value`, and the one that reads from a `row`.
macro_rules! single_columns {
    ($($($type:ty),+: |$value:ident| $bind:expr, |$row:ident| $read:expr;)*) => {$($(
        impl Bind for $type {
            fn bind<B: Binder>(&self, binder: &mut B) -> Result<(), B::Error> {
                let $value = self;
                binder.push($bind)
            }
        }

        impl Read for $type {
            fn read<R: Reader>($row: &mut R) -> Result<Self, R::Error> {
                Ok($read)
            }
        }
    )+)*};
}

single_columns! {
    i64: |number| Value::Integer(*number), |row| row.integer()?;
    i32, u32, u8: |number| Value::Integer((*number).into()), |row| in_range(row.integer()?.try_into().ok())?;
    bool: |is_set| Value::Integer((*is_set).into()), |row| row.integer()? != 0;
    usize: |count| Value::Integer(i64::try_from(*count).unwrap_or(i64::MAX)), |row| row.integer()?.max(0) as usize;
    JobKey, QueueKey, Timestamp, Term, Version, Seniority: |number| Value::Integer(number.0), |row| Self(row.integer()?);
    Substate: |substate| Value::Integer(*substate as i64), |row| in_range(Self::from_number(row.integer()?))?;
    // The key of a table that has one row.
    (): |_key| Value::Integer(1), |row| row.integer().map(drop)?;
    String: |text| Value::Text(text), |row| row.text()?.into();
    JobId, Queue, PartitionName, PluginName: |name| Value::Text(name), |row| row.text()?.parse()?;
    TenantKey: |key| Value::Text(&key.0), |row| Self(row.text()?.into());
    MemberId, BlobId: |id| Value::Text(id.as_str()), |row| String::read(row)?.into();
    ShardAddress: |address| Value::Text(address.text()), |row| Self::parse(row.text()?)?;
    GroupTails: |tails| Value::Text(&tails_as_text(tails)), |row| read_tails(row.text()?)?;
    // Jobs are read in batches, so a job with a damaged task or group must not fail its neighbours.
    Task: |task| Value::Text(task), |row| row.text()?.parse().unwrap_or_else(|_| Task::unreadable());
    GroupClaim: |group| Value::Bytes([&*group.tags.0, "\n", &group.name].concat().as_bytes()), |row| read_group(row.bytes()?)?;
    // These may hold a NUL, which neither database handles in text.
    Group: |name| Value::Bytes(name.as_bytes()), |row| String::from_utf8_lossy(row.bytes()?).parse()?;
    UniqueSlot: |slot| Value::Bytes(slot.0.as_bytes()), |row| Self(String::from_utf8_lossy(row.bytes()?).into());
    Vec<u8>: |bytes| Value::Bytes(bytes), |row| row.bytes()?.into();
    Bytes: |bytes| Value::Bytes(bytes), |row| Self::copy_from_slice(row.bytes()?);
    SubstateCounts, Turns, RingPage, FlowControl: |record| Value::Bytes(&encode_record(record)), |row| decode_record(row.bytes()?)?;
    ClusterState, MemberStatus, Report: |document| Value::Bytes(&encode_document(document)), |row| decode_document(row.bytes()?)?;
}

fn in_range<T>(converted: Option<T>) -> Result<T> {
    converted.ok_or_else(|| Error::Unreadable("the store is damaged: a number is out of range".into()))
}

fn read_group(stored: &[u8]) -> Result<GroupClaim> {
    let text = str::from_utf8(stored).unwrap_or_default();
    let (tags, name) = text.split_once('\n').unwrap_or_default();
    Ok(GroupClaim { name: name.parse().or_else(|_| "unreadable".parse())?, tags: GroupTags(tags.into()) })
}

fn tails_as_text(GroupTails(lists): &GroupTails) -> String {
    lists.iter().map(|(job, tags)| format!("{}\t{}", job.0, tags.0)).collect::<Vec<_>>().join("\n")
}

fn read_tails(text: &str) -> Result<GroupTails> {
    let list = |line: &str| {
        line.split_once('\t').and_then(|(job, tags)| Some((JobKey(job.parse().ok()?), GroupTags(tags.into()))))
    };
    let lists = text.lines().map(list).collect::<Option<_>>();
    Ok(GroupTails(lists.ok_or_else(|| Error::Unreadable("the store is damaged: a group has no last job".into()))?))
}

impl Bind for JobFlow {
    fn bind<B: Binder>(&self, binder: &mut B) -> Result<(), B::Error> {
        self.stored().bind(binder)
    }
}

impl Read for JobFlow {
    fn read<R: Reader>(reader: &mut R) -> Result<Self, R::Error> {
        Ok(Option::<FlowControl>::read(reader)?.map(Self::from).unwrap_or_default())
    }
}

/// The second column is only for the index that finds the rows to delete.
impl Bind for TenantRow {
    fn bind<B: Binder>(&self, binder: &mut B) -> Result<(), B::Error> {
        (encode_record(self), self.expires()).bind(binder)
    }
}

impl Read for TenantRow {
    fn read<R: Reader>(reader: &mut R) -> Result<Self, R::Error> {
        let row = decode_record(reader.bytes()?)?;
        Option::<Timestamp>::read(reader).map(|_| row)
    }
}

impl<T: Bind> Bind for &T {
    fn bind<B: Binder>(&self, binder: &mut B) -> Result<(), B::Error> {
        T::bind(self, binder)
    }
}

/// One value after another.
impl<T: Bind> Bind for Vec<&T> {
    fn bind<B: Binder>(&self, binder: &mut B) -> Result<(), B::Error> {
        self.iter().try_for_each(|value| value.bind(binder))
    }
}

/// For a statement that has no parameters.
#[cfg(feature = "sqlite")]
pub(super) struct NoParameters;

#[cfg(feature = "sqlite")]
impl Bind for NoParameters {
    fn bind<B: Binder>(&self, _: &mut B) -> Result<(), B::Error> {
        Ok(())
    }
}

/// `T` must be of one column, which is NULL for `None`.
impl<T: Bind> Bind for Option<T> {
    fn bind<B: Binder>(&self, binder: &mut B) -> Result<(), B::Error> {
        match self {
            Some(value) => value.bind(binder),
            None => binder.push(Value::Null),
        }
    }
}

impl<T: Read> Read for Option<T> {
    fn read<R: Reader>(reader: &mut R) -> Result<Self, R::Error> {
        if reader.skip_null()? { Ok(None) } else { T::read(reader).map(Some) }
    }
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),+))*) => {$(
        impl<$($part: Bind),+> Bind for ($($part,)+) {
            fn bind<B: Binder>(&self, binder: &mut B) -> Result<(), B::Error> {
                $(self.$index.bind(binder)?;)+
                Ok(())
            }
        }

        impl<$($part: Read),+> Read for ($($part,)+) {
            fn read<R: Reader>(reader: &mut R) -> Result<Self, R::Error> {
                Ok(($($part::read(reader)?,)+))
            }
        }
    )*};
}

tuples!((T 0, U 1) (T 0, U 1, V 2) (T 0, U 1, V 2, W 3));

/// Lists structs, each with its fields in the order of their columns.
macro_rules! struct_columns {
    ($($type:ident { $($field:ident),+ })*) => {$(
        impl Bind for $type {
            fn bind<B: Binder>(&self, binder: &mut B) -> Result<(), B::Error> {
                $(self.$field.bind(binder)?;)+
                Ok(())
            }
        }

        impl Read for $type {
            fn read<R: Reader>(reader: &mut R) -> Result<Self, R::Error> {
                Ok(Self { $($field: Read::read(reader)?),+ })
            }
        }
    )*};
}
#[cfg(feature = "postgres")]
pub(super) use struct_columns;

struct_columns! {
    SortKey { rank, order }
    Position { substate, sort_key, at }
    PriorityClass { priority, exclusive }
    AttemptCounts { attempts, crashes, conflicts }
    JobRow { key, id, queue, task, has_chosen_id, position, class, group, in_group, unique, flow, counts, has_started, size }
    Record { spec, history }
    Blob { id, chunks, written_at }
    QueueRow { key, last_order, parked_version, counts, turns }
    GroupLink { previous, next }
    TaskRow { key }
    UniqueKeyRow { id, task, is_live, expires, successor }
    WakeTime { generation, at }
    HeldTenant { since }
    ExpiryRow { queue }
    RetiredId { task, expires }
    ReplyRow { reply }
    Tombstone { expires }
    Watch { expires }
    StepRow { number, value }
    Versioned { version, value }
    Reservation { job, claimed_at, seniority }
    WaitLink { wait, home }
    WaitRow { then_queue, then_id, remaining, succeeded, dead, cancelled, duplicates }
    OutboxRow { message }
    DeliveryRow { number }
    ScheduleRow { version, due, document }
    DueSchedule { size }
    RateRow { spent_until, last_cost }
    HolderRow { key, sequence }
    MemberRow { expires, status }
    ChunkRow { written_at, bytes }
    EventsRow { events }
    ClusterRow { revision, state }
    LeaderFence { term, member }
    ListenerRow { until }
    OutboxCounter { origin, last_number }
}
