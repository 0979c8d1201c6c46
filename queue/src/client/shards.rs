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
    opened: Mutex<Vec<Opened>>,
    view: Mutex<Option<(Instant, Arc<View>)>>,
}

/// A shard other than the main one.
struct Opened {
    route: StoreConfig,
    store: Arc<dyn Store>,
    /// When it last showed its clock.
    viewed: Instant,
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

    /// Where new jobs of `queue` go. Its clock, by which they are dated, was read at most [`FRESH`] ago.
    pub async fn of(&self, queue: &Queue) -> Result<Arc<dyn Store>> {
        let view = self.view().await?;
        let Some(route) = view.board.routes.get(queue) else { return Ok(self.main.clone()) };
        let store = self.reach(route).await?;
        let is_due = |opened: &Opened| Arc::ptr_eq(&opened.store, &store) && opened.viewed.elapsed() >= FRESH;
        if self.opened.lock().await.iter().any(is_due) {
            store.view().await?;
            self.opened.lock().await.iter_mut().filter(|it| is_due(it)).for_each(|it| it.viewed = Instant::now());
        }
        Ok(store)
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
        if let Some(opened) = self.opened.lock().await.iter().find(|opened| opened.route.same_shard(route)) {
            return Ok(opened.store.clone());
        }
        let known = self.known.iter().find(|known| known.same_shard(route));
        let config = known.cloned().map_or_else(|| route.with_credentials_of(&self.config), Ok)?;
        let store = store::open(&config, self.if_missing).await.map_err(|error| match error {
            Error::Refused(why) if known.is_none() => {
                Error::Refused(format!("{why}; give this program the partition's `store` table"))
            }
            other => other,
        })?;
        self.opened.lock().await.push(Opened { route: route.clone(), store: store.clone(), viewed: Instant::now() });
        Ok(store)
    }
}
