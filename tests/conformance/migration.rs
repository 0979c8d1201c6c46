//! The steps from format 1 to the current one.

use std::sync::Arc;

use rusqlite::Connection;
use thallo_core::Error;
use thallo_core::job::Task;
use thallo_core::store::{IfMissing, MigrationStep, Store};
use thallo_core::time::Timestamp;

use crate::formats::{carry_on, redis_fixture, sqlite_fixture};
use crate::harness::*;

async fn open(url: &str) -> Arc<Store> {
    Store::open_lazily(&url.into(), IfMissing::Fail, Arc::new(Timestamp::now)).await.unwrap()
}

/// Takes each step on a new connection, as if the process had been killed after the one before.
async fn migrate_in_single_steps(url: &str) {
    let mut steps = 0;
    while let Err(refusal) = open(url).await.snapshot().await {
        assert!(matches!(&refusal, Error::NeedsMigration(why) if why.contains("thallo store migrate")), "{refusal}");
        assert!(matches!(open(url).await.locate(&name("ready")).await, Err(Error::NeedsMigration(_))));
        assert!(matches!(open(url).await.migrate_step(Vec::new()).await.unwrap(), MigrationStep::Converted(_)));
        steps += 1;
    }
    assert!(steps > 5, "{steps}");
    assert!(!open(url).await.migrate(|_| Ok(())).await.unwrap());
    carry_on(Shard::at(url).await).await;
}

#[tokio::test]
async fn a_migration_may_stop_after_any_step_and_refuses_all_work_until_it_has_ended() {
    let ((_dir, path), server) = (sqlite_fixture("1"), redis_fixture("1"));
    migrate_in_single_steps(&format!("sqlite:{}", path.display())).await;
    migrate_in_single_steps(&server.url()).await;
    assert_eq!(server.query::<Vec<String>>(&["KEYS", "*v1_*"]), [""; 0]);
}

#[tokio::test]
async fn several_processes_may_migrate_at_once() {
    let ((_dir, path), server) = (sqlite_fixture("1"), redis_fixture("1"));
    for url in [format!("sqlite:{}", path.display()), server.url()] {
        let shards = futures_util::future::join_all((0..4).map(|_| Shard::migrated(&url))).await;
        carry_on(shards[0].clone()).await;
    }
}

#[tokio::test]
async fn a_statement_of_the_earlier_release_fails_on_a_file_that_it_already_has_open() {
    let (_dir, path) = sqlite_fixture("1");
    let earlier = Connection::open(&path).unwrap();
    earlier.pragma_update(None, "journal_mode", "WAL").unwrap();
    let mut statements = ["SELECT key, ticket FROM queues", "UPDATE shard SET revision = revision"]
        .map(|sql| earlier.prepare(sql).unwrap());
    statements.iter_mut().for_each(|statement| _ = statement.exists([]).unwrap());
    Shard::migrated(&format!("sqlite:{}", path.display())).await;
    for statement in &mut statements {
        let error = statement.exists([]).unwrap_err().to_string();
        assert!(error.contains("format 2: upgrade Thallo") || error.contains("is a view"), "{error}");
    }
}

#[tokio::test]
async fn a_record_that_cannot_be_read_is_carried_over_whole() {
    let ((_dir, path), server) = (sqlite_fixture("1"), redis_fixture("1"));
    let damage = "UPDATE specs SET spec = CAST('damaged' AS BLOB) WHERE id = 'ready'";
    Connection::open(&path).unwrap().execute_batch(damage).unwrap();
    server.query::<()>(&["HSET", "{thallo}:jobs", "ready", "default\ndamaged"]);
    for url in [format!("sqlite:{}", path.display()), server.url()] {
        let shard = Shard::migrated(&url).await;
        let spec = shard.get("ready").await.spec;
        assert!(spec.task == Task::unreadable() && spec.payload.ends_with(b"damaged"), "{spec:?}");
        assert_eq!(shard.states("ready g0").await, "ready ready");
    }
}
