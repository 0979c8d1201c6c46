//! Leases and the board.

use std::collections::BTreeMap;

use redis::Cmd;

use super::{DEADLINE, Redis, SHARD_ONLY, scripts};
use crate::cluster::{Member, MemberId, Report};
use crate::store::codec::{decode_document, encode_document};
use crate::store::{Beat, Lease, Members, Result, Swap, View, Work};
use crate::time::{Timestamp, millis};

/// As `Board.view` gives it.
type Reply = (i64, BTreeMap<String, String>, BTreeMap<String, Vec<u8>>, u64, Option<Vec<u8>>, bool);

#[async_trait::async_trait]
impl Members for Redis {
    async fn beat(&self, beat: &Beat, report: Option<&Report>) -> Result<View> {
        let action = match beat.lease {
            Lease::Take => "take",
            Lease::Renew => "renew",
            Lease::GiveUp => "give up",
        };
        let mut command = scripts::BEAT.command(&self.keys, "", "");
        command.arg(beat.member.as_str()).arg(action).arg(millis(beat.stance.lease));
        command.arg(encode_document(&beat.stance)).arg(report.map(encode_document).unwrap_or_default());
        match &beat.swap {
            Some(swap) => add_swap(&mut command, swap),
            None => command.arg(&[""; 4][..]),
        };
        for (member, expires) in &beat.revoke {
            command.arg(member.as_str()).arg(expires.0);
        }
        // A swallowed heartbeat must leave time for another, on a new connection, within the lease.
        let within = (beat.stance.lease / 3).clamp(DEADLINE / 20, DEADLINE);
        let reply = self.pulse.send(&command, Some(&scripts::BEAT), within).await?;
        self.log_changes_of_health().await;
        self.viewed(reply)
    }

    async fn view(&self) -> Result<View> {
        self.viewed(self.run(&scripts::VIEW, SHARD_ONLY, |command| command).await?)
    }

    async fn swap(&self, swap: &Swap) -> Result<bool> {
        self.run(&scripts::SWAP, SHARD_ONLY, |command| add_swap(command, swap)).await
    }

    async fn reports(&self) -> Result<Vec<(MemberId, Report)>> {
        let reports: BTreeMap<String, Vec<u8>> = self.read("HGETALL", self.keys.of_shard("reports")).await?;
        reports.into_iter().map(|(member, report)| Ok((member.into(), decode_document(&report)?))).collect()
    }

    async fn forget(&self, member: &MemberId) -> Result<()> {
        // In this order: once it is revoked, it can gain no job after it was seen to have none.
        if self.view().await?.member(member).is_some() || !self.strays(member).await?.is_empty() {
            return Ok(());
        }
        self.run(&scripts::FORGET, ("", member.as_str()), |command| command.arg(member.as_str())).await
    }
}

impl Redis {
    fn viewed(&self, (now, leases, stances, revision, board, listening): Reply) -> Result<View> {
        let members = stances.into_iter().map(|(id, stance)| {
            let expires = leases.get(&id).and_then(|lease| lease.parse().ok()).map(Timestamp);
            Ok(Member { id: id.into(), expires, stance: decode_document(&stance)? })
        });
        Ok(View {
            now: self.clock.observe(now),
            members: members.collect::<Result<_>>()?,
            revision,
            board: board.as_deref().map(decode_document).transpose()?.unwrap_or_default(),
            listening,
        })
    }
}

fn add_swap<'a>(command: &'a mut Cmd, Swap { revision, board }: &Swap) -> &'a mut Cmd {
    let leader = board.leader.as_ref().map_or("", MemberId::as_str);
    command.arg(revision).arg(encode_document(board)).arg(board.term.0).arg(leader)
}
