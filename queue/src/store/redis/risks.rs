//! What is wrong with the way that a server is set up.

use std::collections::BTreeSet;

use redis::InfoDict;

use super::{Redis, SHARD_ONLY, scripts};
use crate::store::{Error, Result};

impl Redis {
    /// Lua has no rollback, so a command that is denied in mid-script would lose jobs.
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

    /// From INFO, which hosted servers allow where they disable CONFIG.
    pub(super) async fn risky_settings(&self) -> Vec<String> {
        let Ok(info) = self.read::<InfoDict>("INFO", ("memory", "persistence", "replication")).await else {
            return vec![
                "Redis does not answer INFO, so its settings are unchecked: an evicting \
                `maxmemory-policy` would lose jobs, and so would a restart without `appendonly yes`"
                    .into(),
            ];
        };
        let mut risks = Vec::new();
        if let Some(policy) = info.get::<String>("maxmemory_policy").filter(|policy| policy != "noeviction") {
            risks.push(format!(
                "Redis has `maxmemory-policy {policy}`, so it may evict Thallo's keys and lose jobs: set `noeviction`"
            ));
        }
        if info.get("aof_enabled") == Some(0) {
            risks.push("Redis has `appendonly no`, so a crash loses the jobs since its last snapshot".into());
        }
        if info.contains_key(&"master_host") {
            risks.push("this Redis is a replica, so no job is accepted or run until it is promoted".into());
        }
        let wanted = self.link.min_replicas;
        if let Some(count) = info.get::<u32>("connected_slaves").filter(|count| *count < wanted) {
            risks.push(format!("`min_replicas` is {wanted} and Redis has {count}, so no job is accepted or run"));
        }
        risks
    }
}
