//! Exports of a store that is in use.

use std::io::{self, Write};
use std::sync::mpsc;
use std::time::Duration;

use tempfile::NamedTempFile;
use thallo_core::Result;
use thallo_core::job::State;
use thallo_core::store::transfer::{Summary, check, export};
use tokio::sync::oneshot;

use super::{assert_fails_with, exported, kinds};
use crate::harness::*;

/// A file whose first write waits until the test lets it go on.
struct HeldFile {
    file: std::fs::File,
    hold: Option<(oneshot::Sender<()>, mpsc::Receiver<()>)>,
}

impl Write for HeldFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some((has_begun, may_go_on)) = self.hold.take() {
            has_begun.send(()).unwrap();
            may_go_on.recv().unwrap();
        }
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Exports a store, and runs `meanwhile` after the export has begun.
async fn export_during(shard: &Shard, meanwhile: impl Future) -> (Result<Summary>, NamedTempFile) {
    let ((has_begun, begin), (go_on, may_go_on)) = (oneshot::channel(), mpsc::channel());
    let file = NamedTempFile::new().unwrap();
    let held = HeldFile { file: file.reopen().unwrap(), hold: Some((has_begun, may_go_on)) };
    let (summary, ()) = tokio::join!(export(shard, None, held), async {
        begin.await.unwrap();
        meanwhile.await;
        go_on.send(()).unwrap();
    });
    (summary, file)
}

#[tokio::test]
async fn an_export_is_one_snapshot_or_else_fails_when_a_producer_writes() {
    for kind in kinds() {
        let shard = (kind.shard)().await;
        // A store in memory runs one request at a time.
        if !shard.is_shared_by_processes() {
            continue;
        }
        shard.add("before").await;
        let producer = shard.reopened().await;
        let (summary, file) = export_during(&shard, producer.add("during")).await;
        if kind.name == "redis" {
            assert_fails_with(summary, "has changed during the export");
            assert_fails_with(check(file.path()).await, "is cut short");
        } else {
            assert_eq!(summary.unwrap().total_jobs(), 1);
        }
    }
}

#[tokio::test]
async fn only_redis_refuses_an_export_while_a_node_holds_a_lease() {
    for kind in kinds() {
        let shard = (kind.shard)().await;
        shard.add("held").await;
        shard.node("busy").await.claim(1).await;
        let summary = export(&shard, None, io::sink()).await;
        if kind.name == "redis" {
            assert_fails_with(summary, "while a node holds a lease: stop busy");
        } else {
            assert_eq!(summary.unwrap().jobs[State::Ready], 1);
        }
    }
}

#[tokio::test]
async fn an_export_fails_if_a_node_joins_and_outlasts_requests_that_change_nothing_of_it() {
    let shard = Shard::redis().await;
    shard.add("a").await;
    let harmless = async {
        shard.watch(&ids("a"), HOUR).await.unwrap();
        shard.listen(HOUR).await.unwrap();
        exported(&shard).await;
    };
    assert_eq!(export_during(&shard, harmless).await.0.unwrap().total_jobs(), 1);
    assert_fails_with(export_during(&shard, shard.node("n")).await.0, "has changed during the export");
}

#[tokio::test]
async fn the_jobs_of_a_crashed_node_are_exported_once_its_lease_has_expired() {
    for kind in kinds() {
        let shard = (kind.shard)().await;
        shard.add("held waiting").await;
        let mut node = Node::join(&shard, "crashed", Duration::from_millis(1)).await;
        node.claim(1).await;
        shard.wait_until(shard.lease_of(&node.id()).await.1).await;
        assert_eq!(kind.copy_of(&shard).await.node("n").await.drain().await, "held waiting");
    }
}
