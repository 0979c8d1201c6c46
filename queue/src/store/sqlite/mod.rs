//! The embedded store: one SQLite file in WAL mode, which the processes of one machine may share.
//!
//! Each request is one transaction. The steps that move jobs are in [`queue`]; the tables are in
//! `schema.sql`.

mod amend;
mod blobs;
mod claim;
mod effects;
mod enqueue;
mod fault;
mod feed;
mod file;
mod groups;
mod jobs;
mod line;
mod link;
mod members;
mod outbox;
mod pace;
mod queue;
mod settle;
mod signals;
mod spool;
mod tx;
mod uniques;
mod values;
mod waits;
mod work;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::link::{Durability, Link};
use self::queue::QueueTx;
use self::signals::{Announcer, Signals};
pub(crate) use self::spool::SpoolFile;
use self::tx::Tx;
use super::{Error, IfMissing, Result, Store};
use crate::job::Queue;
use crate::time::Timestamp;

pub(super) struct Sqlite {
    writer: Link,
    /// For leases and the board, so that a heartbeat never queues behind this process's jobs.
    cluster: Link,
    reader: Link,
    signals: Signals,
    place: file::Place,
    /// Of every write but an enqueue, which is always synced.
    durability: Durability,
}

impl Sqlite {
    pub(super) async fn open(path: PathBuf, sync_all: bool, if_missing: IfMissing) -> Result<Self> {
        let path: Arc<Path> = std::path::absolute(&path).unwrap_or(path).into();
        blocking(move || Self::connect(&path, sync_all, if_missing).map_err(|fault| fault.on_opening(&path))).await
    }

    fn connect(path: &Arc<Path>, sync_all: bool, if_missing: IfMissing) -> fault::Result<Self> {
        let first = file::open(path, if_missing)?;
        let announcer = Announcer::new();
        let link = |connection| Link::new(connection, path.clone(), announcer.clone());
        Ok(Self {
            writer: link(first),
            cluster: link(file::connect(path)?),
            reader: link(file::connect(path)?),
            signals: Signals::new(path.clone(), announcer),
            place: file::Place::of(path),
            durability: if sync_all { Durability::PowerLoss } else { Durability::Crash },
        })
    }

    /// A write that takes in jobs whose sender then forgets them.
    async fn accept<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tx) -> fault::Result<T> + Send + 'static,
    ) -> Result<T> {
        let place = self.place.clone();
        self.writer.write(Durability::PowerLoss, move |tx| place.check().and_then(|()| work(tx))).await
    }

    async fn change_queue<T: Send + 'static>(
        &self,
        queue: &Queue,
        work: impl FnOnce(&mut QueueTx) -> fault::Result<T> + Send + 'static,
    ) -> Result<T> {
        let queue = queue.clone();
        self.writer.write(self.durability, move |tx| QueueTx::change(tx, &queue, work)).await
    }
}

#[async_trait::async_trait]
impl Store for Sqlite {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    async fn risks(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let joined = tokio::task::spawn_blocking(work).await;
    joined.map_err(|error| Error::Unavailable(format!("a request to the SQLite store was cut short: {error}")))?
}
