//! A node's pools and feeders, kept in line with its configuration.
//!
//! A pool stays when its partition leaves the configuration, and serves no queue. So its running jobs
//! finish, and the store never sees two pools of one name under one lease.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use thallo_core::admin::Admin;
use thallo_core::job::{NodeName, PartitionName};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::config::{Config, PartitionConfig};
use crate::decide::Policy;
use crate::feeder::Feeders;
use crate::partition::{Driver, OwnShard, Phase, Pool, Wiring};

pub(super) struct Partitions {
    pub node: NodeName,
    pub wiring: Wiring,
    pub own_shards: BTreeMap<PartitionName, OwnShard>,
    pub admin: Admin,
    pub feeder_pace: Duration,
    pub config: watch::Receiver<Arc<Config>>,
    pub pools: Mutex<BTreeMap<PartitionName, Arc<Pool>>>,
    pub feeders: Mutex<BTreeMap<PartitionName, Arc<Feeders>>>,
}

impl Partitions {
    pub fn pools(&self) -> Vec<Arc<Pool>> {
        self.pools.lock().values().cloned().collect()
    }

    pub fn feeders(&self) -> Vec<Arc<Feeders>> {
        self.feeders.lock().values().cloned().collect()
    }

    /// Applies the current configuration. New pools and feeders are spawned in `tasks`, and end when the node stops.
    pub fn apply(self: &Arc<Self>, tasks: &mut JoinSet<()>) -> anyhow::Result<()> {
        let (config, mut pools) = (self.config.borrow().clone(), self.pools.lock());
        for (name, pool) in pools.iter() {
            pool.reconfigure(config.partitions.get(name), &config.tasks);
        }
        for (name, settings) in &config.partitions {
            if !pools.contains_key(name) {
                let policy = Policy { node: self.node.clone(), config: settings.clone(), tasks: config.tasks.clone() };
                let driver =
                    Driver::new(name.clone(), policy, self.wiring.clone(), self.own_shards.get(name).cloned())?;
                // The pool is listed before it runs, so that the node cannot acknowledge a barrier while this pool
                // runs jobs unseen.
                pools.insert(name.clone(), driver.pool.clone());
                tasks.spawn(driver.run());
                let generation = self.next_generation(name);
                tasks.spawn(self.clone().run_feeders(name.clone(), generation));
            }
        }
        // The node's duties may have changed, which the other nodes should hear of at once.
        self.wiring.changed.notify_one();
        Ok(())
    }

    /// Makes the feeders that the partition's current settings call for, and lists them in place of its earlier ones.
    fn next_generation(&self, name: &PartitionName) -> FeederGeneration {
        let (settings, phase) =
            (self.config.borrow().partitions.get(name).cloned(), watch::Sender::new(Phase::Running));
        let (wiring, own) =
            (Wiring { phase: phase.subscribe(), ..self.wiring.clone() }, self.own_shards.get(name).cloned());
        let new = |settings| Feeders::new(name, settings, &wiring, own, self.admin.clone(), self.feeder_pace);
        let feeders = settings.as_ref().and_then(new);
        match &feeders {
            Some(feeders) => self.feeders.lock().insert(name.clone(), feeders.clone()),
            None => self.feeders.lock().remove(name),
        };
        FeederGeneration { settings, phase, feeders }
    }

    /// Runs the partition's feeders, and new ones in their place whenever its settings change.
    async fn run_feeders(self: Arc<Self>, name: PartitionName, mut generation: FeederGeneration) {
        let (mut config, mut phase) = (self.config.clone(), self.wiring.phase.clone());
        while *phase.borrow() == Phase::Running {
            let end = async {
                tokio::select! {
                    _ = config.wait_for(|config| config.partitions.get(&name) != generation.settings.as_ref()) => {}
                    _ = phase.wait_for(|phase| *phase != Phase::Running) => {}
                }
                generation.phase.send_replace(Phase::Draining);
            };
            tokio::join!(end, futures_util::future::OptionFuture::from(generation.feeders.map(Feeders::run)));
            generation = self.next_generation(&name);
        }
    }
}

/// A partition's feeders, and the settings that they were made for. A change of settings starts a new generation.
struct FeederGeneration {
    settings: Option<PartitionConfig>,
    phase: watch::Sender<Phase>,
    feeders: Option<Arc<Feeders>>,
}
