//! Stores that take many batches, and what a batch costs.

use bytes::Bytes;
use thallo_core::job::{NewJob, State};
use thallo_core::store::transfer::Batch;
use thallo_core::store::{Amendment, MAX_REQUEST_BYTES, MAX_REQUEST_JOBS, Transition};

use super::watched_tables::watched_shard;
use super::{batches, exported, kinds, pairs, transfer};
use crate::harness::*;

const MANY: usize = 2 * MAX_REQUEST_JOBS + 100;

/// Each in a group of its own, with a unique key.
fn jobs_in_own_groups(shard: &Shard, prefix: &str, count: usize) -> Vec<NewJob> {
    let job = |number| {
        let id = format!("{prefix}{number}");
        shard.job(&id, json!({"group": number, "unique": id}))
    };
    (0..count).map(job).collect()
}

async fn apply_to_all(shard: &Shard, list: &str, amendment: Amendment) {
    for some in ids(list).chunks(MAX_REQUEST_JOBS) {
        shard.apply(&listed(some), amendment.clone()).await;
    }
}

#[tokio::test]
async fn order_holds_across_batches() {
    let [long, retried, heads, tails, dead] = ["l", "r", "h", "t", "d"].map(|prefix| numbered(prefix, MANY));
    for (from, to) in pairs() {
        let original = (from.shard)().await;
        original.on("long").add_to_group("g", &long).await;
        let groups = original.on("groups");
        groups.add_all([jobs_in_own_groups(&groups, "h", MANY), jobs_in_own_groups(&groups, "t", MANY)].concat()).await;
        // Each of these is in Redis's list twice, and the entries that count are in the reverse order.
        original.add(&listed(ids(&retried).iter().rev())).await;
        apply_to_all(&original, &retried, Amendment::Cancel).await;
        apply_to_all(&original, &retried, retry_in(None)).await;
        let mut node = original.on("dead").node("old").await;
        node.shard.add(&dead).await;
        for _ in 0..MANY.div_ceil(MAX_REQUEST_JOBS) {
            let held = node.claim(MAX_REQUEST_JOBS).await;
            node.settle(&held, Transition::Die { halt: false }).await;
        }
        node.die().await;

        let copy = to.copy_of(&original).await;
        assert_eq!(copy.node("n").await.drain().await, retried);
        assert_eq!(copy.on("groups").node("m").await.drain().await, format!("{heads} {tails}"));
        assert_eq!(listed(copy.on("dead").list(State::Dead).await.iter().rev()), dead);
        let members = batches(exported_after_leaving(&copy).await.path()).into_iter().flat_map(|batch| match batch {
            Batch::GroupMembers(_, members) => members,
            _ => Vec::new(),
        });
        let mut links: Vec<_> = members.map(|member| (member.id, member.previous)).collect();
        links.sort_by_key(|(id, _)| id[1..].parse::<usize>().unwrap());
        let previous = std::iter::once(None).chain(ids(&long).into_iter().map(Some));
        assert_eq!(links, Vec::from_iter(ids(&long).into_iter().zip(previous)));
    }
}

/// Redis takes no export while a node holds a lease.
async fn exported_after_leaving(shard: &Shard) -> tempfile::NamedTempFile {
    for member in shard.snapshot().await.unwrap().members {
        shard.node(member.id.node()).await.die().await;
    }
    exported(shard).await
}

#[tokio::test]
async fn large_values_are_spread_over_batches_of_bounded_size() {
    const LARGE: usize = 1 << 20;
    let (value, list) = (Bytes::from(vec![b'x'; LARGE]), numbered("j", 10));
    for kind in kinds() {
        let original = (kind.shard)().await;
        original.add_with(&list, json!({"payload": "x".repeat(LARGE)})).await;
        let mut node = original.node("n").await;
        node.claim(1).await;
        // The steps' names sort in the reverse of their order.
        let steps: Vec<_> = (0..10).rev().map(|number| (name(&format!("s{number}")), value.clone())).collect();
        for (number, (step, value)) in (0..).zip(&steps) {
            original.save_step(&node.id(), &original.queue, &name("j0"), step, value.clone()).await.unwrap();
            original.write_state(&name(PLUGIN), &name(step), Some(value.clone())).await.unwrap();
            original.write_chunk(&"blob".to_owned().into(), number, value.clone()).await.unwrap();
        }
        node.die().await;
        let lengths = batches(exported(&original).await.path()).into_iter().filter_map(|batch| match batch {
            Batch::Jobs(_, items) => Some(items.len()),
            Batch::Steps(items) => Some(items.len()),
            Batch::State(items) => Some(items.len()),
            Batch::Chunks(items) => Some(items.len()),
            _ => None,
        });
        let lengths: Vec<_> = lengths.collect();
        assert!(lengths.iter().all(|length| length * LARGE <= MAX_REQUEST_BYTES), "{lengths:?}");
        assert_eq!(lengths.iter().sum::<usize>(), 40);
        let copy = kind.copy_of(&original).await;
        assert!(copy.saved_steps(&name("j0")).await.unwrap() == steps);
        assert_eq!(copy.node("n").await.drain().await, list);
    }
}

/// How many calls of the tables an export and an import make, for `count` groups of running and blocked jobs.
async fn calls_for(count: usize) -> [u64; 2] {
    let ((original, old), (copy, new)) = (watched_shard(), watched_shard());
    for prefix in ["a", "b", "c"] {
        original.add_all(jobs_in_own_groups(&original, prefix, count)).await;
    }
    let mut node = original.node("n").await;
    let heads = node.claim(count).await;
    for id in ids(&heads) {
        original.save_step(&node.id(), &original.queue, &id, &name("step"), "1".into()).await.unwrap();
        original.write_state(&name(PLUGIN), &name(&id), Some("1".into())).await.unwrap();
    }
    original.apply(&heads, Amendment::Cancel).await;
    let before = old.tables.lock().unwrap().calls();
    transfer(&original, &copy).await;
    [old.tables.lock().unwrap().calls() - before, new.tables.lock().unwrap().calls()]
}

#[tokio::test]
async fn a_transfer_makes_as_many_calls_for_hundreds_of_jobs_as_for_two() {
    assert_eq!(calls_for(300).await, calls_for(2).await);
}
