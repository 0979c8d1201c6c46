//! SIGHUP: takes up a changed configuration while jobs run.

use std::sync::Arc;

use sd_notify::NotifyState;
use thallo_core::cluster::EventKind;
use tokio::signal::unix::Signal;
use tokio::sync::watch;

use super::working_dir::WorkingDir;
use crate::config::Config;
use crate::partition::Wiring;

/// Publishes the new configuration on `config` after each signal, unless it is bad.
pub(super) async fn on(
    mut hangups: Signal,
    working_dir: WorkingDir,
    config: watch::Sender<Arc<Config>>,
    wiring: Wiring,
) {
    while hangups.recv().await.is_some() {
        let _ = NotifyState::monotonic_usec_now().and_then(|now| sd_notify::notify(&[NotifyState::Reloading, now]));
        let running = config.borrow().clone();
        let (what, detail) = match working_dir.reenter(reload(&running, &wiring)).await {
            Ok((new, need_restart)) => {
                config.send_replace(Arc::new(new));
                let rest = (!need_restart.is_empty())
                    .then(|| format!("only a restart applies `{}`", need_restart.join("`, `")));
                rest.iter().for_each(|rest| tracing::warn!("{rest}"));
                tracing::info!("the configuration is reloaded");
                ("reloaded", rest)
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
        let _ = sd_notify::notify(&[NotifyState::Ready]);
    }
}

async fn reload(running: &Config, wiring: &Wiring) -> anyhow::Result<(Config, Vec<String>)> {
    let (new, need_restart) = running.reloaded()?;
    wiring.registry.reconfigure(new.plugins.clone()).await?;
    Ok((new, need_restart))
}
