//! Keeps jobs in a local embedded store while their destination cannot be reached.
//!
//! A job leaves the spool only after its destination has it, so it may be sent twice. A store knows
//! it again by a tombstone, and the feeder of a source by its id.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::JoinSet;

use super::destination::{Destination, conclude, receipts};
use super::outlet::{Outlet, Receipt, requests};
use crate::config::{Location, StoreConfig};
use crate::job::{Job, JobId, NewJob, Queue};
use crate::store::{DedupTombstones, Enqueue, IfMissing, MAX_REQUEST_JOBS, SpoolFile, Store, split_into_requests};
use crate::{Error, Result, private};

/// How long a new job waits for its destination before it is spooled.
const SEND_TIMEOUT: Duration = Duration::from_secs(5);
/// How often the spool is looked at: other processes add to it too.
const POLL: Duration = Duration::from_millis(500);

/// A local file for jobs that cannot be sent yet. The processes of one machine may share it.
///
/// While it holds jobs for one store or source, a client of any other is refused.
#[derive(Clone, Debug)]
pub struct Spool {
    path: PathBuf,
    limit: u64,
    if_missing: IfMissing,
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

    pub fn if_missing(self, if_missing: IfMissing) -> Self {
        Self { if_missing, ..self }
    }

    /// Whether to take over the jobs that it holds for another destination.
    pub fn redirect(self, redirect: bool) -> Self {
        Self { redirect, ..self }
    }

    /// Whether `store` is a spool, in which a node is to run the jobs in place.
    pub async fn is_spool(store: &StoreConfig) -> bool {
        let Ok(Location::Sqlite { path, .. }) = store.location() else { return false };
        SpoolFile::has_been_used(path).await
    }

    /// Refuses a store that is the spool's own file. It would call each job a duplicate, and the job's only copy would
    /// then be deleted as forwarded.
    fn refuse_as_store(&self, store: &StoreConfig) -> Result<()> {
        match store.location() {
            Ok(Location::Sqlite { path, .. }) if path.canonicalize().ok() == self.path.canonicalize().ok() => {
                Err(Error::Config(format!("{} cannot be both the spool and the store", path.display())))
            }
            _ => Ok(()),
        }
    }

    /// Whether its file is a spool already, or an embedded store, which has the same form. It blocks.
    pub fn exists(&self) -> bool {
        SpoolFile::exists(&self.path)
    }

    fn lock_path(&self) -> PathBuf {
        self.path.with_added_extension("lock")
    }

    pub(super) async fn in_front_of(self, destination: Destination) -> Result<Arc<dyn Outlet>> {
        if let Destination::Store(shards) = &destination {
            self.refuse_as_store(&shards.config)?;
        }
        let file = SpoolFile::open(self.path.clone(), self.if_missing, destination.identity(), self.redirect).await?;
        private::restrict_file(&self.path, &[self.lock_path()]);
        let relay = Arc::new(Relay {
            settings: self,
            store: Store::on_adapter(file.adapter()),
            file,
            destination,
            forwarded: Mutex::default(),
        });
        let mut forwarder = JoinSet::new();
        forwarder.spawn(relay.clone().run());
        Ok(Arc::new(Spooling { relay, _forwarder: forwarder }))
    }
}

struct Spooling {
    relay: Arc<Relay>,
    /// The task that forwards the spool. It stops when this is dropped.
    _forwarder: JoinSet<()>,
}

struct Relay {
    settings: Spool,
    file: SpoolFile,
    /// The same file, for reading.
    store: Arc<Store>,
    destination: Destination,
    /// Jobs that will not be sent again, so that the store can drop their tombstones.
    forwarded: Mutex<BTreeMap<Queue, Vec<JobId>>>,
}

