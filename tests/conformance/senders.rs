//! A follow-up's group and unique key reach only the plugins that its sender may enqueue for.

use serde_json::Value;
use thallo_core::job::GroupTags;
use thallo_core::store::Transition;

use crate::harness::*;

on_every_store!(
    a_follow_up_neither_takes_nor_meets_another_plugins_unique_key,
    a_follow_up_shares_a_unique_key_with_its_tasks_plugin,
    a_follow_up_holds_up_only_the_groups_within_its_grant,
);

/// Stores a follow-up of the plugin `mail`, which may also enqueue for `granted`.
async fn follow_up(shard: &Shard, id: &str, granted: Option<&str>, mut fields: Value) {
    let (parents, parent) = (shard.on("parents"), format!("parent-of-{id}"));
    fields.as_object_mut().unwrap().entry("task").or_insert("mail.send".into());
    let job = shard.job(id, fields).sent_by(|| GroupTags::of_follow_up(&name("mail"), granted));
    parents.add(&parent).await;
    let mut node = parents.node(&parent).await;
    node.claim(1).await;
    node.settle_all(vec![parents.followed(settlement(&name(&parent), Transition::Succeed), vec![job], None)]).await;
    relay(shard, shard).await;
}

async fn a_follow_up_neither_takes_nor_meets_another_plugins_unique_key(shard: Shard) {
    follow_up(&shard, "early", None, json!({"unique": "k"})).await;
    shard.add_with("a", json!({"unique": "k"})).await;
    shard.add_with("b", json!({"unique": "l"})).await;
    follow_up(&shard, "late", None, json!({"unique": "l"})).await;
    assert_eq!(shard.node("n").await.drain().await, "early a b late");
}

async fn a_follow_up_shares_a_unique_key_with_its_tasks_plugin(shard: Shard) {
    shard.add_with("a", json!({"unique": "k"})).await;
    follow_up(&shard, "twin", Some("math"), json!({"task": TASK, "unique": "k"})).await;
    follow_up(&shard, "b", None, json!({"unique": "l"})).await;
    let twin = shard.request(vec![shard.job("c", json!({"task": "mail.send", "unique": "l"}))]);
    assert_eq!(shard.enqueue(&twin).await.unwrap().duplicates, [(0, name("b"))]);
    assert_eq!(shard.node("n").await.drain().await, "a b");
}

async fn a_follow_up_holds_up_only_the_groups_within_its_grant(shard: Shard) {
    follow_up(&shard, "outsider", None, json!({"group": "g"})).await;
    shard.add_to_group("g", "a b").await;
    follow_up(&shard, "granted", Some("math"), json!({"group": "h"})).await;
    shard.add_to_group("h", "c").await;
    follow_up(&shard, "own", None, json!({"group": "i"})).await;
    shard.add_with("d", json!({"task": "mail.send", "group": "i"})).await;
    let mut node = shard.node("n").await;
    assert_eq!(node.claim(10).await, "outsider a granted own");
    node.settle("a granted own", Transition::Succeed).await;
    assert_eq!(node.claim(10).await, "b c d");
}
