//! The machine reads and writes in batches. On a database server each of its calls may be a round trip.

use std::time::Duration;

use thallo_core::job::{NewJob, Queue};
use thallo_core::store::{
    Amendment, Enqueue, Exchange, Heartbeat, LeaseAction, MemoryTables, Retention, Settlement, TenantLimits, Transition,
};
use thallo_core::time::Timestamp;

use crate::harness::*;

/// Takes `count` groups of three jobs through their lives. Gives how many calls each request made.
async fn calls_for(count: usize) -> Vec<u64> {
    let shard = Shard::memory().await;
    let mut node = shard.node("n").await;
    let (mut tables, mut calls, queue) = (MemoryTables::default(), Vec::new(), Queue::default());
    let mut now = Timestamp::now();
    macro_rules! send {
        (|$tx:ident| $request:expr) => {{
            let before = tables.calls();
            let (reply, _) = tables.apply(now, |$tx| $request).unwrap();
            calls.push(tables.calls() - before);
            reply
        }};
    }
    let jobs = |prefix: &str| -> Vec<NewJob> {
        let fields = |number| json!({"group": number, "unique": format!("{prefix}{number}")});
        (0..count).map(|number| job(&format!("{prefix}{number}"), fields(number))).collect()
    };
    let each = |prefix, transition| settlements(&numbered(prefix, count), transition);

    let heartbeat: Heartbeat = node.beat(LeaseAction::Take);
    send!(|tx| tx.heartbeat(&heartbeat, None));
    for prefix in ["a", "b", "c"] {
        send!(|tx| tx.enqueue(&Enqueue::new(queue.clone(), jobs(prefix), now)));
    }
    let with_follow_up = |(success, follow_up): (Settlement, _)| shard.followed(success, vec![follow_up], None);
    let successes = each("a", Transition::Succeed).into_iter().zip(jobs("d")).map(with_follow_up).collect();
    let rounds =
        [(Vec::new(), count), (each("a", Transition::Retry(HOUR)), 0), (Vec::new(), count), (successes, count)];
    for (settlements, claimed) in rounds {
        let request: Exchange = node.request(settlements, up_to(count));
        assert_eq!(send!(|tx| tx.exchange(&request)).claimed.len(), claimed);
        now = now + HOUR;
    }
    let cancellations: Vec<_> = ids(&numbered("c", count)).into_iter().map(|id| (id, Amendment::Cancel)).collect();
    send!(|tx| tx.amend(&queue, &cancellations));
    assert_eq!(send!(|tx| tx.load(&queue, &ids(&numbered("b", count)))).len(), count);
    send!(|tx| tx.trim(&queue, Retention { count: 0, age: HOUR }, None));
    calls
}

/// Each of `count` tenants has jobs that are debounced and expire. Gives how many calls each request made.
async fn calls_for_tenants(count: usize) -> Vec<u64> {
    let mut node = Shard::memory().await.node("n").await;
    node.per_tenant = TenantLimits { concurrency: 2.try_into().ok(), rate: Some(name("1000/s")) };
    let (mut tables, mut calls, mut now) = (MemoryTables::default(), Vec::new(), Timestamp::now());
    tables.apply(now, |tx| tx.heartbeat(&node.beat(LeaseAction::Take), None)).unwrap();
    for (prefix, key) in [("a", "a"), ("update", "a"), ("b", "b"), ("c", "c")] {
        let fields = |n| json!({"tenant": n, "unique": format!("{key}{n}"), "debounce": "1s", "expires_in": "9h"});
        let jobs = (0..count).map(|number| job(&format!("{prefix}{number}"), fields(number))).collect();
        let before = tables.calls();
        tables.apply(now, |tx| tx.enqueue(&Enqueue::new(Queue::default(), jobs, now))).unwrap();
        calls.push(tables.calls() - before);
        now = now + Duration::from_millis(1);
    }
    let mut finished = Vec::new();
    for claimed in [2 * count, count, 0] {
        now = now + HOUR;
        let (request, before) = (node.request(finished, up_to(2 * count)), tables.calls());
        let (reply, _) = tables.apply(now, |tx| tx.exchange(&request)).unwrap();
        calls.push(tables.calls() - before);
        assert_eq!(reply.claimed.len(), claimed);
        finished = reply.claimed.iter().map(|job| settlement(&job.id, Transition::Succeed)).collect();
    }
    calls
}

/// Each of `count` parents calls a child, dies, and is retried. Gives how many calls each request made.
async fn calls_for_parents(count: usize) -> Vec<u64> {
    let (shard, parents) = (Shard::memory().await, ids(&numbered("p", count)));
    let (mut node, mut tables, now) = (shard.node("n").await, MemoryTables::default(), Timestamp::now());
    tables.apply(now, |tx| tx.heartbeat(&node.beat(LeaseAction::Take), None)).unwrap();
    let jobs = parents.iter().map(|id| job(id, json!({"tenant": id}))).collect();
    tables.apply(now, |tx| tx.enqueue(&Enqueue::new(Queue::default(), jobs, now))).unwrap();
    let calling = parents.iter().map(|id| shard.calling(id, vec![job(&format!("c{id}"), json!({}))]).0).collect();
    let [children, dying] = [("cp", Transition::Succeed), ("p", Transition::Die { halt: false })]
        .map(|(prefix, end)| settlements(&numbered(prefix, count), end));
    let mut calls = Vec::new();
    for (finished, claimed) in [(Vec::new(), count), (calling, count), (children, count), (dying, 0)] {
        let (request, before) = (node.request(finished, up_to(count)), tables.calls());
        assert_eq!(tables.apply(now, |tx| tx.exchange(&request)).unwrap().0.claimed.len(), claimed);
        calls.push(tables.calls() - before);
    }
    let (retries, before) = (Vec::from_iter(parents.into_iter().map(|id| (id, retry_in(None)))), tables.calls());
    tables.apply(now, |tx| tx.amend(&Queue::default(), &retries)).unwrap();
    calls.push(tables.calls() - before);
    // The first exchange only claims the parents.
    calls.split_off(1)
}

#[tokio::test]
async fn a_request_makes_as_many_calls_for_hundreds_of_waiting_parents_as_for_two() {
    assert_eq!(calls_for_parents(300).await, calls_for_parents(2).await);
}

#[tokio::test]
async fn a_request_makes_as_many_calls_for_hundreds_of_tenants_as_for_two() {
    assert_eq!(calls_for_tenants(300).await, calls_for_tenants(2).await);
}

#[tokio::test]
async fn a_request_makes_as_many_calls_for_hundreds_of_jobs_as_for_two() {
    assert_eq!(calls_for(300).await, calls_for(2).await);
}
