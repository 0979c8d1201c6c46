//! Signals, and the log of events.

use std::time::Duration;

use thallo_queue::cluster::{Board, Event, EventKind, Term};
use thallo_queue::store::{Amendment, Beat, EventCursor, Lease, Signal, Step, Swap};
use thallo_queue::time::Timestamp;
use tokio::sync::broadcast::Receiver;

use crate::harness::*;

/// Hears a shard's signals as another process does.
struct Ear {
    shard: Shard,
    signals: Receiver<Signal>,
}

impl Ear {
    async fn new(shard: &Shard) -> Self {
        Self::on(shard.reopened().await).await
    }

    async fn on(shard: Shard) -> Self {
        let mut ear = Self { signals: shard.signals(), shard };
        // A store says so once it has subscribed.
        ear.until(Signal::Missed).await;
        ear
    }

    async fn until(&mut self, last: Signal) -> Vec<Signal> {
        let mut heard = Vec::new();
        loop {
            match tokio::time::timeout(PATIENCE, Signal::next(&mut self.signals)).await.expect("a signal") {
                signal if signal == last => return heard,
                signal => heard.push(signal),
            }
        }
    }

    /// All that `writer` has signalled since the last call. Signals keep their order, so one more marks the end.
    async fn heard_from(&mut self, writer: &Shard) -> Vec<Signal> {
        writer.publish(&[event("mark")]).await.unwrap();
        self.until(Signal::Events).await
    }
}

fn event(what: &str) -> Event {
    Event::new(Timestamp(0), EventKind::Node, what)
}

async fn an_idle_node_is_told_of_each_way_that_work_appears(shard: Shard) {
    let (mut busy, mut idle) = (shard.node("busy").await, shard.node("idle").await);
    shard.add("released retried snoozed parked doomed dead").await;
    shard.add_to_group("g", "head next").await;
    busy.claim(10).await;
    busy.settle("dead", Step::Die { halt: false }).await;
    let mut ear = Ear::new(&shard).await;
    let mut expect_work = async |cause: &str| {
        assert_eq!(ear.heard_from(&shard).await, [Signal::Work(shard.queue.clone())], "{cause}");
        assert!(idle.exchange(vec![], up_to(10)).await.exhausted);
        ear.heard_from(&shard).await;
    };
    for (id, step) in [
        ("released", Step::Release),
        ("retried", Step::Retry(HOUR)),
        ("snoozed", Step::Snooze(HOUR)),
        ("parked", Step::Park(name("not.here"))),
        ("head", Step::Succeed),
    ] {
        busy.settle(id, step).await;
        expect_work(id).await;
    }
    for (id, fields) in
        [("new", json!({})), ("late", json!({"delay": "1h"})), ("alone", json!({"exclusive": "cluster"}))]
    {
        shard.add_with(id, fields).await;
        expect_work(id).await;
    }
    for (id, amendment) in [("doomed", Amendment::Cancel), ("dead", retry_in(None)), ("retried", retry_in(None))] {
        shard.apply(id, amendment).await;
        expect_work(id).await;
    }
}

async fn a_node_that_claims_the_next_of_a_group_itself_wakes_nobody(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add_to_group("g", "a b").await;
    node.claim(10).await;
    let mut ear = Ear::new(&shard).await;
    node.exchange(settlements("a", Step::Succeed), up_to(10)).await;
    assert_eq!(ear.heard_from(&shard).await, []);
}

async fn a_process_hears_its_own_signals_once(shard: Shard) {
    let mut ear = Ear::on(shard.clone()).await;
    shard.add("a").await;
    let other = shard.reopened().await;
    assert_eq!(ear.heard_from(&other).await, [Signal::Work(ear.shard.queue.clone())]);
}

