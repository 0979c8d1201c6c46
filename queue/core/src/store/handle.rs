//! Opens a store, and sends each request to the state machine or to Redis's scripts.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Mutex, broadcast, oneshot};
use tokio::time::Instant;

use super::machine::{Access, Adapter, Lock, Transaction};
use super::memory::Memory;
use super::request::*;
use crate::cluster::{BlobId, Event, MemberId, Report};
#[cfg(any(feature = "postgres", feature = "redis", feature = "sqlite"))]
use crate::config::Location;
use crate::config::StoreConfig;
use crate::job::{Counts, Group, JobId, PluginName, Queue, ScheduleName, State, StateKey, StepName, Tenant};
use crate::time::{Clock, Timestamp};
use crate::{Error, Result};

/// One shard.
///
/// After [`Error::Unavailable`] a request may have been applied, or may yet be. So every write is either safe to send
/// again, or fenced.
pub struct Store {
    pub(super) backend: Backend,
    pub(super) early_deletions: Mutex<EarlyDeletions>,
}

/// What has been deleted before its time. Its lock lets one caller delete at a time, so that many refused requests do
/// not each delete a share.
#[derive(Default)]
pub(super) struct EarlyDeletions {
    pub last_deleted: Option<Instant>,
    pub last_logged: Option<Instant>,
    /// Jobs deleted since the last line of the log.
    pub unlogged: u64,
}

pub(super) enum Backend {
    Machine(Arc<dyn Adapter>),
    #[cfg(feature = "redis")]
    Redis(Box<super::redis::Redis>),
}

/// Sends a request to the method of that name on Redis, or on a [`Transaction`] that has the given [`Access`].
///
/// The machine may run on another thread, so it gets copies of the borrowed arguments, which are listed first.
macro_rules! send {
    ($store:ident, $access:ident $(($lock:expr))?, $request:ident($(&$borrowed:ident),* $(; $($owned:ident),+)?)) => {
        match &$store.backend {
            Backend::Machine(adapter) => {
                let access = Access::$access$(($lock))?;
                $(let $borrowed = $borrowed.to_owned();)*
                run(adapter, access, move |tx| tx.$request($(&$borrowed,)* $($($owned),+)?)).await
            }
            #[cfg(feature = "redis")]
            Backend::Redis(redis) => redis.$request($($borrowed,)* $($($owned),+)?).await,
        }
    };
}

pub(super) async fn run<T: Send + 'static>(
    adapter: &Arc<dyn Adapter>,
    access: Access,
    request: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
) -> Result<T> {
    run_and_finish(adapter, access, request, |reply| reply).await
}

/// Like [`run`]. It also applies `finish` to the reply, on the caller's thread and while the transaction commits.
async fn run_and_finish<T: Send + 'static, U>(
    adapter: &Arc<dyn Adapter>,
    access: Access,
    request: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    finish: impl FnOnce(T) -> U,
) -> Result<U> {
    let (sender, reply) = oneshot::channel();
    // Sending fails only if the caller has stopped waiting.
    let committed = adapter.transaction(access, Box::new(|tx| request(tx).map(|reply| _ = sender.send(reply))));
    let ((), reply) = tokio::try_join!(committed, async { Ok(reply.await.map(finish)) })?;
    reply.map_err(|_| Error::Unavailable("the store did not run the request".into()))
}

/// Opening.
impl Store {
    /// Connects, and checks that this build can read what is stored.
    pub async fn open(config: &StoreConfig, if_missing: IfMissing) -> Result<Arc<Self>> {
        let store = Self::open_lazily(config, if_missing, Arc::new(Timestamp::now)).await?;
        store.snapshot().await?;
        Ok(store)
    }

