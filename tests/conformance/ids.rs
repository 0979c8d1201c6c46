//! What becomes of a job whose id the store knows.

use std::time::Duration;

use serde_json::Value;
use thallo_core::job::NewJob;
use thallo_core::store::{EnqueueReply, ID_MEMORY, Retention, Settlement, Transition};

use crate::harness::*;

on_every_store!(
    only_another_task_under_a_known_id_is_named_as_such,
    a_chosen_id_stays_known_for_ten_minutes_after_retention,
    a_short_retention_age_also_bounds_how_long_an_id_stays_known,
    an_id_that_thallo_made_is_not_remembered,
);

async fn send(shard: &Shard, id: &str, fields: Value) -> EnqueueReply {
    shard.enqueue(&shard.request(vec![shard.job(id, fields)])).await.unwrap()
}

async fn only_another_task_under_a_known_id_is_named_as_such(shard: Shard) {
    shard.add_with("a", json!({"unique": "k"})).await;
    for (queue, id, fields, is_other) in [
        ("default", "a", json!({"payload": 2}), false),
        ("default", "a", json!({"task": "math.mul"}), true),
        ("elsewhere", "a", json!({"task": "mail.send"}), true),
        ("default", "b", json!({"task": "math.mul", "unique": "k"}), true),
    ] {
        let reply = send(&shard.on(queue), id, fields).await;
        assert_eq!(reply.duplicates, [(0, name("a"))]);
        assert_eq!(reply.other_tasks, Vec::from_iter(is_other.then(|| (0, name(TASK)))));
    }
    let twins = vec![shard.job("c", json!({})), shard.job("c", json!({"task": "math.mul"}))];
    assert_eq!(shard.enqueue(&shard.request(twins)).await.unwrap().other_tasks, [(1, name(TASK))]);
    assert_eq!(shard.census().await, "2 ready");
}

/// Runs a job that ended `ago`, and lets retention delete it.
async fn retire(shard: &Shard, job: NewJob, ago: Duration, keep: Retention) {
    let (id, mut node) = (job.id().clone(), shard.node(job.id()).await);
    shard.add_all(vec![job]).await;
    node.claim(1).await;
    node.settle_all(vec![Settlement { at: shard.now() - ago, ..settlement(&id, Transition::Succeed) }]).await;
    shard.trim_all(keep).await;
    assert_eq!(shard.states(&id).await, "gone");
}

async fn a_chosen_id_stays_known_for_ten_minutes_after_retention(shard: Shard) {
    retire(&shard, shard.job("recent", json!({})), ID_MEMORY / 2, KEEP_NONE).await;
    retire(&shard.on("other"), shard.on("other").job("old", json!({})), ID_MEMORY, KEEP_NONE).await;
    assert_eq!(send(&shard, "recent", json!({})).await.duplicates, [(0, name("recent"))]);
    assert_eq!(send(&shard, "recent", json!({"task": "math.mul"})).await.other_tasks, [(0, name(TASK))]);
    assert_eq!((shard.locate(&name("recent")).await.unwrap(), shard.counts().await.unwrap()), (None, vec![]));
    assert_eq!(send(&shard, "old", json!({})).await.duplicates, []);
}

async fn a_short_retention_age_also_bounds_how_long_an_id_stays_known(shard: Shard) {
    let age = Duration::from_secs(5);
    retire(&shard, shard.job("a", json!({})), age, Retention { count: 0, age }).await;
    assert_eq!(send(&shard, "a", json!({})).await.duplicates, []);
}

async fn an_id_that_thallo_made_is_not_remembered(shard: Shard) {
    let job = NewJob::builder(TASK).build().unwrap();
    retire(&shard, job.clone(), Duration::ZERO, KEEP_NONE).await;
    assert_eq!(send(&shard, job.id(), json!({})).await.duplicates, []);
}