async fn only_the_end_of_a_watched_job_is_signalled(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add("unwatched succeeds dies cancelled deleted").await;
    node.claim(3).await;
    for id in ids("succeeds dies cancelled deleted") {
        shard.watch(&id, HOUR).await.unwrap();
    }
    let mut ear = Ear::new(&shard).await;
    node.settle("unwatched", Step::Succeed).await;
    assert_eq!(ear.heard_from(&shard).await, []);
    for (id, step) in [("succeeds", Step::Succeed), ("dies", Step::Die { halt: true })] {
        node.settle(id, step).await;
        assert_eq!(ear.heard_from(&shard).await, [Signal::Ended], "{id}");
    }
    for (id, amendment) in [("cancelled", Amendment::Cancel), ("deleted", Amendment::Delete)] {
        shard.apply(id, amendment).await;
        assert_eq!(ear.heard_from(&shard).await, [Signal::Ended], "{id}");
    }
}

async fn changes_to_the_cluster_are_signalled_and_so_are_the_leaders_beats(shard: Shard) {
    let mut ear = Ear::new(&shard).await;
    let node = shard.node("n").await;
    assert_eq!(ear.heard_from(&shard).await, [Signal::Cluster]);
    let mut draining = node.beat(Lease::Renew);
    draining.stance.draining = true;
    let board = Board { term: Term(1), leader: Some(node.id()), ..Board::default() };
    let elected = Beat { swap: Some(Swap { revision: 0, board }), ..draining.clone() };
    for (beat, signals) in [
        (node.beat(Lease::Renew), vec![]),
        (draining.clone(), vec![Signal::Cluster]),
        (elected, vec![Signal::Cluster, Signal::Leader(node.id())]),
        (draining.clone(), vec![Signal::Leader(node.id())]),
        (Beat { lease: Lease::GiveUp, ..draining.clone() }, vec![Signal::Cluster]),
        (draining, vec![]),
    ] {
        node.send(beat).await;
        assert_eq!(ear.heard_from(&shard).await, signals);
    }
}

async fn nodes_and_producers_learn_that_somebody_listens(shard: Shard) {
    let listening = async || {
        let told_producer = shard.enqueue(&shard.request(vec![])).await.unwrap().listening;
        (shard.view().await.unwrap().listening, told_producer)
    };
    shard.listen(Duration::from_millis(20)).await.unwrap();
    eventually("the listener's time is up", async || listening().await == (false, false)).await;
    let mut ear = Ear::new(&shard).await;
    shard.listen(HOUR).await.unwrap();
    assert_eq!(ear.heard_from(&shard).await, [Signal::Cluster]);
    shard.listen(Duration::ZERO).await.unwrap();
    assert_eq!(ear.heard_from(&shard).await, []);
    assert_eq!(listening().await, (true, true));
}

async fn the_log_keeps_the_latest_thousand_batches_under_consecutive_cursors(shard: Shard) {
    assert_eq!(shard.listen(HOUR).await.unwrap(), EventCursor(0));
    assert_eq!(shard.events(EventCursor(0)).await.unwrap(), []);
    let batch = |number: u64| vec![event(&number.to_string()), event("second")];
    for number in 1..=1005 {
        shard.publish(&batch(number)).await.unwrap();
    }
    assert_eq!(shard.listen(HOUR).await.unwrap(), EventCursor(1005));
    let mut read: Vec<(EventCursor, Vec<Event>)> = Vec::new();
    while let more = shard.events(read.last().map_or(EventCursor(0), |last| last.0)).await.unwrap()
        && !more.is_empty()
    {
        read.extend(more);
    }
    assert_eq!(read, (6..=1005).map(|number| (EventCursor(number), batch(number))).collect::<Vec<_>>());
}

on_both_stores![
    an_idle_node_is_told_of_each_way_that_work_appears,
    a_node_that_claims_the_next_of_a_group_itself_wakes_nobody,
    a_process_hears_its_own_signals_once,
    only_the_end_of_a_watched_job_is_signalled,
    changes_to_the_cluster_are_signalled_and_so_are_the_leaders_beats,
    nodes_and_producers_learn_that_somebody_listens,
    the_log_keeps_the_latest_thousand_batches_under_consecutive_cursors,
];
