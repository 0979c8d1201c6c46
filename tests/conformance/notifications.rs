//! Notifications, and the log of events.

use std::time::Duration;

use thallo_core::cluster::{ClusterState, Event, EventKind, Term};
use thallo_core::store::{Amendment, EventCursor, Heartbeat, LeaseAction, Notification, StateSwap, Transition};
use thallo_core::time::Timestamp;
use tokio::sync::broadcast::Receiver;

use crate::harness::*;

/// Hears a shard's notifications as another process does.
struct Listener {
    shard: Shard,
    notifications: Receiver<Notification>,
}

impl Listener {
    async fn new(shard: &Shard) -> Self {
        Self::on(shard.reopened().await).await
    }

    async fn on(shard: Shard) -> Self {
        let mut listener = Self { notifications: shard.notifications(), shard };
        if listener.shard.is_shared_by_processes() {
            // Such a store subscribes in the background, and sends this once it has.
            listener.until(Notification::Missed).await;
        }
        listener
    }

    async fn until(&mut self, last: Notification) -> Vec<Notification> {
        let mut heard = Vec::new();
        loop {
            match tokio::time::timeout(PATIENCE, Notification::next(&mut self.notifications))
                .await
                .expect("a notification")
            {
                notification if notification == last => return heard,
                notification => heard.push(notification),
            }
        }
    }

    /// All that `writer` has sent since the last call. Notifications keep their order, so one more marks the end.
    async fn heard_from(&mut self, writer: &Shard) -> Vec<Notification> {
        writer.publish(&[event("mark")]).await.unwrap();
        self.until(Notification::Events).await
    }
}

fn event(what: &str) -> Event {
    Event::new(Timestamp(0), EventKind::Node, what)
}

async fn an_idle_node_is_told_of_each_way_that_work_appears(shard: Shard) {
    let (mut busy, mut idle) = (shard.node("busy").await, shard.node("idle").await);
    shard.add("released retried snoozed parked aborted dead").await;
    shard.add_to_group("g", "head next").await;
    busy.claim(10).await;
    busy.settle("dead", Transition::Die { halt: false }).await;
    let mut listener = Listener::new(&shard).await;
    let mut expect_work = async |cause: &str| {
        assert_eq!(listener.heard_from(&shard).await, [Notification::Work(shard.queue.clone())], "{cause}");
        assert!(idle.exchange(vec![], up_to(10)).await.exhausted);
        listener.heard_from(&shard).await;
    };
    for (id, transition) in [
        ("released", Transition::Release),
        ("retried", Transition::Retry(HOUR)),
        ("snoozed", Transition::Snooze(HOUR)),
        ("parked", Transition::Park(name("not.here"))),
        ("head", Transition::Succeed),
    ] {
        busy.settle(id, transition).await;
        expect_work(id).await;
    }
    for (id, fields) in
        [("new", json!({})), ("late", json!({"delay": "1h"})), ("alone", json!({"exclusive": "cluster"}))]
    {
        shard.add_with(id, fields).await;
        expect_work(id).await;
    }
    for (id, amendment) in [("aborted", Amendment::Cancel), ("dead", retry_in(None)), ("retried", retry_in(None))] {
        shard.apply(id, amendment).await;
        expect_work(id).await;
    }
}

async fn a_node_that_claims_the_next_of_a_group_itself_wakes_nobody(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add_to_group("g", "a b").await;
    node.claim(10).await;
    let mut listener = Listener::new(&shard).await;
    node.exchange(settlements("a", Transition::Succeed), up_to(10)).await;
    assert_eq!(listener.heard_from(&shard).await, []);
}

async fn a_process_hears_its_own_notifications_once(shard: Shard) {
    let mut listener = Listener::on(shard.clone()).await;
    shard.add("a").await;
    let other = shard.reopened().await;
    assert_eq!(listener.heard_from(&other).await, [Notification::Work(listener.shard.queue.clone())]);
}

async fn only_the_end_of_a_watched_job_is_notified(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add("unwatched succeeds dies cancelled deleted").await;
    node.claim(3).await;
    for id in ids("succeeds dies cancelled deleted") {
        shard.watch(&[id], HOUR).await.unwrap();
    }
    let mut listener = Listener::new(&shard).await;
    node.settle("unwatched", Transition::Succeed).await;
    assert_eq!(listener.heard_from(&shard).await, []);
    for (id, transition) in [("succeeds", Transition::Succeed), ("dies", Transition::Die { halt: true })] {
        node.settle(id, transition).await;
        assert_eq!(listener.heard_from(&shard).await, [Notification::JobsEnded(ids(id).into())], "{id}");
    }
    for (id, amendment) in [("cancelled", Amendment::Cancel), ("deleted", DELETE)] {
        shard.apply(id, amendment).await;
        assert_eq!(listener.heard_from(&shard).await, [Notification::JobsEnded(ids(id).into())], "{id}");
    }
}

async fn changes_to_the_cluster_are_notified_and_so_are_the_leaders_beats(shard: Shard) {
    let mut listener = Listener::new(&shard).await;
    let node = shard.node("n").await;
    assert_eq!(listener.heard_from(&shard).await, [Notification::Cluster]);
    let mut draining = node.beat(LeaseAction::Renew);
    draining.status.draining = true;
    let cluster = ClusterState { term: Term(1), leader: Some(node.id()), ..ClusterState::default() };
    let elected = Heartbeat { swap: Some(StateSwap { revision: 0, cluster }), ..draining.clone() };
    for (beat, notifications) in [
        (node.beat(LeaseAction::Renew), vec![]),
        (draining.clone(), vec![Notification::Cluster]),
        (elected, vec![Notification::Cluster, Notification::Leader(node.id())]),
        (draining.clone(), vec![Notification::Leader(node.id())]),
        (Heartbeat { lease: LeaseAction::GiveUp, ..draining.clone() }, vec![Notification::Cluster]),
        (draining, vec![]),
    ] {
        node.send(beat).await;
        assert_eq!(listener.heard_from(&shard).await, notifications);
    }
}

async fn nodes_and_producers_learn_that_somebody_listens(shard: Shard) {
    let listening = async || {
        let told_producer = shard.enqueue(&shard.request(vec![])).await.unwrap().listening;
        (shard.snapshot().await.unwrap().listening, told_producer)
    };
    shard.listen(Duration::from_millis(20)).await.unwrap();
    eventually("the listener's time is up", async || listening().await == (false, false)).await;
    let mut listener = Listener::new(&shard).await;
    shard.listen(HOUR).await.unwrap();
    assert_eq!(listener.heard_from(&shard).await, [Notification::Cluster]);
    shard.listen(Duration::ZERO).await.unwrap();
    assert_eq!(listener.heard_from(&shard).await, []);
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

on_every_store![
    an_idle_node_is_told_of_each_way_that_work_appears,
    a_node_that_claims_the_next_of_a_group_itself_wakes_nobody,
    a_process_hears_its_own_notifications_once,
    only_the_end_of_a_watched_job_is_notified,
    changes_to_the_cluster_are_notified_and_so_are_the_leaders_beats,
    nodes_and_producers_learn_that_somebody_listens,
    the_log_keeps_the_latest_thousand_batches_under_consecutive_cursors,
];
