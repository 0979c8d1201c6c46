//! Leases, reports and the board.

use std::time::Duration;

use thallo_core::cluster::{ClusterState, Report, Term};
use thallo_core::store::{ClusterSnapshot, Heartbeat, LeaseAction, StateSwap};

use crate::harness::*;

fn swap(revision: u64, term: i64) -> StateSwap {
    StateSwap { revision, cluster: ClusterState { term: Term(term), ..ClusterState::default() } }
}

fn live(snapshot: &ClusterSnapshot) -> Vec<&str> {
    snapshot.live().map(|member| member.id.node()).collect()
}

async fn expired(shard: &Shard, name: &str) -> Node {
    let node = Node::join(shard, name, Duration::from_millis(1)).await;
    shard.wait_until(shard.snapshot().await.unwrap().member(&node.id()).unwrap().expires.unwrap()).await;
    node
}

async fn a_beat_extends_the_lease_from_now_even_an_expired_one(shard: Shard) {
    let node = expired(&shard, "n").await;
    let mut beat = node.beat(LeaseAction::Renew);
    beat.status.lease = HOUR;
    let snapshot = node.send(beat.clone()).await;
    assert_eq!((snapshot.members[0].expires, &snapshot.members[0].status), (Some(snapshot.now + HOUR), &beat.status));
    assert_eq!(shard.snapshot().await.unwrap().members, snapshot.members);
}

async fn a_lease_is_revoked_only_if_it_has_not_been_renewed_since_it_was_seen(shard: Shard) {
    let (reaper, well, silent) =
        (shard.node("reaper").await, expired(&shard, "well").await, shard.node("silent").await);
    let unknown = ("unknown.1".to_owned().into(), shard.now());
    let revoke = vec![shard.lease_of(&well.id()).await, shard.lease_of(&silent.id()).await, unknown];
    well.send(well.beat(LeaseAction::Renew)).await;
    let snapshot = reaper.send(Heartbeat { revoke, ..reaper.beat(LeaseAction::Renew) }).await;
    assert_eq!((live(&snapshot), snapshot.members.len()), (vec!["reaper", "well"], 3));
}

async fn the_beat_of_a_revoked_or_forgotten_member_only_reads(shard: Shard) {
    let (node, lapsed) = (shard.node("n").await, expired(&shard, "lapsed").await);
    let revoke = vec![shard.lease_of(&lapsed.id()).await];
    let meddle = |lease| Heartbeat { revoke: revoke.clone(), swap: Some(swap(0, 1)), ..node.beat(lease) };
    node.die().await;
    for lease in [LeaseAction::Take, LeaseAction::Renew, LeaseAction::GiveUp] {
        let snapshot = node.send(meddle(lease)).await;
        assert_eq!((live(&snapshot), snapshot.revision), (vec!["lapsed"], 0));
    }
    shard.forget(&node.id()).await.unwrap();
    let snapshot = node.send(meddle(LeaseAction::Renew)).await;
    assert_eq!((live(&snapshot), snapshot.members.len(), snapshot.revision), (vec!["lapsed"], 1, 0));
}

async fn a_member_that_gives_up_revokes_and_swaps_first(shard: Shard) {
    let (node, lapsed) = (shard.node("n").await, expired(&shard, "lapsed").await);
    let revoke = vec![shard.lease_of(&lapsed.id()).await];
    let snapshot = node.send(Heartbeat { revoke, swap: Some(swap(0, 4)), ..node.beat(LeaseAction::GiveUp) }).await;
    assert_eq!((live(&snapshot), snapshot.revision, snapshot.cluster.term), (vec![], 1, Term(4)));
}

async fn the_board_is_swapped_only_at_its_revision(shard: Shard) {
    let snapshot = shard.snapshot().await.unwrap();
    assert_eq!((snapshot.revision, snapshot.cluster), (0, ClusterState::default()));
    assert!(shard.swap_state(&swap(0, 1)).await.unwrap());
    assert!(!shard.swap_state(&swap(0, 2)).await.unwrap());
    let node = shard.node("n").await;
    for (swap, revision, term) in [(swap(5, 3), 1, 1), (swap(1, 4), 2, 4)] {
        let snapshot = node.send(Heartbeat { swap: Some(swap), ..node.beat(LeaseAction::Renew) }).await;
        assert_eq!((snapshot.revision, snapshot.cluster.term), (revision, Term(term)));
    }
}

async fn a_member_is_forgotten_only_once_it_is_revoked_and_holds_nothing(shard: Shard) {
    let mut node = shard.node("n").await;
    let known_after_forget = async |id| {
        shard.forget(&id).await.unwrap();
        !shard.snapshot().await.unwrap().members.is_empty()
    };
    assert!(known_after_forget(node.id()).await);
    shard.add("a").await;
    node.claim(1).await;
    node.die().await;
    assert!(known_after_forget(node.id()).await);
    node.reap(&node.id()).await;
    assert!(!known_after_forget(node.id()).await);
    assert_eq!(shard.states("a").await, "ready");
}

async fn the_latest_report_stays_until_its_member_is_forgotten(shard: Shard) {
    let (node, _silent) = (shard.node("n").await, shard.node("silent").await);
    let report = |pid| Report { pid, ..Report::default() };
    for report in [Some(report(1)), Some(report(2)), None] {
        shard.heartbeat(&node.beat(LeaseAction::Renew), report).await.unwrap();
    }
    assert_eq!(shard.reports().await.unwrap(), [(node.id(), report(2))]);
    node.die().await;
    shard.forget(&node.id()).await.unwrap();
    assert_eq!(shard.reports().await.unwrap(), []);
}

on_every_store![
    a_beat_extends_the_lease_from_now_even_an_expired_one,
    a_lease_is_revoked_only_if_it_has_not_been_renewed_since_it_was_seen,
    the_beat_of_a_revoked_or_forgotten_member_only_reads,
    a_member_that_gives_up_revokes_and_swaps_first,
    the_board_is_swapped_only_at_its_revision,
    a_member_is_forgotten_only_once_it_is_revoked_and_holds_nothing,
    the_latest_report_stays_until_its_member_is_forgotten,
];
