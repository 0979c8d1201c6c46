//! Fills a store with something of every kind, and checks that a store behaves as that one would have.

use bytes::Bytes;
use thallo_core::cluster::{BlobId, ClusterState, Event, EventKind, Report, ScheduleState, Term};
use thallo_core::job::{AttemptCounts, AttemptHistory, Digest, Ends, GroupTags, State, StepName, WaitKind};
use thallo_core::store::{
    Amendment, Claim, DedupTombstones, Exchange, Heartbeat, LeaseAction, Retention, Seniority, Settlement,
    SignalOutcome, StateSwap, TenantChange, TenantOverrides, Transition,
};
use thallo_core::time::{LONGEST, Timestamp};

use crate::amend::{EVERY_STATE, add_one_in_every_state, record};
use crate::harness::*;

/// Redis keeps a status of this size in a key of its own.
const LARGE_RESULT_BYTES: usize = 70_000;

/// Each part has a queue of its own. All nodes have died by the end, and still hold their jobs.
pub async fn fill(shard: &Shard) {
    let node = shard.node("old").await;
    let on = |queue| {
        let mut node = node.clone();
        node.shard = shard.on(queue);
        node
    };
    add_one_in_every_state(&mut on("states")).await;
    fill_order(on("order")).await;
    fill_groups(on("groups")).await;
    fill_finished(on("finished")).await;
    fill_keys(on("keys")).await;
    fill_workflow(on("workflow")).await;
    fill_flow(on("flow")).await;
    fill_waits(&mut on("waits")).await;
    fill_cluster(&node).await;
    node.die().await;
}

pub async fn check(shard: &Shard) {
    check_cluster(shard).await;
    let states = shard.on("states");
    assert_eq!(states.states(EVERY_STATE).await, EVERY_STATE.replace("running", "ready"));
    for id in ["retrying", "parked", "succeeded", "dead"] {
        let job = states.get(id).await;
        assert_eq!((job.counts, job.history), record());
    }
    let mut node = states.node("parked").await;
    assert_eq!(
        claimed(&node.exchange(vec![], Claim::UpTo { count: 9, tasks: tasks(&["not.here"]) }).await),
        "parked running ready"
    );
    check_order(shard.on("order").node("order").await).await;
    check_groups(shard.on("groups").node("groups").await).await;
    check_finished(&shard.on("finished")).await;
    check_keys(shard.on("keys").node("keys").await).await;
    check_workflow(shard.on("workflow").node("workflow").await).await;
    check_flow(shard.on("flow").node("flow").await).await;
    check_waits(shard.on("waits").node("waits").await).await;
}

async fn fill_order(mut node: Node) {
    let shard = node.shard.clone();
    shard.add("held2 held1 released first again gone last").await;
    assert_eq!(node.claim(3).await, "held2 held1 released");
    node.settle("released", Transition::Release).await;
    shard.record_start(&node.id(), &shard.queue, &name("held1")).await.unwrap();
    // These leave entries to skip in Redis's list.
    shard.apply("again", Amendment::Cancel).await;
    shard.apply("again", retry_in(None)).await;
    shard.apply("gone", DELETE).await;
    shard.add_with("low", json!({"priority": -1})).await;
    shard.add_with("high2 high1", json!({"priority": 5, "payload": {"a": "ü"}, "headers": {"k": "v"}})).await;
    shard.add_with("alone2 alone1", json!({"exclusive": "cluster"})).await;
}

