//! Members' leases, the cluster's state, and the fence that admits only the latest leader.

use super::{ClusterRow, HolderRow, LeaderFence, MemberRow, Row, Scan, Transaction};
use crate::Result;
use crate::cluster::{Leader, Member, MemberId, Report};
use crate::job::Queue;
use crate::store::request::{ClusterSnapshot, Heartbeat, LeaseAction, Notification, StateSwap};
use crate::time::Timestamp;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LeaseState {
    /// It may have expired, but only a revocation ends it.
    Unrevoked,
    Revoked,
    /// The member has been forgotten, or has never joined.
    Unknown,
}

impl Transaction<'_> {
    pub fn heartbeat(&mut self, heartbeat: &Heartbeat, report: Option<Report>) -> Result<ClusterSnapshot> {
        let stored: Option<MemberRow> = self.read(heartbeat.member.clone())?;
        if stored.is_none() {
            self.listener_unless_importing()?;
        }
        let may_write = stored.as_ref().map_or(heartbeat.lease == LeaseAction::Take, |row| row.expires.is_some());
        if may_write {
            self.renew(heartbeat, stored, report)?;
            for (member, expires) in &heartbeat.revoke {
                self.revoke(member, *expires)?;
            }
            if let Some(swap) = &heartbeat.swap {
                self.swap_state(swap)?;
            }
            let leads = self.singleton::<LeaderFence>()?.member.as_ref() == Some(&heartbeat.member);
            if leads && heartbeat.lease != LeaseAction::GiveUp {
                self.notify(Notification::Leader(heartbeat.member.clone()));
            }
        }
        self.snapshot()
    }

    pub fn snapshot(&mut self) -> Result<ClusterSnapshot> {
        let members = self.scan(Scan::of(..))?.into_iter();
        let members = members.map(|(id, MemberRow { expires, status })| Member { id, expires, status }).collect();
        let ClusterRow { revision, state } = self.singleton()?;
        let (revision, cluster) = (revision.cast_unsigned(), state.unwrap_or_default());
        Ok(ClusterSnapshot { now: self.now, members, revision, cluster, listening: self.is_listened_to()? })
    }

    pub fn swap_state(&mut self, StateSwap { revision, cluster }: &StateSwap) -> Result<bool> {
        let current = self.singleton::<ClusterRow>()?.revision;
        if current != revision.cast_signed() {
            return Ok(false);
        }
        self.write((), ClusterRow { revision: current + 1, state: Some(cluster.clone()) })?;
        self.write((), LeaderFence { term: cluster.term, member: cluster.leader.clone() })?;
        self.notify(Notification::Cluster);
        Ok(true)
    }

    pub fn reports(&mut self) -> Result<Vec<(MemberId, Report)>> {
        self.scan(Scan::of(..))
    }

    pub fn forget(&mut self, member: &MemberId) -> Result<()> {
        if self.lease_state(member)? == LeaseState::Revoked && self.orphaned(member)?.is_empty() {
            let holders = self.holders(member, None)?;
            self.delete_all::<HolderRow>(holders.into_iter().map(|(key, _)| key))?;
            self.delete_all::<Report>([member.clone()])?;
            self.delete_all::<MemberRow>([member.clone()])?;
        }
        Ok(())
    }

    pub(super) fn lease_state(&mut self, member: &MemberId) -> Result<LeaseState> {
        Ok(match self.read(member.clone())? {
            Some(MemberRow { expires: Some(_), .. }) => LeaseState::Unrevoked,
            Some(MemberRow { expires: None, .. }) => LeaseState::Revoked,
            None => LeaseState::Unknown,
        })
    }

    /// The pools of `member` that have made a request on `queue`, or on any queue if that is `None`.
    pub(super) fn holders(
        &mut self,
        member: &MemberId,
        queue: Option<&Queue>,
    ) -> Result<Vec<(<HolderRow as Row>::Key, HolderRow)>> {
        self.scan(holders_scan(member, queue))
    }

    /// Whether `leader` is the latest that this shard has heard of.
    ///
    /// Only the main shard has the cluster's state. Any other learns of a new leader here, from that leader's claims.
    pub(super) fn passes_leader_fence(&mut self, Leader { term, member }: &Leader) -> Result<bool> {
        let (stored, offered) =
            (self.singleton::<LeaderFence>()?, LeaderFence { term: *term, member: Some(member.clone()) });
        if offered.term > stored.term {
            return self.write((), offered).map(|()| true);
        }
        Ok(offered == stored)
    }

    /// Stores the member's status and report, and renews or gives up its lease.
    fn renew(&mut self, heartbeat: &Heartbeat, stored: Option<MemberRow>, report: Option<Report>) -> Result<()> {
        let Heartbeat { member, lease, status, .. } = heartbeat;
        let expires = (*lease != LeaseAction::GiveUp).then(|| self.now + status.lease);
        if expires.is_none() || stored.is_none_or(|stored| stored.status != *status) {
            self.notify(Notification::Cluster);
        }
        self.write(member.clone(), MemberRow { expires, status: status.clone() })?;
        report.map_or(Ok(()), |report| self.write(member.clone(), report))
    }

    /// Revokes a lease, unless it has been renewed and so no longer expires at `expires`.
    fn revoke(&mut self, member: &MemberId, expires: Timestamp) -> Result<()> {
        if let Some(row) = self.read::<MemberRow>(member.clone())?.filter(|row| row.expires == Some(expires)) {
            self.write(member.clone(), MemberRow { expires: None, ..row })?;
            self.notify(Notification::Cluster);
        }
        Ok(())
    }
}

/// Finds what [`Transaction::holders`] gives.
pub fn holders_scan(member: &MemberId, queue: Option<&Queue>) -> Scan<<HolderRow as Row>::Key> {
    // No name holds a control character, so a text with one appended is past the text itself and before all others.
    let (first, end) = match queue {
        Some(queue) => ((member.clone(), queue.to_string()), (member.clone(), format!("{queue}\u{1}"))),
        None => ((member.clone(), String::new()), (format!("{member}\u{1}").into(), String::new())),
    };
    Scan::of((first.0, first.1, String::new())..(end.0, end.1, String::new()))
}
