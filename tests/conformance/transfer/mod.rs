//! Exports and imports, between every two kinds of store.

mod behaviour;
mod coverage;
pub mod everything;
mod files;
mod random;
mod redis_only;
mod refusals;
mod size;
mod snapshot;
mod watched_tables;

use std::any::Any;
use std::path::Path;

use futures_util::future::LocalBoxFuture;
use tempfile::NamedTempFile;
use thallo_core::store::Store;
use thallo_core::store::transfer::{Batch, Reader, export, import};

use crate::differential::proxy;
use crate::differential::stores::Cluster;
use crate::harness::Shard;
use crate::redis_server::RedisServer;

/// A kind of store, and how to make empty ones.
struct Kind {
    name: &'static str,
    shard: fn() -> LocalBoxFuture<'static, Shard>,
    cluster: fn() -> LocalBoxFuture<'static, HostedCluster>,
}

/// A cluster, and what has to be kept for as long as it is used.
type HostedCluster = (Cluster, Box<dyn Any>);

/// Takes the name of a constructor of `Shard`, and an expression that gives a [`HostedCluster`].
macro_rules! kind {
    ($name:ident, $cluster:expr) => {
        Kind { name: stringify!($name), shard: || Box::pin(Shard::$name()), cluster: || Box::pin(async { $cluster }) }
    };
}

const KINDS: &[Kind] = &[
    kind!(memory, (Cluster::in_memory(), Box::new(()) as _)),
    kind!(sqlite, (Cluster::sqlite().await, Box::new(()) as _)),
    kind!(redis, redis_cluster().await),
    #[cfg(feature = "postgres")]
    kind!(postgres, postgres_cluster().await),
];

#[cfg(feature = "postgres")]
async fn postgres_cluster() -> HostedCluster {
    let server = crate::postgres::PostgresServer::start();
    (Cluster::postgres(&server, &server.url()).await, Box::new(server))
}

async fn redis_cluster() -> HostedCluster {
    let server = RedisServer::start(&[]);
    (Cluster::redis(&server, &proxy::start(&server, None)).await, Box::new(server))
}

/// It prints each, so that the output of a failed test says which it was.
fn kinds() -> impl Iterator<Item = &'static Kind> {
    KINDS.iter().inspect(|kind| println!("on {}", kind.name))
}

fn pairs() -> impl Iterator<Item = (&'static Kind, &'static Kind)> {
    let all = KINDS.iter().flat_map(|from| KINDS.iter().map(move |to| (from, to)));
    all.inspect(|(from, to)| println!("from {} to {}", from.name, to.name))
}

async fn exported(store: &Store) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    export(store, None, file.reopen().unwrap()).await.unwrap();
    file
}

pub async fn transfer(from: &Store, to: &Store) {
    let file = NamedTempFile::new().unwrap();
    let summary = export(from, None, file.reopen().unwrap()).await.unwrap();
    assert_eq!(import(to, file.path()).await.unwrap(), summary);
}

impl Kind {
    /// A new store of this kind with all that `from` holds.
    async fn copy_of(&self, from: &Store) -> Shard {
        let to = (self.shard)().await;
        transfer(from, &to).await;
        to
    }
}

fn batches(path: &Path) -> Vec<Batch> {
    let mut reader = Reader::new(std::fs::File::open(path).unwrap(), "the export").unwrap();
    std::iter::from_fn(|| reader.next_batch().unwrap()).collect()
}

/// A line for each item of a store's export, sorted. Stores may split and order their batches differently.
async fn contents(store: &Store) -> Vec<String> {
    fn lines<T: std::fmt::Debug>(queue: &str, items: Vec<T>) -> Vec<String> {
        items.iter().map(|item| format!("{queue} {item:?}")).collect()
    }
    let lines = batches(exported(store).await.path()).into_iter().flat_map(|batch| match batch {
        Batch::Cluster(_) | Batch::Origin { .. } => lines("", vec![batch]),
        Batch::Messages(items) => lines("", items),
        Batch::Deliveries(items) => lines("", items),
        Batch::Waits(items) => lines("", items),
        Batch::State(items) => lines("", items),
        Batch::Chunks(items) => lines("", items),
        Batch::UniqueKeys(items) => lines("", items),
        Batch::RetiredIds(items) => lines("", items),
        Batch::Tombstones(items) => lines("", items),
        Batch::Jobs(queue, items) => lines(&queue, items),
        Batch::GroupMembers(queue, items) => lines(&queue, items),
        Batch::Groups(queue, items) => lines(&queue, items),
        Batch::Cancellations(queue, items) => lines(&queue, items),
        Batch::Tenants(queue, items) => lines(&queue, items),
        Batch::Steps(items) => lines("", items),
        Batch::Schedules(items) => lines("", items),
    });
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines
}

#[track_caller]
fn assert_fails_with<T: std::fmt::Debug>(result: thallo_core::Result<T>, words: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(words), "{error}");
}
