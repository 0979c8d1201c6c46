//! Redis has no snapshots, and no transactions that span scripts.

use std::io::{self, Write};
use std::sync::mpsc;

use tempfile::NamedTempFile;
use thallo_core::Result;
use thallo_core::job::State;
use thallo_core::store::transfer::{Summary, check, export, import};
use thallo_core::store::{Claim, Transition};
use tokio::sync::oneshot;

use super::refusals::assert_is_closed;
use super::{KINDS, assert_fails_with, everything, exported, kinds};
use crate::harness::*;
use crate::redis_server::RedisServer;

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
    let (summary, ()) = tokio::join!(export(shard, held), async {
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
        let summary = export(&shard, io::sink()).await;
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
async fn follow_ups_that_a_dead_node_left_staged_are_exported() {
    let server = RedisServer::start(&[]);
    let shard = Shard::at(&server.url()).await;
    let mut node = shard.node("n").await;
    shard.add("parent").await;
    node.claim(1).await;
    let list = numbered("j", 7000);
    let children = ids(&list).iter().map(|id| shard.job(id, json!({}))).collect();
    let success = shard.followed(settlement(&name("parent"), Transition::Succeed), children, None);
    // Only the script that stores staged jobs calls LINDEX here, and it does so first.
    server.query::<()>(&["ACL", "SETUSER", "default", "-lindex"]);
    let _ = shard.exchange(&node.request(vec![success], Claim::Nothing)).await;
    server.query::<()>(&["ACL", "SETUSER", "default", "+lindex"]);
    node.die().await;
    assert!(server.query::<bool>(&["EXISTS", "{thallo}:staged:default"]));
    assert_eq!(KINDS[0].copy_of(&shard).await.node("n").await.drain().await, list);
}

#[tokio::test]
async fn an_import_that_fills_redis_goes_on_once_there_is_room() {
    let (original, server) = (Shard::memory().await, RedisServer::start(&["--maxmemory", "6mb"]));
    everything::fill(&original).await;
    original.on("large").add_with(&numbered("j", 5000), json!({"payload": "x".repeat(2000)})).await;
    let (file, shard) = (exported(&original).await, Shard::at(&server.url()).await);
    assert_fails_with(import(&shard, file.path()).await, "`maxmemory`");
    server.query::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    assert_is_closed(&shard).await;
    import(&shard, file.path()).await.unwrap();
    assert_eq!(shard.on("large").census().await, "5000 ready");
    everything::check(&shard).await;
}

#[tokio::test]
async fn a_record_that_cannot_be_read_keeps_its_bytes_and_its_place_in_its_group() {
    let server = RedisServer::start(&[]);
    let mut shard = Shard::at(&server.url()).await;
    shard.add_to_group("g", "a b c").await;
    server.query::<()>(&["LSET", "{thallo}:page:1", "2", "math.add\n\u{9}from a later release"]);
    for kind in kinds() {
        shard = kind.copy_of(&shard).await;
        assert!(shard.get("b").await.spec.payload.ends_with(b"\x09from a later release"));
        assert_eq!(kind.copy_of(&shard).await.node("n").await.drain().await, "a b c");
    }
}

#[tokio::test]
async fn an_export_fails_if_a_queue_has_jobs_that_no_key_lists() {
    let server = RedisServer::start(&[]);
    let shard = Shard::at(&server.url()).await;
    shard.add("a b").await;
    server.query::<()>(&["LPOP", "{thallo}:ready:default"]);
    assert_fails_with(export(&shard, io::sink()).await, "counts 2 jobs, but 1 were found");
}

#[tokio::test]
async fn a_redis_cluster_takes_an_import_and_gives_an_export() {
    let server = RedisServer::start(&["--cluster-enabled", "yes", "--cluster-port", crate::redis_server::ANY_PORT]);
    server.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    eventually("the cluster is up", async || server.query::<String>(&["CLUSTER", "INFO"]).contains("state:ok")).await;
    let (original, shard) = (Shard::memory().await, Shard::at(&server.url().replace("redis:", "redis+cluster:")).await);
    everything::fill(&original).await;
    super::transfer(&original, &shard).await;
    everything::check(&KINDS[0].copy_of(&shard).await).await;
}
