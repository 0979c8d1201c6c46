//! Which queue lives in which shard, as the main shard publishes it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::job::{JobId, Queue};
use crate::store::{self, Error, IfMissing, Result, Store, StoreConfig, View};

/// How long a reading of the board serves.
const FRESH: Duration = Duration::from_secs(1);

pub(crate) struct Shards {
    pub main: Arc<dyn Store>,
    pub(super) config: StoreConfig,
    known: Vec<StoreConfig>,
    if_missing: IfMissing,
    opened: Mutex<Vec<(StoreConfig, Arc<dyn Store>)>>,
    view: Mutex<Option<(Instant, Arc<View>)>>,
}

impl Shards {
    /// A server is not asked anything yet.
    pub async fn open(config: StoreConfig, known: Vec<StoreConfig>, if_missing: IfMissing) -> Result<Self> {
        let main = store::open_lazily(&config, if_missing).await?;
        Ok(Self { main, config, known, if_missing, opened: Mutex::default(), view: Mutex::default() })
    }

    /// The cluster as it stood at most [`FRESH`] ago.
    pub async fn view(&self) -> Result<Arc<View>> {
        let mut cached = self.view.lock().await;
        match &*cached {
            Some((read, view)) if read.elapsed() < FRESH => Ok(view.clone()),
            _ => {
                let view = Arc::new(self.main.view().await?);
                Ok(cached.insert((Instant::now(), view)).1.clone())
            }
        }
    }

    /// Where new jobs of `queue` go.
    pub async fn of(&self, queue: &Queue) -> Result<Arc<dyn Store>> {
        match self.view().await?.board.routes.get(queue) {
            Some(route) => self.reach(route).await,
            None => Ok(self.main.clone()),
        }
    }

    /// Every shard, the main one first.
    pub async fn all(&self) -> Result<Vec<Arc<dyn Store>>> {
        let mut all = vec![self.main.clone()];
        for route in self.view().await?.board.routes.values() {
            let store = self.reach(route).await?;
            if !all.iter().any(|other| Arc::ptr_eq(other, &store)) {
                all.push(store);
            }
        }
        Ok(all)
    }

    pub async fn locate(&self, id: &JobId) -> Result<Option<(Arc<dyn Store>, Queue)>> {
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

    async fn reach(&self, route: &StoreConfig) -> Result<Arc<dyn Store>> {
        if route.same_shard(&self.config) {
            return Ok(self.main.clone());
        }
        if let Some((_, store)) = self.opened.lock().await.iter().find(|(opened, _)| opened.same_shard(route)) {
            return Ok(store.clone());
        }
        let known = self.known.iter().find(|known| known.same_shard(route));
        let config = known.cloned().unwrap_or_else(|| route.with_credentials_of(&self.config));
        let store = store::open(&config, self.if_missing).await.map_err(|error| match error {
            Error::Refused(why) if known.is_none() => Error::Refused(format!(
                "{why}; the main store's credentials were tried, and the partition's `store` table can give others"
            )),
            other => other,
        })?;
        self.opened.lock().await.push((route.clone(), store.clone()));
        Ok(store)
    }
}
