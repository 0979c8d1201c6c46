//! What a node reports about itself, both to the cluster and to its own HTTP API.

use std::sync::Arc;

use thallo_core::cluster::{EventKind, PluginReport, Provenance, Report};
use thallo_core::job::{Digest, PluginName, ScheduleName};
use thallo_core::time::Timestamp;
use tokio_util::sync::CancellationToken;

use super::partitions::Partitions;
use super::stacks::StackAnswers;
use crate::api::LocalNode;
use crate::clock::uptime;
use crate::cluster::{NodeInfo, PoolStatus};
use crate::partition::{Phase, Pool, Wiring};
use crate::registry::Change;
use crate::sandbox::MemoryUsage;

pub(super) struct Node {
    partitions: Arc<Partitions>,
    wiring: Wiring,
    started_at: Timestamp,
    stacks: StackAnswers,
}

impl Node {
    pub fn new(wiring: Wiring, partitions: Arc<Partitions>) -> Self {
        Self { partitions, started_at: wiring.main.now(), wiring, stacks: StackAnswers::default() }
    }

    /// Publishes the node's events, passes the operators' controls on to its plugins, and answers for stacks, until `stop`.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let event_publisher = &self.wiring.event_publisher;
        let mut changes = self.wiring.registry.changes();
        let plugins = async {
            loop {
                // The registry outlives this loop, so the only error is that the receiver fell behind.
                let change =
                    changes.recv().await.inspect_err(|error| tracing::warn!("plugin events are lost: {error}"));
                let Ok(Change { plugin, kind }) = change else { continue };
                event_publisher.publish_with(EventKind::Plugin, kind.name(), |event| {
                    (event.plugin, event.detail) = (Some(plugin), kind.detail())
                });
            }
        };
        tokio::select! {
            () = event_publisher.run(stop) => {}
            () = plugins => {}
            () = self.forward_controls() => {}
            () = self.stacks.run(&self.wiring, &self.partitions) => {}
        }
    }

    /// Gives the registry each change of the controls. A view with no confirmed lease has none from the store, so it is
    /// skipped and the last controls stay in force.
    async fn forward_controls(&self) {
        let mut view = self.wiring.view.clone();
        while view.changed().await.is_ok() {
            let now = view.borrow_and_update();
            if now.confirmed_lease.is_some() {
                self.wiring.registry.apply_controls(&now.controls);
            }
        }
        std::future::pending().await
    }

    /// Waits until a stopping node is no longer the leader.
    pub async fn wait_until_resigned(&self) {
        // The wait fails only if the view's sender is gone, and then the node does not lead either.
        let _ = self.wiring.view.clone().wait_for(|view| view.leader.is_none()).await;
    }

    pub fn publish_departure(&self) {
        self.wiring.event_publisher.publish_with(EventKind::Node, "left", |_| {});
    }
}

#[async_trait::async_trait]
impl NodeInfo for Node {
    fn pools(&self) -> Vec<PoolStatus> {
        self.partitions.pools().iter().map(|pool| pool.status()).collect()
    }

    fn schedules(&self) -> Vec<ScheduleName> {
        self.partitions.config.borrow().schedules.keys().cloned().collect()
    }

    fn report(&self) -> Report {
        let now = self.wiring.main.now();
        let pools = self.partitions.pools().into_iter().map(|pool| (pool.report(now), pool.is_retired()));
        // The revision is read before the reports, so that they reflect at least that revision of the controls.
        let (plugins_obey, plugins_behind) = self.wiring.registry.applied_revision();
        Report {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            started_at: self.started_at,
            memory_bytes: memory_stats::memory_stats().map_or(0, |memory| memory.physical_mem as u64),
            accepts_pushed: self.wiring.registry.accepts_pushed,
            plugins_obey,
            plugins_behind,
            plugins: self.wiring.registry.reports(),
            pools: pools.filter(|(report, retired)| report.running > 0 || !retired).map(|(report, _)| report).collect(),
            stacks: self.stacks.current(),
            sources: self.partitions.feeders().iter().flat_map(|feeders| feeders.reports()).collect(),
        }
    }

    fn is_stopping(&self) -> bool {
        *self.wiring.phase.borrow() != Phase::Running
    }

    async fn changed(&self) {
        tokio::select! {
            () = self.wiring.changed.notified() => {}
            () = self.wiring.registry.reports_changed() => {}
        }
    }
}

#[async_trait::async_trait]
impl LocalNode for Node {
    fn config(&self) -> Arc<crate::config::Config> {
        self.partitions.config.borrow().clone()
    }

    fn pools(&self) -> Vec<Arc<Pool>> {
        self.partitions.pools()
    }

    fn plugins(&self) -> Vec<PluginReport> {
        self.wiring.registry.reports()
    }

    fn memory_usage(&self) -> MemoryUsage {
        self.wiring.registry.memory_usage()
    }

    fn expired_jobs(&self) -> u64 {
        self.wiring.expired.load(std::sync::atomic::Ordering::Relaxed)
    }

    fn is_leader(&self) -> bool {
        self.wiring.view.borrow().leader.is_some()
    }

    fn not_ready_reason(&self) -> Option<&'static str> {
        let view = self.wiring.view.borrow();
        if self.is_stopping() {
            Some("the node is stopping")
        } else if view.confirmed_lease.as_ref().is_none_or(|lease| lease.until <= uptime()) {
            Some("the store has not confirmed the node's lease")
        } else {
            view.drained.then_some("the node is drained")
        }
    }

    async fn check_plugin(&self, plugin: &PluginName, file: Vec<u8>) -> anyhow::Result<(Digest, Provenance)> {
        self.wiring.registry.check(plugin, file).await
    }
}
