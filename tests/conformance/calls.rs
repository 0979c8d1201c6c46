//! Children's ends, as they are copied to the jobs that wait for them.

use thallo_core::job::{JobId, NewJob, WaitKind, workflow_steps};
use thallo_core::store::{Amendment, MAX_STEPS_READ_AT_ONCE, StepWait, Transition};

use crate::harness::*;

const DIE: Transition = Transition::Die { halt: false };

on_every_store!(
    the_exchange_that_ends_the_last_child_claims_the_parent,
    ends_reach_a_parent_from_another_queue_or_shard_and_outlast_the_children,
    a_parent_that_is_cancelled_while_it_runs_starts_no_children,
    a_retried_child_reports_again_and_a_retried_parent_is_counted,
    a_then_job_gets_results_only_if_it_asks_and_reads_them_in_pages,
);

fn children(shard: &Shard, list: &str) -> Vec<NewJob> {
    ids(list).iter().map(|id| shard.job(id, json!({}))).collect()
}

/// Runs the job `parent` until it waits for these children. Gives its node, and its wait's key.
async fn call(shard: &Shard, children: Vec<NewJob>) -> (Node, JobId) {
    let (mut node, (waiting, key)) = (shard.node("n").await, shard.calling("parent", children));
    shard.add("parent").await;
    node.claim(1).await;
    node.settle_all(vec![waiting]).await;
    (node, key)
}

async fn the_exchange_that_ends_the_last_child_claims_the_parent(shard: Shard) {
    let (mut node, key) = call(&shard, children(&shard, "a b c d e")).await;
    assert_eq!(node.claim(3).await, "a b c");
    shard.apply("d", Amendment::Cancel).await;
    shard.apply("e", DELETE).await;
    // The lengths are those at which a stored length takes one, three and five bytes.
    let (long, longer) = ("x".repeat(251), "y".repeat(70_000));
    node.settle_all(vec![ended_with("c", Transition::Succeed, &longer), ended_with("b", DIE, &long)]).await;
    assert_eq!(shard.states("parent").await, "waiting");
    assert_eq!(claimed(&node.exchange(vec![ended_with("a", Transition::Succeed, "1\n")], up_to(9)).await), "parent");
    let ends = [
        "d Cancelled ",
        "e Cancelled ",
        &format!("c Succeeded {longer}"),
        &format!("b Dead {long}"),
        "a Succeeded 1\n",
    ];
    assert_eq!(shard.ends("parent", &key).await, ends);
    assert_eq!((shard.outbox_addresses().await.unwrap(), shard.has_open_waits().await.unwrap()), (vec![], false));
    assert_eq!(shard.all_steps(&name("parent")).await.unwrap().unwrap().len(), ends.len() + 2);
}

async fn ends_reach_a_parent_from_another_queue_or_shard_and_outlast_the_children(shard: Shard) {
    for far in [shard.on("far"), Shard::sqlite().await.on("far"), Shard::redis().await.on("far")] {
        let (mut node, key) = call(&shard, [children(&far, "good bad"), children(&shard, "near")].concat()).await;
        relay(&shard, &far).await;
        let mut worker = far.node("m").await;
        assert_eq!(worker.claim(9).await, "good bad");
        let long = "x".repeat(600);
        worker.settle_all(vec![ended_with("good", Transition::Succeed, &long), ended_with("bad", DIE, "no")]).await;
        far.apply("good bad", DELETE).await;
        relay(&far, &shard).await;
        assert_eq!(node.drain().await, "near");
        shard.trim_all(FORGET_ALL).await;
        assert_eq!(shard.states("parent near").await, "waiting gone");
        relay(&shard, &shard).await;
        assert_eq!(node.claim(9).await, "parent");
        assert_eq!(
            shard.ends("parent", &key).await,
            [&format!("good Succeeded {long}"), "bad Dead no", "near Succeeded "]
        );
        node.settle("parent", Transition::Succeed).await;
        shard.trim_all(FORGET_ALL).await;
        assert_eq!(shard.all_steps(&name("parent")).await.unwrap(), Some(Vec::new()));
        for node in [node, worker] {
            node.die().await;
            node.shard.forget(&node.id()).await.unwrap();
        }
    }
}

async fn a_parent_that_is_cancelled_while_it_runs_starts_no_children(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add("parent").await;
    node.claim(1).await;
    shard.apply("parent", Amendment::Cancel).await;
    node.settle_all(vec![shard.calling("parent", children(&shard, "a")).0]).await;
    assert_eq!((&*shard.census().await, shard.saved_steps(&name("parent")).await.unwrap()), ("1 cancelled", vec![]));
}

async fn a_retried_child_reports_again_and_a_retried_parent_is_counted(shard: Shard) {
    let (mut node, key) = call(&shard, children(&shard, "a")).await;
    for id in ["a", "parent"] {
        assert_eq!(node.claim(1).await, id);
        node.settle_all(vec![ended_with(id, DIE, "no")]).await;
    }
    let (class, group, unique, flow) = Default::default();
    let caller = Some((shard.queue.clone(), name("parent")));
    shard.apply("parent", retry_in(None)).await;
    shard.apply("a", Amendment::Retry { class, group, unique, flow, caller }).await;
    for (id, count) in [("parent", Some("1".into())), ("a", None)] {
        assert_eq!(shard.read_step(&name(id), &workflow_steps::operator_retries()).await.unwrap(), count);
    }
    let again = WaitKind::LocalCall.key(&name("a"));
    assert_eq!((&*node.claim(9).await, shard.ends("parent", &again).await), ("parent a", vec!["running".into()]));
    let wait = StepWait { step: workflow_steps::end(&again, 0), deadline: None, record: None };
    node.settle("parent", Transition::Wait(wait.into())).await;
    assert_eq!(node.claim(9).await, "");
    assert_eq!(claimed(&node.exchange(vec![ended_with("a", Transition::Succeed, "7")], up_to(9)).await), "parent");
    assert_eq!(
        [shard.ends("parent", &key).await, shard.ends("parent", &again).await],
        [["a Dead no"], ["a Succeeded 7"]]
    );
}

async fn a_then_job_gets_results_only_if_it_asks_and_reads_them_in_pages(shard: Shard) {
    let mut node = shard.node("n").await;
    for (then, count, gets_results) in [("quiet", 2, false), ("curious", MAX_STEPS_READ_AT_ONCE, true)] {
        let (parent, list) = (format!("parent-of-{then}"), numbered(then, count));
        shard.add(&parent).await;
        node.claim(1).await;
        let (jobs, job) =
            (children(&shard, &format!("{parent} {list}")), shard.job(then, json!({})).getting_results(gets_results));
        node.settle_all(vec![shard.followed(settlement(&name(&parent), Transition::Succeed), jobs, Some(job))]).await;
        assert_eq!(node.drain().await, list);
        relay(&shard, &shard).await;
        assert_eq!(node.claim(9).await, then);
        let ends = shard.ends(then, &WaitKind::Results.key(&name(then))).await;
        let mut expected = vec![format!("{parent} Duplicate ")];
        expected.extend(ids(&list).iter().map(|id| format!("{id} Succeeded ")));
        assert_eq!(ends, if gets_results { expected } else { Vec::new() });
        assert_eq!(shard.all_steps(&name(then)).await.unwrap(), (!gets_results).then(Vec::new));
        assert_eq!(shard.saved_steps(&name(then)).await.unwrap(), []);
    }
}
