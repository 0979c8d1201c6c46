//! What a feeder relies on: receive, acknowledge, publish.

use std::time::Duration;

use thallo_core::source::{Message, Source, Tag};

use crate::harness::{Feed, Kind, Server, WAIT_TIMEOUT, block_on};

async fn receive(source: &mut Source, count: usize) -> Vec<Message> {
    let mut messages = Vec::new();
    let all = async {
        while messages.len() < count {
            messages.extend(source.receive(7, Duration::from_millis(100)).await.unwrap());
        }
    };
    tokio::time::timeout(WAIT_TIMEOUT, all).await.expect("the messages come");
    messages
}

fn texts(messages: &[Message]) -> Vec<&str> {
    messages.iter().map(|message| str::from_utf8(&message.body).unwrap()).collect()
}

fn tags<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Vec<Tag> {
    messages.into_iter().map(|message| message.tag.clone()).collect()
}

fn what_is_not_acknowledged_comes_again_first_and_unchanged(feed: Feed) {
    let odd = ["", " {\"id\":9007199254740993,  \"a\":[]}\n", "é'\"\\ \u{1F600}; --", &"x".repeat(300_000)];
    let sent: Vec<String> = odd.into_iter().map(Into::into).chain((0..36).map(|n| n.to_string())).collect();
    feed.push(&sent);
    let first = block_on(async {
        let mut source = feed.take_over().await;
        assert_eq!(source.waiting().await.unwrap(), 40);
        let messages = receive(&mut source, 40).await;
        assert_eq!(texts(&messages), sent);
        assert_eq!(source.receive(7, Duration::from_millis(20)).await.unwrap(), []);
        // Acknowledge the oldest message, and every second one after it.
        source.acknowledge(&tags(messages.iter().step_by(2))).await.unwrap();
        assert_eq!(source.waiting().await.unwrap(), 0);
        source.close().await;
        messages
    });

    feed.push(["newer"]);
    block_on(async {
        let mut source = feed.take_over().await;
        let mut again = receive(&mut source, 21).await;
        source.acknowledge(&tags(&again)).await.unwrap();
        source.close().await;
        assert_eq!(again.pop().unwrap().body, "newer");
        let kept = first.iter().skip(1).step_by(2);
        assert!(again.iter().map(|it| (&it.id, &it.body)).eq(kept.map(|it| (&it.id, &it.body))));
    });
    assert_eq!(feed.remaining(), 0);
    if !matches!(feed.server, Server::Rabbitmq(_)) {
        let ids: std::collections::HashSet<_> = first.iter().map(|message| message.id.as_ref().unwrap()).collect();
        assert_eq!(ids.len(), 40);
    }
}

fn a_new_message_ends_the_wait(feed: Feed) {
    block_on(async {
        let (mut feeder, mut producer) = (feed.take_over().await, feed.open().await);
        assert_eq!(feeder.receive(7, Duration::from_millis(100)).await.unwrap(), []);
        let mut waiting = std::pin::pin!(feeder.receive(7, WAIT_TIMEOUT * 10));
        assert!(tokio::time::timeout(Duration::from_millis(300), &mut waiting).await.is_err());
        producer.publish(&["late".into()]).await.unwrap();
        assert_eq!(texts(&tokio::time::timeout(WAIT_TIMEOUT, waiting).await.unwrap().unwrap()), ["late"]);
    });
}

on_every_source!(what_is_not_acknowledged_comes_again_first_and_unchanged, a_new_message_ends_the_wait);

#[test]
fn a_reply_is_bounded_by_bytes() {
    for feed in [Kind::List, Kind::Sqlite].into_iter().map(Feed::new) {
        feed.push((0..40).map(|_| "x".repeat(512 << 10)));
        let count = block_on(async { feed.take_over().await.receive(1000, Duration::ZERO).await.unwrap().len() });
        assert!((8..=16).contains(&count), "{count}");
    }
}
