//! The part of a pass for the schedules of the configuration, which are kept in the cluster's state.

use std::collections::BTreeMap;

use anyhow::ensure;
use thallo_core::admin::Admin;
use thallo_core::cluster::Duty;

use super::pass::{Entry, Progress, SchedulePass};
use crate::config::set_paused;

pub(super) async fn advance(pass: &SchedulePass<'_>) -> anyhow::Result<Progress> {
    if pass.held.schedules.is_empty() {
        return Ok(Progress::default());
    }
    let snapshot = pass.shards.main.snapshot().await?;
    let (before, mut entries) = (&snapshot.cluster.schedules, Vec::new());
    for (name, schedule) in pass.config.schedules.iter().filter(|(name, _)| pass.held.schedules.contains_key(*name)) {
        let mut state = schedule.resume(before.get(name).cloned(), snapshot.now);
        let paused = snapshot.cluster.controls.paused_schedules.contains(name);
        set_paused(&mut state, paused, snapshot.now).map_err(anyhow::Error::msg)?;
        entries.push(Entry {
            name: name.clone(),
            schedule: schedule.clone(),
            state,
            duty: Some(Duty::Schedule(name.clone())),
        });
    }
    let failure = pass.advance(&mut entries, &snapshot).await?;
    let are_stored =
        |stored: &BTreeMap<_, _>| entries.iter().all(|entry| stored.get(&entry.name) == Some(&entry.state));
    if !are_stored(before) {
        let admin = Admin::from(pass.shards.clone());
        let recorded = admin.edit_cluster_state(|cluster, snapshot| {
            for Entry { name, state, .. } in &entries {
                if snapshot.holder(&Duty::Schedule(name.clone())).is_some_and(|holder| holder.id == pass.held.member) {
                    cluster.schedules.insert(name.clone(), state.clone());
                }
            }
        });
        ensure!(are_stored(&recorded.await?.cluster.schedules), "this node no longer holds it");
    }
    Ok(Progress { next: entries.iter().filter_map(|entry| entry.state.next_run).min(), failure })
}
