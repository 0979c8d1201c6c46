//! Blobs keep their chunks exactly, and pushes keep the store to a bound.

use bytes::Bytes;
use thallo_core::admin::{Admin, OrderError, PluginOrder};
use thallo_core::cluster::{BlobId, KEPT_VERSIONS};
use thallo_core::job::Digest;
use thallo_core::store::MAX_CHUNK_BYTES;

use crate::harness::*;

on_every_store!(
    chunks_come_back_exactly_and_go_with_their_blob,
    a_pushed_file_comes_back_whole_or_not_at_all,
    old_pushes_are_deleted_but_for_the_pinned_one,
    an_upload_in_progress_is_not_swept,
);

fn digest(number: u8) -> Digest {
    Digest([number; 32])
}

async fn listed(shard: &Shard) -> Vec<(BlobId, u32)> {
    shard.blobs().await.unwrap().into_iter().map(|blob| (blob.id, blob.chunks)).collect()
}

async fn push(admin: &Admin, number: u8) {
    admin.push_plugin(&name("p"), digest(number), Default::default(), vec![number].into()).await.unwrap();
}

async fn chunks_come_back_exactly_and_go_with_their_blob(shard: Shard) {
    let (a, b) = (BlobId::generate(digest(1)), BlobId::generate(digest(2)));
    let (full, start): (Bytes, _) =
        ((0..=255).cycle().take(MAX_CHUNK_BYTES).collect(), shard.snapshot().await.unwrap().now);
    for number in 0..6 {
        shard.write_chunk(&a, number, "old".into()).await.unwrap();
    }
    shard.write_chunk(&a, 1, full.clone()).await.unwrap();
    shard.write_chunk(&b, 1, "b".into()).await.unwrap();
    assert!(shard.read_chunk(&a, 1).await.unwrap() == Some(full));
    assert_eq!(shard.read_chunk(&b, 0).await.unwrap(), None);
    assert_eq!(listed(&shard).await, [(a.clone(), 6), (b.clone(), 1)]);
    let written_at = shard.blobs().await.unwrap()[0].written_at;
    assert!(start <= written_at && written_at <= shard.snapshot().await.unwrap().now);

    for _ in 0..2 {
        shard.delete_blob(&a).await.unwrap();
    }
    assert_eq!(shard.read_chunk(&a, 5).await.unwrap(), None);
    assert_eq!(listed(&shard).await, [(b, 1)]);
}

async fn a_pushed_file_comes_back_whole_or_not_at_all(shard: Shard) {
    let admin = shard.admin();
    let file: Bytes = (0..251).cycle().take(2 * MAX_CHUNK_BYTES + 1).collect();
    let pushed = admin
        .push_plugin(&name("p"), digest(1), Default::default(), file.clone())
        .await
        .unwrap()
        .control
        .pushed
        .remove(0);
    assert_eq!(listed(&shard).await, [(pushed.blob.clone(), 3)]);
    assert!(admin.fetch_plugin(&pushed).await.unwrap() == file);
    shard.delete_blob(&pushed.blob).await.unwrap();
    assert!(admin.fetch_plugin(&pushed).await.unwrap_err().to_string().contains("push it again"));
}

async fn old_pushes_are_deleted_but_for_the_pinned_one(shard: Shard) {
    let (admin, plugin) = (shard.admin(), name("p"));
    let rollback = async |to: Option<&str>| {
        let ordered = admin.order_plugin(&plugin, &PluginOrder::Rollback { to: to.map(Into::into) }).await;
        ordered.map(|ordered| ordered.control.pinned.unwrap())
    };
    assert!(matches!(rollback(None).await, Err(OrderError::NoSuchPlugin(_))));
    push(&admin, 1).await;
    assert!(matches!(rollback(None).await, Err(OrderError::NoSuchVersion(_))));
    push(&admin, 2).await;
    assert_eq!(rollback(None).await.unwrap(), digest(1));
    for number in [3, 4, 5, 6, 7, 8, 10, 10] {
        push(&admin, number).await;
    }
    let kept = admin.plugin(&plugin).await.unwrap().pushed;
    assert_eq!(kept.iter().map(|pushed| pushed.digest).collect::<Vec<_>>(), [1, 5, 6, 7, 8, 10].map(digest));
    assert_eq!(listed(&shard).await.len(), KEPT_VERSIONS + 1);
    assert_eq!(admin.fetch_plugin(&kept[0]).await.unwrap(), [1]);
    assert!(rollback(Some("0")).await.unwrap_err().to_string().contains("several"));
    assert_eq!(rollback(Some("0A0a")).await.unwrap(), digest(10));

    admin.order_plugin(&plugin, &PluginOrder::Withdraw).await.unwrap();
    assert!(listed(&shard).await.is_empty() && admin.plugins().await.unwrap().is_empty());
}

async fn an_upload_in_progress_is_not_swept(shard: Shard) {
    let blob = BlobId::generate(digest(1));
    shard.write_chunk(&blob, 0, "half".into()).await.unwrap();
    shard.admin().sweep_uploads().await.unwrap();
    assert_eq!(listed(&shard).await, [(blob, 1)]);
}

#[tokio::test]
async fn an_abandoned_upload_is_swept_and_an_old_version_is_not() {
    let server = crate::redis_server::RedisServer::start(&[]);
    let shard = Shard::at(&server.url()).await;
    push(&shard.admin(), 1).await;
    let pushed = listed(&shard).await;
    shard.write_chunk(&BlobId::generate(digest(2)), 0, "half".into()).await.unwrap();
    for blob in server.query::<Vec<String>>(&["HKEYS", "{thallo}:blobs"]) {
        server.query::<()>(&["HSET", "{thallo}:blobs", &blob, "0"]);
    }
    shard.admin().sweep_uploads().await.unwrap();
    assert_eq!(listed(&shard).await, pushed);
}