    /// Connects to a server only at the first request, so it works during an outage.
    ///
    /// An embedded store goes by `clock`. A server has a clock of its own.
    #[cfg_attr(not(feature = "sqlite"), expect(unused_variables, reason = "only an embedded store needs them"))]
    pub async fn open_lazily(config: &StoreConfig, if_missing: IfMissing, clock: Clock) -> Result<Arc<Self>> {
        match config.location()? {
            #[cfg(feature = "sqlite")]
            Location::Sqlite { path, sync_all } => {
                Ok(Self::on_adapter(Arc::new(super::sqlite::Sqlite::open(path, sync_all, if_missing, clock).await?)))
            }
            #[cfg(feature = "redis")]
            Location::Redis(servers) => Ok(Arc::new(Self {
                backend: Backend::Redis(super::redis::Redis::new(config, servers)?.into()),
                early_deletions: Mutex::default(),
            })),
            #[cfg(feature = "postgres")]
            Location::Postgres(database) => {
                Ok(Self::on_adapter(Arc::new(super::postgres::Postgres::new(*database, if_missing))))
            }
            #[allow(unreachable_patterns, reason = "each store is a feature")]
            _ => Err(Error::Config(format!("{config}: thallo-queue was built without the feature for this store"))),
        }
    }

    /// An empty store in this process's memory.
    pub fn in_memory(clock: Clock) -> Arc<Self> {
        Self::on_adapter(Arc::new(Memory::new(clock)))
    }

    pub fn on_adapter(adapter: Arc<dyn Adapter>) -> Arc<Self> {
        Arc::new(Self { backend: Backend::Machine(adapter), early_deletions: Mutex::default() })
    }

    /// The store's clock, as estimated from its latest replies.
    pub fn now(&self) -> Timestamp {
        match &self.backend {
            Backend::Machine(adapter) => adapter.now(),
            #[cfg(feature = "redis")]
            Backend::Redis(redis) => redis.now(),
        }
    }

    pub fn notifications(&self) -> broadcast::Receiver<Notification> {
        match &self.backend {
            Backend::Machine(adapter) => adapter.notifications(),
            #[cfg(feature = "redis")]
            Backend::Redis(redis) => redis.notifications(),
        }
    }

    /// Fails if the server's settings would lose accepted jobs or stop a node. Otherwise gives any warnings, as sentences.
    pub async fn risks(&self) -> Result<Vec<String>> {
        match &self.backend {
            Backend::Machine(adapter) => adapter.risks().await,
            #[cfg(feature = "redis")]
            Backend::Redis(redis) => redis.risks().await,
        }
    }

    /// Whether the store has so little room left that finished jobs should be deleted ahead of their time.
    pub(super) async fn is_nearly_full(&self) -> Result<bool> {
        match &self.backend {
            Backend::Machine(adapter) => adapter.is_nearly_full().await,
            #[cfg(feature = "redis")]
            Backend::Redis(redis) => redis.is_nearly_full().await,
        }
    }

    /// Takes one bounded step of [`migrate`](Self::migrate). The leases in `abandoned` do not block it.
    pub async fn migrate_step(&self, abandoned: Vec<LeaseEnd>) -> Result<MigrationStep> {
        match &self.backend {
            Backend::Machine(adapter) => adapter.migrate_step(abandoned).await,
            #[cfg(feature = "redis")]
            Backend::Redis(redis) => redis.migrate_step(abandoned).await,
        }
    }

    /// A random name that the shard got when it was created. A copy of the shard has the same one.
    pub async fn origin(&self) -> Result<String> {
        send!(self, Read, origin())
    }
}

/// A job's life.
impl Store {
    /// Stores the jobs in order. Sending the same request again adds nothing.
    pub async fn enqueue(&self, request: &Enqueue) -> Result<EnqueueReply> {
        let send = || async { send!(self, Accept(Lock::Queue(request.queue.clone())), enqueue(&request)) };
        self.making_room(send).await.inspect(|reply| request.count_debounced(reply))
    }

