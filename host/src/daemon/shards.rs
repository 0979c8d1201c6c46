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
use tokio::sync::watch;
use tokio::time::Instant;

use crate::cluster::ClusterView;
use crate::config::Config;

/// The pauses between two tries of a store that is not there yet.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How often a node says again that it waits.
const REMINDER: Duration = Duration::from_secs(30);

pub(super) struct NodeShards {
    /// Finds each queue's shard by the routes that nodes have published.
    pub routed: Arc<Shards>,
    own: BTreeMap<PartitionName, Arc<Store>>,
}

impl NodeShards {
    /// Waits for as long as a store is away. It fails on what waiting does not cure, such as a wrong password.
    pub async fn open(config: &Config) -> anyhow::Result<Self> {
        let open_main = async || {
            let routed = Shards::open(config.store.clone(), config.other_shards(), IfMissing::Create).await?;
            check(&config.store, &routed.main).await.map(|()| routed)
        };
        let routed = wait_for("the store", open_main).await.context("cannot open the store")?;
        let mut shards = Self { routed, own: BTreeMap::new() };
        for (name, partition) in &config.partitions {
            let Some(own) = &partition.store else { continue };
            let open_own = async || {
                let store = Store::open(own, IfMissing::Create).await?;
                check(own, &store).await.map(|()| store)
            };
            let what = format!("the store of partition {name}");
            let store = wait_for(&what, open_own).await.with_context(|| format!("cannot open {what}"))?;
            shards.own.insert(name.clone(), store);
        }
        let published = wait_for("the store", async || shards.publish_routes(config).await).await;
        published.context("cannot publish where the queues live")?;
        Ok(shards)
    }

    pub fn main(&self) -> &Arc<Store> {
        &self.routed.main
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Store>> {
        std::iter::once(self.main()).chain(self.own.values())
    }

    pub fn admin(&self) -> Admin {
        self.routed.clone().into()
    }

    pub fn of(&self, partition: &PartitionName) -> Option<&Arc<Store>> {
        self.own.get(partition)
    }

    /// Publishes again whenever an operator or a reload may have moved a queue, or the store may have lost its data.
    pub async fn follow_assignments(
        &self,
        mut view: watch::Receiver<ClusterView>,
        config: watch::Receiver<Arc<Config>>,
    ) {
        let mut published = None;
        while view.changed().await.is_ok() {
            let config = config.borrow().clone();
            let current = {
                let now = view.borrow();
                now.confirmed_lease.as_ref().map(|confirmed_lease| {
                    (confirmed_lease.member.clone(), now.controls.partitions.clone(), config.partitions.clone())
                })
            };
            if current.is_some() && current != published && self.publish_routes(&config).await.is_ok() {
                published = current;
            }
        }
    }

    /// Where nodes disagree about a queue, the last to start decides.
    async fn publish_routes(&self, config: &Config) -> thallo_core::Result<()> {
        let edit = self.admin();
        let routed = edit.edit_cluster_state(|cluster, _| {
            for (name, partition) in &config.partitions {
                for queue in cluster.controls.queues_of(name, &partition.queues_or(name)) {
                    let route = partition.store.as_ref().map(StoreConfig::published);
                    let before = cluster.routes.remove(&queue);
                    if let Some(before) =
                        before.filter(|before| !route.as_ref().is_some_and(|route| route.same_shard(before)))
                    {
                        tracing::warn!(
                            "queue {queue} moves from {before}; jobs left there wait until a node serves that store"
                        );
                    }
                    cluster.routes.extend(route.map(|route| (queue, route)));
                }
            }
        });
        routed.await.map(drop)
    }
}

/// Fails for a store that would lose jobs, and logs what else there is to know of it.
async fn check(config: &StoreConfig, store: &Arc<Store>) -> thallo_core::Result<()> {
    store.risks().await?.iter().for_each(|risk| tracing::warn!(store = %config, "{risk}"));
    Ok(())
}

/// Tries until `what` answers, since Compose and Kubernetes start a node and its store in any order.
async fn wait_for<T>(what: &str, attempt: impl AsyncFn() -> thallo_core::Result<T>) -> thallo_core::Result<T> {
    let (mut pause, mut logged) = (SHORTEST_PAUSE, None::<(String, Instant)>);
    loop {
        let why = match attempt().await {
            Err(Error::Unavailable(why)) => why,
            settled => {
                if logged.is_some() {
                    let _ = sd_notify::notify(&[NotifyState::Status("")]);
                }
                return settled;
            }
        };
        if logged.as_ref().is_none_or(|(said, at)| *said != why || at.elapsed() >= REMINDER) {
            tracing::warn!("waiting for {what}: {why}");
            // systemd would otherwise end a node that is not ready within `TimeoutStartSec`.
            let more_time = NotifyState::ExtendTimeoutUsec(3 * REMINDER.as_micros() as u32);
            let _ = sd_notify::notify(&[NotifyState::Status(&format!("waiting for {what}")), more_time]);
            logged = Some((why, Instant::now()));
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