#[async_trait::async_trait]
impl Outlet for Spooling {
    async fn send(&self, queue: Queue, jobs: Vec<NewJob>) -> Result<Vec<Receipt>> {
        let relay = &self.relay;
        // No job overtakes one that is spooled.
        if relay.file.is_empty().await? {
            match tokio::time::timeout(SEND_TIMEOUT, relay.deliver(&queue, &jobs)).await {
                Ok(Err(Error::Unavailable(why) | Error::NeedsMigration(why))) => {
                    tracing::warn!("jobs go to the spool: {why}")
                }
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
        Ok(self.relay.store.find(id).await?.map(|stored| stored.job))
    }
}

impl Relay {
    async fn run(self: Arc<Self>) {
        let mut failure = None;
        loop {
            tokio::time::sleep(POLL).await;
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
        let (Spool { path, limit, .. }, store) = (&self.settings, &self.store);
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
            let _lock = self.lock_for_forwarding().await?;
            let snapshot = self.store.snapshot().await?;
            if let Some(node) = snapshot.live().find(|member| member.is_present(snapshot.now)) {
                return Err(Error::Unavailable(format!("node {} is running the spool's jobs", node.status.name)));
            }
            for (queue, request) in requests(self.file.oldest(MAX_REQUEST_JOBS).await?) {
                let jobs: Vec<_> = request.into_iter().map(|(_, job)| job).collect();
                self.forward(&queue, &jobs).await?;
                self.file.remove(&queue, &jobs).await?;
                count += jobs.len() as u64;
                self.done_with(queue, &jobs).await;
            }
        }
    }

    /// Delivers spooled jobs. Their senders cannot be told of a conflict any more, so such a job is kept as a dead one.
    async fn forward(&self, queue: &Queue, jobs: &[NewJob]) -> Result<()> {
        let answered = jobs.iter().zip(self.deliver(queue, jobs).await?);
        let refused = answered.filter(|(_, receipt)| receipt.conflict.is_some());
        let dead = refused.filter_map(|(job, receipt)| Some(job.clone().into_conflict(&receipt.other_task?)));
        for dead in split_into_requests(dead.collect::<Vec<_>>(), |job| job.spec.weight()) {
            self.deliver(queue, &dead).await?;
            self.done_with(queue.clone(), &dead).await;
        }
        Ok(())
    }

    /// Sends jobs to the destination, with no second try.
    async fn deliver(&self, queue: &Queue, jobs: &[NewJob]) -> Result<Vec<Receipt>> {
        let shards = match &self.destination {
            Destination::Store(shards) => shards,
            Destination::Source(connections) => return connections.publish(queue, jobs).await,
        };
        let store = shards.of(queue).await?;
        if let Some(own_store) = shards.snapshot().await?.cluster.routes.get(queue) {
            self.settings.refuse_as_store(own_store)?;
        }
        let mut request = Enqueue::new(queue.clone(), jobs.to_vec(), store.now());
        request.tombstones = Some(DedupTombstones::default());
        Ok(conclude(shards, &request, store.enqueue(&request).await?).await)
    }

    async fn done_with(&self, queue: Queue, jobs: &[NewJob]) {
        self.forwarded.lock().await.entry(queue).or_default().extend(jobs.iter().map(|job| job.id.clone()));
    }

    /// Drops the tombstones of forwarded jobs. One that it fails to drop expires by itself.
    async fn forget(&self) {
        let forwarded = std::mem::take(&mut *self.forwarded.lock().await);
        let Destination::Store(shards) = &self.destination else { return };
        for (queue, ids) in forwarded {
            let Ok(store) = shards.of(&queue).await else { continue };
            for ids in ids.chunks(MAX_REQUEST_JOBS) {
                let mut request = Enqueue::new(queue.clone(), Vec::new(), store.now());
                request.tombstones = Some(DedupTombstones { forget: ids.to_vec(), ..DedupTombstones::default() });
                if store.enqueue(&request).await.is_err() {
                    break;
                }
            }
        }
    }

    /// Only one process forwards at a time. The lock is on a file of its own, since closing any handle to a
    /// database drops the locks that SQLite holds on it.
    async fn lock_for_forwarding(&self) -> Result<File> {
        let path = self.settings.lock_path();
        let failed = |error| Error::Unavailable(format!("{}: {error}", path.display()));
        let lock = private::open_lock(&path, &self.settings.path).map_err(failed)?;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL / 10).await,
                Err(TryLockError::Error(error)) => return Err(failed(error)),
            }
        }
    }
}