    /// Settles the jobs that a pool has finished, makes due jobs ready, and claims more.
    ///
    /// It changes nothing and fails with `Revoked` unless the holder's lease is live, or with `Stale` unless `sequence`
    /// is above every number that the holder has sent for this queue.
    ///
    /// Only [`resync`](Self::resync) may skip a number. So a gap tells a store that it has lost an acknowledged write,
    /// as Redis can in a failover, and the exchange then fails.
    pub async fn exchange(&self, request: &Exchange) -> Result<ExchangeReply> {
        self.making_room(|| async {
            match &self.backend {
                Backend::Machine(adapter) => {
                    let (access, request) =
                        (Access::Exchange(request.queue.clone(), request.holder.member.clone()), request.clone());
                    // The request comes back too, so that freeing it does not hold up the commit.
                    let exchange = move |tx: &mut Transaction| Ok((tx.exchange_encoded(&request)?, request));
                    run_and_finish(adapter, access, exchange, |(reply, _request)| reply.decode()).await
                }
                #[cfg(feature = "redis")]
                Backend::Redis(redis) => redis.exchange(request).await,
            }
        })
        .await
    }

    /// The jobs that `holder` has in `queue`, for a pool that does not know what became of its last exchange.
    ///
    /// It takes a sequence number as an exchange does, so no earlier request can change the answer afterwards.
    pub async fn resync(&self, holder: &Holder, queue: &Queue, sequence: u64) -> Result<Vec<JobId>> {
        send!(self, Write(Lock::Queue(queue.clone())), resync(&holder, &queue; sequence))
    }

    /// The jobs that a member still holds after its lease was revoked.
    pub async fn orphaned(&self, member: &MemberId) -> Result<Vec<(Queue, Vec<JobId>)>> {
        send!(self, Read, orphaned(&member))
    }

    /// Settles orphaned jobs in the place of their member, with no effects. Gives those that it did not hold.
    pub async fn recover(&self, member: &MemberId, queue: &Queue, settlements: &[Settlement]) -> Result<Vec<JobId>> {
        send!(self, Write(Lock::Queue(queue.clone())), recover(&member, &queue, &settlements))
    }

    /// Records that a job is about to start, for whoever recovers it if `member` dies. A claim clears that record.
    /// It fails with `Revoked` unless `member` holds the job under a live lease.
    pub async fn record_start(&self, member: &MemberId, queue: &Queue, id: &JobId) -> Result<()> {
        send!(self, Write(Lock::Queue(queue.clone())), record_start(&member, &queue, &id))
    }

    /// Applies each amendment that its job's state allows. A job that the queue does not have gives `None`.
    pub async fn amend(&self, queue: &Queue, amendments: &[(JobId, Amendment)]) -> Result<Vec<Option<Amended>>> {
        send!(self, Write(Lock::Queue(queue.clone())), amend(&queue, &amendments))
    }

    /// Stores a signal for a job that has not ended, and makes the job ready if it waits for that signal.
    pub async fn signal(&self, queue: &Queue, signal: &Signal) -> Result<SignalOutcome> {
        self.making_room(|| async { send!(self, Accept(Lock::Queue(queue.clone())), signal(&queue, &signal)) }).await
    }

    /// For `period`, keeps jobs from retention and sends a notification at their ends. They need not exist yet, and no
    /// id may come twice.
    pub async fn watch(&self, ids: &[JobId], period: Duration) -> Result<()> {
        send!(self, Write(Lock::Watches), watch(&ids; period))
    }

    /// Deletes some of the succeeded and cancelled jobs that are past `finished`, and of the dead jobs that are past
    /// `dead` and halt no group. It also deletes some of the shard's rows that have expired.
    pub async fn trim(&self, queue: &Queue, finished: Retention, dead: Option<Retention>) -> Result<Trimmed> {
        send!(self, Write(Lock::Queue(queue.clone())), trim(&queue; finished, dead))
    }
}

/// Reading jobs.
impl Store {
    /// The queue that holds a job.
    pub async fn locate(&self, id: &JobId) -> Result<Option<Queue>> {
        send!(self, Read, locate(&id))
    }

    /// Reads one job, in whichever queue it is.
    pub async fn find(&self, id: &JobId) -> Result<Option<StoredJob>> {
        let Some(queue) = self.locate(id).await? else { return Ok(None) };
        self.load_one(&queue, id).await
    }

