//! Opens a node's stores, and tells producers which queue lives where.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use sd_notify::NotifyState;
use thallo_core::Error;
use thallo_core::admin::Admin;
use thallo_core::config::StoreConfig;
use thallo_core::job::PartitionName;
use thallo_core::shards::Shards;
use thallo_core::store::{IfMissing, Store};
use thallo_core::time::Timestamp;
use tokio::sync::watch;
use tokio::time::Instant;

use super::{migration, systemd};
use crate::cluster::ClusterView;
use crate::config::Config;

/// The delay between two attempts to reach a store doubles from the first of these to the second.
const MIN_RETRY_DELAY: Duration = Duration::from_millis(100);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(1);
/// How often a node logs again that it is waiting for a store.
const LOG_REPEAT_PERIOD: Duration = Duration::from_secs(30);

pub(super) struct NodeShards {
    /// Finds each queue's shard by the routes that nodes have published.
    pub router: Arc<Shards>,
    /// The shards of the partitions that have a store of their own.
    own: BTreeMap<PartitionName, Arc<Store>>,
    /// The origin of each of those shards.
    origins: BTreeMap<PartitionName, String>,
}

impl NodeShards {
    /// Opens every store, and waits for as long as one is unavailable. An error that waiting would not cure, such as a
    /// wrong password, fails at once.
    pub async fn open(config: &Config) -> anyhow::Result<Self> {
        let open_main = async || {
            let router = Shards::open_lazily(config.store.clone(), config.other_shards(), IfMissing::Create).await?;
            prepare(&config.store, &router.main).await.map(|()| router)
        };
        let router = wait_for("the store", open_main).await.context("cannot open the store")?;
        let mut shards = Self { router, own: BTreeMap::new(), origins: BTreeMap::new() };
        for (name, partition) in &config.partitions {
            let Some(own) = &partition.store else { continue };
            let open_own = async || {
                let store = Store::open_lazily(own, IfMissing::Create, Arc::new(Timestamp::now)).await?;
                prepare(own, &store).await?;
                Ok((store.origin().await?, store))
            };
            let what = format!("the store of partition {name}");
            let (origin, store) = wait_for(&what, open_own).await.with_context(|| format!("cannot open {what}"))?;
            shards.own.insert(name.clone(), store);
            shards.origins.insert(name.clone(), origin);
        }
        wait_for("a store", async || shards.check_moves(config).await).await?;
        let published = wait_for("the store", async || shards.publish_routes(config).await).await;
        published.context("cannot publish where the queues live")?;
        Ok(shards)
    }

    /// Fails if `config` moves a queue off a store that still has work for it.
    pub async fn check_moves(&self, config: &Config) -> thallo_core::Result<()> {
        let cluster = self.main().snapshot().await?.cluster;
        for (name, partition) in &config.partitions {
            for queue in cluster.controls.queues_of(name, &partition.queues_or(name)) {
                let stays = |route| partition.store.as_ref().is_some_and(|own| own.published().same_shard(route));
                if !cluster.routes.get(&queue).is_none_or(stays) {
                    self.admin().check_move(&cluster, &queue, self.origins.get(name).map(String::as_str)).await?;
                }
            }
        }
        Ok(())
    }

    pub fn main(&self) -> &Arc<Store> {
        &self.router.main
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Store>> {
        std::iter::once(self.main()).chain(self.own.values())
    }

    pub fn admin(&self) -> Admin {
        self.router.clone().into()
    }

    pub fn of(&self, partition: &PartitionName) -> Option<&Arc<Store>> {
        self.own.get(partition)
    }

    /// Publishes the routes again whenever an operator or a reload may have moved a queue. It does so under each new
    /// lease too, since the store may have lost its data. After a failure, it tries again when the view next changes.
    pub async fn keep_routes_published(
        &self,
        mut view: watch::Receiver<ClusterView>,
        config: watch::Receiver<Arc<Config>>,
    ) {
        let (mut published, mut has_warned) = (None, false);
        while view.changed().await.is_ok() {
            let config = config.borrow().clone();
            let current = {
                let now = view.borrow();
                now.confirmed_lease
                    .as_ref()
                    .map(|lease| (lease.member.clone(), now.controls.partitions.clone(), config.partitions.clone()))
            };
            if current.is_none() || current == published {
                continue;
            }
            match self.publish_routes(&config).await {
                Ok(()) => (published, has_warned) = (current, false),
                Err(error) => {
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!("cannot publish the queues' routes yet: {error}");
                    }
                }
            }
        }
    }

    /// Records in the cluster's state which shard holds each of this node's queues, and its limit on payloads. If nodes
    /// disagree, the last one to publish wins.
    async fn publish_routes(&self, config: &Config) -> thallo_core::Result<()> {
        let admin = self.admin();
        let edited = admin.edit_cluster_state(|cluster, _| {
            cluster.max_payload = Some(config.limits.payload);
            for (name, partition) in &config.partitions {
                let (route, origin) = (partition.store.as_ref().map(StoreConfig::published), self.origins.get(name));
                set(&mut cluster.partition_origins, name, origin);
                for queue in cluster.controls.queues_of(name, &partition.queues_or(name)) {
                    set(&mut cluster.routes, &queue, route.as_ref());
                    set(&mut cluster.route_origins, &queue, origin);
                }
            }
        });
        edited.await.map(drop)
    }
}

fn set<K: Ord + Clone, V: Clone>(map: &mut BTreeMap<K, V>, key: &K, value: Option<&V>) {
    match value {
        Some(value) => map.insert(key.clone(), value.clone()),
        None => map.remove(key),
    };
}

/// Migrates a store of an older format. Fails for one that would lose jobs, and logs a warning for each lesser risk.
async fn prepare(config: &StoreConfig, store: &Store) -> thallo_core::Result<()> {
    migration::run(config, store).await?;
    store.snapshot().await?;
    store.risks().await?.iter().for_each(|risk| tracing::warn!(store = %config, "{risk}"));
    Ok(())
}

/// Repeats `attempt` until the store answers, since Compose and Kubernetes start a node and its store in any order.
async fn wait_for<T>(what: &str, attempt: impl AsyncFn() -> thallo_core::Result<T>) -> thallo_core::Result<T> {
    let (mut delay, mut logged) = (MIN_RETRY_DELAY, None::<(String, Instant)>);
    loop {
        let why = match attempt().await {
            Err(Error::Unavailable(why)) => why,
            result => {
                if logged.is_some() {
                    systemd::notify(&[NotifyState::Status("")]);
                }
                return result;
            }
        };
        if logged.as_ref().is_none_or(|(last_why, at)| *last_why != why || at.elapsed() >= LOG_REPEAT_PERIOD) {
            tracing::warn!("waiting for {what}: {why}");
            systemd::notify_still_starting(&format!("waiting for {what}"), 3 * LOG_REPEAT_PERIOD);
            logged = Some((why, Instant::now()));
        }
        tokio::time::sleep(delay).await;
        delay = (delay * 2).min(MAX_RETRY_DELAY);
    }
}
