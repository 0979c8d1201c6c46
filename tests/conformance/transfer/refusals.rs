//! Stores that take no import, and stores whose import did not finish.

use std::sync::atomic::Ordering;
use std::time::Duration;

use thallo_core::Error;
use thallo_core::cluster::{ClusterState, Term};
use thallo_core::store::transfer::import;
use thallo_core::store::{DedupTombstones, LeaseAction, StateSwap};

use super::watched_tables::watched_shard;
use super::{assert_fails_with, batches, contents, everything, exported, kinds};
use crate::harness::*;

async fn export_of(list: &str) -> tempfile::NamedTempFile {
    let shard = Shard::memory().await;
    shard.add(list).await;
    exported(&shard).await
}

#[tokio::test]
async fn a_store_that_holds_anything_is_refused_and_left_as_it_is() {
    let file = export_of("new").await;
    for kind in kinds() {
        for what in ["jobs", "plugins' state", "pushed plugins", "operators' orders", "the keys of earlier jobs"] {
            let shard = (kind.shard)().await;
            match what {
                "jobs" => shard.add("old").await,
                "plugins' state" => _ = shard.write_state(&name(PLUGIN), &name("k"), Some("v".into())).await.unwrap(),
                "pushed plugins" => shard.write_chunk(&"blob".to_owned().into(), 0, "code".into()).await.unwrap(),
                "operators' orders" => {
                    let mut cluster = ClusterState::default();
                    cluster.controls.paused_queues.insert(name("paused"));
                    assert!(shard.swap_state(&StateSwap { revision: 0, cluster }).await.unwrap());
                }
                _ => {
                    let mut request = shard.request(vec![shard.job("fed", json!({}))]);
                    request.tombstones = Some(DedupTombstones::default());
                    shard.enqueue(&request).await.unwrap();
                    shard.apply("fed", DELETE).await;
                }
            }
            let before = contents(&shard).await;
            assert_fails_with(import(&shard, file.path()).await, &format!("not empty, since it holds {what}"));
            assert_eq!(contents(&shard).await, before);
        }
    }
}

#[tokio::test]
async fn a_store_is_refused_while_a_node_is_on_it_and_counts_as_empty_once_that_has_left() {
    let file = export_of("new").await;
    for kind in kinds() {
        let shard = (kind.shard)().await;
        let mut node = shard.node("visitor").await;
        let cluster = ClusterState { term: Term(9), leader: Some(node.id()), ..ClusterState::default() };
        assert!(shard.swap_state(&StateSwap { revision: 0, cluster }).await.unwrap());
        node.look().await;
        assert_fails_with(import(&shard, file.path()).await, "while a node holds a lease: stop visitor");
        node.die().await;
        import(&shard, file.path()).await.unwrap();
        assert_eq!(shard.snapshot().await.unwrap().cluster, ClusterState::default());
        assert_fails_with(import(&shard, file.path()).await, "not empty");
        assert_eq!(shard.node("n").await.drain().await, "new");
    }
}

#[tokio::test]
async fn a_node_whose_lease_had_expired_cannot_claim_the_imported_jobs() {
    let file = export_of("new").await;
    for kind in kinds() {
        let shard = (kind.shard)().await;
        let mut node = Node::join(&shard, "asleep", Duration::from_millis(1)).await;
        shard.wait_until(shard.lease_of(&node.id()).await.1).await;
        import(&shard, file.path()).await.unwrap();
        assert!(matches!(shard.exchange(&node.request(vec![], up_to(1))).await, Err(Error::Revoked)));
    }
}

/// Checks that a store with an unfinished import lets nobody in, and takes no other file.
pub async fn assert_is_closed(shard: &Shard) {
    let words = "an import into this store has not finished";
    let heartbeat = Shard::memory().await.node("n").await.beat(LeaseAction::Take);
    assert_fails_with(shard.heartbeat(&heartbeat, None).await, words);
    assert_fails_with(shard.snapshot().await, words);
    assert_fails_with(shard.enqueue(&shard.request(vec![shard.job("late", json!({}))])).await, words);
    assert_fails_with(shard.listen(HOUR).await, words);
    assert_fails_with(thallo_core::store::transfer::export(shard, None, std::io::sink()).await, words);
    assert_fails_with(import(shard, export_of("other").await.path()).await, "unfinished import of another file");
}

#[tokio::test]
async fn an_import_that_stops_after_any_transaction_keeps_its_store_closed_until_it_is_run_again() {
    let original = Shard::memory().await;
    everything::fill(&original).await;
    let file = exported(&original).await;
    for transactions in 1..=batches(file.path()).len() + 1 {
        let (shard, watched) = watched_shard();
        watched.transactions_left.store(transactions, Ordering::Relaxed);
        assert_fails_with(import(&shard, file.path()).await, "run it again");
        watched.transactions_left.store(usize::MAX, Ordering::Relaxed);
        assert_is_closed(&shard).await;
        import(&shard, file.path()).await.unwrap();
        everything::check(&shard).await;
    }
}

#[tokio::test]
async fn an_import_that_is_abandoned_halfway_can_be_finished_by_another_process() {
    let list = numbered("j", 20_000);
    let file = export_of(&list).await;
    for kind in kinds() {
        let shard = (kind.shard)().await;
        // A task on this thread takes no step while the test looks, so the import is dropped before its last batch.
        let mut importing = Box::pin(import(&shard, file.path()));
        let observer = shard.reopened().await;
        while observer.snapshot().await.is_ok() {
            assert!(futures_util::poll!(&mut importing).is_pending());
            tokio::task::yield_now().await;
        }
        drop(importing);
        assert_is_closed(&observer).await;
        // A batch of the first import may still be on its way, which puts the second one out of step.
        eventually("the import has finished", async || import(&observer, file.path()).await.is_ok()).await;
        assert_eq!(observer.node("n").await.drain().await, list);
    }
}