    pub async fn load_one(&self, queue: &Queue, id: &JobId) -> Result<Option<StoredJob>> {
        Ok(self.load(queue, std::slice::from_ref(id)).await?.pop().flatten())
    }

    /// Reads the first of `ids`, and as many more as fit in a reply. A job that the queue does not have is `None`.
    pub async fn load(&self, queue: &Queue, ids: &[JobId]) -> Result<Vec<Option<StoredJob>>> {
        let ids = &ids[..ids.len().min(MAX_REQUEST_JOBS)];
        send!(self, Read, load(&queue, &ids))
    }

    /// Those of `ids` whose jobs exist and have not ended, in whichever queue. It reads no record.
    pub async fn unfinished(&self, ids: &[JobId]) -> Result<Vec<JobId>> {
        send!(self, Read, unfinished(&ids))
    }

    /// Lists ids, newest first where the state has an order.
    ///
    /// A job that stays in `state` throughout is listed at least once. Others may be listed too, so callers check the
    /// state of what they load.
    pub async fn list(&self, queue: &Queue, state: State, from: Option<Cursor>) -> Result<Page> {
        send!(self, Read, list(&queue; state, from))
    }

    /// Counts a group's jobs from its tail, up to `limit`.
    pub async fn summarize_group(&self, queue: &Queue, group: &Group, limit: usize) -> Result<GroupSummary> {
        send!(self, Read, summarize_group(&queue, &group; limit))
    }

    /// What a waiting job has to wait for, if that is another job. It passes at most `limit` jobs of a group.
    pub async fn find_blocker(&self, queue: &Queue, id: &JobId, limit: usize) -> Result<Option<Blocker>> {
        send!(self, Read, find_blocker(&queue, &id; limit))
    }

    /// Waiting jobs of any queue whose expiry has come. [`Amendment::Expire`] ends them.
    pub async fn expired_jobs(&self) -> Result<ExpiredJobs> {
        send!(self, Read, expired_jobs())
    }

    /// The counts of every queue that has jobs, in the order of their names.
    pub async fn counts(&self) -> Result<Vec<(Queue, Counts)>> {
        send!(self, Read, counts())
    }

    /// Counts, up to `limit`, the ready jobs that wait only for a worker: not for their group's head, a barrier, or
    /// their tenant's limits.
    pub async fn count_claimable(&self, queue: &Queue, limit: usize) -> Result<usize> {
        send!(self, Read, count_claimable(&queue; limit))
    }
}

/// Tenants.
impl Store {
    /// The tenant need not have jobs yet.
    pub async fn change_tenant(&self, queue: &Queue, tenant: &Tenant, change: TenantChange) -> Result<()> {
        send!(self, Accept(Lock::Queue(queue.clone())), change_tenant(&queue, &tenant; change))
    }

    /// The queues that may have tenants, in the order of their names.
    pub async fn queues_with_tenants(&self) -> Result<Vec<Queue>> {
        send!(self, Read, queues_with_tenants())
    }

    /// Lists a queue's tenants, in no order. One that exists throughout is listed at least once.
    pub async fn list_tenants(&self, queue: &Queue, from: Option<Cursor>) -> Result<TenantPage> {
        send!(self, Read, list_tenants(&queue; from))
    }

    /// Reads as many tenants as fit in a request. One that the queue does not have is `None`.
    pub async fn load_tenants(&self, queue: &Queue, keys: &[TenantKey]) -> Result<Vec<Option<TenantDetails>>> {
        send!(self, Read, load_tenants(&queue, &keys))
    }

    pub async fn tenant_totals(&self, queue: &Queue) -> Result<TenantTotals> {
        send!(self, Read, tenant_totals(&queue))
    }
}

/// The schedules that are made at run time.
impl Store {
    pub async fn load_schedule(&self, name: &ScheduleName) -> Result<Option<StoredSchedule>> {
        send!(self, Read, load_schedule(&name))
    }

