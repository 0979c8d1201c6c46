//! Lost replies, late requests and lost nodes neither lose a job nor settle one twice.

use std::time::Duration;

use thallo_core::Error;
use thallo_core::cluster::{ClusterState, Leader, Term};
use thallo_core::store::{Claim, Exchange, StateSwap, Transition};

use crate::harness::*;

async fn a_node_that_lost_a_job_cannot_settle_it(shard: Shard) {
    let (mut lost, mut heir) = (shard.node("lost").await, shard.node("heir").await);
    shard.add("a b").await;
    lost.claim(1).await;
    lost.die().await;
    let late = lost.request(settlements("a", Transition::Succeed), up_to(1));
    assert!(matches!(shard.exchange(&late).await, Err(Error::Revoked)));
    assert!(matches!(shard.resync(&lost.holder, &shard.queue, 99).await, Err(Error::Revoked)));
    assert_eq!(shard.states("a b").await, "running ready");

    heir.reap(&lost.id()).await;
    assert_eq!(heir.claim(1).await, "a");
    let second_reaper = shard.recover(&lost.id(), &shard.queue, &settlements("a", Transition::Release)).await;
    assert_eq!(second_reaper.unwrap(), ids("a"));
    shard.forget(&lost.id()).await.unwrap();
    assert!(matches!(shard.exchange(&late).await, Err(Error::Revoked)));
    assert_eq!(heir.resync().await, ids("a"));
}

async fn only_the_member_that_holds_a_job_settles_it_and_only_once(shard: Shard) {
    let (mut holder, mut other) = (shard.node("n").await, shard.node("n1").await);
    shard.add("a b").await;
    holder.claim(1).await;
    let reply = other.exchange(settlements("a b unknown", Transition::Succeed), Claim::Nothing).await;
    assert_eq!(reply.refused, ids("a b unknown"));

    let twice = [settlements("a", Transition::Die { halt: false }), settlements("a", Transition::Succeed)].concat();
    assert_eq!(holder.exchange(twice, Claim::Nothing).await.refused, ids("a"));
    assert_eq!(holder.exchange(settlements("a", Transition::Release), Claim::Nothing).await.refused, ids("a"));
    assert_eq!(shard.census().await, "1 ready, 1 dead");
}

async fn a_repeated_exchange_does_not_settle_a_later_attempt(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add("a b").await;
    node.claim(1).await;
    let request = node.request(settlements("a", Transition::Release), up_to(1));
    assert_eq!(claimed(&shard.exchange(&request).await.unwrap()), "a");
    assert!(matches!(shard.exchange(&request).await, Err(Error::Stale)));
    assert_eq!(shard.states("a b").await, "running ready");
}

async fn holdings_show_what_a_lost_reply_claimed_and_shut_out_a_late_request(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add("a b c").await;
    node.claim(2).await;
    let late = node.request(vec![], up_to(1));
    assert_eq!(sorted(node.resync().await), "a b");
    assert!(matches!(shard.exchange(&late).await, Err(Error::Stale)));
    assert!(matches!(shard.resync(&node.holder, &shard.queue, node.sequence).await, Err(Error::Stale)));
    assert_eq!(shard.states("c").await, "ready");
}

async fn each_pool_and_queue_has_its_own_sequence_and_holdings(shard: Shard) {
    let mut first = shard.node("n").await;
    let (mut other_pool, mut other_queue) = (first.clone(), first.clone());
    other_pool.holder.partition = name("default2");
    other_queue.shard = shard.on("other");
    shard.add("a b").await;
    other_queue.shard.add("c").await;
    for (pool, id) in [(&mut first, "a"), (&mut other_pool, "b"), (&mut other_queue, "c")] {
        assert_eq!(pool.claim(1).await, id);
        assert_eq!(pool.resync().await, ids(id));
    }
    first.die().await;
    let orphaned = shard.orphaned(&first.id()).await.unwrap();
    let orphaned: Vec<_> = orphaned.into_iter().map(|(queue, ids)| format!("{queue}: {}", sorted(ids))).collect();
    assert_eq!(orphaned, ["default: a b", "other: c"]);
}

