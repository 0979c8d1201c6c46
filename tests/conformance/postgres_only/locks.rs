//! Requests of several processes at once. A test holds one up by taking a lock that it needs.

use futures_util::future::join_all;
use thallo_core::Error;
use thallo_core::job::State;
use thallo_core::store::{Exchange, Heartbeat, LeaseAction, Transition};

use super::*;
use crate::postgres::OpenTransaction;

fn hold_lock(server: &PostgresServer, name: &str) -> OpenTransaction {
    server.begin(&format!("SELECT pg_advisory_xact_lock(thallo.lock_class(), hashtext('{name}'))"))
}

async fn await_waiters(server: &PostgresServer, count: u64) {
    let waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted";
    eventually("requests wait for locks", async || number(server, waiting) == count).await;
}

/// A claim with a rate stops at the lock of the shared rows, after it has checked its lease and settled its jobs.
fn paced(request: Exchange) -> Exchange {
    Exchange { rate_period: Some(std::time::Duration::from_micros(1)), ..request }
}

#[tokio::test]
async fn a_lease_is_revoked_only_after_the_claim_that_found_it_live() {
    let (server, shard) = start().await;
    let (mut slow, reaper) = (shard.node("slow").await, shard.reopened().await.node("reaper").await);
    shard.add("a").await;
    let (claim, lock) = (paced(slow.request(Vec::new(), up_to(1))), hold_lock(&server, "shared"));
    let revoke = async {
        await_waiters(&server, 1).await;
        // A renewal does not wait for the member's own request.
        slow.send(slow.beat(LeaseAction::Renew)).await;
        let revoke = vec![shard.lease_of(&slow.id()).await];
        let release = async {
            await_waiters(&server, 2).await;
            lock.commit();
        };
        tokio::join!(reaper.send(Heartbeat { revoke, ..reaper.beat(LeaseAction::Renew) }), release);
        shard.orphaned(&slow.id()).await.unwrap()
    };
    let (reply, orphaned) = tokio::join!(shard.exchange(&claim), revoke);
    assert_eq!((claimed(&reply.unwrap()), orphaned), ("a".into(), vec![(shard.queue.clone(), ids("a"))]));
}

#[tokio::test]
async fn a_watch_that_comes_too_late_for_a_notification_waits_for_the_end() {
    let (server, shard) = start().await;
    let (mut node, watched) = (shard.node("n").await, ids("a"));
    shard.add("a").await;
    node.claim(1).await;
    let settle = paced(node.request(settlements("a", Transition::Succeed), up_to(1)));
    let lock = hold_lock(&server, "shared");
    let watch = async {
        await_waiters(&server, 1).await;
        let release = async {
            await_waiters(&server, 2).await;
            lock.commit();
        };
        tokio::join!(shard.watch(&watched, HOUR), release).0.unwrap();
        shard.unfinished(&watched).await.unwrap()
    };
    assert_eq!(tokio::join!(shard.exchange(&settle), watch).1, []);
}

#[tokio::test]
async fn a_locked_queue_holds_up_no_other_queue_no_lease_and_no_read() {
    let (server, shard) = start().await;
    shard.add("a").await;
    let lock = hold_lock(&server, "queue default");
    let others = async {
        await_waiters(&server, 1).await;
        let mut node = shard.on("other").node("n").await;
        shard.on("other").add("x").await;
        assert_eq!((node.drain().await, shard.census().await), ("x".into(), "1 ready".into()));
        lock.commit();
    };
    // These wait for each other in the process, and so take up only one connection.
    let waiting = numbered("j", 20);
    tokio::join!(join_all(waiting.split(' ').map(|id| shard.add(id))), others);
    assert_eq!(shard.count(State::Ready).await, 21);
}

/// This session has no limit on idling, like one whose client has stopped in the middle of a large message.
#[tokio::test]
async fn a_session_that_stalls_with_a_lock_is_ended_by_those_who_wait() {
    let (server, shard) = start().await;
    let (_stalled, _unrelated) =
        (hold_lock(&server, "queue default"), server.begin("SELECT pg_advisory_xact_lock(1, 2)"));
    let request = shard.request(vec![shard.job("a", json!({}))]);
    let error = shard.enqueue(&request).await.unwrap_err();
    assert!(matches!(&error, Error::Unavailable(why) if why.contains("has held one of the store's locks")), "{error}");
    shard.enqueue(&request).await.unwrap();
    assert_eq!(number(&server, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), 1);
}

#[tokio::test]
async fn queues_that_race_for_ids_store_each_once() {
    let (_server, shard) = start().await;
    let enqueue = async |queue: &str| {
        let (shard, mut stored) = (shard.reopened().await.on(queue), 0);
        for round in 0..20 {
            let jobs = ids(&numbered(&format!("r{round}-"), 30)).iter().map(|id| shard.job(id, json!({}))).collect();
            let request = shard.request(jobs);
            stored += loop {
                match shard.enqueue(&request).await {
                    Err(Error::Unavailable(why)) if why.contains("duplicate key") => {}
                    reply => break 30 - reply.unwrap().duplicates.len(),
                }
            };
        }
        (stored, shard.count(State::Ready).await)
    };
    let (reported, counted): (Vec<_>, Vec<_>) = join_all(["a", "b", "c"].map(enqueue)).await.into_iter().unzip();
    assert_eq!((reported.iter().sum::<usize>(), &reported), (600, &counted));
}

#[tokio::test]
async fn queues_that_race_for_one_key_of_state_lose_no_write() {
    let (_server, shard) = start().await;
    let count = async |queue: &str| {
        let mut node = shard.reopened().await.on(queue).node(queue).await;
        node.shard.add(&numbered(queue, 40)).await;
        while let Some(id) = ids(&node.claim(1).await).pop() {
            let mut success = node.shard.writing(&id, "n", &[]).await;
            // If the key changes between these two reads, the settlement conflicts.
            let next = node.shard.state("n").await.map_or(1, |n| n.parse::<u32>().unwrap() + 1).to_string();
            let writes = node.shard.writing(&id, "", &[("n", Some(&next))]).await.effects.unwrap().writes.clone();
            std::sync::Arc::get_mut(success.effects.as_mut().unwrap()).unwrap().writes = writes;
            node.exchange(vec![success], up_to(0)).await;
        }
    };
    join_all(["a", "b", "c"].map(count)).await;
    assert_eq!(shard.state("n").await.as_deref(), Some("120"));
}
