//! An embedded store that serves as a spool: its jobs are read in the order of their arrival.
//!
//! Beside a store's tables, it has one that names the destination of its jobs. A spool with no such table
//! takes the destination of whoever opens it first.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::error::SqliteResult;
use super::sql::Sql;
use super::{Sqlite, file};
use crate::job::{JobId, NewJob, Queue, Start, State};
use crate::store::columns::NoParameters;
use crate::store::machine::{Access, Adapter, Lock, Record, Substate, SubstateCounts};
use crate::store::request::{Enqueue, EnqueueReply, IfMissing, MAX_REQUEST_BYTES, MigrationStep};
use crate::time::Timestamp;
use crate::{Error, Result};

/// About how many bytes a job takes in the file beside its payload and headers.
const OVERHEAD: usize = 200;

/// A spool, as a sender to one destination sees it.
pub(crate) struct SpoolFile {
    sqlite: Arc<Sqlite>,
    sender: Arc<Sender>,
}

struct Sender {
    path: PathBuf,
    destination: String,
}

impl SpoolFile {
    /// With `redirect`, jobs that were kept for another destination become this one's.
    pub async fn open(path: PathBuf, if_missing: IfMissing, destination: String, redirect: bool) -> Result<Self> {
        let file = Self::migrated(path, if_missing, destination).await?;
        let sender = file.sender.clone();
        let create = move |sql: &mut Sql| {
            sql.run("CREATE TABLE IF NOT EXISTS spool (destination TEXT NOT NULL) STRICT", NoParameters)?;
            if redirect {
                sql.run("DELETE FROM spool", NoParameters)?;
            }
            sender.take_over(sql)
        };
        file.sqlite.run(Access::Write(Lock::Shared), create).await?;
        Ok(file)
    }

    /// A spool belongs to its senders, and no node opens it for them. So they migrate it themselves.
    async fn migrated(path: PathBuf, if_missing: IfMissing, destination: String) -> Result<Self> {
        let sqlite = Arc::new(open_synced(path.clone(), if_missing).await?);
        loop {
            match sqlite.migrate_step(Vec::new()).await? {
                MigrationStep::NothingToDo => {
                    return Ok(Self { sqlite, sender: Arc::new(Sender { path, destination }) });
                }
                MigrationStep::Converted(_) => {}
                MigrationStep::Blocked(_) => {
                    let path = path.display();
                    let why = format!("a node of an earlier Thallo runs the jobs of the spool {path}: stop it first");
                    return Err(Error::NeedsMigration(why));
                }
            }
        }
    }

    pub fn exists(path: &Path) -> bool {
        file::is_store(path)
    }

    /// Whether a sender has used the store at `path` as its spool.
    pub async fn has_been_used(path: PathBuf) -> bool {
        let Ok(sqlite) = open_synced(path, IfMissing::Fail).await else { return false };
        sqlite.has_table("spool").await.unwrap_or(false)
    }

    /// For reading the spool as a store.
    pub fn adapter(&self) -> Arc<dyn Adapter> {
        self.sqlite.clone()
    }

    /// Whether there is no job to forward.
    pub async fn is_empty(&self) -> Result<bool> {
        Ok(self.sqlite.run(Access::Read, |sql| oldest(sql, 1)).await?.is_empty())
    }

    pub async fn add(&self, request: Enqueue) -> Result<EnqueueReply> {
        match self.if_ours(move |sql| sql.apply(|tx| tx.add_to_spool(&request))).await {
            Err(Error::Full(why)) => Err(Error::Refused(why)),
            reply => reply,
        }
    }

    /// The first jobs that have not ended. It leaves out follow-ups, since a `then` job here may be waiting for them.
    pub async fn oldest(&self, limit: usize) -> Result<Vec<NewJob>> {
        self.if_ours(move |sql| oldest(sql, limit)).await
    }

