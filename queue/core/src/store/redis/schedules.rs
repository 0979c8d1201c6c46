//! The schedules that are made at run time, as lua/lib/schedules.lua keeps them.

use bytes::Bytes;

use super::shard::SHARD_ONLY;
use super::{Redis, scripts};
use crate::job::ScheduleName;
use crate::store::{DueCursor, DueSchedules, ScheduleSwap, StoredSchedule, Version};
use crate::time::Timestamp;
use crate::{Error, Result};

/// A schedule's name and its stored value.
type RawSchedule = (String, Vec<u8>);

impl Redis {
    pub async fn load_schedule(&self, name: &ScheduleName) -> Result<Option<StoredSchedule>> {
        let stored: Option<Vec<u8>> = self.read("GET", self.keys.named("schedule", name)).await?;
        stored.map(|value| parse((name.to_string(), value))).transpose()
    }

    pub async fn list_schedules(&self, prefix: &str, after: Option<ScheduleName>) -> Result<Vec<StoredSchedule>> {
        let min =
            after.filter(|name| **name >= *prefix).map_or_else(|| format!("[{prefix}"), |name| format!("({name}"));
        // UTF-8 never holds the byte 0xff, so this is past every name with the prefix.
        let max = [b"(", prefix.as_bytes(), &[0xff]].concat();
        let found: Vec<RawSchedule> =
            self.run(&scripts::LIST_SCHEDULES, SHARD_ONLY, |command| command.arg(min).arg(max)).await?;
        found.into_iter().map(parse).collect()
    }

    pub async fn due_schedules(&self, after: Option<DueCursor>) -> Result<DueSchedules> {
        let min = after.map_or_else(|| "-".into(), |(due, name)| format!("({:012x}{name}", due.0));
        let (now, found, next): (i64, Vec<RawSchedule>, Option<i64>) =
            self.run(&scripts::DUE_SCHEDULES, SHARD_ONLY, |command| command.arg(min)).await?;
        self.clock.observe(now);
        Ok(DueSchedules { schedules: found.into_iter().map(parse).collect::<Result<_>>()?, next: next.map(Timestamp) })
    }

    pub async fn swap_schedules(&self, swaps: &[ScheduleSwap]) -> Result<Vec<bool>> {
        self.run(&scripts::SWAP_SCHEDULES, SHARD_ONLY, |command| {
            swaps.iter().fold(command, |command, ScheduleSwap { name, read, new }| {
                let read = read.map(|version| version.0.to_string()).unwrap_or_default();
                command.arg((&**name, read, new.as_ref().map(value).unwrap_or_default()))
            })
        })
        .await
    }
}

pub(super) fn value(StoredSchedule { name: _, version, due, document }: &StoredSchedule) -> Vec<u8> {
    let due = due.map(|due| format!("{:012x}", due.0)).unwrap_or_default();
    [format!("{} {due}\n", version.0).as_bytes(), document].concat()
}

pub(super) fn parse((name, value): RawSchedule) -> Result<StoredSchedule> {
    let value = Bytes::from(value);
    let read = || {
        let line_end = value.iter().position(|byte| *byte == b'\n')?;
        let (version, due) = str::from_utf8(&value[..line_end]).ok()?.split_once(' ')?;
        let (version, due) = (Version(version.parse().ok()?), i64::from_str_radix(due, 16).ok().map(Timestamp));
        Some(StoredSchedule { name: name.parse().ok()?, version, due, document: value.slice(line_end + 1..) })
    };
    read().ok_or_else(|| Error::Unreadable(format!("the schedule {name:?} is damaged, or Redis has evicted it")))
}
