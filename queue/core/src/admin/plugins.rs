//! Which node runs which version of a plugin, and the orders that change that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;

use super::Admin;
use crate::cluster::{Controls, Event, EventKind, PluginControl, PluginReport, Pushed, Verdict};
use crate::hint::did_you_mean;
use crate::job::{Digest, NodeName, PluginName};
use crate::time::Timestamp;
use crate::{Error, Result};

const CONFIRM_POLL_PERIOD: Duration = Duration::from_millis(50);

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PluginStatus {
    pub name: PluginName,
    pub paused: bool,
    pub pinned: Option<Digest>,
    /// Oldest first.
    pub pushed: Vec<Pushed>,
    /// The live nodes that have it.
    pub nodes: Vec<PluginOnNode>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PluginOnNode {
    pub node: NodeName,
    #[serde(flatten)]
    pub report: PluginReport,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PluginOrder {
    Pause,
    Resume,
    /// Pins the version whose digest starts with `to`, or else the previous one.
    Rollback {
        to: Option<String>,
    },
    /// Removes the pin, and gives versions that were rolled back another chance.
    Unpin,
    /// Deletes the pushed versions.
    Withdraw,
}

#[derive(Debug, thiserror::Error)]
pub enum OrderError {
    #[error("{0}")]
    NoSuchPlugin(String),
    /// It is not clear which version to pin.
    #[error("{0}")]
    NoSuchVersion(String),
    #[error(transparent)]
    Store(#[from] Error),
}

/// An order that is stored.
#[derive(Debug)]
pub struct Ordered {
    pub plugin: PluginName,
    /// What the order does, as a sentence.
    pub done: String,
    /// The plugin's controls after the order.
    pub control: PluginControl,
    revision: u64,
}

/// What one live node reports about a plugin after an order.
#[derive(Debug, Serialize)]
pub struct Compliance {
    pub node: NodeName,
    /// The node has applied the order, as far as it can.
    pub confirmed: bool,
    pub accepts_pushed: bool,
    pub plugin: Option<PluginReport>,
}

impl Compliance {
    /// Why the node does not serve `digest` after the order. None if it does, or if the plugin does not concern this
    /// node.
    pub fn why_not_serving(&self, ordered: &Ordered, digest: Digest) -> Option<String> {
        let (name, control, report) = (&ordered.plugin, &ordered.control, self.plugin.as_ref());
        if report.is_some_and(|report| report.digest == Some(digest)) {
            return None;
        }
        let refused = report.and_then(|report| report.refused.as_ref()).filter(|it| it.digest == digest);
        let refuses_pushes = !self.accepts_pushed && control.find(digest).is_some();
        refused
            .map(|it| format!("it is refused until `thallo plugin unpin {name}`: {}", it.why))
            .or_else(|| report?.error.clone())
            .or_else(|| refuses_pushes.then(|| "it does not have `loader.accept_pushed`".into()))
            .or_else(|| Some(format!("it is pinned to {}", control.pinned.filter(|it| *it != digest)?.short())))
            .or_else(|| report.map(|_| "another version has come since".into()))
    }
}

impl Admin {
    pub async fn controls(&self) -> Result<Controls> {
        Ok(self.shards.main.snapshot().await?.cluster.controls)
    }

    /// Every plugin that a live node has or an order names, by name.
    pub async fn plugins(&self) -> Result<Vec<PluginStatus>> {
        let snapshot = self.shards.main.snapshot().await?;
        let mut running: BTreeMap<PluginName, Vec<PluginOnNode>> = BTreeMap::new();
        for node in self.nodes_in(&snapshot).await? {
            for report in node.report.plugins {
                running.entry(report.name.clone()).or_default().push(PluginOnNode { node: node.name.clone(), report });
            }
        }
        let mut controls = snapshot.cluster.controls.plugins;
        controls.retain(|_, control| control.paused || control.pinned.is_some() || !control.pushed.is_empty());
        let names: BTreeSet<_> = running.keys().chain(controls.keys()).cloned().collect();
        let status = |name: PluginName| {
            let PluginControl { paused, pinned, pushed, .. } = controls.remove(&name).unwrap_or_default();
            PluginStatus { nodes: running.remove(&name).unwrap_or_default(), name, paused, pinned, pushed }
        };
        Ok(names.into_iter().map(status).collect())
    }

    pub async fn plugin(&self, name: &PluginName) -> std::result::Result<PluginStatus, OrderError> {
        let mut all = self.plugins().await?;
        let found = all.iter().position(|plugin| plugin.name == *name);
        found.map(|index| all.swap_remove(index)).ok_or_else(|| {
            let hint = did_you_mean(name, all.iter().map(|plugin| &*plugin.name));
            OrderError::NoSuchPlugin(format!("no plugin named {name:?} is pushed or on a live node{hint}"))
        })
    }

    /// Stores an order for a plugin. Only a rollback and a withdrawal need a plugin that is known; the other orders may
    /// be meant for a node that starts later.
    pub async fn order_plugin(
        &self,
        plugin: &PluginName,
        order: &PluginOrder,
    ) -> std::result::Result<Ordered, OrderError> {
        let (mut pin, done) = (None, format!("plugin {plugin}"));
        let done = match order {
            PluginOrder::Pause => done + " is paused",
            PluginOrder::Resume => done + " is resumed",
            PluginOrder::Rollback { to } => {
                let digest = self.plugin(plugin).await?.choose(to.as_deref()).map_err(OrderError::NoSuchVersion)?;
                format!("{done} is pinned to {}", pin.insert(digest).short())
            }
            PluginOrder::Unpin => done + " follows its newest version again",
            PluginOrder::Withdraw => self.plugin(plugin).await.map(|_| done + " has no pushed versions")?,
        };
        let event =
            Event { detail: Some(done.clone()), ..Event::new(self.shards.main.now(), EventKind::Control, "ordered") };
        let edit = |control: &mut PluginControl, now: Timestamp| match order {
            PluginOrder::Pause | PluginOrder::Resume => control.paused = *order == PluginOrder::Pause,
            PluginOrder::Rollback { .. } => {
                control.pinned = pin;
                // The versions that the operator rolls back from no longer count as passed.
                let later = control.pushed.iter_mut().rev().take_while(|pushed| Some(pushed.digest) != pin);
                later.for_each(|it| _ = it.verdict.take_if(|it| *it == Verdict::Passed));
            }
            PluginOrder::Unpin => {
                (control.pinned, control.unpinned_at) = (None, now.max(Timestamp(control.unpinned_at.0 + 1)));
                control.pushed.iter_mut().for_each(|it| _ = it.verdict.take_if(|it| *it == Verdict::Refused));
            }
            PluginOrder::Withdraw => {
                control.pinned = control.pinned.filter(|pinned| control.find(*pinned).is_none());
                control.pushed.clear();
            }
        };
        Ok(self.edit_plugin(plugin, done, event, edit).await?)
    }

    /// Waits until every live node has applied the order, or until `timeout`.
    pub async fn await_plugin(&self, ordered: &Ordered, timeout: Duration) -> Result<Vec<Compliance>> {
        let start = Instant::now();
        loop {
            let nodes = self.nodes().await?.into_iter().map(|node| Compliance {
                node: node.name,
                confirmed: node.report.plugins_obey >= ordered.revision
                    && !node.report.plugins_behind.contains(&ordered.plugin),
                accepts_pushed: node.report.accepts_pushed,
                plugin: node.report.plugins.into_iter().find(|plugin| plugin.name == ordered.plugin),
            });
            let nodes: Vec<_> = nodes.collect();
            if nodes.iter().all(|node| node.confirmed) || start.elapsed() >= timeout {
                return Ok(nodes);
            }
            tokio::time::sleep(CONFIRM_POLL_PERIOD).await;
        }
    }

    /// Edits one plugin's controls and publishes `event`. It also deletes the files of the versions that `edit`
    /// removes.
    pub(super) async fn edit_plugin(
        &self,
        plugin: &PluginName,
        done: String,
        event: Event,
        edit: impl Fn(&mut PluginControl, Timestamp),
    ) -> Result<Ordered> {
        let before = Mutex::new(Vec::new());
        let edited = self.edit_cluster_state(|cluster, snapshot| {
            let control = cluster.controls.plugins.entry(plugin.clone()).or_default();
            before.lock().iter_mut().for_each(|before| **before = control.pushed.clone());
            edit(control, snapshot.now);
            cluster.controls.plugins.retain(|_, control| *control != PluginControl::default());
            cluster.controls.revision += 1;
        });
        let (store, mut snapshot) = (&self.shards.main, edited.await?);
        let control = snapshot.cluster.controls.plugins.remove(plugin).unwrap_or_default();
        if snapshot.listening {
            self.publish(&[Event { plugin: Some(plugin.clone()), ..event }]).await;
        }
        for old in before.into_inner().unwrap_or_default() {
            if !control.pushed.iter().any(|kept| kept.blob == old.blob) {
                // An error is ignored, since `sweep_uploads` later deletes any file that no version names.
                let _ = store.delete_blob(&old.blob).await;
            }
        }
        Ok(Ordered { plugin: plugin.clone(), done, control, revision: snapshot.cluster.controls.revision })
    }
}
