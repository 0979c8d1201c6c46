//! Follow-ups commit with their parent's success, and `then` waits for them, on any shard.

use thallo_core::job::{Ends, NewJob, State};
use thallo_core::store::{Amendment, Notification, ShardAddress, Transition};

use crate::harness::*;

on_every_store!(
    follow_ups_are_claimable_at_once_in_order,
    then_waits_for_every_end_and_counts_each_once,
    then_runs_at_once_after_no_follow_up,
    a_cancelled_then_stays_cancelled,
    letters_count_once_however_often_they_are_delivered,
    then_waits_for_follow_ups_on_a_shard_of_either_kind,
);

/// Runs the job `parent`, which enqueues these.
async fn run_parent(shard: &Shard, jobs: Vec<NewJob>, then: Option<NewJob>) -> Node {
    shard.add_to_group("g", "parent").await;
    let mut node = shard.node("n").await;
    assert_eq!(node.claim(1).await, "parent");
    node.settle_all(vec![shard.followed(settlement(&name("parent"), Transition::Succeed), jobs, then)]).await;
    node
}

fn plain(shard: &Shard, list: &str) -> Vec<NewJob> {
    ids(list).iter().map(|id| shard.job(id, json!({}))).collect()
}

async fn awaited(shard: &Shard) -> Option<Ends> {
    shard.get("then").await.history.awaited.as_deref().copied()
}

async fn follow_ups_are_claimable_at_once_in_order(shard: Shard) {
    let list = numbered("j", 2500);
    let mut jobs = plain(&shard, &list);
    jobs.extend(["g1", "g2"].map(|id| shard.job(id, json!({"group": "g", "priority": 1}))));
    jobs.push(shard.job("later", json!({"delay": "1h"})));
    let mut node = run_parent(&shard, jobs, None).await;
    assert_eq!(shard.outbox_addresses().await.unwrap(), []);
    assert_eq!(shard.get("j7").await.spec.options.parent, Some(name("parent")));
    assert_eq!(node.claim(1).await, "g1");
    assert_eq!(node.drain().await, list);
    assert_eq!(shard.states("g2 later").await, "ready scheduled");
}

async fn then_waits_for_every_end_and_counts_each_once(shard: Shard) {
    let jobs = plain(&shard, "good bad aborted cancelled deleted last parent");
    let mut node = run_parent(&shard, jobs, Some(shard.job("then", json!({})))).await;
    assert_eq!(node.claim(3).await, "good bad aborted");
    shard.apply("aborted cancelled", Amendment::Cancel).await;
    shard.apply("deleted cancelled", DELETE).await;
    node.settle("good", Transition::Succeed).await;
    node.settle("bad", Transition::Die { halt: false }).await;
    node.settle("aborted", Transition::Release).await;
    shard.apply("bad", retry_in(None)).await;
    assert_eq!(node.claim(9).await, "last bad");
    node.settle("bad", Transition::Succeed).await;
    relay(&shard, &shard).await;
    let then = shard.get("then").await;
    assert_eq!((then.state, then.run_at()), (State::Scheduled, None));

    let mut notifications = shard.notifications();
    node.settle("last", Transition::Succeed).await;
    while ![Notification::Outbox, Notification::Missed].contains(&Notification::next(&mut notifications).await) {}
    relay(&shard, &shard).await;
    assert_eq!(node.claim(9).await, "then");
    assert_eq!(awaited(&shard).await, Some(Ends { succeeded: 2, dead: 1, cancelled: 3, duplicates: 1 }));
}

async fn then_runs_at_once_after_no_follow_up(shard: Shard) {
    let other = shard.on("other");
    run_parent(&shard, Vec::new(), Some(other.job("then", json!({"group": "h"})))).await;
    relay(&shard, &shard).await;
    assert_eq!(other.node("m").await.drain().await, "then");
    assert_eq!(awaited(&other).await, Some(Ends::default()));
}

async fn a_cancelled_then_stays_cancelled(shard: Shard) {
    let mut node = run_parent(&shard, plain(&shard, "a"), Some(shard.job("then", json!({})))).await;
    shard.apply("then", Amendment::Cancel).await;
    assert_eq!(node.drain().await, "a");
    relay(&shard, &shard).await;
    assert_eq!(shard.census().await, "2 succeeded, 1 cancelled");
}

async fn letters_count_once_however_often_they_are_delivered(shard: Shard) {
    let (other, address) = (shard.on("other"), ShardAddress(Some(name("other"))));
    let mut node = run_parent(&shard, [plain(&other, "a"), plain(&shard.on("other 2"), "z")].concat(), None).await;
    let early = shard.read_outbox(&address).await.unwrap();
    shard.add("second").await;
    node.claim(1).await;
    node.settle_all(vec![shard.followed(settlement(&name("second"), Transition::Succeed), plain(&other, "b"), None)])
        .await;
    let (late, mut worker) = (shard.read_outbox(&address).await.unwrap(), other.node("m").await);
    for (batch, ran) in [(&early, "a"), (&late, "b"), (&early, ""), (&late, "")] {
        shard.deliver(batch).await.unwrap();
        assert_eq!(worker.drain().await, ran);
        other.trim_all(KEEP_NONE).await;
    }
    shard.discard(&early).await.unwrap();
    assert_eq!(shard.outbox_addresses().await.unwrap(), [address, ShardAddress(Some(name("other 2")))]);
    shard.discard(&late).await.unwrap();
    assert_eq!(shard.outbox_addresses().await.unwrap(), [ShardAddress(Some(name("other 2")))]);
}

async fn then_waits_for_follow_ups_on_a_shard_of_either_kind(shard: Shard) {
    for far in [Shard::sqlite().await.on("far"), Shard::redis().await.on("far")] {
        far.add("known").await;
        let jobs = [plain(&far, "known good bad"), plain(&shard, "near")].concat();
        let mut node = run_parent(&shard, jobs, Some(shard.job("then", json!({})))).await;
        relay(&shard, &far).await;
        let mut worker = far.node("m").await;
        assert_eq!(worker.claim(9).await, "known good bad");
        worker.settle("known good", Transition::Succeed).await;
        worker.settle("bad", Transition::Die { halt: false }).await;
        shard.deliver(&far.read_outbox(&ShardAddress(None)).await.unwrap()).await.unwrap();
        relay(&far, &shard).await;
        assert_eq!((shard.outbox_addresses().await.unwrap(), node.drain().await), (Vec::new(), "near".into()));
        relay(&shard, &shard).await;
        assert_eq!(node.drain().await, "then");
        assert_eq!(awaited(&shard).await, Some(Ends { succeeded: 2, dead: 1, cancelled: 0, duplicates: 1 }));
        shard.trim_all(FORGET_ALL).await;
        node.die().await;
        shard.forget(&node.id()).await.unwrap();
    }
}
