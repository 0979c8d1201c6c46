//! Migrates a shard from format 1, with the steps of lua/migrate.lua.

use super::shard::SHARD_ONLY;
use super::{Redis, scripts};
use crate::Result;
use crate::cluster::Member;
use crate::store::codec::decode_document;
use crate::store::{Amendment, LeaseEnd, MigrationStep};
use crate::time::Timestamp;

impl Redis {
    pub async fn migrate_step(&self, abandoned: Vec<LeaseEnd>) -> Result<MigrationStep> {
        if !self.run::<bool>(&scripts::NEEDS_MIGRATION, SHARD_ONLY, |command| command).await? {
            return Ok(MigrationStep::NothingToDo);
        }
        self.check_acl().await?;
        let leases: Vec<_> = abandoned.iter().map(|(member, expires)| (member.as_str(), expires.0)).collect();
        let (converted, members): (u64, Vec<(String, i64, Vec<u8>)>) =
            self.run(&scripts::MIGRATE, SHARD_ONLY, |command| command.arg(leases)).await?;
        if members.is_empty() {
            return self.cancel_held_followers().await.map(|()| MigrationStep::Converted(converted));
        }
        let member = |(id, expires, status): (String, i64, Vec<u8>)| {
            Ok(Member { id: id.into(), expires: Some(Timestamp(expires)), status: decode_document(&status)? })
        };
        members.into_iter().map(member).collect::<Result<_>>().map(MigrationStep::Blocked)
    }

    /// Once the shard is converted, cancels the jobs that a node held behind their group's head when an operator
    /// cancelled them.
    async fn cancel_held_followers(&self) -> Result<()> {
        if self.read("HEXISTS", (self.keys.of_shard("meta"), "migrating")).await? {
            return Ok(());
        }
        let key = self.keys.of_shard("v1_cancelled");
        for (id, queue) in self.read::<Vec<(String, String)>>("HGETALL", &key).await? {
            self.amend(&queue.parse()?, &[(id.parse()?, Amendment::Cancel)]).await?;
        }
        self.read("DEL", &key).await
    }
}