    /// The next schedules whose names start with `prefix` and come after `after`, in the order of their names.
    pub async fn list_schedules(&self, prefix: &str, after: Option<ScheduleName>) -> Result<Vec<StoredSchedule>> {
        send!(self, Read, list_schedules(&prefix; after))
    }

    /// The schedules whose next runs have come, from `after` on.
    pub async fn due_schedules(&self, after: Option<DueCursor>) -> Result<DueSchedules> {
        send!(self, Read, due_schedules(; after))
    }

    /// Takes as many swaps as fit in a request. Says of each whether it has applied.
    pub async fn swap_schedules(&self, swaps: &[ScheduleSwap]) -> Result<Vec<bool>> {
        self.making_room(|| async { send!(self, Accept(Lock::Schedules), swap_schedules(&swaps)) }).await
    }
}

/// The outbox.
impl Store {
    /// Whether the shard counts the ends of any jobs for a `then` job or a caller.
    pub async fn has_open_waits(&self) -> Result<bool> {
        send!(self, Read, has_open_waits())
    }

    /// The addresses for which messages are waiting.
    pub async fn outbox_addresses(&self) -> Result<Vec<ShardAddress>> {
        send!(self, Read, outbox_addresses())
    }

    /// The oldest messages for `to`.
    pub async fn read_outbox(&self, to: &ShardAddress) -> Result<OutboxBatch> {
        send!(self, Read, read_outbox(&to))
    }

    /// Applies those of the messages that this shard has not had yet. Gives what became of the signals among those.
    pub async fn deliver(&self, batch: &OutboxBatch) -> Result<Vec<(Signal, SignalOutcome)>> {
        let lock = || batch.to.0.clone().map_or(Lock::Shared, Lock::Queue);
        // If a power loss undid the delivery of this shard's own messages, it would undo their removal from the outbox too.
        if matches!(self.backend, Backend::Machine(_)) && self.origin().await? == batch.origin {
            return self.making_room(|| async { send!(self, Write(lock()), deliver(&batch)) }).await;
        }
        self.making_room(|| async { send!(self, Accept(lock()), deliver(&batch)) }).await
    }

    /// Removes delivered messages from this shard's outbox.
    pub async fn discard(&self, batch: &OutboxBatch) -> Result<()> {
        send!(self, Write(Lock::Shared), discard(&batch))
    }
}

/// Plugins' state, jobs' steps, and pushed files.
impl Store {
    pub async fn read_state(&self, plugin: &PluginName, key: &StateKey) -> Result<Option<Versioned>> {
        send!(self, Read, read_state(&plugin, &key))
    }

    /// Reads a key for the running job `id`, and reserves it unless a running job of more seniority has. Until the job
    /// is settled, the settlements of jobs with less seniority, or none, that write the key are deferred.
    pub async fn reserve_state(
        &self,
        plugin: &PluginName,
        key: &StateKey,
        id: &JobId,
        seniority: Seniority,
    ) -> Result<Option<Versioned>> {
        send!(self, Write(Lock::Shared), reserve_state(&plugin, &key, &id; seniority))
    }

    /// An operator's write. `None` deletes. Says whether the key existed.
    pub async fn write_state(&self, plugin: &PluginName, key: &StateKey, value: Option<Bytes>) -> Result<bool> {
        send!(self, Write(Lock::Shared), write_state(&plugin, &key; value))
    }

    /// The next keys that start with `prefix` and come after `after`, in the order of their bytes.
    pub async fn list_state(
        &self,
        plugin: &PluginName,
        prefix: &str,
        after: Option<StateKey>,
    ) -> Result<Vec<(StateKey, Bytes)>> {
        send!(self, Read, list_state(&plugin, &prefix; after))
    }

    pub async fn read_step(&self, id: &JobId, name: &StepName) -> Result<Option<Bytes>> {
        send!(self, Read, read_step(&id, &name))
    }

