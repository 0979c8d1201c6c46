//! Keeps jobs in a local embedded store while their destination cannot be reached.
//!
//! A job leaves the spool only after its destination has it, so it may be sent twice. A store knows
//! it again by a mark, and the feeder of a source by its id.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::JoinSet;

use super::destination::{Destination, conclude, receipts};
use super::publisher::{Outlet, requests};
use super::{Error, Publisher, Receipt, Result, StoreConfig};
use crate::job::{Job, JobId, NewJob, Queue};
use crate::private;
use crate::store::{BATCH, Enqueue, IfMissing, Location, Marks, SpoolFile};

/// How long a new job waits for its destination before it is spooled.
const PATIENCE: Duration = Duration::from_secs(5);
/// How often the spool is looked at: other processes add to it too.
const ROUND: Duration = Duration::from_millis(500);

/// A local file for jobs that cannot be sent yet. The processes of one machine may share it.
///
/// While it holds jobs for one store or source, a client of any other is refused.
#[derive(Clone, Debug)]
pub struct Spool {
    path: PathBuf,
    limit: u64,
    pub(super) if_missing: IfMissing,
    redirect: bool,
}

impl Spool {
    /// It is created if it does not exist.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), limit: 256 << 20, if_missing: IfMissing::Create, redirect: false }
    }

    /// Jobs that would take it past this size are refused. 256 MiB if unset.
    pub fn limit(self, bytes: u64) -> Self {
        Self { limit: bytes, ..self }
    }

    #[doc(hidden)]
    pub fn if_missing(self, if_missing: IfMissing) -> Self {
        Self { if_missing, ..self }
    }

    /// Whether to take over the jobs that it holds for another destination.
    #[doc(hidden)]
    pub fn redirect(self, redirect: bool) -> Self {
        Self { redirect, ..self }
    }

    /// Whether `store` is a spool, in which a node is to run the jobs in place.
    #[doc(hidden)]
    pub async fn is_spool(store: &StoreConfig) -> bool {
        let Ok(Location::Sqlite { path, .. }) = store.location() else { return false };
        SpoolFile::has_been_used(path).await
    }

    /// A store would know each of its own jobs already, and the one copy would be deleted as forwarded.
    fn refuse_as_store(&self, store: &StoreConfig) -> Result<()> {
        match store.location() {
            Ok(Location::Sqlite { path, .. }) if path.canonicalize().ok() == self.path.canonicalize().ok() => {
                Err(Error::Config(format!("{} cannot be both the spool and the store", path.display())))
            }
            _ => Ok(()),
        }
    }

    /// Whether its file is a spool already, or an embedded store, which has the same form. It blocks.
    #[doc(hidden)]
    pub fn exists(&self) -> bool {
        SpoolFile::exists(&self.path)
    }

    fn lock_path(&self) -> PathBuf {
        self.path.with_added_extension("lock")
    }

    pub(super) async fn in_front_of(self, destination: Destination) -> Result<Publisher> {
        if let Destination::Store(shards) = &destination {
            self.refuse_as_store(&shards.config)?;
        }
        let file = SpoolFile::open(self.path.clone(), self.if_missing, destination.identity(), self.redirect).await?;
        private::restrict_file(&self.path, &[self.lock_path()]);
        let relay = Arc::new(Relay { settings: self, file, destination, marked: Mutex::default() });
        let mut forwarder = JoinSet::new();
        forwarder.spawn(relay.clone().run());
        Ok(Publisher(Arc::new(Spooling { relay, _forwarder: forwarder })))
    }
}

struct Spooling {
    relay: Arc<Relay>,
    /// Dropping it stops it.
    _forwarder: JoinSet<()>,
}

struct Relay {
    settings: Spool,
    file: SpoolFile,
    destination: Destination,
    /// Jobs that the store has marked, and that will not be sent again.
    marked: Mutex<BTreeMap<Queue, Vec<JobId>>>,
}

#[async_trait::async_trait]
impl Outlet for Spooling {
    async fn send(&self, queue: Queue, jobs: Vec<NewJob>) -> Result<Vec<Receipt>> {
        let relay = &self.relay;
        // No job overtakes one that is spooled.
        if relay.file.is_empty().await? {
            match tokio::time::timeout(PATIENCE, relay.deliver(&queue, &jobs)).await {
                Ok(Err(Error::Unavailable(why))) => tracing::warn!("jobs go to the spool: {why}"),
                Ok(Err(why @ Error::Stale)) => tracing::warn!("jobs go to the spool: {why}"),
                Err(_) => tracing::warn!("jobs go to the spool: their destination does not answer"),
                Ok(answer) => {
                    relay.done_with(queue, &jobs).await;
                    return answer;
                }
            }
        }
        relay.keep(queue, jobs).await
    }

