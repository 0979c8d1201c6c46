//! [`Members`]: leases and the board.

use super::feed::is_listened_to;
use super::tx::{Tx, blob, value};
use super::work::held_by;
use super::{Sqlite, fault};
use crate::cluster::{Member, MemberId, Report};
use crate::store::codec::{decode_document, encode_document};
use crate::store::{Beat, Lease, Members, Result, Signal, Swap, View};
use crate::time::Timestamp;

#[async_trait::async_trait]
impl Members for Sqlite {
    async fn beat(&self, beat: &Beat, report: Option<&Report>) -> Result<View> {
        let (beat, report) = (beat.clone(), report.map(encode_document));
        self.cluster.write(self.durability, move |tx| apply(tx, &beat, report).and_then(|()| view(tx))).await
    }

    async fn view(&self) -> Result<View> {
        self.reader.read(view).await
    }

    async fn swap(&self, swap: &Swap) -> Result<bool> {
        let swap = swap.clone();
        self.cluster.write(self.durability, move |tx| swap_board(tx, &swap)).await
    }

    async fn reports(&self) -> Result<Vec<(MemberId, Report)>> {
        self.reader.read(reports).await
    }

    async fn forget(&self, member: &MemberId) -> Result<()> {
        let member = member.clone();
        self.writer.write(self.durability, move |tx| forget(tx, &member)).await
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// Not revoked, though it may have expired.
    Live,
    Revoked,
    /// Forgotten, or never seen.
    Unknown,
}

pub(super) fn standing(tx: &Tx, member: &MemberId) -> fault::Result<Standing> {
    Ok(match tx.first("SELECT expires IS NOT NULL FROM members WHERE id = ?", [member.as_str()], value)? {
        Some(true) => Standing::Live,
        Some(false) => Standing::Revoked,
        None => Standing::Unknown,
    })
}

fn apply(tx: &Tx, beat: &Beat, report: Option<Vec<u8>>) -> fault::Result<()> {
    match (standing(tx, &beat.member)?, beat.lease) {
        (Standing::Live, _) | (Standing::Unknown, Lease::Take) => extend(tx, beat, report)?,
        (Standing::Revoked | Standing::Unknown, _) => return Ok(()),
    }
    for (member, expires) in &beat.revoke {
        revoke(tx, member, *expires)?;
    }
    if let Some(swap) = &beat.swap {
        swap_board(tx, swap)?;
    }
    if beat.lease == Lease::GiveUp {
        revoke(tx, &beat.member, tx.now + beat.stance.lease)?;
    } else if tx.exists("SELECT 1 FROM shard WHERE fence_member = ?", [beat.member.as_str()])? {
        tx.signal(Signal::Leader(beat.member.clone()));
    }
    Ok(())
}

fn extend(tx: &Tx, beat: &Beat, report: Option<Vec<u8>>) -> fault::Result<()> {
    let (id, stance) = (beat.member.as_str(), encode_document(&beat.stance));
    if !tx.exists("SELECT 1 FROM members WHERE id = ? AND stance = ?", (id, &stance))? {
        tx.signal(Signal::Cluster);
    }
    tx.run(
        "INSERT INTO members VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT DO UPDATE SET expires = ?2, stance = ?3, report = coalesce(?4, report)",
        (id, (tx.now + beat.stance.lease).0, stance, report),
    )?;
    Ok(())
}

/// Revokes the lease if it still ends at `expires`.
fn revoke(tx: &Tx, member: &MemberId, expires: Timestamp) -> fault::Result<()> {
    if tx.run("UPDATE members SET expires = NULL WHERE id = ? AND expires = ?", (member.as_str(), expires.0))? > 0 {
        tx.signal(Signal::Cluster);
    }
    Ok(())
}

fn swap_board(tx: &Tx, Swap { revision, board }: &Swap) -> fault::Result<bool> {
    let swapped = tx.run(
        "UPDATE shard SET revision = revision + 1, board = ?, fence_term = ?, fence_member = ? WHERE revision = ?",
        (encode_document(board), board.term.0, board.leader.as_ref().map(MemberId::as_str), revision.cast_signed()),
    )? > 0;
    if swapped {
        tx.signal(Signal::Cluster);
    }
    Ok(swapped)
}

fn view(tx: &Tx) -> fault::Result<View> {
    let members = tx.all("SELECT id, expires, stance FROM members ORDER BY id", [], |row| {
        let (id, expires, stance): (String, Option<i64>, Vec<u8>) = row.try_into()?;
        Ok(Member { id: id.into(), expires: expires.map(Timestamp), stance: decode_document(&stance)? })
    })?;
    let (revision, board) = tx.one("SELECT revision, board FROM shard", [], |row| {
        Ok((row.get::<_, i64>(0)?.cast_unsigned(), blob(row, 1)?.map(decode_document).transpose()?))
    })?;
    Ok(View { now: tx.now, members, revision, board: board.unwrap_or_default(), listening: is_listened_to(tx)? })
}

fn reports(tx: &Tx) -> fault::Result<Vec<(MemberId, Report)>> {
    tx.all("SELECT id, report FROM members WHERE report IS NOT NULL ORDER BY id", [], |row| {
        let (id, report): (String, Vec<u8>) = row.try_into()?;
        Ok((id.into(), decode_document(&report)?))
    })
}

fn forget(tx: &Tx, member: &MemberId) -> fault::Result<()> {
    if standing(tx, member)? == Standing::Revoked && held_by(tx, member)?.is_empty() {
        tx.run("DELETE FROM holders WHERE member = ?", [member.as_str()])?;
        tx.run("DELETE FROM members WHERE id = ?", [member.as_str()])?;
    }
    Ok(())
}
