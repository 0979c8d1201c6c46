//! Fails when a store keeps something that an export neither carries nor leaves out on purpose.
//!
//! For a new table or kind of key: export and import it, and add some of it to `everything.rs`; or else list it here as
//! left out. A new field of a row needs no list, since the compiler names the export and the import that lack it.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::watched_tables::watched_shard;
use super::{everything, transfer};
use crate::harness::*;
use crate::redis_server::RedisServer;

/// The machine's tables that are not carried, each with the reason.
const TABLES_LEFT_OUT: &[(&str, &str)] = &[
    ("ReplyRow", "a reply is kept for two minutes, for a sender that is still talking to the old store"),
    ("Watch", "whoever waits for a job renews its watch"),
    ("Reservation", "it counts only while its job is running"),
    ("RateRow", "it only spaces out claims"),
    ("RingPage", "tenants start a new round of turns"),
    ("HeldTenant", "so every tenant with ready jobs is held until the first exchange"),
    ("HolderRow", "it belongs to a node"),
    ("MemberRow", "it belongs to a node"),
    ("Report", "it belongs to a node"),
    ("EventsRow", "events are for those who follow them as they happen"),
    ("ListenerRow", "so is this"),
    ("LeaderFence", "the next leader sets it"),
];

/// Kinds of Redis keys, and fields of `meta`, that an import writes.
const CARRIED_KEYS: &str = "meta index retired page statuses status queues state state_keys steps step_names waits \
    awaited messages message tombstones unique_key_expiries blobs blob pages large_statuses ready classes parked \
    scheduled retrying dead halted positions done links tails uniques unique_keys counts \
    tenants tenant_queues idle_tenants held_tenants line_chunks lines expiring expiries debounces successors \
    waiting schedule schedule_names due_schedules \
    meta.format meta.origin meta.board meta.revision meta.term meta.leader meta.last_page meta.posted meta.had";

/// The other kinds and fields, each with the reason why an import does not write them.
const KEYS_LEFT_OUT: &[(&str, &str)] = &[
    ("claimed cancel_requested started", "running jobs arrive as ready or cancelled"),
    ("ready_skips done_skips", "the export passes over the entries that they name"),
    ("ring", "tenants start a new round of turns"),
    ("staged staged_queues", "the export first stores these jobs"),
    ("member_leases member_statuses reports sequences reservations", "they belong to nodes"),
    ("request watched events meta.events meta.listening meta.pace", "they are as short-lived as their tables above"),
    ("export_skips meta.exporting meta.importing meta.imported", "they belong to an export or an import"),
    ("v1_cancelled meta.migrating", "they belong to a migration"),
    ("queue", "no such key is ever written"),
];

#[tokio::test]
async fn every_table_of_the_machine_is_carried_or_left_out_on_purpose() {
    let ((original, old), (copy, new)) = (watched_shard(), watched_shard());
    everything::fill(&original).await;
    let before = old.tables.lock().unwrap().row_counts();
    for (table, _) in TABLES_LEFT_OUT {
        assert!(before.iter().any(|(name, _)| name == table), "there is no table {table} any more");
    }
    transfer(&original, &copy).await;
    // The import has cancelled the running jobs that were to be, which deletes rows. So the original does the same.
    let member = original.snapshot().await.unwrap().members.remove(0).id;
    original.node("n").await.reap(&member).await;
    let (before, after) = (old.tables.lock().unwrap().row_counts(), new.tables.lock().unwrap().row_counts());
    for ((table, before), (_, after)) in before.into_iter().zip(after) {
        if TABLES_LEFT_OUT.iter().all(|(name, _)| *name != table) {
            assert!(before > 0, "everything.rs stores no {table}, and it is not listed as left out");
            assert_eq!(after, before, "the export does not carry every {table}");
        }
    }
}

fn carried() -> BTreeSet<String> {
    CARRIED_KEYS.split_whitespace().map(str::to_owned).collect()
}

fn unlisted(kinds: BTreeSet<String>) -> Vec<String> {
    let is_left_out = |kind: &str| KEYS_LEFT_OUT.iter().any(|(kinds, _)| kinds.split(' ').any(|it| it == kind));
    kinds.difference(&carried()).filter(|kind| !is_left_out(kind)).cloned().collect()
}

/// The kinds of the keys that a server has, and of the fields of `meta`.
fn stored_kinds(server: &RedisServer) -> BTreeSet<String> {
    let (keys, fields): (Vec<String>, Vec<String>) =
        (server.query(&["KEYS", "*"]), server.query(&["HKEYS", "{thallo}:meta"]));
    let fields = fields.iter().map(|field| format!("meta.{}", field.lines().next().unwrap()));
    keys.iter().map(|key| key.split(':').nth(1).unwrap().to_owned()).chain(fields).collect()
}

#[tokio::test]
async fn every_kind_of_key_that_redis_holds_is_carried_or_left_out_on_purpose() {
    let (old, new) = (RedisServer::start(&[]), RedisServer::start(&[]));
    let (original, copy) = (Shard::at(&old.url()).await, Shard::at(&new.url()).await);
    everything::fill(&original).await;
    assert_eq!(unlisted(stored_kinds(&old)), [""; 0], "neither carried nor listed as left out");
    transfer(&original, &copy).await;
    let missing: Vec<_> = carried().difference(&stored_kinds(&new)).cloned().collect();
    assert_eq!(missing, [""; 0], "listed as carried, but everything.rs stores none or the export drops them");
}

/// The ways in which the scripts and the Rust code name a kind of key, or a field of `meta`, each with a prefix for it.
const NAMING: &[(&str, &str)] = &[
    ("S.", ""),
    ("Q.", ""),
    ("Base.key('", ""),
    ("of_shard(\"", ""),
    ("keys.named(\"", ""),
    ("SET', S.meta, '", "meta."),
    ("SETNX', S.meta, '", "meta."),
    ("INCRBY', S.meta, '", "meta."),
];

fn kinds_named_in(path: &Path, kinds: &mut BTreeSet<String>) {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().for_each(|entry| kinds_named_in(&entry.unwrap().path(), kinds));
    }
    let (source, is_word) = (fs::read_to_string(path).unwrap(), |c: char| c.is_alphanumeric() || c == '_');
    for (pattern, prefix) in NAMING {
        for (at, _) in source.match_indices(pattern) {
            let kind = source[at + pattern.len()..].split(|c| !is_word(c)).next().unwrap();
            let is_part_of_a_name = pattern.len() == 2 && source[..at].ends_with(is_word);
            if !is_part_of_a_name && kind.starts_with(char::is_lowercase) {
                kinds.insert(format!("{prefix}{kind}"));
            }
        }
    }
}

/// This finds a new kind of key even if no test stores one.
#[test]
fn every_kind_of_key_that_the_code_names_is_carried_or_left_out_on_purpose() {
    let (redis, mut kinds) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src/store/redis"), BTreeSet::new());
    // These two know the keys of format 1.
    let is_migration = |path: &Path| path.ends_with("migrate.lua") || path.ends_with("needs_migration.lua");
    for folder in [redis.join("lua"), redis] {
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        paths
            .filter(|path| !is_migration(path) && !path.ends_with("lua"))
            .for_each(|path| kinds_named_in(&path, &mut kinds));
    }
    assert!(["ready", "waits", "statuses", "meta.posted"].iter().all(|kind| kinds.contains(*kind)), "{kinds:?}");
    assert_eq!(unlisted(kinds), [""; 0], "neither carried nor listed as left out");
}
