//! An enqueue with `debounce` replaces the payload of the job that has its key, or else waits behind that job.

use thallo_core::job::State;
use thallo_core::store::{Amendment, Blocker, Transition};

use crate::harness::*;

on_every_store![
    an_update_replaces_only_the_payload_and_headers_and_puts_the_job_off,
    debounce_max_bounds_the_delay,
    a_ready_job_is_put_off_again_unless_it_has_joined_its_group,
    updates_during_a_run_go_to_one_successor_which_starts_after_it,
    another_tenant_or_task_never_replaces_a_payload,
    a_cancelled_successor_frees_its_place,
    an_enqueue_without_debounce_is_a_plain_duplicate,
];

/// Enqueues a job with the key `k` and its own id as its payload. Gives the id of the job that stands for it.
async fn send(shard: &Shard, id: &str, debounce: &str, mut fields: serde_json::Value) -> String {
    (fields["unique"], fields["debounce"], fields["payload_text"]) = (json!("k"), json!(debounce), json!(id));
    let duplicates = shard.debounce(vec![shard.job(id, fields)]).await;
    duplicates.first().map_or(id.into(), |(_, original)| original.to_string())
}

async fn an_update_replaces_only_the_payload_and_headers_and_puts_the_job_off(shard: Shard) {
    send(&shard, "first", "1h", json!({"priority": 1, "headers": {"old": "1"}})).await;
    let long = "x".repeat(200);
    assert_eq!(send(&shard, &long, "2h", json!({"priority": 2, "headers": {"new": "2"}})).await, "first");
    let job = shard.get("first").await;
    assert_eq!((&*job.spec.payload, job.spec.options.priority), (long.as_bytes(), 1));
    assert_eq!(Vec::from_iter(job.spec.options.headers.keys()), ["new"]);
    assert!(job.run_at().unwrap() >= job.spec.enqueued_at + 2 * HOUR - PATIENCE);
    assert_eq!(shard.census().await, "1 scheduled");

    let update = |id: &str| shard.job(id, json!({"unique": "same request", "debounce": "0s", "payload_text": id}));
    assert_eq!(shard.debounce(["a", "b", "c"].map(update).into()).await, [(1, name("a")), (2, name("a"))]);
    let reply = shard.node("n").await.exchange(vec![], up_to(9)).await;
    assert_eq!(reply.claimed[0].record.as_ref().unwrap().0.payload, "c");
}

async fn debounce_max_bounds_the_delay(shard: Shard) {
    send(&shard, "first", "1h", json!({"debounce_max": "2h"})).await;
    send(&shard, "second", "5h", json!({})).await;
    let job = shard.get("first").await;
    assert_eq!(job.run_at(), Some(job.spec.enqueued_at + 2 * HOUR));
}

async fn a_ready_job_is_put_off_again_unless_it_has_joined_its_group(shard: Shard) {
    for (queue, fields, state) in [
        ("plain", json!({}), State::Scheduled),
        ("tenant", json!({"tenant": "a"}), State::Scheduled),
        ("group", json!({"group": "g"}), State::Ready),
    ] {
        let shard = shard.on(queue);
        send(&shard, queue, "0s", fields.clone()).await;
        assert_eq!(send(&shard, "update", "1h", fields).await, queue);
        let job = shard.get(queue).await;
        assert_eq!((job.state, &*job.spec.payload), (state, &b"update"[..]));
        assert_eq!(shard.node(queue).await.claim(9).await.is_empty(), state == State::Scheduled);
    }
}

async fn updates_during_a_run_go_to_one_successor_which_starts_after_it(shard: Shard) {
    let mut node = shard.node("n").await;
    send(&shard, "first", "0s", json!({})).await;
    assert_eq!(node.claim(9).await, "first");
    assert_eq!(send(&shard, "second", "0s", json!({})).await, "second");
    node.settle("first", Transition::Retry(HOUR)).await;
    assert_eq!(send(&shard, "third", "0s", json!({})).await, "second");
    assert_eq!(node.claim(9).await, "");
    let blocker = shard.find_blocker(&shard.queue, &name("second"), 1).await.unwrap();
    assert_eq!(blocker, Some(Blocker::KeyHolder(name("first"))));
    shard.apply("first", Amendment::MakeDue).await;
    assert_eq!(node.drain().await, "first second");
    assert_eq!([shard.get("first").await.spec.payload, shard.get("second").await.spec.payload], ["first", "third"]);
    assert_eq!(send(&shard, "fourth", "0s", json!({})).await, "fourth");
}

async fn another_tenant_or_task_never_replaces_a_payload(shard: Shard) {
    send(&shard, "a", "1h", json!({"tenant": "a"})).await;
    assert_eq!(send(&shard, "b", "1h", json!({"tenant": "b"})).await, "b");
    assert_eq!(send(&shard, "c", "1h", json!({"tenant": "a", "task": "mail.send"})).await, "b");
    assert_eq!([shard.get("a").await.spec.payload, shard.get("b").await.spec.payload], ["a", "b"]);
}

async fn a_cancelled_successor_frees_its_place(shard: Shard) {
    shard.add_with("holder", json!({"unique": "k", "unique_for": "1h"})).await;
    send(&shard, "second", "0s", json!({})).await;
    shard.apply("second", Amendment::Cancel).await;
    assert_eq!(send(&shard, "third", "0s", json!({})).await, "third");
    shard.apply("holder", DELETE).await;
    assert_eq!(shard.node("n").await.drain().await, "third");
    // `unique_for` keeps out no update.
    assert_eq!(send(&shard, "fourth", "0s", json!({})).await, "fourth");
}

async fn an_enqueue_without_debounce_is_a_plain_duplicate(shard: Shard) {
    send(&shard, "first", "1h", json!({})).await;
    let plain = shard.job("plain", json!({"unique": "k", "payload": 1}));
    assert_eq!(shard.enqueue(&shard.request(vec![plain])).await.unwrap().duplicates, [(0, name("first"))]);
    assert_eq!(shard.get("first").await.spec.payload, "first");
}
