//! A claim may take a run of a group's jobs. Their outcomes count only in the group's order.

use std::time::Duration;

use thallo_queue::job::{Tally, Trail};
use thallo_queue::store::{Amendment, Claim, Lane, Settlement, Step};

use crate::harness::*;

/// A node that holds `a`, and `b` and `c` behind it. `d` is left.
async fn holding_a_run(shard: &Shard) -> Node {
    shard.add_to_group("g", "a b c d").await;
    let mut node = shard.node("n").await;
    assert_eq!(claimed(&node.exchange(Vec::new(), with_followers(10, 2)).await), "a b c");
    node
}

async fn followers_fill_what_heads_leave_one_of_each_group_in_turn(shard: Shard) {
    shard.add_to_group("g", "g0 g1 g2 g3").await;
    shard.add("plain").await;
    shard.add_to_group("h", "h0 h1").await;
    let reply = shard.node("n").await.exchange(Vec::new(), with_followers(6, 100)).await;
    assert_eq!((&*claimed(&reply), reply.exhausted), ("g0 plain h0 g1 h1 g2", true));
    let after: Vec<_> = reply.claimed.iter().map(|job| job.after).collect();
    assert_eq!(after, [None, None, None, Some(0), Some(2), Some(3)]);
    assert_eq!(shard.census().await, "1 ready, 6 running");
}

async fn a_run_is_settled_at_once_or_in_parts_and_no_other_node_gets_a_held_job(shard: Shard) {
    let (mut node, mut other) = (holding_a_run(&shard).await, shard.node("other").await);
    node.settle("a", Step::Succeed).await;
    assert_eq!(other.claim(10).await, "");
    let reply = node.exchange(settlements("b c", Step::Succeed), up_to(10)).await;
    assert_eq!((&*claimed(&reply), reply.conflicted), ("d", vec![]));
    assert_eq!(shard.states("a b c").await, "succeeded succeeded succeeded");
}

async fn no_outcome_counts_while_the_job_before_it_is_in_the_group(shard: Shard) {
    let mut node = holding_a_run(&shard).await;
    let mut outcomes = settlements("a", Step::Retry(Duration::ZERO));
    outcomes.push(shard.writing("b", "", &[("k", Some("v"))]).await);
    outcomes.extend(settlements("c", Step::Die { halt: false }));
    assert_eq!(node.exchange(outcomes, Claim::Nothing).await.conflicted, ids("b c"));
    assert_eq!((shard.state("k").await, shard.get("b").await.tally), (None, Tally::default()));
    assert_eq!(node.drain().await, "a b c d");
}

async fn a_lost_nodes_run_goes_on_in_order_however_it_is_released(shard: Shard) {
    let (node, mut heir) = (holding_a_run(&shard).await, shard.node("heir").await);
    node.die().await;
    shard.recover(&node.id(), &shard.queue, &settlements("c a", Step::Release)).await.unwrap();
    assert_eq!(claimed(&heir.exchange(Vec::new(), with_followers(10, 10)).await), "a");
    heir.settle("a", Step::Succeed).await;
    assert_eq!(heir.claim(10).await, "");
    heir.reap(&node.id()).await;
    assert_eq!(heir.drain().await, "b c d");
}

async fn a_cancelled_follower_leaves_from_the_middle(shard: Shard) {
    let mut node = holding_a_run(&shard).await;
    shard.apply("b", Amendment::Cancel).await;
    node.settle("b c", Step::Release).await;
    assert_eq!((&*shard.states("b c").await, &*node.claim(10).await), ("cancelled ready", ""));
    node.settle("a", Step::Succeed).await;
    assert_eq!(node.drain().await, "c d");
}

async fn a_run_ends_before_a_job_that_must_run_alone(shard: Shard) {
    let mut node = holding_a_run(&shard).await;
    let (lane, record) =
        (Lane { priority: 0, alone: true }, Some((Tally { attempts: 0, crashes: 2 }, Trail::default())));
    node.settle_all(vec![Settlement { lane, record, ..settlement(&name("c"), Step::Release) }]).await;
    assert_eq!(claimed(&node.exchange(settlements("a b", Step::Release), with_followers(10, 10)).await), "a b");
    let reply = node.exchange(settlements("a b", Step::Succeed), with_followers(10, 10)).await;
    assert_eq!((&*claimed(&reply), reply.alone), ("", Some(name("c"))));
    assert_eq!(shard.get("c").await.tally.crashes, 2);
}

on_both_stores![
    followers_fill_what_heads_leave_one_of_each_group_in_turn,
    a_run_is_settled_at_once_or_in_parts_and_no_other_node_gets_a_held_job,
    no_outcome_counts_while_the_job_before_it_is_in_the_group,
    a_lost_nodes_run_goes_on_in_order_however_it_is_released,
    a_cancelled_follower_leaves_from_the_middle,
    a_run_ends_before_a_job_that_must_run_alone,
];
