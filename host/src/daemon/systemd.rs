//! Tells systemd how the node is doing. Each call does nothing unless systemd started the node with `Type=notify`.

use std::io;

use sd_notify::NotifyState;

pub(super) fn notify(states: &[NotifyState]) {
    log_failure(sd_notify::notify(states));
}

/// Reports the start of a reload, with the time that systemd requires beside it.
pub(super) fn notify_reloading() {
    log_failure(NotifyState::monotonic_usec_now().and_then(|now| sd_notify::notify(&[NotifyState::Reloading, now])));
}

fn log_failure(sent: io::Result<()>) {
    if let Err(error) = sent {
        tracing::warn!("cannot notify systemd: {error}");
    }
}

/// systemd would otherwise end a node that is not ready within `TimeoutStartSec`.
pub(super) fn notify_still_starting(status: &str, more_time: std::time::Duration) {
    notify(&[NotifyState::Status(status), NotifyState::ExtendTimeoutUsec(more_time.as_micros() as u32)]);
}
