//! A store lists the waiting jobs whose expiry has come, and cancels them on request.

use std::time::Duration;

use thallo_core::job::{AttemptHistory, Ends};
use thallo_core::store::{Amendment, EXPIRY_HORIZON, Notification, Transition};
use thallo_core::time::Timestamp;

use crate::harness::*;

on_every_store![
    an_expired_job_is_cancelled_and_its_group_goes_on,
    a_job_that_has_not_expired_stays,
    neither_a_running_job_nor_a_snoozed_one_expires_but_a_retry_does,
    a_job_that_is_postponed_or_throttled_still_expires,
    an_operators_retry_clears_the_expiry,
    an_expired_follow_up_counts_as_cancelled,
    a_near_expiry_is_announced,
];

const PAST: Timestamp = Timestamp(1000);

/// Does what a node does. Gives the jobs that the store has listed.
async fn expire(shard: &Shard) -> String {
    let expired = sorted(shard.expired_jobs().await.unwrap().jobs.into_iter().map(|(_, id)| id).collect());
    let history = AttemptHistory { error: Some("expired".into()), ..AttemptHistory::default() };
    shard.apply(&expired, Amendment::Expire(Some(history.into()))).await;
    expired
}

async fn an_expired_job_is_cancelled_and_its_group_goes_on(shard: Shard) {
    shard.add_with("head behind", json!({"group": "g", "expires_at": PAST})).await;
    shard.add_to_group("g", "last").await;
    shard.add_with("in_line", json!({"tenant": "a", "expires_at": PAST})).await;
    assert_eq!([expire(&shard).await, expire(&shard).await], ["behind head in_line", ""]);
    assert_eq!(shard.get("head").await.error(), Some("expired"));
    assert_eq!(shard.census().await, "1 ready, 3 cancelled");
    assert_eq!(shard.node("n").await.drain().await, "last");
}

async fn a_job_that_has_not_expired_stays(shard: Shard) {
    shard.add_with("later", json!({"expires_in": "1h"})).await;
    shard.add("never").await;
    assert_eq!(shard.expired_jobs().await.unwrap(), Default::default());
    shard.apply("later never", Amendment::Expire(None)).await;
    let reply = shard.node("n").await.exchange(vec![], up_to(9)).await;
    let expected = shard.get("later").await.spec.enqueued_at + HOUR;
    assert_eq!(Vec::from_iter(reply.claimed.iter().map(|job| job.expires)), [Some(expected), None]);
}

async fn neither_a_running_job_nor_a_snoozed_one_expires_but_a_retry_does(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add_with("a", json!({"expires_at": PAST})).await;
    node.claim(1).await;
    assert_eq!(expire(&shard).await, "");
    node.settle("a", Transition::Snooze(Duration::ZERO)).await;
    assert_eq!(expire(&shard).await, "");
    assert_eq!(node.exchange(vec![], up_to(1)).await.claimed[0].expires, None);
    node.settle("a", Transition::Retry(HOUR)).await;
    assert_eq!(expire(&shard).await, "a");
}

async fn a_job_that_is_postponed_or_throttled_still_expires(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add_with("a b", json!({"expires_at": PAST})).await;
    node.claim(2).await;
    node.settle("a", Transition::Postpone(HOUR)).await;
    node.settle("b", Transition::Throttle(HOUR, name(PLUGIN))).await;
    assert_eq!(expire(&shard).await, "a b");
}

async fn an_operators_retry_clears_the_expiry(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add_with("ended retrying", json!({"expires_at": PAST})).await;
    node.claim(2).await;
    node.settle("ended", Transition::Expire).await;
    node.settle("retrying", Transition::Retry(HOUR)).await;
    assert_eq!(shard.apply("ended retrying", retry_in(None)).await, "cancelled retrying");
    assert_eq!((&*expire(&shard).await, shard.get("ended").await.expires_at), ("", None));
    let reply = node.exchange(vec![], up_to(2)).await;
    assert_eq!(Vec::from_iter(reply.claimed.iter().map(|job| job.expires)), [None, None]);
}

async fn an_expired_follow_up_counts_as_cancelled(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add("parent").await;
    node.claim(1).await;
    let (child, then) = (shard.job("child", json!({"expires_at": PAST})), shard.job("then", json!({})));
    node.settle_all(vec![shard.followed(settlement(&name("parent"), Transition::Succeed), vec![child], Some(then))])
        .await;
    assert_eq!(expire(&shard).await, "child");
    relay(&shard, &shard).await;
    assert_eq!(shard.get("then").await.history.awaited, Some(Ends { cancelled: 1, ..Ends::default() }.into()));
}

async fn a_near_expiry_is_announced(shard: Shard) {
    let (mut notifications, mut count) = (shard.notifications(), 0);
    // A subscription may take a moment to begin, so it sends jobs until one is announced.
    eventually("it is announced", async || {
        count += 1;
        shard.add_with(&format!("j{count}"), json!({"expires_at": shard.now() + EXPIRY_HORIZON / 2})).await;
        std::iter::from_fn(|| notifications.try_recv().ok()).any(|it| it == Notification::Expiry)
    })
    .await;
    assert_eq!(shard.expired_jobs().await.unwrap().next, shard.get("j1").await.expires_at);
}
