//! A queue holds one job for each unique key.

use std::time::Duration;

use serde_json::Value;
use thallo_core::admin::Action;
use thallo_core::store::{Amendment, Transition};

use crate::harness::*;

on_every_store!(
    a_duplicate_gets_the_first_jobs_id,
    a_key_is_held_until_its_job_ends_in_any_way,
    unique_for_outlasts_the_job_and_then_lapses,
    a_follow_up_may_take_its_parents_key,
    a_retried_job_takes_its_key_back_unless_a_live_job_has_it,
    deleting_a_job_frees_its_key_whatever_unique_for_says,
);

/// Gives the id of the job that it duplicates, if it does.
async fn offer(shard: &Shard, id: &str, fields: Value) -> String {
    let enqueued = shard.enqueue(&shard.request(vec![shard.job(id, fields)])).await.unwrap();
    listed(enqueued.duplicates.iter().map(|(_, id)| id))
}

async fn a_duplicate_gets_the_first_jobs_id(shard: Shard) {
    let fields = json!({"unique": "1\n2\n\u{0}é", "group": "3\n"});
    let jobs = ["a", "b"].map(|id| shard.job(id, fields.clone()));
    assert_eq!(shard.enqueue(&shard.request(jobs.into())).await.unwrap().duplicates, [(1, name("a"))]);
    assert_eq!(offer(&shard, "c", fields.clone()).await, "a");
    assert_eq!(offer(&shard.on("other"), "d", fields).await, "");
    assert_eq!(offer(&shard, "e", json!({"unique": "1", "group": "3\n"})).await, "");
    assert_eq!(shard.node("n").await.claim(9).await, "a");
}

async fn a_key_is_held_until_its_job_ends_in_any_way(shard: Shard) {
    let (mut node, key) = (shard.node("n").await, || json!({"unique": "k"}));
    for (id, end) in
        [("a", Transition::Succeed), ("b", Transition::Die { halt: false }), ("c", Transition::Die { halt: true })]
    {
        assert_eq!(offer(&shard, id, key()).await, "");
        for transition in [Transition::Retry(Duration::ZERO), Transition::Release, end] {
            assert_eq!(node.claim(1).await, id);
            assert_eq!(offer(&shard, "twin", key()).await, id);
            node.settle(id, transition).await;
        }
    }
    for (id, amendment) in [("d", Amendment::Cancel), ("e", DELETE)] {
        assert_eq!(offer(&shard, id, key()).await, "");
        shard.apply(id, amendment).await;
    }
    assert_eq!(offer(&shard, "f", key()).await, "");
    node.claim(1).await;
    shard.apply("f", Amendment::Cancel).await;
    node.die().await;
    shard.node("heir").await.reap(&node.id()).await;
    assert_eq!(offer(&shard, "g", key()).await, "");
}

async fn unique_for_outlasts_the_job_and_then_lapses(shard: Shard) {
    shard.add_with("long", json!({"unique": "long", "unique_for": "1h"})).await;
    shard.add_with("short", json!({"unique": "short", "unique_for": "50ms"})).await;
    shard.add_with("late", json!({"unique": "late", "unique_for": "1ms", "delay": "1h"})).await;
    assert_eq!(shard.node("n").await.drain().await, "long short");
    shard.wait_until(shard.get("short").await.spec.enqueued_at + Duration::from_millis(50)).await;
    shard.trim_all(KEEP_NONE).await;
    for (key, holder) in [("long", "long"), ("short", ""), ("late", "late")] {
        assert_eq!(offer(&shard, &format!("{key}2"), json!({"unique": key})).await, holder);
    }
}

async fn a_follow_up_may_take_its_parents_key(shard: Shard) {
    shard.add_with("a", json!({"unique": "k"})).await;
    let mut node = shard.node("n").await;
    node.claim(1).await;
    let next = vec![shard.job("b", json!({"unique": "k"}))];
    node.settle_all(vec![shard.followed(settlement(&name("a"), Transition::Succeed), next, None)]).await;
    assert_eq!(offer(&shard, "c", json!({"unique": "k"})).await, "b");
}

async fn a_retried_job_takes_its_key_back_unless_a_live_job_has_it(shard: Shard) {
    let (mut node, admin, key) = (shard.node("n").await, shard.admin(), || json!({"unique": "k"}));
    shard.add_with("a", key()).await;
    node.claim(1).await;
    node.settle("a", Transition::Die { halt: false }).await;
    shard.add_with("b", key()).await;
    let retry = async |id| admin.amend(&name(id), Action::Retry).await.unwrap().unwrap().key_holder;
    assert_eq!((retry("a").await, &*shard.states("a b").await), (Some(name("b")), "dead ready"));
    shard.apply("b", Amendment::Cancel).await;
    assert_eq!((retry("a").await, retry("b").await), (None, Some(name("a"))));
    assert_eq!(offer(&shard, "c", key()).await, "a");
    assert_eq!(node.drain().await, "a");
    assert_eq!(offer(&shard, "c", key()).await, "");
}

async fn deleting_a_job_frees_its_key_whatever_unique_for_says(shard: Shard) {
    let key = |name| json!({"unique": name, "unique_for": "1h"});
    shard.add_with("ended", key("k")).await;
    shard.node("n").await.drain().await;
    shard.add_with("waiting", key("l")).await;
    for (id, held) in [("ended", "k"), ("waiting", "l")] {
        assert_eq!(offer(&shard, held, key(held)).await, id);
        shard.admin().amend(&name(id), Action::Delete).await.unwrap().unwrap();
        assert_eq!(offer(&shard, held, key(held)).await, "");
    }
}
