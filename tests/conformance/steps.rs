//! Steps are saved at once, by the node that holds their job, and last as long as it.

use thallo_core::store::Transition;
use thallo_core::{Error, Result};

use crate::harness::*;

on_every_store!(only_the_holder_saves_a_step_and_its_heir_reads_it, steps_go_with_their_job);

async fn save(node: &Node, id: &str, transition: &str, value: &'static str) -> Result<()> {
    node.shard.save_step(&node.id(), &node.shard.queue, &name(id), &name(transition), value.into()).await
}

async fn only_the_holder_saves_a_step_and_its_heir_reads_it(shard: Shard) {
    shard.add("a").await;
    let (mut first, mut heir) = (shard.node("x").await, shard.node("y").await);
    first.claim(1).await;
    for (transition, value) in [("pay", "0"), ("mail", ""), ("pay", "1")] {
        save(&first, "a", transition, value).await.unwrap();
    }
    assert!(matches!(save(&heir, "a", "pay", "2").await, Err(Error::Revoked)));
    first.die().await;
    assert!(matches!(save(&first, "a", "pay", "3").await, Err(Error::Revoked)));
    heir.reap(&first.id()).await;
    assert_eq!(heir.claim(1).await, "a");
    for (transition, value) in [("pay", Some("1")), ("mail", Some("")), ("ship", None)] {
        assert_eq!(shard.read_step(&name("a"), &name(transition)).await.unwrap(), value.map(Into::into));
    }
    let saved = shard.saved_steps(&name("a")).await.unwrap();
    assert_eq!(Vec::from_iter(saved.into_iter().map(|(name, _)| name)), ["pay", "mail"].map(name));
}

async fn steps_go_with_their_job(shard: Shard) {
    shard.add("trimmed deleted").await;
    let mut node = shard.node("n").await;
    for id in ids(&node.claim(2).await) {
        save(&node, &id, "pay", "1").await.unwrap();
    }
    node.settle("trimmed deleted", Transition::Succeed).await;
    shard.apply("deleted", DELETE).await;
    shard.trim_all(FORGET_ALL).await;
    shard.add("trimmed deleted").await;
    for id in ids("trimmed deleted") {
        assert_eq!(shard.saved_steps(&id).await.unwrap(), []);
        assert_eq!(shard.read_step(&id, &name("pay")).await.unwrap(), None);
    }
}
