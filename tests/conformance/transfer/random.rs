//! Moves the random states that the differential test's requests leave.

use std::collections::BTreeSet;

use thallo_core::job::{JobId, Queue};
use thallo_core::store::transfer::Batch;
use thallo_core::store::{Claim, PriorityClass, Settlement, Store, TaskSet, Transition};
use thallo_core::time::Timestamp;

use super::{batches, exported, pairs, transfer};
use crate::differential::generator::{Step, traces_around_a_transfer};
use crate::differential::request::{Request, all_ids};
use crate::differential::stores::{Cluster, QUEUES, shard_of};
use crate::differential::{seeds, with_feature_seeds};
use crate::harness::*;

/// Gives the time of the last step.
async fn replay(steps: &[Step], cluster: &Cluster, seed: u64) -> Timestamp {
    for (number, Step { now, request, reply }) in steps.iter().enumerate() {
        cluster.set_clock(*now);
        let actual = request.send(cluster).await;
        for (actual, expected) in actual.lines().chain([""]).zip(reply.lines().chain([""])) {
            assert_eq!(actual, expected, "seed {seed}, step {number}: {request:?}");
        }
    }
    steps.last().unwrap().now
}

async fn transfer_cluster(from: &Cluster, to: &Cluster, now: Timestamp) {
    to.set_clock(now);
    for (from, to) in from.shards.iter().zip(&to.shards) {
        transfer(from, to).await;
    }
}

#[tokio::test]
async fn copies_in_every_kind_of_store_answer_further_random_requests_alike() {
    // Each pair has seeds of its own, so that more states are tried in the same time.
    for (number, (from, to)) in pairs().enumerate() {
        let first_seed = 1 + number as u64 * seeds(1).end;
        for seed in with_feature_seeds(first_seed..first_seed + seeds(1).end) {
            let [before, after] = traces_around_a_transfer(seed).await;
            let ((original, _old_home), (copy, _new_home)) = ((from.cluster)().await, (to.cluster)().await);
            let now = replay(&before, &original, seed).await;
            transfer_cluster(&original, &copy, now).await;
            replay(&after, &copy, seed).await;
        }
    }
}

/// The test above holds the other kinds of store to the one in memory. This one holds that to a store that never moved.
/// Its jobs have no tenants, since those start a new round of turns in the copy.
#[tokio::test]
async fn a_copy_drains_as_its_original_does_once_the_running_jobs_are_recovered() {
    for seed in seeds(32) {
        let ([before, _], original, copy) =
            (traces_around_a_transfer(seed).await, Cluster::in_memory(), Cluster::in_memory());
        let now = replay(&before, &original, seed).await;
        transfer_cluster(&original, &copy, now).await;
        for store in &original.shards {
            recover(store, now).await;
        }
        let (actual, expected) = (drain(&copy, now).await, drain(&original, now).await);
        for (actual, expected) in actual.lines().zip(expected.lines()) {
            assert_eq!(actual, expected, "seed {seed}");
        }
        assert_eq!(actual.len(), expected.len());
    }
}

/// Releases the running jobs one by one, so that they end up in the order that the store's export gives them.
async fn recover(store: &Store, now: Timestamp) {
    let (mut jobs, mut cancelled) = (Vec::new(), BTreeSet::new());
    for batch in batches(exported(store).await.path()) {
        match batch {
            Batch::Jobs(queue, some) => jobs.extend(some.into_iter().map(|job| (queue.clone(), job.id))),
            Batch::Cancellations(queue, ids) => cancelled.extend(ids.into_iter().map(|id| (queue.clone(), id))),
            _ => {}
        }
    }
    jobs.retain(|job| !cancelled.contains(job));
    let in_order: Vec<(Queue, JobId)> = jobs.into_iter().rev().chain(cancelled).collect();
    for (queue, id) in in_order {
        let stored = store.load(&queue, std::slice::from_ref(&id)).await.unwrap().remove(0).unwrap();
        let Some(member) = stored.holder else { continue };
        let class = PriorityClass::of(&stored.job.spec.options);
        let release = Settlement { class, ..Settlement::new(id, Transition::Release, now) };
        assert_eq!(store.recover(&member, &queue, &[release]).await.unwrap(), []);
    }
}

/// Runs one job after another while the clock goes on. Gives each job that is claimed, and all jobs after each step.
async fn drain(cluster: &Cluster, mut now: Timestamp) -> String {
    let tasks = std::sync::Arc::new(TaskSet { plugins: vec![name("math"), name("rare")], ..TaskSet::default() });
    let (mut log, mut nodes) = (String::new(), Vec::new());
    for queue in QUEUES {
        nodes.push(Shard::of(cluster.shards[shard_of(queue)].clone()).on(queue).node(&format!("last-{queue}")).await);
    }
    for round in 0..2 * all_ids().len() {
        for node in &mut nodes {
            let exclusive = node.look().await.first_exclusive;
            let claim = exclusive.map_or_else(|| Claim::UpTo { count: 1, tasks: tasks.clone() }, Claim::Exclusive);
            for job in node.exchange(Vec::new(), claim).await.claimed {
                log += &format!("{:?}\n", (&job.id, job.counts, job.record, node.shard.saved_steps(&job.id).await));
                node.settle_all(vec![Settlement::new(job.id, Transition::Succeed, now)]).await;
            }
            log += &Request::Amend(node.shard.queue.clone(), Vec::new()).send(cluster).await;
        }
        for from in 0..2 {
            log += &Request::Relay { from, discards: true }.send(cluster).await;
        }
        now = now + if round % 8 == 7 { HOUR } else { HOUR / 7200 };
        cluster.set_clock(now);
    }
    log
}
