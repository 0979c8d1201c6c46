//! Leases and the cluster's state.

use std::collections::BTreeMap;

use redis::Cmd;

use super::link::DEADLINE;
use super::shard::SHARD_ONLY;
use super::{Redis, scripts};
use crate::Result;
use crate::cluster::{Member, MemberId, Report};
use crate::store::codec::{decode_document, encode_document};
use crate::store::{ClusterSnapshot, Heartbeat, LeaseAction, StateSwap};
use crate::time::{Timestamp, millis};

/// As `Cluster.snapshot` in Lua gives it.
type Reply = (i64, BTreeMap<String, String>, BTreeMap<String, Vec<u8>>, u64, Option<Vec<u8>>, bool);

impl Redis {
    pub async fn heartbeat(&self, heartbeat: &Heartbeat, report: Option<Report>) -> Result<ClusterSnapshot> {
        let action = match heartbeat.lease {
            LeaseAction::Take => "take",
            LeaseAction::Renew => "renew",
            LeaseAction::GiveUp => "give up",
        };
        let mut command = scripts::HEARTBEAT.command(&self.keys, SHARD_ONLY);
        command.arg(heartbeat.member.as_str()).arg(action).arg(millis(heartbeat.status.lease));
        command.arg(encode_document(&heartbeat.status)).arg(report.as_ref().map(encode_document).unwrap_or_default());
        match &heartbeat.swap {
            Some(swap) => add_swap(&mut command, swap),
            None => command.arg(&[""; 4][..]),
        };
        for (member, expires) in &heartbeat.revoke {
            command.arg(member.as_str()).arg(expires.0);
        }
        // If a heartbeat gets no reply, there must be time within the lease to send another on a new connection.
        let within = (heartbeat.status.lease / 3).clamp(DEADLINE / 20, DEADLINE);
        let reply = self.heartbeat_link.send(&command, Some(&scripts::HEARTBEAT), within).await?;
        self.log_changes_of_health().await;
        self.read_snapshot(reply)
    }

    pub async fn snapshot(&self) -> Result<ClusterSnapshot> {
        self.read_snapshot(self.run(&scripts::SNAPSHOT, SHARD_ONLY, |command| command).await?)
    }

    pub async fn swap_state(&self, swap: &StateSwap) -> Result<bool> {
        self.run(&scripts::SWAP_STATE, SHARD_ONLY, |command| add_swap(command, swap)).await
    }

    pub async fn reports(&self) -> Result<Vec<(MemberId, Report)>> {
        let reports: BTreeMap<String, Vec<u8>> = self.read("HGETALL", self.keys.of_shard("reports")).await?;
        reports.into_iter().map(|(member, report)| Ok((member.into(), decode_document(&report)?))).collect()
    }

    pub async fn forget(&self, member: &MemberId) -> Result<()> {
        self.run(&scripts::FORGET, SHARD_ONLY, |command| command.arg(member.as_str())).await
    }
}

impl Redis {
    fn read_snapshot(&self, (now, leases, statuses, revision, cluster, listening): Reply) -> Result<ClusterSnapshot> {
        let members = statuses.into_iter().map(|(id, status)| {
            let expires = leases.get(&id).and_then(|lease| lease.parse().ok()).map(Timestamp);
            Ok(Member { id: id.into(), expires, status: decode_document(&status)? })
        });
        Ok(ClusterSnapshot {
            now: self.clock.observe(now),
            members: members.collect::<Result<_>>()?,
            revision,
            cluster: cluster.as_deref().map(decode_document).transpose()?.unwrap_or_default(),
            listening,
        })
    }
}

fn add_swap<'a>(command: &'a mut Cmd, StateSwap { revision, cluster }: &StateSwap) -> &'a mut Cmd {
    let leader = cluster.leader.as_ref().map_or("", MemberId::as_str);
    command.arg(revision).arg(encode_document(cluster)).arg(cluster.term.0).arg(leader)
}