    /// The check and the work are one transaction, since another sender may take the spool over whenever it is empty.
    async fn if_ours<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Sql) -> SqliteResult<T> + Send + 'static,
    ) -> Result<T> {
        let sender = self.sender.clone();
        self.sqlite.run(Access::Accept(Lock::Shared), move |sql| sender.take_over(sql).and_then(|()| work(sql))).await
    }

    /// About how many bytes would be in use with `jobs` added.
    pub async fn size_with(&self, jobs: &[NewJob]) -> Result<u64> {
        let size = "SELECT (page_count - freelist_count) * page_size
                    FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        let used: usize = self.sqlite.run(Access::Read, |sql| sql.first(size, NoParameters)).await?.unwrap_or(0);
        Ok((used + jobs.iter().map(|job| job.spec.weight() + OVERHEAD).sum::<usize>()) as u64)
    }

    /// Deletes jobs, also those that a dead node holds.
    pub async fn remove(&self, queue: &Queue, jobs: &[NewJob]) -> Result<()> {
        let (queue, ids): (_, Vec<_>) = (queue.clone(), jobs.iter().map(|job| job.id.clone()).collect());
        self.sqlite.run(Access::Write(Lock::Shared), move |sql| sql.apply(|tx| tx.delete_jobs(&queue, &ids))).await
    }
}

/// Every write to a spool is synced. Otherwise a power loss could bring back a forwarded job after its destination has
/// dropped the job's tombstone, and the job would run twice.
async fn open_synced(path: PathBuf, if_missing: IfMissing) -> Result<Sqlite> {
    Sqlite::open(path, true, if_missing, Arc::new(Timestamp::now)).await
}

impl Sender {
    /// Records this sender's destination, unless the spool still holds jobs for another.
    fn take_over(&self, sql: &Sql) -> SqliteResult<()> {
        let (path, ours) = (self.path.display(), &self.destination);
        match sql.first::<String>("SELECT destination FROM spool", NoParameters)? {
            Some(recorded) if recorded == *ours => Ok(()),
            Some(recorded) if !oldest(sql, 1)?.is_empty() => Err(Error::Config(format!(
                "the spool {path} holds jobs for ({recorded}), and not for ({ours}). Give each destination a spool of \
                 its own. If that one has moved, `thallo relay --spool {path} --redirect` sends its jobs to this one"
            ))
            .into()),
            _ => sql.run("REPLACE INTO spool (rowid, destination) VALUES (1, ?)", ours).map(drop),
        }
    }
}

fn oldest(sql: &Sql, limit: usize) -> SqliteResult<Vec<NewJob>> {
    let (mut jobs, mut bytes) = (Vec::new(), 0);
    // The counts spare a walk over ended jobs.
    let has_unfinished = |counts: &SubstateCounts| {
        State::ALL.into_iter().any(|state| !state.has_ended() && counts.by_state()[state] > 0)
    };
    if !sql.all("SELECT counts FROM queue", NoParameters)?.iter().any(has_unfinished) {
        return Ok(jobs);
    }
    let mut select = sql.prepare(
        "SELECT id, substate, at, spec, history FROM job JOIN spec ON job = key
         WHERE substate < ? OR substate = ? ORDER BY key",
    )?;
    select.visit(
        (Substate::CancelRequested, Substate::InLine),
        |(id, substate, at, record): (JobId, Substate, Option<Timestamp>, Record)| {
            // A job whose record cannot be read stays in the spool, and holds up no other.
            let Ok((spec, _)) = record.decode() else { return Ok(true) };
            if spec.options.parent.is_none() {
                let is_delayed = substate == Substate::Scheduled && spec.options.debounce.is_none();
                let start = at.filter(|_| is_delayed).map_or(Start::Now, Start::At);
                bytes += spec.weight();
                jobs.push(NewJob { id, start, spec });
            }
            Ok(jobs.len() < limit && bytes < MAX_REQUEST_BYTES)
        },
    )?;
    Ok(jobs)
}
