//! A job that keeps losing conflicts reserves the keys that it reads, so that it gets its turn.

use std::sync::Arc;

use thallo_core::store::{Claim, Seniority, Settlement, Transition};

use crate::harness::*;

on_every_store!(
    conflicts_are_counted,
    other_jobs_writes_wait_until_the_reserving_job_is_settled,
    the_more_senior_of_two_reserving_jobs_goes_first,
    a_reservation_ends_with_its_jobs_claim,
);

/// The success of a job that reserves the key `k`, and sets it to its own id.
async fn reserving(shard: &Shard, id: &str, seniority: i64) -> Settlement {
    shard.reserve_state(&name(PLUGIN), &name("k"), &name(id), Seniority(seniority)).await.unwrap();
    let mut success = shard.writing(id, "k", &[("k", Some(id))]).await;
    Arc::get_mut(success.effects.as_mut().unwrap()).unwrap().seniority = Some(Seniority(seniority));
    success
}

async fn conflicts_are_counted(shard: Shard) {
    shard.add("a").await;
    let mut node = shard.node("n").await;
    node.claim(1).await;
    for count in 1..=3 {
        let success = shard.writing("a", "k", &[]).await;
        shard.write_state(&name(PLUGIN), &name("k"), Some("new".into())).await.unwrap();
        let counts = node.exchange(vec![success], up_to(1)).await.claimed[0].counts;
        assert_eq!((counts.conflicts, counts.attempts), (count, 0));
    }
}

async fn other_jobs_writes_wait_until_the_reserving_job_is_settled(shard: Shard) {
    shard.add("slow").await;
    let other = shard.on("other");
    other.add("quick unrelated").await;
    let (mut first, mut second) = (shard.node("x").await, other.node("y").await);
    first.claim(1).await;
    second.claim(2).await;
    let slow = reserving(&shard, "slow", 1).await;
    let quick = other.writing("quick", "", &[("k", Some("quick"))]).await;
    let unrelated = other.writing("unrelated", "k", &[("l", Some("1"))]).await;
    assert_eq!(second.exchange(vec![quick.clone(), unrelated], Claim::Nothing).await.deferred, ids("quick"));
    assert_eq!((&*other.states("quick unrelated").await, shard.state("k").await), ("running succeeded", None));
    first.settle_all(vec![slow]).await;
    assert_eq!(shard.states("slow").await, "succeeded");
    second.settle_all(vec![quick]).await;
    assert_eq!(shard.state("k").await.as_deref(), Some("quick"));
}

async fn the_more_senior_of_two_reserving_jobs_goes_first(shard: Shard) {
    shard.add("junior senior").await;
    let mut node = shard.node("n").await;
    node.claim(2).await;
    let (junior, senior) = (reserving(&shard, "junior", 2).await, reserving(&shard, "senior", 1).await);
    reserving(&shard, "junior", 2).await;
    assert_eq!(node.exchange(vec![junior.clone()], Claim::Nothing).await.deferred, ids("junior"));
    assert_eq!(node.exchange(vec![senior, junior], Claim::Nothing).await.conflicted, ids("junior"));
    assert_eq!(shard.state("k").await.as_deref(), Some("senior"));
}

async fn a_reservation_ends_with_its_jobs_claim(shard: Shard) {
    shard.add("slow quick").await;
    let mut node = shard.node("n").await;
    node.claim(2).await;
    reserving(&shard, "slow", 1).await;
    shard.wait_until(shard.get("slow").await.at.unwrap()).await;
    node.settle("slow", Transition::Release).await;
    assert_eq!(node.claim(1).await, "slow");
    node.settle_all(vec![shard.writing("quick", "k", &[("k", Some("quick"))]).await]).await;
    assert_eq!(shard.states("quick").await, "succeeded");
}
