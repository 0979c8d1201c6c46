//! What a store does after an import.

use thallo_core::job::State;
use thallo_core::store::transfer::{check, import};

use super::{contents, everything, exported, kinds, pairs};
use crate::formats::{redis_fixture, sqlite_fixture};
use crate::harness::*;

#[tokio::test]
async fn a_copy_behaves_as_its_original_would_have() {
    for (from, to) in pairs() {
        let original = (from.shard)().await;
        everything::fill(&original).await;
        let copy = to.copy_of(&original).await;
        assert_eq!(copy.origin().await.unwrap(), original.origin().await.unwrap());
        everything::check(&copy).await;
    }
}

#[tokio::test]
async fn an_export_holds_the_same_after_it_has_been_through_every_kind_of_store() {
    let mut store = Shard::memory().await;
    everything::fill(&store).await;
    // The first import ends the jobs whose cancel was requested.
    store = super::KINDS[0].copy_of(&store).await;
    let expected = contents(&store).await;
    for kind in kinds() {
        store = kind.copy_of(&store).await;
        assert_eq!(contents(&store).await, expected);
    }
    everything::check(&store).await;
}

#[tokio::test]
async fn the_summary_counts_what_arrives() {
    for kind in kinds() {
        let (original, copy) = ((kind.shard)().await, (kind.shard)().await);
        everything::fill(&original).await;
        let file = exported(&original).await;
        let summary = import(&copy, file.path()).await.unwrap();
        assert_eq!(check(file.path()).await.unwrap(), summary);
        let counts = copy.counts().await.unwrap();
        for state in State::ALL {
            assert_eq!(summary.jobs[state], counts.iter().map(|(_, counts)| counts[state]).sum::<u64>(), "{state}");
        }
        assert_eq!(summary.queues, counts.len() as u64);
        let others = [summary.steps, summary.state_keys, summary.waits, summary.outbox_messages, summary.pushed_files];
        assert_eq!((others, summary.schedules), ([10, 2, 2, 2, 1], 2));
    }
}

#[tokio::test]
async fn an_export_leaves_its_store_as_it_was() {
    for kind in kinds() {
        let store = (kind.shard)().await;
        everything::fill(&store).await;
        let (counts, first) = (store.counts().await.unwrap(), contents(&store).await);
        assert_eq!((store.counts().await.unwrap(), contents(&store).await), (counts, first));
    }
}

#[tokio::test]
async fn a_store_that_was_migrated_from_format_1_can_be_moved() {
    for fixture in ["1-everything", "1-claimed-groups"] {
        let ((_folder, path), server) = (sqlite_fixture(fixture), redis_fixture(fixture));
        for url in [format!("sqlite:{}", path.display()), server.url()] {
            let original = Shard::migrated(&url).await;
            let unfinished = async |shard: &Shard| {
                let counts = shard.counts().await.unwrap().into_iter();
                Vec::from_iter(counts.map(|(queue, counts)| (queue, counts.unfinished() + counts[State::Cancelled])))
            };
            for kind in kinds() {
                let copy = kind.copy_of(&original).await;
                assert_eq!(unfinished(&copy).await, unfinished(&original).await);
                let second = kind.copy_of(&copy).await;
                assert_eq!(contents(&second).await, contents(&copy).await);
            }
        }
    }
}
