//! What can be wrong with a file.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use rusqlite::Connection;
use tempfile::TempDir;
use thallo_core::Error;
use thallo_core::store::{IfMissing, Store, Transition};

use crate::harness::*;

fn new_path() -> (TempDir, PathBuf) {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("thallo.db");
    (dir, path)
}

fn url(path: &Path) -> String {
    format!("sqlite:{}", path.display())
}

/// Why the path is wrong, in words that name it.
async fn refusal(path: &Path, if_missing: IfMissing) -> String {
    match Store::open(&url(path).as_str().into(), if_missing).await.err() {
        Some(Error::Config(why)) if why.contains(path.to_str().unwrap()) => why,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_missing_file_is_named_with_the_commands_that_create_it() {
    let (_dir, path) = new_path();
    assert!(refusal(&path, IfMissing::Fail).await.contains("`thallo run` or `thallo enqueue`"));
    assert!(!path.exists());
    assert!(refusal(&path.join("thallo.db"), IfMissing::Create).await.contains("a folder that exists"));
}

#[tokio::test]
async fn a_foreign_file_is_refused_untouched() {
    let (dir, database) = new_path();
    Connection::open(&database).unwrap().execute_batch("CREATE TABLE jobs (title)").unwrap();
    let text = dir.path().join("notes.txt");
    fs::write(&text, "not a database\n".repeat(100)).unwrap();
    for path in [database, text] {
        let before = fs::read(&path).unwrap();
        assert!(refusal(&path, IfMissing::Create).await.contains("not a Thallo store"));
        assert!(fs::read(&path).unwrap() == before);
    }
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 2);
}

#[tokio::test]
async fn many_may_create_the_file_at_once() {
    for _ in 0..10 {
        let (_dir, path) = new_path();
        let url = url(&path);
        let producers = ids(&numbered("j", 6)).into_iter().map(async |id| Shard::at(&url).await.add(&id).await);
        futures_util::future::join_all(producers).await;
        assert_eq!(Shard::at(&url).await.census().await, "6 ready");
    }
}

#[tokio::test]
async fn a_stuck_writer_stops_writes_but_not_reads() {
    let (_dir, path) = new_path();
    let shard = Shard::at(&url(&path)).await;
    shard.add("a").await;
    let stuck = Connection::open(&path).unwrap();
    stuck.execute_batch("BEGIN IMMEDIATE").unwrap();
    let request = shard.request(vec![shard.job("b", json!({}))]);
    let (write, read) = tokio::join!(shard.enqueue(&request), async { shard.reopened().await.census().await });
    assert!(matches!(write, Err(Error::Unavailable(_))), "{write:?}");
    assert_eq!(read, "1 ready");
    drop(stuck);
    shard.enqueue(&request).await.unwrap();
}

#[tokio::test]
async fn a_damaged_record_does_not_fail_the_jobs_claimed_with_it() {
    let (_dir, path) = new_path();
    let shard = Shard::at(&url(&path)).await;
    shard.add("a b").await;
    Connection::open(&path).unwrap().execute_batch("UPDATE spec SET spec = x'01ff' WHERE job = 1").unwrap();
    let reply = shard.node("n").await.exchange(vec![], up_to(10)).await;
    assert!(matches!(reply.claimed[0].record, Err(Error::Unreadable(_))) && reply.claimed[1].record.is_ok());
}

#[tokio::test]
async fn no_row_outlives_the_jobs_of_many_distinct_groups() {
    let (_dir, path) = new_path();
    let shard = Shard::at(&format!("{}?sync=full", url(&path))).await;
    shard.add_all(ids(&numbered("j", 3000)).iter().map(|id| shard.job(id, json!({"group": id}))).collect()).await;
    let mut node = shard.node("n").await;
    node.drain().await;
    node.die().await;
    shard.forget(&node.id()).await.unwrap();
    shard.trim_all(KEEP_NONE).await;
    let file = Connection::open(&path).unwrap();
    for table in ["queue", "spec", "job", "group_link", "group_tails", "holder", "member"] {
        assert!(!file.prepare(&format!("SELECT 1 FROM {table}")).unwrap().exists([]).unwrap(), "{table}");
    }
}

#[tokio::test]
#[ignore = "a measurement: run it with --release --nocapture"]
async fn rate_of_exchanges() {
    const JOBS: usize = 200_000;
    for groups in [0, 1000] {
        let shard = Shard::sqlite().await;
        let jobs = (0..JOBS).map(|number| {
            let group = number.checked_rem(groups).map(|group| group.to_string());
            job(&thallo_core::job::JobId::generate(), json!({"payload": {"a": number, "b": 1}, "group": group}))
        });
        let (jobs, start) = (jobs.collect(), Instant::now());
        shard.add_all(jobs).await;
        let enqueued = JOBS as f64 / start.elapsed().as_secs_f64();

        let (mut node, start) = (shard.node("n").await, Instant::now());
        let mut reply = node.exchange(vec![], up_to(256)).await;
        while !reply.claimed.is_empty() {
            let finished = reply.claimed.iter().map(|job| crate::amend::recorded(&job.id, Transition::Succeed));
            reply = node.exchange(finished.collect(), up_to(256)).await;
        }
        let drained = JOBS as f64 / start.elapsed().as_secs_f64();
        println!("{groups} groups: {enqueued:.0} jobs/s enqueued, {drained:.0} jobs/s drained");
    }
}
