//! An operator's cancel, delete and retry.

use thallo_core::job::{AttemptCounts, AttemptHistory, State};
use thallo_core::store::{Amendment, MAX_REQUEST_JOBS, PriorityClass, Settlement, Transition};

use crate::harness::*;

/// Ids, each named after its state.
pub const EVERY_STATE: &str = "scheduled ready running retrying parked succeeded dead cancelled";

pub async fn add_one_in_every_state(node: &mut Node) {
    let (shard, far) = (node.shard.clone(), thallo_core::time::LONGEST);
    shard.add("running retrying parked succeeded dead ready cancelled").await;
    shard.add_with("scheduled", json!({"delay": "99years"})).await;
    node.claim(5).await;
    for (id, transition) in [
        ("retrying", Transition::Retry(far)),
        ("parked", Transition::Park(name("not.here"))),
        ("succeeded", Transition::Succeed),
        ("dead", Transition::Die { halt: false }),
    ] {
        node.settle_all(vec![recorded(id, transition)]).await;
    }
    shard.apply("cancelled", Amendment::Cancel).await;
}

pub fn record() -> (AttemptCounts, AttemptHistory) {
    let history = AttemptHistory { error: Some("no".into()), result: Some("42".into()), ..AttemptHistory::default() };
    (AttemptCounts { attempts: 3, crashes: 1, conflicts: 0 }, history)
}

pub fn recorded(id: &str, transition: Transition) -> Settlement {
    Settlement { record: Some(record().into()), ..settlement(&name(id), transition) }
}

async fn cancel_ends_every_job_that_waits(shard: Shard) {
    let mut node = shard.node("n").await;
    add_one_in_every_state(&mut node).await;
    assert_eq!(shard.apply(EVERY_STATE, Amendment::Cancel).await, EVERY_STATE);
    assert_eq!(shard.census().await, "1 running, 1 succeeded, 1 dead, 5 cancelled");
    assert_eq!(sorted(shard.list(State::Cancelled).await), "cancelled parked ready retrying scheduled");
    let job = shard.get("retrying").await;
    assert!(job.at.is_some() && (job.counts, job.history) == record());
    let reply = node.exchange(vec![], up_to(10)).await;
    assert_eq!((&*claimed(&reply), reply.next_due), ("", None));
}

async fn delete_removes_every_job_that_is_not_running_and_frees_its_id(shard: Shard) {
    let mut node = shard.node("n").await;
    add_one_in_every_state(&mut node).await;
    assert_eq!(shard.apply(EVERY_STATE, DELETE).await, EVERY_STATE);
    assert_eq!(shard.census().await, "1 running");
    assert_eq!(shard.locate(&name("dead")).await.unwrap(), None);
    shard.add("dead ready").await;
    assert_eq!(shard.get("dead").await.history, AttemptHistory::default());
    assert_eq!(node.drain().await, "dead ready");
}

async fn retry_revives_dead_and_cancelled_jobs_with_fresh_counters(shard: Shard) {
    let mut node = shard.node("n").await;
    add_one_in_every_state(&mut node).await;
    assert_eq!(shard.apply(EVERY_STATE, retry_in(None)).await, EVERY_STATE);
    let job = shard.get("dead").await;
    assert_eq!(
        (job.state, job.at, job.counts, job.history),
        (State::Ready, None, AttemptCounts::default(), record().1)
    );
    assert_eq!(sorted(ids(&node.drain().await)), "cancelled dead ready retrying");
    assert_eq!(shard.census().await, "1 scheduled, 1 running, 1 parked, 5 succeeded");
}

async fn retry_of_a_retrying_job_only_makes_it_due(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add("a").await;
    node.claim(1).await;
    let class = PriorityClass { priority: 0, exclusive: true };
    node.settle_all(vec![Settlement { class, ..recorded("a", Transition::Retry(HOUR)) }]).await;
    shard.apply("a", retry_in(None)).await;
    assert_eq!(node.look().await.first_exclusive, Some(name("a")));
    assert_eq!(shard.get("a").await.counts, record().0);
}

async fn a_cancelled_running_job_holds_its_group_until_its_node_settles(shard: Shard) {
    let (mut node, mut other) = (shard.node("n").await, shard.node("other").await);
    shard.add_to_group("g", "a b").await;
    node.claim(1).await;
    assert_eq!(shard.apply("a", Amendment::Cancel).await, "running");
    let reply = other.exchange(vec![], up_to(10)).await;
    assert_eq!((&*claimed(&reply), reply.cancel_requested), ("", ids("a")));
    assert_eq!((node.resync().await, shard.list(State::Running).await), (ids("a"), ids("a")));

    let reply = node.exchange(vec![recorded("a", Transition::Retry(HOUR))], up_to(10)).await;
    assert_eq!((&*claimed(&reply), reply.cancel_requested), ("b", vec![]));
    let job = shard.get("a").await;
    assert_eq!((job.state, (job.counts, job.history)), (State::Cancelled, record()));
}

async fn only_success_or_death_beats_a_cancel(shard: Shard) {
    let mut node = shard.node("n").await;
    let all = "a b c d e f";
    shard.add(all).await;
    node.claim(10).await;
    shard.apply(all, Amendment::Cancel).await;
    let steps = [
        Transition::Succeed,
        Transition::Die { halt: false },
        Transition::Snooze(HOUR),
        Transition::Park(name(TASK)),
        Transition::Release,
    ];
    node.settle_all(ids(all).iter().zip(steps).map(|(id, transition)| settlement(id, transition)).collect()).await;
    node.die().await;
    node.reap(&node.id()).await;
    assert_eq!(shard.states(all).await, "succeeded dead cancelled cancelled cancelled cancelled");
}

async fn a_job_of_another_queue_is_out_of_reach(shard: Shard) {
    shard.on("default2").add("a").await;
    assert_eq!(shard.apply("a unknown", DELETE).await, "gone gone");
    assert_eq!(shard.on("default2").states("a").await, "ready");
}

async fn amendments_in_one_request_apply_in_order(shard: Shard) {
    shard.add("a b").await;
    let steps = [Amendment::Cancel, retry_in(None), Amendment::Cancel, retry_in(None)]
        .map(|transition| (name("a"), transition));
    let were = shard.amend(&shard.queue, &steps).await.unwrap();
    let were = Vec::from_iter(were.into_iter().map(|amended| Some(amended?.was)));
    assert_eq!(were, [State::Ready, State::Cancelled, State::Ready, State::Cancelled].map(Some));
    assert_eq!(shard.node("n").await.drain().await, "b a");
}

async fn thousands_of_cancelled_jobs_hide_no_other(shard: Shard) {
    let cancel_requested = ids(&numbered("j", 2500));
    shard.add(&format!("{} last", listed(&cancel_requested))).await;
    shard.add_with("low", json!({"priority": -1})).await;
    for some in cancel_requested.chunks(MAX_REQUEST_JOBS) {
        shard.apply(&listed(some), Amendment::Cancel).await;
    }
    assert_eq!(shard.node("n").await.drain().await, "last low");
}

on_every_store![
    cancel_ends_every_job_that_waits,
    delete_removes_every_job_that_is_not_running_and_frees_its_id,
    retry_revives_dead_and_cancelled_jobs_with_fresh_counters,
    retry_of_a_retrying_job_only_makes_it_due,
    a_cancelled_running_job_holds_its_group_until_its_node_settles,
    only_success_or_death_beats_a_cancel,
    a_job_of_another_queue_is_out_of_reach,
    amendments_in_one_request_apply_in_order,
    thousands_of_cancelled_jobs_hide_no_other,
];
