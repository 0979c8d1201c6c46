//! A group's jobs run one at a time, in the order in which the store accepted them.

use std::time::Duration;

use thallo_core::job::State;
use thallo_core::store::{Amendment, Store, Transition};

use crate::harness::*;

async fn only_the_head_is_claimable_though_all_count_as_ready(shard: Shard) {
    shard.add_to_group("g", "a b c").await;
    assert_eq!(shard.census().await, "3 ready");
    assert_eq!(sorted(shard.list(State::Ready).await), "a b c");
    assert_eq!(shard.node("x").await.claim(10).await, "a");
    assert_eq!(shard.node("y").await.claim(10).await, "");
}

async fn a_failing_head_holds_up_its_own_group_and_no_other(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add_to_group("g", "a b c").await;
    shard.add_to_group("other", "d").await;
    assert_eq!(node.claim(10).await, "a d");
    for _ in 0..2 {
        assert_eq!(claimed(&node.exchange(settlements("a", Transition::Retry(Duration::ZERO)), up_to(10)).await), "a");
    }
    for (done, next) in [("a", "b"), ("b", "c"), ("c", "")] {
        assert_eq!(claimed(&node.exchange(settlements(done, Transition::Succeed), up_to(10)).await), next);
    }
}

async fn a_retrying_snoozed_or_parked_job_keeps_the_head(shard: Shard) {
    let mut node = shard.node("n").await;
    for (group, transition) in
        [("r", Transition::Retry(HOUR)), ("s", Transition::Snooze(HOUR)), ("p", Transition::Park(name("not.here")))]
    {
        shard.add_to_group(group, &numbered(group, 2)).await;
        let head = node.claim(10).await;
        node.settle(&head, transition).await;
        shard.add_to_group(group, &format!("{group}2")).await;
        assert_eq!(node.claim(10).await, "");
    }
    assert_eq!(shard.states("r0 s0 p0").await, "retrying scheduled parked");
    shard.apply("r0 s0 p0", Amendment::Cancel).await;
    assert_eq!(node.drain().await, "r1 s1 p1 r2 s2 p2");
}

async fn the_next_job_goes_to_the_back_of_its_own_lane(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add_to_group("g", "first").await;
    shard.add_with("urgent", json!({"group": "g", "priority": 9})).await;
    shard.add_to_group("g", "last").await;
    shard.add("x y").await;
    assert_eq!(node.claim(1).await, "first");
    assert_eq!(claimed(&node.exchange(settlements("first", Transition::Succeed), up_to(1)).await), "urgent");
    assert_eq!(claimed(&node.exchange(settlements("urgent", Transition::Succeed), up_to(9)).await), "x y last");
}

async fn a_group_goes_on_in_order_after_the_node_with_its_head_dies(shard: Shard) {
    let (mut lost, mut heir) = (shard.node("lost").await, shard.node("heir").await);
    shard.add_to_group("g", "a b c").await;
    lost.claim(10).await;
    lost.die().await;
    assert_eq!(heir.claim(10).await, "");
    heir.reap(&lost.id()).await;
    assert_eq!(heir.drain().await, "a b c");
}

async fn a_dead_head_lets_its_group_go_on_and_rejoins_at_the_tail(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add_to_group("g", "a b c").await;
    node.claim(1).await;
    node.settle("a", Transition::Die { halt: false }).await;
    shard.apply("a", retry_in(Some("g"))).await;
    assert_eq!(node.drain().await, "b c a");
}

async fn a_halting_job_holds_its_group_until_it_is_retried_or_deleted(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add_to_group("g", "g0 g1").await;
    shard.add_to_group("h", "h0").await;
    node.claim(10).await;
    node.settle("g0 h0", Transition::Die { halt: true }).await;
    shard.add_to_group("h", "h1").await;
    assert_eq!(node.claim(10).await, "");
    shard.apply("g0", retry_in(Some("g"))).await;
    assert_eq!(node.drain().await, "g0 g1");
    shard.apply("h0", DELETE).await;
    assert_eq!(node.drain().await, "h1");
}

