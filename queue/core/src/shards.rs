//! Which queue lives in which shard, as the main shard publishes it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::config::StoreConfig;
use crate::job::{JobId, Queue};
use crate::store::{ClusterSnapshot, IfMissing, Store};
use crate::time::Timestamp;
use crate::{Error, Result};

/// How long a snapshot of the cluster is used.
const FRESH: Duration = Duration::from_secs(1);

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

    pub async fn locate(&self, id: &JobId) -> Result<Option<(Arc<Store>, Queue)>> {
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

    pub(crate) async fn open_route(&self, route: &StoreConfig) -> Result<Arc<Store>> {
        if route.same_shard(&self.config) {
            return Ok(self.main.clone());
        }
        if let Some(opened) = self.opened.lock().await.iter().find(|opened| opened.route.same_shard(route)) {
            return Ok(opened.store.clone());
        }
        let known = self.known.iter().find(|known| known.same_shard(route));
        let config = known.cloned().map_or_else(|| route.with_credentials_of(&self.config), Ok)?;
        let store = Store::open(&config, self.if_missing).await.map_err(|error| match error {
            Error::Refused(why) if known.is_none() => {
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
