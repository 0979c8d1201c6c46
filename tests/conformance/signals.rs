//! Signals, and the jobs that wait for them.

use std::sync::Arc;
use std::time::Duration;

use thallo_core::job::State;
use thallo_core::store::SignalOutcome::{Duplicate, Ended, Full, Stored, Unknown};
use thallo_core::store::{Amendment, MAX_SIGNAL_BYTES, MAX_SIGNALS, ShardAddress, Signal, TenantLimits, Transition};

use crate::harness::*;

on_every_store!(
    a_signal_wakes_its_job_whether_it_comes_before_or_after_the_wait_begins,
    signals_of_one_name_keep_their_order_and_a_key_counts_once,
    a_wait_ends_at_its_deadline_and_one_with_none_sets_no_timer,
    a_waiting_job_keeps_its_group_and_its_key_but_no_slot_of_its_tenant_and_no_expiry,
    a_job_that_is_unknown_or_ended_or_full_takes_no_signal,
    a_signal_from_a_job_leaves_with_its_success_and_arrives_once,
);

async fn a_signal_wakes_its_job_whether_it_comes_before_or_after_the_wait_begins(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add("early during late").await;
    shard.send_signal("early", "go", "k", "1").await;
    node.claim(3).await;
    shard.send_signal("during", "go", "k", "2").await;
    let waits = settlements("early during late", awaiting_signal("go", 0, None));
    assert_eq!(claimed(&node.exchange(waits, up_to(9)).await), "early during");
    assert_eq!(shard.send_signal("late", "other", "k", "0").await, Stored);
    assert_eq!((&*shard.census().await, &*listed(&shard.list(State::Waiting).await)), ("2 running, 1 waiting", "late"));
    shard.send_signal("late", "go", "k", "3").await;
    assert_eq!((&*node.claim(9).await, &*shard.signals("late", "go").await), ("late", "3"));
}

async fn signals_of_one_name_keep_their_order_and_a_key_counts_once(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add("a").await;
    let sent = [("go", "k", "1"), ("go on", "k", "x"), ("go", "l", "2"), ("go", "k", "3"), ("go", "m", "4")];
    for ((signal, key, value), outcome) in sent.into_iter().zip([Stored, Stored, Stored, Duplicate, Stored]) {
        assert_eq!(shard.send_signal("a", signal, key, value).await, outcome);
    }
    assert_eq!((&*shard.signals("a", "go").await, &*shard.signals("a", "go on").await), ("1 2 4", "x"));
    node.drain().await;
    assert_eq!(shard.send_signal("a", "go", "k", "1").await, Duplicate);
    shard.apply("a", DELETE).await;
    shard.add("a").await;
    assert_eq!((&*shard.signals("a", "go").await, shard.send_signal("a", "go", "k", "1").await), ("", Stored));
}

async fn a_wait_ends_at_its_deadline_and_one_with_none_sets_no_timer(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add("patient timed").await;
    node.claim(2).await;
    node.settle("patient", awaiting_signal("go", 0, None)).await;
    assert!(node.look().await.next_due.is_none_or(|due| due > 999 * HOUR));
    let deadline = shard.now() + Duration::from_millis(200);
    node.settle("timed", awaiting_signal("go", 0, Some(deadline))).await;
    shard.wait_until(deadline).await;
    assert_eq!((&*node.claim(9).await, &*shard.states("patient").await), ("timed", "waiting"));
}

async fn a_waiting_job_keeps_its_group_and_its_key_but_no_slot_of_its_tenant_and_no_expiry(shard: Shard) {
    let mut node = shard.node("n").await;
    node.per_tenant = TenantLimits { concurrency: 1.try_into().ok(), rate: None };
    let expiry = shard.now() + Duration::from_millis(300);
    shard.add_with("head", json!({"group": "g", "unique": "u", "tenant": "t", "expires_at": expiry})).await;
    shard.add_with("behind", json!({"group": "g", "tenant": "t"})).await;
    shard.add_with("free", json!({"tenant": "t"})).await;
    assert_eq!(node.claim(9).await, "head");
    node.settle("head", awaiting_signal("go", 0, None)).await;
    assert_eq!(node.drain().await, "free");
    let twin = shard.request(vec![shard.job("twin", json!({"unique": "u"}))]);
    assert_eq!(shard.enqueue(&twin).await.unwrap().duplicates, [(0, name("head"))]);
    shard.wait_until(expiry).await;
    assert_eq!(shard.expired_jobs().await.unwrap().jobs, []);
    shard.send_signal("head", "go", "k", "1").await;
    assert_eq!(node.drain().await, "head behind");
}

async fn a_job_that_is_unknown_or_ended_or_full_takes_no_signal(shard: Shard) {
    shard.add("cancelled many large").await;
    shard.add_with("other", json!({"task": "other.task"})).await;
    shard.apply("cancelled", Amendment::Cancel).await;
    for (id, outcome) in [("none", Unknown), ("other", Unknown), ("cancelled", Ended)] {
        assert_eq!((shard.send_signal(id, "go", "k", "1").await, &*shard.signals(id, "go").await), (outcome, ""));
    }
    assert_eq!(shard.on("elsewhere").send_signal("many", "go", "k", "1").await, Unknown);
    for number in 0..=MAX_SIGNALS {
        let outcome = shard.send_signal("many", "go", &number.to_string(), "1").await;
        assert_eq!(outcome, if number < MAX_SIGNALS { Stored } else { Full });
    }
    assert_eq!(shard.send_signal("large", "go", "k", &"1".repeat(MAX_SIGNAL_BYTES)).await, Stored);
    assert_eq!(shard.send_signal("large", "go", "l", "1").await, Full);
}

async fn a_signal_from_a_job_leaves_with_its_success_and_arrives_once(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add("target failing sender").await;
    node.claim(3).await;
    let sending = |id, transition, value: &'static str| {
        let mut settlement = shard.followed(settlement(&name(id), transition), vec![shard.job("new", json!({}))], None);
        let signal = |to| (shard.queue.clone(), Signal::new(name(to), name(TASK), name("go"), None, value.into()));
        Arc::get_mut(settlement.effects.as_mut().unwrap()).unwrap().follow_ups.signals =
            ["target", "new", "none"].map(signal).into();
        settlement
    };
    node.settle("target", awaiting_signal("go", 0, None)).await;
    node.settle_all(vec![
        sending("failing", Transition::Retry(HOUR), "1"),
        sending("sender", Transition::Succeed, "2"),
    ])
    .await;
    let batch = shard.read_outbox(&ShardAddress(Some(shard.queue.clone()))).await.unwrap();
    for expected in [&[Stored, Stored, Unknown][..], &[]] {
        assert_eq!(
            Vec::from_iter(shard.deliver(&batch).await.unwrap().into_iter().map(|(_, outcome)| outcome)),
            expected
        );
    }
    assert_eq!((&*shard.signals("target", "go").await, &*shard.signals("new", "go").await), ("2", "2"));
    assert_eq!(node.drain().await, "new target");
}