async fn cancelling_or_deleting_any_member_leaves_the_rest_in_order(shard: Shard) {
    let mut node = shard.node("n").await;
    for (group, amendment) in [("c", Amendment::Cancel), ("d", DELETE)] {
        shard.add_to_group(group, &numbered(group, 7)).await;
        shard.apply(&format!("{group}3 {group}0 {group}6 {group}1"), amendment).await;
        shard.add_to_group(group, &format!("{group}7")).await;
        assert_eq!(node.claim(10).await, format!("{group}2"));
        node.settle(&format!("{group}2"), Transition::Succeed).await;
        assert_eq!(node.drain().await, format!("{group}4 {group}5 {group}7"));
    }
}

async fn queues_do_not_share_groups(shard: Shard) {
    shard.add_to_group("g", "a").await;
    shard.on("other").add_to_group("g", "b").await;
    assert_eq!(shard.on("other").node("n").await.claim(10).await, "b");
}

async fn a_group_is_measured_from_its_tail_up_to_a_bound(shard: Shard) {
    let mut node = shard.node("n").await;
    let walk = async |group, most| {
        let chain = shard.summarize_group(&shard.queue, &name(group), most).await.unwrap();
        (chain.length, listed(&chain.head))
    };
    shard.add_to_group("g", "a b c d").await;
    assert_eq!((walk("g", 4).await, walk("g", 3).await), ((4, "a".into()), (3, "".into())));
    assert_eq!(walk("none", 9).await, (0, "".into()));
    node.claim(1).await;
    node.settle("a", Transition::Die { halt: false }).await;
    shard.apply("c", Amendment::Cancel).await;
    assert_eq!(walk("g", 9).await, (2, "b".into()));
    shard.apply("a", retry_in(Some("g"))).await;
    assert_eq!(walk("g", 9).await, (3, "b".into()));
}

async fn of_dead_jobs_only_one_that_halts_keeps_its_place(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add_to_group("g", "halts behind").await;
    shard.add_to_group("h", "leaves").await;
    node.claim(10).await;
    node.settle("halts", Transition::Die { halt: true }).await;
    node.settle("leaves", Transition::Die { halt: false }).await;
    let jobs = shard.load(&shard.queue, &ids("halts leaves unknown")).await.unwrap();
    assert_eq!(Vec::from_iter(jobs.into_iter().map(|job| Some(job?.in_group))), [Some(true), Some(false), None]);
}

async fn a_scan_goes_on_after_any_job_while_newer_ones_arrive(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add("s0 s1 s2 s3 d0 d1 d2 r0 r1 r2").await;
    node.claim(10).await;
    node.settle("s0 s1", Transition::Succeed).await;
    node.settle("s2 s3", Transition::Succeed).await;
    node.settle("d0 d1 d2", Transition::Die { halt: false }).await;
    shard.add_to_group("g", "g0 g1 g2").await;
    shard.add("w0 w1").await;
    for (state, all) in [
        (State::Succeeded, "s0 s1 s2 s3"),
        (State::Dead, "d0 d1 d2"),
        (State::Running, "r0 r1 r2"),
        (State::Ready, "g0 g1 g2 w0 w1"),
    ] {
        let (mut found, mut cursor) = (Vec::new(), None);
        loop {
            let page = Store::list(&shard, &shard.queue, state, cursor).await.unwrap();
            found.extend(page.ids.first().cloned());
            if page.ids.first().is_some_and(|id| &**id == "w1") {
                shard.add("newer").await;
            }
            cursor = page.after.into_iter().next().or(page.next);
            if cursor.is_none() {
                break;
            }
        }
        assert_eq!(sorted(found), all);
    }
}

on_every_store![
    a_group_is_measured_from_its_tail_up_to_a_bound,
    of_dead_jobs_only_one_that_halts_keeps_its_place,
    a_scan_goes_on_after_any_job_while_newer_ones_arrive,
    only_the_head_is_claimable_though_all_count_as_ready,
    a_failing_head_holds_up_its_own_group_and_no_other,
    a_retrying_snoozed_or_parked_job_keeps_the_head,
    the_next_job_goes_to_the_back_of_its_own_lane,
    a_group_goes_on_in_order_after_the_node_with_its_head_dies,
    a_dead_head_lets_its_group_go_on_and_rejoins_at_the_tail,
    a_halting_job_holds_its_group_until_it_is_retried_or_deleted,
    cancelling_or_deleting_any_member_leaves_the_rest_in_order,
    queues_do_not_share_groups,
];