async fn check_order(mut node: Node) {
    assert_eq!(node.shard.get("high1").await.spec.payload, r#"{"a":"ü"}"#);
    assert_eq!(node.drain().await, "high2 high1 held2 held1 released first last again low");
    assert_eq!(node.look().await.first_exclusive, Some(name("alone2")));
}

fn of_plugin(shard: &Shard, id: &str, plugin: &str) -> thallo_core::job::NewJob {
    let job = shard.job(id, json!({"group": "shared", "task": format!("{plugin}.run")}));
    job.sent_by(|| GroupTags::of_follow_up(&name(plugin), None))
}

async fn fill_groups(mut node: Node) {
    let shard = node.shard.clone();
    shard.add_to_group("halted", "h1 h2").await;
    shard.add_to_group("cancelled", "c1 c2").await;
    shard.add_to_group("running\n", "r3 r2").await;
    shard.add_with("r1", json!({"group": "running\n", "priority": 1})).await;
    assert_eq!(node.claim(9).await, "h1 c1 r3");
    node.settle("h1", Transition::Die { halt: true }).await;
    shard.apply("c1", Amendment::Cancel).await;
    let lists = [("a1", "a"), ("b1", "b"), ("a2", "a")];
    shard.add_all(lists.map(|(id, plugin)| of_plugin(&shard, id, plugin)).into()).await;
}

async fn check_groups(mut node: Node) {
    let shard = node.shard.clone();
    assert_eq!(shard.states("h1 c1 r3").await, "dead cancelled ready");
    shard.add_all(vec![of_plugin(&shard, "b2", "b")]).await;
    shard.add_to_group("halted", "h3").await;
    assert_eq!(node.drain().await, "r3 a1 b1 c2 r2 a2 b2 r1");
    shard.apply("h1", retry_in(Some("halted"))).await;
    assert_eq!(node.drain().await, "h1 h2 h3");
}

async fn fill_finished(mut node: Node) {
    let shard = node.shard.clone();
    shard.add("f4 f3 f2 deleted f1").await;
    node.claim(9).await;
    shard.apply("f2", Amendment::Cancel).await;
    let history = AttemptHistory { result: Some("7".repeat(LARGE_RESULT_BYTES).into()), ..AttemptHistory::default() };
    let large = Settlement {
        record: Some((AttemptCounts::default(), history).into()),
        ..settlement(&name("f1"), Transition::Succeed)
    };
    node.settle_all(vec![large]).await;
    node.settle("f2", Transition::Release).await;
    node.settle("deleted f3 f4", Transition::Succeed).await;
    shard.apply("deleted", DELETE).await;
}

async fn check_finished(shard: &Shard) {
    assert_eq!(shard.get("f1").await.history.result.unwrap().len(), LARGE_RESULT_BYTES);
    for (count, left) in [
        (3, "gone cancelled succeeded succeeded"),
        (2, "gone gone succeeded succeeded"),
        (1, "gone gone gone succeeded"),
    ] {
        shard.trim_all(Retention { count, age: LONGEST }).await;
        assert_eq!(shard.states("f1 f2 f3 f4").await, left);
    }
}

async fn fill_keys(mut node: Node) {
    let shard = node.shard.clone();
    shard.add_with("outlasted", json!({"unique": "long", "unique_for": "99years"})).await;
    shard.add("retired").await;
    node.drain().await;
    shard.trim_all(Retention { count: 0, age: LONGEST }).await;
    shard.add_with("holder", json!({"unique": "live"})).await;
    shard.add("fed").await;
    assert_eq!(feed(&shard).await, "fed");
    shard.apply("fed", DELETE).await;
}

/// Sends a job as a feeder does. Gives the job that it duplicates.
async fn feed(shard: &Shard) -> String {
    let mut request = shard.request(vec![shard.job("fed", json!({}))]);
    request.tombstones = Some(DedupTombstones::default());
    listed(shard.enqueue(&request).await.unwrap().duplicates.iter().map(|(_, id)| id))
}

async fn check_keys(mut node: Node) {
    let shard = node.shard.clone();
    let original = async |id, fields| {
        let reply = shard.enqueue(&shard.request(vec![shard.job(id, fields)])).await.unwrap();
        listed(reply.duplicates.iter().map(|(_, id)| id))
    };
    assert_eq!(original("new", json!({"unique": "long"})).await, "outlasted");
    assert_eq!(original("new", json!({"unique": "live"})).await, "holder");
    assert_eq!(original("retired", json!({})).await, "retired");
    assert_eq!(feed(&shard).await, "fed");
    assert_eq!(node.drain().await, "holder");
    assert_eq!(original("new", json!({"unique": "live"})).await, "");
}

async fn fill_workflow(mut node: Node) {
    let (shard, far) = (node.shard.clone(), node.shard.on("far"));
    shard.add("early parent").await;
    node.claim(2).await;
    // These messages are delivered and stay in the outbox, so only the mark of their delivery keeps them from counting
    // twice.
    let early = shard.followed(settlement(&name("early"), Transition::Succeed), vec![far.job("once", json!({}))], None);
    node.settle_all(vec![early]).await;
    shard.deliver(&shard.read_outbox(&shard.outbox_addresses().await.unwrap()[0]).await.unwrap()).await.unwrap();
    far.apply("once", DELETE).await;

    let mut children = ["done", "stepping", "doomed"].map(|id| shard.job(id, json!({}))).to_vec();
    children.push(far.job("away", json!({})));
    let success = shard.writing("parent", "", &[("key", Some("value")), ("line\nbreak", Some(""))]).await;
    node.settle_all(vec![shard.followed(success, children, Some(shard.job("then", json!({"group": "g"}))))]).await;
    assert_eq!(node.claim(9).await, "done stepping doomed");
    node.settle("done", Transition::Succeed).await;
    shard.apply("doomed", Amendment::Cancel).await;
    let id = name("stepping");
    for (step, value) in [(name("z"), "1"), (StepName::recording(), "tape"), (name("a"), "2"), (name("z"), "3")] {
        shard.save_step(&node.id(), &shard.queue, &id, &step, value.into()).await.unwrap();
    }
    shard.reserve_state(&name(PLUGIN), &name("key"), &id, Seniority(1)).await.unwrap();
}

async fn check_workflow(mut node: Node) {
    let (shard, id) = (node.shard.clone(), name("stepping"));
    assert_eq!(shard.saved_steps(&id).await.unwrap(), [(name("z"), Bytes::from("3")), (name("a"), "2".into())]);
    assert_eq!(shard.read_step(&id, &StepName::recording()).await.unwrap().unwrap(), "tape");
    assert_eq!(
        (shard.state("key").await.unwrap(), shard.state("line\nbreak").await.unwrap()),
        ("value".into(), "".into())
    );
    shard.add_to_group("g", "ahead").await;
    assert_eq!(node.claim(9).await, "stepping ahead");
    node.settle_all(vec![shard.writing("stepping", "key", &[("key", None)]).await]).await;
    relay(&shard, &shard).await;
    assert_eq!(shard.states("then").await, "scheduled");
    assert_eq!(shard.on("far").node("far").await.drain().await, "away");
    relay(&shard, &shard).await;
    assert_eq!((&*node.drain().await, shard.get("then").await.state), ("", State::Ready));
    node.settle("ahead", Transition::Succeed).await;
    assert_eq!(node.drain().await, "then");
    let ends = Ends { succeeded: 3, cancelled: 1, ..Ends::default() };
    assert_eq!(shard.get("then").await.history.awaited, Some(ends.into()));
}

async fn fill_flow(mut node: Node) {
    let shard = node.shard.clone();
    let debounced = json!({"unique": "doc", "debounce": "0s", "tenant": "b"});
    shard.add_with("throttled", json!({"tenant": "slow"})).await;
    shard.debounce(vec![shard.job("holder_of_doc", debounced.clone())]).await;
    assert_eq!(node.claim(9).await, "throttled holder_of_doc");
    node.settle("throttled", Transition::Throttle(HOUR, name(PLUGIN))).await;
    shard.debounce(vec![shard.job("successor", debounced)]).await;
    shard.add_with("still_throttled", json!({"tenant": "slow"})).await;
    shard.add_with("of_b2 of_b1", json!({"tenant": "b", "cost": 2})).await;
    shard.add_with("of_a3 of_a2 of_a1", json!({"tenant": "a"})).await;
    shard.add_with(&numbered("long", 20), json!({"tenant": "paused"})).await;
    shard.add_with("a_high", json!({"tenant": "a", "priority": 1})).await;
    shard.add_with("expiring", json!({"tenant": "paused", "expires_at": Timestamp(7)})).await;
    let overrides = TenantOverrides { weight: 2.try_into().ok(), ..TenantOverrides::default() };
    let changes = [
        ("a", TenantChange::Limit { overrides, reset: false }),
        ("paused", TenantChange::Pause(None)),
        ("idle", TenantChange::Pause(Some(LONGEST))),
    ];
    for (tenant, change) in changes {
        shard.change_tenant(&shard.queue, &name(tenant), change).await.unwrap();
    }
}

async fn check_flow(mut node: Node) {
    let shard = node.shard.clone();
    assert_eq!(shard.expired_jobs().await.unwrap().jobs, [(shard.queue.clone(), name("expiring"))]);
    shard.add_with("of_idle", json!({"tenant": "idle"})).await;
    let update = shard.job("update", json!({"unique": "doc", "debounce": "0s", "tenant": "b", "payload": 2}));
    assert_eq!(shard.debounce(vec![update]).await, [(0, name("successor"))]);
    assert_eq!(node.drain().await, "a_high of_a3 holder_of_doc of_a2 of_a1 of_b2 of_b1 successor");
    assert_eq!(shard.get("successor").await.spec.payload, "2");
    shard.change_tenant(&shard.queue, &name("paused"), TenantChange::Resume).await.unwrap();
    assert_eq!(node.claim(20).await, numbered("long", 20));
}

/// Jobs that wait for a signal and for children, and the schedules that were made at run time.
pub async fn fill_waits(node: &mut Node) {
    let shard = node.shard.clone();
    shard.add_with("approval caller", json!({"priority": 1})).await;
    node.claim(2).await;
    shard.send_signal("approval", "go", "first", "1").await;
    node.settle("approval", awaiting_signal("go", 1, Some(shard.now() + LONGEST))).await;
    let children = ["child1", "child2", "child3"].map(|id| shard.job(id, json!({})));
    node.settle_all(vec![shard.calling("caller", children.into()).0]).await;
    node.claim(2).await;
    node.settle_all(["child2", "child1"].map(|id| ended_with(id, Transition::Succeed, id)).into()).await;
    let schedules = [("due", Some(Timestamp(7))), ("paused", None)];
    crate::schedules::create(&shard, schedules.map(|(name, due)| runtime_schedule(name, due, "{}")).into()).await;
}

pub async fn check_waits(mut node: Node) {
    let shard = node.shard.clone();
    assert_eq!(shard.states("approval caller").await, "waiting waiting");
    assert_eq!(shard.send_signal("approval", "go", "first", "1").await, SignalOutcome::Duplicate);
    shard.send_signal("approval", "go", "second", "2").await;
    assert_eq!((&*node.drain().await, &*shard.signals("approval", "go").await), ("child3 approval caller", "1 2"));
    let ends = shard.ends("caller", &WaitKind::LocalCall.key(&name("caller"))).await;
    assert_eq!(ends, ["child2 Succeeded child2", "child1 Succeeded child1", "child3 Succeeded "]);
    let (due, all) = (shard.due_schedules(None).await.unwrap(), shard.list_schedules("", None).await.unwrap());
    assert_eq!((&due.schedules[..], all.len()), (&all[..1], 2));
    assert_eq!(all[0].decode().unwrap(), runtime_schedule("due", Some(Timestamp(7)), "{}").decode().unwrap());
}

/// What operators and schedules leave in the cluster's state.
fn lasting_state() -> ClusterState {
    let mut cluster = ClusterState { term: Term(3), ..ClusterState::default() };
    cluster.controls.paused_queues.insert(name("paused"));
    cluster.controls.paused_schedules.insert(name("tick"));
    cluster.routes.insert(name("elsewhere"), "sqlite:other.db".into());
    let schedule = ScheduleState {
        cron: "* * * * *".into(),
        zone: "UTC".into(),
        task: name(TASK),
        queue: name("ticks"),
        next_run: Some(Timestamp(60_000)),
        last_run: None,
        skipped: 2,
        replay: None,
        node: None,
        paused: false,
    };
    cluster.schedules.insert(name("tick"), schedule);
    cluster
}

async fn fill_cluster(node: &Node) {
    let shard = &node.shard;
    let mut cluster = ClusterState { leader: Some(node.id()), ..lasting_state() };
    cluster.feeders.insert(name("fed"), node.id());
    cluster.controls.stopping_nodes.insert("old".into());
    let heartbeat = Heartbeat { swap: Some(StateSwap { revision: 0, cluster }), ..node.beat(LeaseAction::Renew) };
    shard.heartbeat(&heartbeat, Some(Report::default())).await.unwrap();
    shard.admin().push_plugin(&name("p"), Digest([7; 32]), Default::default(), "code".into()).await.unwrap();
    shard.listen(HOUR).await.unwrap();
    shard.publish(&[Event::new(Timestamp(0), EventKind::Node, "joined")]).await.unwrap();
    shard.watch(&ids("awaited"), HOUR).await.unwrap();
    let request = Exchange { rate_period: Some(HOUR), ..node.clone().request(vec![], up_to(1)) };
    shard.exchange(&request).await.unwrap();
}

async fn check_cluster(shard: &Shard) {
    let mut snapshot = shard.snapshot().await.unwrap();
    let blob: BlobId = snapshot.cluster.controls.plugins.remove("p").unwrap().pushed.remove(0).blob;
    assert_eq!(shard.read_chunk(&blob, 0).await.unwrap().unwrap(), "code");
    snapshot.cluster.controls.revision = 0;
    assert_eq!((snapshot.cluster, snapshot.members, snapshot.listening), (lasting_state(), vec![], false));
}
