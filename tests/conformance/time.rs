//! Delays, retries and snoozes, by the store's clock.

use std::time::Duration;

use thallo_core::job::State;
use thallo_core::store::{MAX_REQUEST_JOBS, Transition};

use crate::harness::*;

async fn a_delayed_job_waits_and_shows_when_it_is_due(shard: Shard) {
    let mut node = shard.node("n").await;
    assert_eq!(node.look().await.next_due, None);
    shard.add_with("a", json!({"delay": "1h"})).await;
    shard.add_with("b", json!({"delay": "99years"})).await;
    let job = shard.get("a").await;
    assert_eq!((job.state, job.at), (State::Scheduled, Some(job.spec.enqueued_at + HOUR)));
    let reply = node.exchange(vec![], up_to(10)).await;
    assert!(reply.claimed.is_empty() && reply.exhausted);
    assert!((HOUR / 2..HOUR * 2).contains(&reply.next_due.unwrap()));
}

async fn a_time_in_the_past_means_ready_at_once(shard: Shard) {
    shard.add_with("a", json!({"run_at": "1960-01-01T00:00:00Z"})).await;
    shard.add_with("b", json!({"run_at": shard.now() - HOUR})).await;
    assert_eq!(shard.census().await, "2 ready");
}

async fn due_jobs_go_to_the_back_by_due_time_and_then_as_accepted(shard: Shard) {
    shard.add("waiting").await;
    let dues = [("last", 2), ("z", 1), ("a", 1), ("first", 0)];
    let job = |id, due| shard.job(id, json!({"run_at": due}));
    shard.add_overdue(|soon| dues.map(|(id, later)| job(id, soon + Duration::from_millis(later))).into()).await;
    assert_eq!(shard.node("n").await.drain().await, "waiting first z a last");
}

async fn a_delayed_job_joins_its_group_when_it_is_due(shard: Shard) {
    shard.add_to_group("g", "head").await;
    shard.add_overdue(|soon| vec![shard.job("due", json!({"group": "g", "run_at": soon}))]).await;
    shard.add_with("distant", json!({"group": "g", "delay": "1h"})).await;
    shard.add_to_group("g", "tail").await;
    let mut node = shard.node("n").await;
    assert_eq!(node.claim(10).await, "head");
    node.settle("head", Transition::Succeed).await;
    assert_eq!(node.drain().await, "due tail");
}

async fn a_retry_or_a_snooze_comes_back_no_sooner_than_it_is_due(shard: Shard) {
    let mut node = shard.node("n").await;
    let delay = Duration::from_millis(30);
    shard.add_to_group("g", "a b").await;
    node.claim(10).await;
    for transition in [Transition::Retry(delay), Transition::Snooze(delay)] {
        let before = shard.snapshot().await.unwrap().now;
        node.settle("a", transition).await;
        eventually("it is claimed again", async || node.claim(10).await == "a").await;
        assert!(shard.get("a").await.at.unwrap() >= before + delay);
    }
}

async fn twenty_thousand_jobs_due_at_one_instant_move_in_bounded_steps(shard: Shard) {
    let all = numbered("j", 20_000);
    shard.add_overdue(|soon| ids(&all).iter().map(|id| shard.job(id, json!({"run_at": soon}))).collect()).await;
    let mut node = shard.node("n").await;
    assert_eq!(node.look().await.next_due, Some(Duration::ZERO));
    assert_eq!(shard.count(State::Ready).await, MAX_REQUEST_JOBS);
    assert_eq!(node.drain().await, all);
    assert_eq!(node.look().await.next_due, None);
}

on_every_store![
    a_delayed_job_waits_and_shows_when_it_is_due,
    a_time_in_the_past_means_ready_at_once,
    due_jobs_go_to_the_back_by_due_time_and_then_as_accepted,
    a_delayed_job_joins_its_group_when_it_is_due,
    a_retry_or_a_snooze_comes_back_no_sooner_than_it_is_due,
    twenty_thousand_jobs_due_at_one_instant_move_in_bounded_steps,
];
