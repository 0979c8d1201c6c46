//! A plugin's state commits with a job's success, if what the job read still stands.

use thallo_core::job::StateKey;
use thallo_core::store::{Amendment, Claim, Settlement, Transition};

use crate::harness::*;

on_every_store!(
    of_two_jobs_that_read_one_version_only_the_first_commits,
    a_key_that_was_deleted_or_written_again_conflicts,
    effects_count_only_with_the_success_of_a_held_job,
    a_cancelled_job_that_conflicts_is_cancelled,
    state_is_listed_in_order_and_kept_apart_by_plugin,
);

async fn of_two_jobs_that_read_one_version_only_the_first_commits(shard: Shard) {
    shard.add("a b c d").await;
    let mut node = shard.node("n").await;
    assert_eq!(node.claim(3).await, "a b c");
    let first = shard.writing("a", "k", &[("k", Some("1")), ("empty", Some(""))]).await;
    let second = shard.writing("b", "k", &[("k", Some("2")), ("other", Some("2"))]).await;
    let second = shard.followed(second, vec![shard.job("child", json!({}))], None);
    let second = Settlement { record: Some(crate::amend::record().into()), ..second };
    let blind = shard.writing("c", "", &[("blind", Some("3"))]).await;
    let reply = node.exchange(vec![first, second, blind], up_to(1)).await;
    assert_eq!((listed(&reply.conflicted), claimed(&reply)), ("b".into(), "b".into()));
    assert_eq!(reply.claimed[0].counts.attempts, 0);
    assert_eq!(shard.states("a c child").await, "succeeded succeeded gone");
    for (key, value) in [("k", Some("1")), ("empty", Some("")), ("other", None), ("blind", Some("3"))] {
        assert_eq!(shard.state(key).await.as_deref(), value, "{key}");
    }
    node.settle_all(vec![shard.writing("b", "k", &[("k", None)]).await]).await;
    assert_eq!((shard.states("b").await, shard.state("k").await), ("succeeded".into(), None));
}

async fn a_key_that_was_deleted_or_written_again_conflicts(shard: Shard) {
    shard.add("a").await;
    let mut node = shard.node("n").await;
    for change in [Some("same"), None] {
        shard.write_state(&name(PLUGIN), &name("k"), Some("same".into())).await.unwrap();
        assert_eq!(node.claim(1).await, "a");
        let success = shard.writing("a", "k", &[]).await;
        assert!(shard.write_state(&name(PLUGIN), &name("k"), change.map(Into::into)).await.unwrap());
        assert_eq!(node.exchange(vec![success], Claim::Nothing).await.conflicted, ids("a"));
    }
    assert!(!shard.write_state(&name(PLUGIN), &name("k"), None).await.unwrap());
}

async fn effects_count_only_with_the_success_of_a_held_job(shard: Shard) {
    shard.add("a b").await;
    let (mut holder, mut other) = (shard.node("x").await, shard.node("y").await);
    holder.claim(2).await;
    let success = async |id| {
        shard.followed(shard.writing(id, "", &[("k", Some("1"))]).await, vec![shard.job("child", json!({}))], None)
    };
    assert_eq!(other.exchange(vec![success("a").await], Claim::Nothing).await.refused, ids("a"));
    holder.settle_all(vec![Settlement { transition: Transition::Die { halt: false }, ..success("b").await }]).await;
    assert_eq!((shard.states("child").await, shard.state("k").await), ("gone".into(), None));
}

async fn a_cancelled_job_that_conflicts_is_cancelled(shard: Shard) {
    shard.add("a").await;
    let mut node = shard.node("n").await;
    node.claim(1).await;
    let success = shard.writing("a", "k", &[]).await;
    shard.write_state(&name(PLUGIN), &name("k"), Some("1".into())).await.unwrap();
    shard.apply("a", Amendment::Cancel).await;
    node.settle_all(vec![success]).await;
    assert_eq!(shard.states("a").await, "cancelled");
}

async fn state_is_listed_in_order_and_kept_apart_by_plugin(shard: Shard) {
    let keys = ["a", "a\0", "a\nb", "a*", "aé", "b"];
    for (plugin, key) in keys.iter().rev().map(|key| ("p", *key)).chain([("p2", "a"), ("o", "a")]) {
        shard.write_state(&name(plugin), &name(key), Some([plugin, key].concat().into())).await.unwrap();
    }
    let list = async |prefix, after: Option<&str>| {
        let after: Option<StateKey> = after.map(name);
        let entries = shard.list_state(&name("p"), prefix, after.clone()).await.unwrap();
        assert!(entries.iter().all(|(key, value)| *value == format!("p{key}")));
        entries.into_iter().map(|(key, _)| key.to_string()).collect::<Vec<_>>()
    };
    assert_eq!(list("", None).await, keys);
    assert_eq!(list("a", Some("a")).await, keys[1..5]);
    assert_eq!(list("a*", None).await, ["a*"]);
}
