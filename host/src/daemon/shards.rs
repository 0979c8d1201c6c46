//! Opens a node's stores, and tells producers which queue lives where.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use thallo_queue::admin::Admin;
use thallo_queue::client::Client;
use thallo_queue::job::PartitionName;
use thallo_queue::store::{self, Error, IfMissing, Store, StoreConfig};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::cluster::Standing;
use crate::config::Config;

/// How long a starting node waits for a store that may be starting too.
const PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Shards {
    pub client: Client,
    own: BTreeMap<PartitionName, Arc<dyn Store>>,
}

impl Shards {
    pub async fn open(config: &Config) -> anyhow::Result<Self> {
        let main = patiently(|| Client::open(config.store.clone(), config.other_shards(), IfMissing::Create)).await;
        let mut shards = Self { client: main.context("cannot open the store")?, own: BTreeMap::new() };
        warn_of_risks(&config.store, shards.main()).await?;
        for (name, own) in
            config.partitions.iter().filter_map(|(name, partition)| Some((name, partition.store.as_ref()?)))
        {
            let store = patiently(|| store::open(own, IfMissing::Create)).await;
            let store = store.with_context(|| format!("cannot open the store of partition {name}"))?;
            warn_of_risks(own, &store).await?;
            shards.own.insert(name.clone(), store);
        }
        patiently(|| shards.publish_routes(config)).await.context("cannot publish where the queues live")?;
        Ok(shards)
    }

    pub fn main(&self) -> &Arc<dyn Store> {
        self.client.store()
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<dyn Store>> {
        std::iter::once(self.main()).chain(self.own.values())
    }

    pub fn admin(&self) -> Admin {
        self.client.clone().into()
    }

    pub fn of(&self, partition: &PartitionName) -> Option<&Arc<dyn Store>> {
        self.own.get(partition)
    }

    /// Publishes again whenever an operator or a reload may have moved a queue, or the store may have lost its data.
    pub async fn follow_assignments(
        &self,
        mut standing: watch::Receiver<Standing>,
        config: watch::Receiver<Arc<Config>>,
    ) {
        let mut published = None;
        while standing.changed().await.is_ok() {
            let config = config.borrow().clone();
            let current = {
                let now = standing.borrow();
                now.tenure
                    .as_ref()
                    .map(|tenure| (tenure.member.clone(), now.controls.partitions.clone(), config.partitions.clone()))
            };
            if current.is_some() && current != published && self.publish_routes(&config).await.is_ok() {
                published = current;
            }
        }
    }

    /// Where nodes disagree about a queue, the last to start decides.
    async fn publish_routes(&self, config: &Config) -> store::Result<()> {
        let edit = self.admin();
        let routed = edit.edit_board(|board, _| {
            for (name, partition) in &config.partitions {
                for queue in board.controls.queues_of(name, &partition.queues_or(name)) {
                    let route = partition.store.as_ref().map(StoreConfig::published);
                    let before = board.routes.remove(&queue);
                    if let Some(before) =
                        before.filter(|before| !route.as_ref().is_some_and(|route| route.same_shard(before)))
                    {
                        tracing::warn!(
                            "queue {queue} moves from {before}; jobs left there wait until a node serves that store"
                        );
                    }
                    board.routes.extend(route.map(|route| (queue, route)));
                }
            }
        });
        routed.await.map(drop)
    }
}

async fn warn_of_risks(config: &StoreConfig, store: &Arc<dyn Store>) -> anyhow::Result<()> {
    for risk in patiently(|| store.risks()).await.with_context(|| format!("cannot use the store {config}"))? {
        tracing::warn!(store = %config, "{risk}");
    }
    Ok(())
}

async fn patiently<T, F: Future<Output = store::Result<T>>>(attempt: impl Fn() -> F) -> store::Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt().await {
            Err(Error::Unavailable(_)) if Instant::now() < deadline => tokio::time::sleep(PAUSE).await,
            settled => return settled,
        }
    }
}
