//! A pace spaces the claims of a partition across nodes and queues.

use std::time::Duration;

use thallo_core::store::{Exchange, ExchangeReply};

use crate::harness::*;

on_every_store!(a_partition_shares_one_pace, claims_never_run_further_ahead_than_the_slack, a_start_spends_its_cost);

async fn claim(node: &mut Node, rate_period: Duration) -> ExchangeReply {
    let request = Exchange { rate_period: Some(rate_period), ..node.request(Vec::new(), up_to(100)) };
    node.shard.exchange(&request).await.unwrap()
}

async fn a_partition_shares_one_pace(shard: Shard) {
    let (mut first, mut second) = (shard.node("x").await, shard.on("other").node("y").await);
    let idle = claim(&mut first, HOUR).await;
    assert_eq!((idle.exhausted, idle.throttled), (true, None));
    shard.add("a b").await;
    shard.on("other").add("c d").await;
    assert_eq!(claimed(&claim(&mut first, HOUR).await), "a");
    let reply = claim(&mut second, HOUR).await;
    assert_eq!((&*claimed(&reply), reply.exhausted), ("", false));
    assert!(reply.throttled.is_some_and(|wait| wait > HOUR - PATIENCE && wait < HOUR));
    (second.holder.partition, second.sequence) = (name("another"), 0);
    assert_eq!(claimed(&claim(&mut second, HOUR).await), "c");
    eventually("a faster pace frees it", async || claimed(&claim(&mut first, Duration::from_millis(1)).await) == "b")
        .await;
}

async fn claims_never_run_further_ahead_than_the_slack(shard: Shard) {
    shard.add(&numbered("j", 60)).await;
    let (mut node, start, mut taken) = (shard.node("n").await, shard.snapshot().await.unwrap().now, 0);
    while taken < 60 {
        let reply = claim(&mut node, Duration::from_millis(5)).await;
        taken += reply.claimed.len();
        let elapsed = (shard.snapshot().await.unwrap().now - start).as_millis() as usize + 1;
        assert!(taken <= (elapsed + 20) / 5 + 1, "{taken} jobs in {elapsed} ms");
        tokio::time::sleep(reply.throttled.unwrap_or_default()).await;
    }
}

async fn a_start_spends_its_cost(shard: Shard) {
    shard.add_with("dear next", json!({"cost": 60})).await;
    let (mut node, minute) = (shard.node("n").await, HOUR / 60);
    assert_eq!(claimed(&claim(&mut node, minute).await), "dear");
    let reply = claim(&mut node, minute).await;
    assert!(reply.claimed.is_empty() && reply.throttled.is_some_and(|wait| wait > HOUR - PATIENCE && wait < HOUR));
}