    /// Keeps a step's result for as long as its job. It fails with `Revoked` unless `member` holds the job under a live
    /// lease.
    pub async fn save_step(
        &self,
        member: &MemberId,
        queue: &Queue,
        id: &JobId,
        name: &StepName,
        value: Bytes,
    ) -> Result<()> {
        self.making_room(|| async {
            let value = value.clone();
            send!(self, Write(Lock::Queue(queue.clone())), save_step(&member, &queue, &id, &name; value))
        })
        .await
    }

    /// A job's steps, in the order in which they were first saved, without its recording and its children's ends.
    pub async fn saved_steps(&self, id: &JobId) -> Result<Vec<(StepName, Bytes)>> {
        send!(self, Read, saved_steps(&id))
    }

    /// All of a job's steps but its recording, in no order. None if they do not fit in one reply.
    pub async fn all_steps(&self, id: &JobId) -> Result<Option<Vec<(StepName, Bytes)>>> {
        send!(self, Read, all_steps(&id))
    }

    /// The ends that `wait` has collected for the job `id`, from the index `first` on, as many as fit in a reply.
    pub async fn read_ends(&self, id: &JobId, wait: &JobId, first: u32) -> Result<Vec<Bytes>> {
        send!(self, Read, read_ends(&id, &wait; first))
    }

    /// Creates the blob if need be. The chunk replaces any other with its number.
    pub async fn write_chunk(&self, blob: &BlobId, number: u32, chunk: Bytes) -> Result<()> {
        self.making_room(|| async {
            let chunk = chunk.clone();
            send!(self, Accept(Lock::Shared), write_chunk(&blob; number, chunk))
        })
        .await
    }

    pub async fn read_chunk(&self, blob: &BlobId, number: u32) -> Result<Option<Bytes>> {
        send!(self, Read, read_chunk(&blob; number))
    }

    /// Every blob, in the order of their ids.
    pub async fn blobs(&self) -> Result<Vec<Blob>> {
        send!(self, Read, blobs())
    }

    /// It may take several transactions. If it is cut short, what is left of the blob is still listed.
    pub async fn delete_blob(&self, blob: &BlobId) -> Result<()> {
        while send!(self, Write(Lock::Shared), shrink_blob(&blob))? {}
        Ok(())
    }
}

/// Leases, the cluster's state, and events.
impl Store {
    /// Applies a heartbeat and then reads the cluster, all at one instant. For a member whose lease is revoked or
    /// forgotten, it only reads.
    pub async fn heartbeat(&self, heartbeat: &Heartbeat, report: Option<Report>) -> Result<ClusterSnapshot> {
        send!(self, Write(Lock::Cluster), heartbeat(&heartbeat; report))
    }

    pub async fn snapshot(&self) -> Result<ClusterSnapshot> {
        send!(self, Read, snapshot())
    }

    /// An operator's change to the cluster's state. False if that state had changed since it was read.
    pub async fn swap_state(&self, swap: &StateSwap) -> Result<bool> {
        send!(self, Write(Lock::Cluster), swap_state(&swap))
    }

    /// The latest report of each member.
    pub async fn reports(&self) -> Result<Vec<(MemberId, Report)>> {
        send!(self, Read, reports())
    }

    /// Removes a member, if its lease is revoked and it holds no job.
    pub async fn forget(&self, member: &MemberId) -> Result<()> {
        send!(self, Write(Lock::Cluster), forget(&member))
    }

    /// Asks nodes and producers to publish events for `period`. Gives the cursor at the end of the log.
    pub async fn listen(&self, period: Duration) -> Result<EventCursor> {
        send!(self, Write(Lock::Events), listen(; period))
    }

    pub async fn publish(&self, events: &[Event]) -> Result<()> {
        send!(self, Write(Lock::Events), publish(&events))
    }

    /// The next batches of events after `after`, oldest first. Cursors are consecutive, so a gap shows that the log has
    /// dropped some.
    pub async fn events(&self, after: EventCursor) -> Result<Vec<(EventCursor, Vec<Event>)>> {
        send!(self, Read, events(; after))
    }
}
