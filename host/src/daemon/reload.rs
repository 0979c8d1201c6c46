//! On SIGHUP, applies a changed configuration while jobs run.

use std::sync::Arc;

use sd_notify::NotifyState;
use thallo_core::cluster::EventKind;
use tokio::signal::unix::Signal;
use tokio::sync::watch;

use super::shards::NodeShards;
use super::systemd;
use super::working_dir::WorkingDir;
use crate::config::Config;
use crate::partition::Wiring;

/// Reloads after each SIGHUP, and sends the new configuration on `config`. A reload that fails changes nothing.
pub(super) async fn on_sighup(
    mut hangups: Signal,
    working_dir: WorkingDir,
    config: watch::Sender<Arc<Config>>,
    wiring: Wiring,
    shards: &NodeShards,
) {
    while hangups.recv().await.is_some() {
        systemd::notify_reloading();
        let running = config.borrow().clone();
        let (what, detail) = match working_dir.reenter(reload(&running, &wiring, shards)).await {
            Ok((new, need_restart)) => {
                config.send_replace(Arc::new(new));
                let restart_note = (!need_restart.is_empty())
                    .then(|| format!("only a restart applies `{}`", need_restart.join("`, `")));
                restart_note.iter().for_each(|restart_note| tracing::warn!("{restart_note}"));
                tracing::info!("the configuration is reloaded");
                ("reloaded", restart_note)
            }
            Err(error) => {
                tracing::error!(
                    "the configuration stays as it was: {}",
                    format!("{error:#}").replace(char::is_control, " ")
                );
                ("reload_failed", Some(format!("{error:#}")))
            }
        };
        wiring.event_publisher.publish_with(EventKind::Node, what, |event| event.detail = detail);
        systemd::notify(&[NotifyState::Ready]);
    }
}

async fn reload(running: &Config, wiring: &Wiring, shards: &NodeShards) -> anyhow::Result<(Config, Vec<String>)> {
    let (new, need_restart) = running.reloaded()?;
    shards.check_moves(&new).await?;
    wiring.registry.reconfigure(new.plugins.clone()).await?;
    Ok((new, need_restart))
}
