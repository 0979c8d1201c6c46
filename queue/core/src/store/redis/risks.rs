//! Refuses a server that would lose jobs, and tells a running node's log when that changes.

use std::collections::BTreeSet;

use super::link::{DEADLINE, Failure};
use super::shard::SHARD_ONLY;
use super::{Redis, scripts};
use crate::{Error, Result};

impl Redis {
    pub async fn risks(&self) -> Result<Vec<String>> {
        self.check_acl().await?;
        self.check_health().await
    }

    /// Fails if the user's ACL denies a command that the scripts call. Lua has no rollback, so a command that is denied
    /// in mid-script would lose jobs.
    pub(super) async fn check_acl(&self) -> Result<()> {
        let quoted = scripts::ALL.iter().flat_map(|script| script.source.split('\''));
        let words: BTreeSet<&str> =
            quoted.filter(|word| word.len() > 2 && word.bytes().all(|byte| byte.is_ascii_uppercase())).collect();
        let denied: Vec<String> = self.run(&scripts::DENIED, SHARD_ONLY, |command| command.arg(words)).await?;
        if denied.is_empty() {
            return Ok(());
        }
        Err(Error::Refused(format!("the Redis user's ACL denies what Thallo's scripts call: {}", denied.join(", "))))
    }

    /// Fails if the server may not be given jobs. Otherwise gives what an operator should know of it.
    pub(super) async fn check_health(&self) -> Result<Vec<String>> {
        let health = self.link.health(DEADLINE).await?;
        if let Some(refusal) = Failure::of_write(&health, true) {
            return Err(self.link.explain(refusal));
        }
        let doubt = self.link.why_promotable_is_unknown().await.filter(|why| !health.wait_reason.contains(why));
        let doubt = doubt.map(|why| format!("work would stop with the last replica, since {why}"));
        Ok(health.warnings.iter().cloned().chain(doubt).collect())
    }

    /// Logs how the server's health has changed since the last heartbeat. The first reading is skipped, since it was
    /// logged when the node started.
    pub(super) async fn log_changes_of_health(&self) {
        let Some(now) = self.heartbeat_link.last_health().await else { return };
        let Some(before) = self.logged_health.lock().await.replace(now.clone()) else { return };
        let store = &self.name;
        if before.wait_for > 0 && now.wait_for == 0 && now.warnings == before.warnings && now.job_refusal.is_none() {
            tracing::warn!(%store, "the last replica is gone, so jobs are kept on the primary alone");
        }
        for warning in now.warnings.iter().filter(|warning| !before.warnings.contains(warning)) {
            tracing::warn!(%store, "{warning}");
        }
        match &now.job_refusal {
            unchanged if *unchanged == before.job_refusal => {}
            Some(why) => tracing::error!(%store, "new jobs are refused, and those in the store still run: {why}"),
            None => tracing::info!(%store, "new jobs are accepted again"),
        }
    }
}
