//! Gives each transaction the connection and the durability that it needs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::Connection;
use tokio::sync::broadcast;

use super::connection::{Durability, SharedConnection, blocking};
use super::error::SqliteResult;
use super::file::{self, FileIdentity};
use super::migrate;
use super::notifier::{Notifier, Subscriptions};
use super::space::{Disk, Pages};
use super::sql::Sql;
use crate::Result;
use crate::store::machine::{Access, Adapter, Lock, Work};
use crate::store::request::{IfMissing, LeaseEnd, MigrationStep, Notification};
use crate::time::{Clock, Timestamp};

pub(in crate::store) struct Sqlite {
    writer: SharedConnection,
    cluster_writer: SharedConnection,
    reader: SharedConnection,
    subscriptions: Subscriptions,
    identity: FileIdentity,
    /// For every write but those that accept jobs, which are always synced.
    durability: Durability,
    clock: Clock,
}

impl Sqlite {
    pub async fn open(path: PathBuf, sync_all: bool, if_missing: IfMissing, clock: Clock) -> Result<Self> {
        let path: Arc<Path> = std::path::absolute(&path).unwrap_or(path).into();
        blocking(move || Self::connect(&path, sync_all, if_missing, clock).map_err(|error| error.on_opening(&path)))
            .await
    }

    fn connect(path: &Arc<Path>, sync_all: bool, if_missing: IfMissing, clock: Clock) -> SqliteResult<Self> {
        let first = file::open(path, if_missing)?;
        let notifier = Notifier::new();
        let share = |connection| SharedConnection::new(connection, path.clone(), notifier.clone(), clock.clone());
        Ok(Self {
            writer: share(first),
            cluster_writer: share(file::connect(path)?),
            reader: share(file::connect(path)?),
            subscriptions: Subscriptions::new(path.clone(), notifier),
            identity: FileIdentity::of(path),
            durability: if sync_all { Durability::PowerLoss } else { Durability::Crash },
            clock,
        })
    }

    /// It works whatever the file's format.
    pub(super) async fn has_table(&self, name: &'static str) -> Result<bool> {
        let find = "SELECT 1 FROM sqlite_schema WHERE name = ?";
        self.reader.lend(move |connection, _, _| Ok(connection.prepare(find)?.exists([name])?)).await
    }

    /// Runs `work` in one transaction.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        access: Access,
        work: impl FnOnce(&mut Sql) -> SqliteResult<T> + Send + 'static,
    ) -> Result<T> {
        match access {
            Access::Read => self.reader.read(work).await,
            Access::Write(Lock::Cluster) => self.cluster_writer.write((access, self.durability), work).await,
            Access::Write(_) | Access::Exchange(..) => self.writer.write((access, self.durability), work).await,
            Access::Accept(_) => {
                let identity = self.identity.clone();
                self.writer
                    .write((access, Durability::PowerLoss), move |sql| identity.check().and_then(|()| work(sql)))
                    .await
            }
        }
    }
}

#[async_trait::async_trait]
impl Adapter for Sqlite {
    async fn transaction(&self, access: Access, work: Work) -> Result<()> {
        self.run(access, |sql| sql.apply(work)).await
    }

    async fn is_nearly_full(&self) -> Result<bool> {
        let measure = |connection: &mut Connection, path: &Path, _| {
            let pages = Pages::of(&*connection.transaction()?)?;
            Ok(Disk::of(path, pages).is_nearly_full(pages))
        };
        self.reader.lend(measure).await
    }

    async fn migrate_step(&self, abandoned: Vec<LeaseEnd>) -> Result<MigrationStep> {
        self.writer.lend(move |connection, path, now| migrate::step(connection, path, now, &abandoned)).await
    }

    fn notifications(&self) -> broadcast::Receiver<Notification> {
        self.subscriptions.subscribe()
    }

    fn now(&self) -> Timestamp {
        (self.clock)()
    }
}
