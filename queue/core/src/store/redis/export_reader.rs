//! Reads keys for an export, in parts of bounded size. Each read fails if the shard has changed since the export began.

use redis::{FromRedisValue, ToRedisArgs};

use super::errors::changed_during_export;
use super::scripts::{self, Script};
use super::shard::{Redis, SHARD_ONLY};
use crate::job::JobId;
use crate::store::request::MAX_REQUEST_JOBS;
use crate::store::transfer::Summary;
use crate::store::transfer::batch::{Batch, UniqueKey};
use crate::store::transfer::file::{Writer, blocking};
use crate::time::Timestamp;
use crate::{Error, Result};

/// An export that is under way.
pub(super) struct Export<'r> {
    pub redis: &'r Redis,
    /// See lua/lib/unchanged.lua.
    pub token: String,
    /// It is away on another thread during a write.
    pub file: Option<Writer>,
}

/// How far a hash or a sorted set has been read.
pub(super) struct Pages {
    /// Without its prefix.
    key: String,
    page_size: usize,
    /// None after the last page.
    cursor: Option<u64>,
    seen: usize,
}

impl Pages {
    pub fn of(key: impl Into<String>) -> Self {
        Self { key: key.into(), page_size: MAX_REQUEST_JOBS, cursor: Some(0), seen: 0 }
    }

    /// For a key whose entries may be large.
    pub fn with_size(self, page_size: usize) -> Self {
        Self { page_size, ..self }
    }
}

/// A key without its prefix, and a field of it. The field is empty if the key is a string.
type ValueName = (String, String);

pub(super) fn value_name(key: impl Into<String>, field: impl Into<String>) -> ValueName {
    (key.into(), field.into())
}

impl Export<'_> {
    pub async fn run<T: FromRedisValue>(&self, script: &Script, queue: &str, arguments: impl ToRedisArgs) -> Result<T> {
        self.redis.run(script, queue, |command| command.arg(&self.token).arg(arguments)).await
    }

    /// The next fields with their values, or members with their scores.
    pub async fn next_page<K: FromRedisValue, V: FromRedisValue>(
        &self,
        pages: &mut Pages,
    ) -> Result<Option<Vec<(K, V)>>> {
        let Some(cursor) = pages.cursor else { return Ok(None) };
        let (next, size, entries): (u64, usize, Vec<(K, V)>) =
            self.run(&scripts::EXPORT_PAGE, SHARD_ONLY, (&pages.key, cursor, pages.page_size)).await?;
        (pages.cursor, pages.seen) = ((next != 0).then_some(next), pages.seen + entries.len());
        // The cursor of a hash means nothing to another server, which may have taken over since the last page.
        if next == 0 && pages.seen != size {
            return Err(changed_during_export(&self.redis.name));
        }
        Ok(Some(entries))
    }

    /// Reads the first of these values, and as many more as fit in a reply.
    pub async fn values<V: FromRedisValue>(&self, names: Vec<ValueName>) -> Result<Vec<Option<V>>> {
        self.run(&scripts::EXPORT_VALUES, SHARD_ONLY, names).await
    }

    /// Writes batches of `sources`. `name` says where the value of each is, and `item` joins it with that value.
    pub async fn write_with_values<S, T>(
        &mut self,
        sources: Vec<S>,
        name: impl Fn(&S) -> ValueName,
        item: impl Fn(S, Option<Vec<u8>>) -> Result<Option<T>>,
        batch: fn(Vec<T>) -> Batch,
    ) -> Result<()> {
        let mut sources = sources.into_iter();
        while sources.len() > 0 {
            let names: Vec<_> = sources.as_slice().iter().take(MAX_REQUEST_JOBS).map(&name).collect();
            let values = self.values(names).await?.into_iter();
            let items = values.zip(&mut sources).filter_map(|(value, source)| item(source, value).transpose());
            let batch = batch(items.collect::<Result<_>>()?);
            self.write(batch).await?;
        }
        Ok(())
    }

    pub async fn write(&mut self, batch: Batch) -> Result<()> {
        let mut file = self.take_file()?;
        self.file = Some(blocking(move || file.write(batch).map(|()| file)).await?);
        Ok(())
    }

    pub fn job_count(&self) -> u64 {
        self.file.as_ref().map_or(0, Writer::job_count)
    }

    /// Marks the file as whole, if the shard has not changed up to now.
    pub async fn finish(mut self) -> Result<Summary> {
        self.values::<()>(Vec::new()).await?;
        let file = self.take_file()?;
        blocking(move || file.finish()).await
    }

    fn take_file(&mut self) -> Result<Writer> {
        self.file.take().ok_or_else(|| Error::Internal("an export went on after a write had failed".into()))
    }
}

/// Reads a value of `Q.uniques`. Gives the job that has the key, and the key.
pub(super) fn parse_unique_key(slot: String, value: &str) -> Result<(JobId, UniqueKey)> {
    let parse = || {
        let (expires, rest) = value.split_once('\n')?;
        let (id, task) = rest.split_once('\n')?;
        Some((
            id.parse().ok()?,
            UniqueKey { slot, task: task.parse().ok()?, expires: Timestamp(expires.parse().ok()?) },
        ))
    };
    parse().ok_or_else(|| malformed("a unique key"))
}

pub(super) fn malformed(what: &str) -> Error {
    Error::Unreadable(format!("the store is damaged: {what} is missing, or is not as Thallo writes it"))
}
