//! Which ended jobs a trim deletes.

use std::time::Duration;

use thallo_core::job::State;
use thallo_core::store::{Amendment, MAX_REQUEST_JOBS, Retention, Settlement, Transition};

use crate::amend::{EVERY_STATE, add_one_in_every_state};
use crate::harness::*;

async fn only_succeeded_and_cancelled_jobs_are_trimmed(shard: Shard) {
    add_one_in_every_state(&mut shard.node("n").await).await;
    shard.trim_all(Retention { count: 0, age: Duration::ZERO }).await;
    assert_eq!(shard.states(EVERY_STATE).await, "scheduled ready running retrying parked gone dead gone");
    assert_eq!(shard.census().await, "1 scheduled, 1 ready, 1 running, 1 retrying, 1 parked, 1 dead");
}

async fn the_count_keeps_the_newest_of_both_ends_together(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add("a b d e c").await;
    node.claim(4).await;
    node.settle("a b", Transition::Succeed).await;
    shard.apply("c", Amendment::Cancel).await;
    node.settle("d e", Transition::Succeed).await;
    shard.trim_all(Retention { count: 4, age: HOUR }).await;
    assert_eq!(shard.states("a b c d e").await, "gone succeeded cancelled succeeded succeeded");
    shard.trim_all(Retention { count: 1, age: HOUR }).await;
    assert_eq!(shard.states("a b c d e").await, "gone gone gone gone succeeded");
}

async fn age_counts_from_the_time_in_the_settlement(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add("old new").await;
    node.claim(2).await;
    let old = Settlement { at: shard.now() - HOUR * 2, ..settlement(&name("old"), Transition::Succeed) };
    node.settle_all(vec![old, settlement(&name("new"), Transition::Succeed)]).await;
    shard.trim_all(Retention { count: u64::MAX, age: HOUR }).await;
    assert_eq!(shard.states("old new").await, "gone succeeded");
}

async fn a_watched_job_is_kept_and_no_newer_one_goes_in_its_stead(shard: Shard) {
    shard.watch(&ids("a"), HOUR).await.unwrap();
    shard.watch(&ids("a"), Duration::ZERO).await.unwrap();
    shard.add("a b c").await;
    shard.node("n").await.drain().await;
    for _ in 0..2 {
        shard.trim_all(Retention { count: 1, age: HOUR }).await;
        assert_eq!(shard.states("a b c").await, "succeeded gone succeeded");
    }
}

async fn a_watch_runs_out(shard: Shard) {
    shard.add("a").await;
    shard.node("n").await.drain().await;
    shard.watch(&ids("a"), Duration::from_millis(30)).await.unwrap();
    eventually("the job is trimmed", async || {
        shard.trim_all(KEEP_NONE).await;
        shard.find("a").await.is_none()
    })
    .await;
}

async fn a_job_that_lives_again_is_not_trimmed_for_its_former_end(shard: Shard) {
    shard.add("retried reused other").await;
    shard.apply("retried reused other", Amendment::Cancel).await;
    shard.apply("retried", retry_in(None)).await;
    shard.apply("reused", DELETE).await;
    shard.add("reused").await;
    shard.trim_all(KEEP_NONE).await;
    assert_eq!(shard.states("retried reused other").await, "ready ready gone");
}

async fn a_large_trim_goes_in_bounded_steps(shard: Shard) {
    shard.add(&numbered("j", 3 * MAX_REQUEST_JOBS)).await;
    shard.node("n").await.drain().await;
    assert!(shard.trim(&shard.queue, KEEP_NONE, None).await.unwrap().has_more);
    assert!(shard.count(State::Succeeded).await >= MAX_REQUEST_JOBS);
    shard.trim_all(KEEP_NONE).await;
    assert_eq!(shard.census().await, "");
}

async fn dead_jobs_are_trimmed_on_request_but_never_one_that_halts_its_group(shard: Shard) {
    let (mut node, keep_all) = (shard.node("n").await, Retention { count: u64::MAX >> 32, age: HOUR });
    shard.add_to_group("g", "halts follower").await;
    shard.add("old a watched b").await;
    node.claim(10).await;
    let long_ago =
        |id, halt| Settlement { at: shard.now() - HOUR * 2, ..settlement(&name(id), Transition::Die { halt }) };
    node.settle_all(vec![long_ago("halts", true), long_ago("old", true)]).await;
    node.settle("a watched b", Transition::Die { halt: false }).await;
    shard.watch(&ids("watched"), HOUR).await.unwrap();
    for (keep, states) in [
        (keep_all, "dead gone dead dead dead"),
        (Retention { count: 1, age: HOUR }, "dead gone gone dead dead"),
        (KEEP_NONE, "dead gone gone dead gone"),
    ] {
        shard.trim(&shard.queue, keep_all, Some(keep)).await.unwrap();
        assert_eq!(shard.states("halts old a watched b").await, states);
    }
    assert_eq!((&*node.claim(10).await, &*sorted(shard.list(State::Dead).await)), ("", "halts watched"));
}

async fn a_queue_is_forgotten_with_its_last_job(shard: Shard) {
    let (trimmed, deleted) = (shard.on("trimmed"), shard.on("deleted"));
    let mut node = trimmed.node("n").await;
    for round in ["a", "b"] {
        trimmed.add(round).await;
        deleted.add("c").await;
        assert_eq!((&*node.drain().await, shard.counts().await.unwrap().len()), (round, 2));
        trimmed.trim_all(KEEP_NONE).await;
        deleted.apply("c", DELETE).await;
        node.look().await;
        assert_eq!(shard.counts().await.unwrap(), []);
    }
}

on_every_store![
    dead_jobs_are_trimmed_on_request_but_never_one_that_halts_its_group,
    a_queue_is_forgotten_with_its_last_job,
    only_succeeded_and_cancelled_jobs_are_trimmed,
    the_count_keeps_the_newest_of_both_ends_together,
    age_counts_from_the_time_in_the_settlement,
    a_watched_job_is_kept_and_no_newer_one_goes_in_its_stead,
    a_watch_runs_out,
    a_job_that_lives_again_is_not_trimmed_for_its_former_end,
    a_large_trim_goes_in_bounded_steps,
];