async fn an_expired_lease_works_until_it_is_revoked(shard: Shard) {
    let mut node = Node::join(&shard, "n", Duration::from_millis(1)).await;
    shard.wait_until(shard.snapshot().await.unwrap().members[0].expires.unwrap()).await;
    shard.add("a").await;
    assert_eq!(node.claim(1).await, "a");
    assert_eq!(shard.orphaned(&node.id()).await.unwrap(), []);
    assert_eq!(
        shard.recover(&node.id(), &shard.queue, &settlements("a", Transition::Release)).await.unwrap(),
        ids("a")
    );
    node.settle("a", Transition::Succeed).await;
}

async fn thousands_of_jobs_come_back_from_a_dead_node_ahead_of_the_backlog(shard: Shard) {
    let (mut lost, mut heir) = (shard.node("lost").await, shard.node("heir").await);
    let held = numbered("j", 9000);
    shard.add(&held).await;
    while !lost.claim(1000).await.is_empty() {}
    shard.add("backlog").await;
    lost.die().await;
    heir.reap(&lost.id()).await;
    assert_eq!(shard.orphaned(&lost.id()).await.unwrap(), []);
    let mut order = ids(&heir.drain().await);
    assert_eq!(order.pop(), Some(name("backlog")));
    assert_eq!(sorted(order), sorted(ids(&held)));
}

async fn claim_as_leader(node: &mut Node, term: i64, succeeded: &str) -> (String, bool) {
    let leader = Some(Leader { term: Term(term), member: node.id() });
    let request = Exchange { leader, ..node.request(settlements(succeeded, Transition::Succeed), up_to(1)) };
    let reply = node.shard.exchange(&request).await.unwrap();
    (claimed(&reply), reply.exhausted)
}

async fn a_former_leader_settles_but_claims_nothing(shard: Shard) {
    let (mut old, mut new) = (shard.node("old").await, shard.node("new").await);
    shard.add("a b c").await;
    assert_eq!(claim_as_leader(&mut old, 9, "").await.0, "a");
    assert_eq!(claim_as_leader(&mut new, 9, "").await.0, "");
    assert_eq!(claim_as_leader(&mut new, 10, "").await.0, "b");
    assert_eq!(claim_as_leader(&mut old, 9, "a").await, (String::new(), false));
    assert_eq!(shard.states("a b c").await, "succeeded running ready");
}

async fn a_swap_of_the_board_moves_the_fence(shard: Shard) {
    let (mut old, mut new) = (shard.node("old").await, shard.node("new").await);
    shard.add("a b").await;
    let swap = |revision, leader| StateSwap {
        revision,
        cluster: ClusterState { term: Term(2), leader, ..ClusterState::default() },
    };
    assert!(shard.swap_state(&swap(0, Some(new.id()))).await.unwrap());
    assert_eq!(claim_as_leader(&mut old, 1, "").await.0, "");
    assert_eq!(claim_as_leader(&mut new, 2, "").await.0, "a");
    assert!(shard.swap_state(&swap(1, None)).await.unwrap());
    assert_eq!(claim_as_leader(&mut new, 2, "").await.0, "");
}

async fn only_its_holder_records_a_jobs_start_and_the_next_claim_clears_that(shard: Shard) {
    let (mut node, other) = (shard.node("n").await, shard.node("other").await);
    shard.add("a b").await;
    node.claim(2).await;
    let refusal = shard.record_start(&other.id(), &shard.queue, &name("b")).await;
    assert!(matches!(refusal, Err(Error::Revoked)), "{refusal:?}");
    shard.record_start(&node.id(), &shard.queue, &name("a")).await.unwrap();
    let started = async || {
        Vec::from_iter(
            shard.load(&shard.queue, &ids("a b")).await.unwrap().into_iter().map(|it| it.unwrap().has_started),
        )
    };
    assert_eq!(started().await, [true, false]);
    assert_eq!(claimed(&node.exchange(settlements("a b", Transition::Release), up_to(2)).await), "a b");
    assert_eq!(started().await, [false, false]);
}

on_every_store![
    only_its_holder_records_a_jobs_start_and_the_next_claim_clears_that,
    a_node_that_lost_a_job_cannot_settle_it,
    only_the_member_that_holds_a_job_settles_it_and_only_once,
    a_repeated_exchange_does_not_settle_a_later_attempt,
    holdings_show_what_a_lost_reply_claimed_and_shut_out_a_late_request,
    each_pool_and_queue_has_its_own_sequence_and_holdings,
    an_expired_lease_works_until_it_is_revoked,
    thousands_of_jobs_come_back_from_a_dead_node_ahead_of_the_backlog,
    a_former_leader_settles_but_claims_nothing,
    a_swap_of_the_board_moves_the_fence,
];
