//! Which queue lives in which shard, as the main shard publishes it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::cluster::Event;
use crate::config::StoreConfig;
use crate::job::{JobId, Queue};
use crate::store::{
    ClusterSnapshot, IfMissing, OutboxBatch, SIGNAL_DROPPED, ShardAddress, Signal, SignalOutcome, Store, StoredJob,
    TakenIn,
};
use crate::time::Timestamp;
use crate::{Error, Result};

/// How long a snapshot of the cluster is used.
const FRESH: Duration = Duration::from_secs(1);
/// How long a look-up goes on taking in jobs while it has not found its own.
const LONGEST_SEARCH: Duration = Duration::from_secs(10);
const LONGEST_RELAY: Duration = Duration::from_secs(5);

/// Every shard of a cluster. Each is opened when it is first needed.
pub struct Shards {
    pub main: Arc<Store>,
    pub(crate) config: StoreConfig,
    /// The other shards whose credentials the caller has.
    known: Vec<StoreConfig>,
    if_missing: IfMissing,
    opened: Mutex<Vec<Opened>>,
    snapshot: Mutex<Option<(Instant, Arc<ClusterSnapshot>)>>,
}

/// A shard other than the main one.
struct Opened {
    route: StoreConfig,
    store: Arc<Store>,
    /// When its clock was last read.
    clock_read_at: Instant,
}

impl Shards {
    /// Connects to the main shard, and checks that this build can read it. `known` has the other shards whose
    /// credentials the caller has.
    pub async fn open(config: StoreConfig, known: Vec<StoreConfig>, if_missing: IfMissing) -> Result<Arc<Self>> {
        let shards = Self::open_lazily(config, known, if_missing).await?;
        shards.main.snapshot().await?;
        Ok(shards)
    }

    /// Like [`open`](Self::open), but it asks nothing of a server yet, and so works during an outage.
    pub async fn open_lazily(config: StoreConfig, known: Vec<StoreConfig>, if_missing: IfMissing) -> Result<Arc<Self>> {
        let main = Store::open_lazily(&config, if_missing, Arc::new(Timestamp::now)).await?;
        Ok(Self::with_main(main, config, known, if_missing))
    }

    /// For a main shard that is open already.
    pub fn with_main(
        main: Arc<Store>,
        config: StoreConfig,
        known: Vec<StoreConfig>,
        if_missing: IfMissing,
    ) -> Arc<Self> {
        Arc::new(Self { main, config, known, if_missing, opened: Mutex::default(), snapshot: Mutex::default() })
    }

    /// The cluster as it stood at most [`FRESH`] ago.
    pub async fn snapshot(&self) -> Result<Arc<ClusterSnapshot>> {
        let mut cached = self.snapshot.lock().await;
        match &*cached {
            Some((read, snapshot)) if read.elapsed() < FRESH => Ok(snapshot.clone()),
            _ => {
                let snapshot = Arc::new(self.main.snapshot().await?);
                Ok(cached.insert((Instant::now(), snapshot)).1.clone())
            }
        }
    }

    /// Where new jobs of `queue` go. Its clock, by which they are dated, was read at most [`FRESH`] ago.
    pub async fn of(&self, queue: &Queue) -> Result<Arc<Store>> {
        let snapshot = self.snapshot().await?;
        let Some(route) = snapshot.cluster.routes.get(queue) else { return Ok(self.main.clone()) };
        let store = self.open_route(route).await?;
        let is_due = |opened: &Opened| Arc::ptr_eq(&opened.store, &store) && opened.clock_read_at.elapsed() >= FRESH;
        if self.opened.lock().await.iter().any(is_due) {
            store.snapshot().await?;
            self.opened
                .lock()
                .await
                .iter_mut()
                .filter(|it| is_due(it))
                .for_each(|it| it.clock_read_at = Instant::now());
        }
        Ok(store)
    }

    /// The shard of `queue`, or the main one if there is no queue.
    pub async fn of_or_main(&self, queue: Option<&Queue>) -> Result<Arc<Store>> {
        match queue {
            Some(queue) => self.of(queue).await,
            None => Ok(self.main.clone()),
        }
    }

    /// Every shard, the main one first.
    pub async fn all(&self) -> Result<Vec<Arc<Store>>> {
        let mut all = vec![self.main.clone()];
        for route in self.snapshot().await?.cluster.routes.values() {
            let store = self.open_route(route).await?;
            if !all.iter().any(|other| Arc::ptr_eq(other, &store)) {
                all.push(store);
            }
        }
        Ok(all)
    }

    /// Takes in the oldest rows of the intake of `store`, which is one of the shards.
    pub async fn take_in(&self, store: &Store) -> Result<TakenIn> {
        store.take_in(&self.main, self.snapshot()).await
    }

    /// Delivers the next batch of the outbox of `from`, and removes it from there. Gives false if there was none.
    pub async fn relay_batch(&self, from: &Arc<Store>, to: &ShardAddress) -> Result<bool> {
        let batch = from.read_outbox(to).await?;
        self.relay(from, &batch).await.map(|()| !batch.is_empty())
    }