    async fn flush(&self) -> Result<u64> {
        self.relay.flush().await
    }

    async fn spooled(&self, id: &JobId) -> Result<Option<Job>> {
        let store = self.relay.file.store();
        let Some(queue) = store.locate(id).await? else { return Ok(None) };
        Ok(store.load(&queue, std::slice::from_ref(id)).await?.pop().flatten().map(|loaded| loaded.job))
    }
}

impl Relay {
    async fn run(self: Arc<Self>) {
        let mut failure = None;
        loop {
            tokio::time::sleep(ROUND).await;
            match self.flush().await.map_err(|error| error.to_string()) {
                Ok(0) => failure = None,
                Ok(count) => {
                    failure = None;
                    tracing::info!("forwarded {count} jobs from the spool");
                }
                Err(why) if failure.as_ref() == Some(&why) => {}
                Err(why) => tracing::warn!("jobs stay in the spool: {}", failure.insert(why)),
            }
        }
    }

    async fn keep(&self, queue: Queue, jobs: Vec<NewJob>) -> Result<Vec<Receipt>> {
        let (Spool { path, limit, .. }, store) = (&self.settings, self.file.store());
        if self.file.size_with(&jobs).await? > *limit {
            let (path, count) = (path.display(), jobs.len());
            return Err(Error::Refused(format!(
                "the spool {path} is full: {count} more would pass its limit of {limit} bytes"
            )));
        }
        let request = Enqueue::new(queue, jobs, store.now());
        let receipts = receipts(&request, &self.file.add(request.clone()).await?);
        Ok(receipts.into_iter().map(|receipt| Receipt { spooled: true, ..receipt }).collect())
    }

    async fn flush(&self) -> Result<u64> {
        let mut count = 0;
        loop {
            self.forget().await;
            if self.file.is_empty().await? {
                return Ok(count);
            }
            let _turn = self.take_turn().await?;
            let view = self.file.store().view().await?;
            if let Some(node) = view.live().find(|member| member.is_present(view.now)) {
                return Err(Error::Unavailable(format!("node {} is running the spool's jobs", node.stance.name)));
            }
            for (queue, request) in requests(self.file.oldest(BATCH).await?) {
                let jobs: Vec<_> = request.into_iter().map(|(_, job)| job).collect();
                self.deliver(&queue, &jobs).await?;
                self.file.remove(&queue, &jobs).await?;
                count += jobs.len() as u64;
                self.done_with(queue, &jobs).await;
            }
        }
    }

    /// Tries once.
    async fn deliver(&self, queue: &Queue, jobs: &[NewJob]) -> Result<Vec<Receipt>> {
        let shards = match &self.destination {
            Destination::Store(shards) => shards,
            Destination::Source(connections) => return connections.publish(queue, jobs).await,
        };
        let store = shards.of(queue).await?;
        if let Some(own_store) = shards.view().await?.board.routes.get(queue) {
            self.settings.refuse_as_store(own_store)?;
        }
        let mut request = Enqueue::new(queue.clone(), jobs.to_vec(), store.now());
        request.marks = Some(Marks::default());
        Ok(conclude(shards, &request, store.enqueue(&request).await?).await)
    }

    async fn done_with(&self, queue: Queue, jobs: &[NewJob]) {
        self.marked.lock().await.entry(queue).or_default().extend(jobs.iter().map(|job| job.id.clone()));
    }

    /// A mark that this fails to drop runs out by itself.
    async fn forget(&self) {
        let marked = std::mem::take(&mut *self.marked.lock().await);
        let Destination::Store(shards) = &self.destination else { return };
        for (queue, ids) in marked {
            let Ok(store) = shards.of(&queue).await else { continue };
            for ids in ids.chunks(BATCH) {
                let mut request = Enqueue::new(queue.clone(), Vec::new(), store.now());
                request.marks = Some(Marks { fence: None, forget: ids.to_vec() });
                if store.enqueue(&request).await.is_err() {
                    break;
                }
            }
        }
    }

    /// One forwards at a time. The lock is on a file of its own, since closing any handle to a
    /// database drops the locks that SQLite holds on it.
    async fn take_turn(&self) -> Result<File> {
        let path = self.settings.lock_path();
        let failed = |error| Error::Unavailable(format!("{}: {error}", path.display()));
        let lock = private::open_lock(&path, &self.settings.path).map_err(failed)?;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(ROUND / 10).await,
                Err(TryLockError::Error(error)) => return Err(failed(error)),
            }
        }
    }
}
