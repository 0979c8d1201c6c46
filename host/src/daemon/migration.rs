//! Migrates a store of an older format, and logs how that goes.

use std::time::{Duration, Instant};

use sd_notify::NotifyState;
use thallo_core::config::StoreConfig;
use thallo_core::store::{MigrationProgress, Store};

use super::systemd;

const LOG_PERIOD: Duration = Duration::from_secs(10);

/// Waits for as long as nodes of an earlier release hold leases. Says whether the store had an older format.
pub async fn run(config: &StoreConfig, store: &Store) -> thallo_core::Result<bool> {
    let mut last_logged: Option<(Instant, bool)> = None;
    let migrated = store.migrate(|progress| {
        let is_waiting = matches!(progress, MigrationProgress::WaitingFor(_));
        if last_logged.is_none_or(|(at, was_waiting)| at.elapsed() >= LOG_PERIOD || was_waiting != is_waiting) {
            last_logged = Some((Instant::now(), is_waiting));
            match progress {
                MigrationProgress::WaitingFor(nodes) => tracing::warn!(
                    store = %config,
                    "waiting to migrate the store until these nodes of an earlier release have stopped: {}",
                    nodes.join(", ")
                ),
                MigrationProgress::Converted(jobs) => tracing::info!(store = %config, jobs, "migrating the store"),
            }
            systemd::notify_still_starting("migrating the store", 6 * LOG_PERIOD);
        }
        Ok(())
    });
    let has_migrated = migrated.await?;
    if has_migrated {
        systemd::notify(&[NotifyState::Status("")]);
        tracing::info!(store = %config, "the store is migrated");
    }
    Ok(has_migrated)
}