    async fn relay(&self, from: &Arc<Store>, batch: &OutboxBatch) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let target = self.of_or_main(batch.to.0.as_ref()).await?;
        let mut signals = target.deliver(batch).await?;
        // If its queue has moved, a job may still be on its parent's shard or on the main one. So those shards get the
        // messages for jobs that the target may not have.
        let mut formers = vec![from, &self.main];
        formers.dedup_by(|one, other| Arc::ptr_eq(one, other));
        formers.retain(|former| !Arc::ptr_eq(former, &target));
        let ids = Vec::from_iter(BTreeSet::from_iter(batch.addressees().cloned()));
        if !formers.is_empty() && !ids.is_empty() {
            let found = BTreeSet::from_iter(target.unfinished(&ids).await?);
            let rest = batch.for_jobs(|id| !found.contains(id));
            for former in formers.into_iter().filter(|_| !rest.is_empty()) {
                signals = merge_outcomes(signals, former.deliver(&rest).await?, &found);
            }
        }
        self.announce_signals(&signals).await;
        from.discard(batch).await
    }

    /// Delivers what the outbox of `from` has for `to`. Where messages keep coming, it stops after a few seconds.
    pub(crate) async fn relay_backlog(&self, from: &Arc<Store>, to: &ShardAddress) -> Result<()> {
        let deadline = Instant::now() + LONGEST_RELAY;
        while self.relay_batch(from, to).await? && Instant::now() < deadline {}
        Ok(())
    }

    /// Tells whoever follows events what has become of signals that jobs have sent.
    async fn announce_signals(&self, signals: &[(Signal, SignalOutcome)]) {
        let events: Vec<_> = signals.iter().map(|(signal, outcome)| signal.event(*outcome, self.main.now())).collect();
        for Event { id, detail, .. } in events.iter().filter(|event| event.event == SIGNAL_DROPPED) {
            tracing::info!(id = id.as_deref(), detail, "a signal is dropped");
        }
        let publish = async {
            let is_wanted = !events.is_empty() && self.main.snapshot().await?.listening;
            if is_wanted { self.main.publish(&events).await } else { Ok(()) }
        };
        if let Err(error) = publish.await {
            tracing::warn!("the events of signals cannot be published: {error}");
        }
    }

    /// Reads the job that [`locate`](Self::locate) finds, and gives it with its shard.
    pub async fn find(&self, id: &JobId) -> Result<Option<(Arc<Store>, StoredJob)>> {
        let Some((store, queue)) = self.locate(id).await? else { return Ok(None) };
        Ok(store.load_one(&queue, id).await?.map(|stored| (store, stored)))
    }

    /// Finds a job. One that is committed to an intake or an outbox counts, so a miss moves those on and looks again.
    pub async fn locate(&self, id: &JobId) -> Result<Option<(Arc<Store>, Queue)>> {
        let (deadline, mut may_be_on_its_way) = (Instant::now() + LONGEST_SEARCH, true);
        loop {
            let found = self.locate_stored(id).await?;
            if found.is_some() || !may_be_on_its_way {
                return Ok(found);
            } else if Instant::now() > deadline {
                return Err(Error::Unavailable(format!(
                    "job {id} may be in an intake or an outbox, which has a long backlog"
                )));
            }
            may_be_on_its_way = self.advance_intakes_and_outboxes().await?;
        }
    }

    /// Moves a batch from each of them to its shard. Says whether more may be left.
    async fn advance_intakes_and_outboxes(&self) -> Result<bool> {
        let mut has_more = false;
        for store in self.all().await? {
            if store.has_intake() {
                has_more |= self.take_in(&store).await?.has_more;
            }
            for address in store.outbox_addresses().await? {
                let batch = store.read_outbox(&address).await?;
                self.relay(&store, &batch).await?;
                has_more |= batch.may_be_full();
            }
        }
        Ok(has_more)
    }

    /// Like [`locate`](Self::locate), but it moves no job, and so changes nothing.
    pub(crate) async fn locate_stored(&self, id: &JobId) -> Result<Option<(Arc<Store>, Queue)>> {
        // A job of the main shard is found even while another shard is down.
        if let Some(queue) = self.main.locate(id).await? {
            return Ok(Some((self.main.clone(), queue)));
        }
        for store in self.all().await?.into_iter().skip(1) {
            if let Some(queue) = store.locate(id).await? {
                return Ok(Some((store, queue)));
            }
        }
        Ok(None)
    }

    /// The shard that `route` names, which may be the main one.
    pub async fn open_route(&self, route: &StoreConfig) -> Result<Arc<Store>> {
        if route.same_shard(&self.config) {
            return Ok(self.main.clone());
        }
        if let Some(opened) = self.opened.lock().await.iter().find(|opened| opened.route.same_shard(route)) {
            return Ok(opened.store.clone());
        }
        let known = self.known.iter().find(|known| known.same_shard(route));
        let config = known.cloned().map_or_else(|| route.with_credentials_of(&self.config), Ok)?;
        let store = Store::open(&config, self.if_missing).await.map_err(|error| match error {
            Error::Refused(why) | Error::Config(why) if known.is_none() => {
                Error::Refused(format!("{why}; give this program the partition's `store` table"))
            }
            other => other,
        })?;
        self.opened.lock().await.push(Opened {
            route: route.clone(),
            store: store.clone(),
            clock_read_at: Instant::now(),
        });
        Ok(store)
    }
}

/// Joins what two shards did with the same signals. The second was not asked about the jobs in `found`.
///
/// A job is unknown only if both say so. A shard says nothing of a signal that another node has delivered to it.
fn merge_outcomes(
    mut first: Vec<(Signal, SignalOutcome)>,
    mut second: Vec<(Signal, SignalOutcome)>,
    found: &BTreeSet<JobId>,
) -> Vec<(Signal, SignalOutcome)> {
    let is_unknown = |(_, outcome): &(Signal, SignalOutcome)| *outcome == SignalOutcome::Unknown;
    first.retain(|it| !is_unknown(it) || found.contains(&it.0.id) || second.contains(it));
    second.retain(|it| !is_unknown(it));
    [first, second].concat()
}
