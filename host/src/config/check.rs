//! Checks a parsed configuration against the rules that its types do not enforce, such as those between two keys.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use thallo_core::config::Secret;
use thallo_core::source::{Dialect, Kind, SourceConfig};

use super::error::InvalidKey;
use super::grant::Database;
use super::partition::MAX_CONCURRENCY;
use super::root::Config;
use super::task::{MAX_BATCH_SIZE, MAX_BATCH_WAIT, TaskConfigs};

/// The highest `limits.payload`. The decoder of stored records has a fixed limit on their size, and Redis serves nobody
/// else while it copies one.
const MAX_PAYLOAD_LIMIT: usize = 128 << 20;

fn require(holds: bool, key: &[&str], why: impl Into<String>) -> Result<(), InvalidKey> {
    if holds { Ok(()) } else { Err(InvalidKey(key.iter().map(|part| (*part).to_owned()).collect(), why.into())) }
}

pub(super) fn rules(config: &Config) -> Result<(), InvalidKey> {
    let check_location = |store: &thallo_core::config::StoreConfig, key: &[&str]| match store.location() {
        Ok(_) => Ok(()),
        Err(error) => require(false, key, error.to_string()),
    };
    check_location(&config.store, &["store", "url"])?;
    let node = &config.node;
    require(node.heartbeat.0 >= Duration::from_millis(10), &["node", "heartbeat"], "must be at least 10ms")?;
    let why = format!("a lease of {} must be at least three heartbeats of {}", node.lease, node.heartbeat);
    require(node.lease.0 >= node.heartbeat.0 * 3, &["node", "lease"], why)?;
    require(!config.loader.compile_timeout.0.is_zero(), &["loader", "compile_timeout"], "must be longer than zero")?;
    require(config.limits.payload <= MAX_PAYLOAD_LIMIT, &["limits", "payload"], "is past the limit of 128MiB")?;

    let http = &config.http;
    require(http.token.is_none() || http.token_file.is_none(), &["http", "token_file"], "`token` is set too")?;
    for token in &http.tokens {
        token.check().or_else(|why| require(false, &["http", "tokens"], why))?;
    }

    super::protected::check(config)?;
    for (name, plugin) in &config.plugins {
        if let Some(key) = plugin.first_sandbox_grant().filter(|_| plugin.app.is_some()) {
            require(false, &["plugin", name, key], "has no effect beside `app`, whose tasks run outside the sandbox")?;
        }
        for (variable, secret) in &plugin.secrets {
            let key = ["plugin", name, "secrets", &variable.0];
            require(!plugin.env.contains_key(variable), &key, "`env` has this name too")?;
            secret.check().or_else(|why| require(false, &key, why))?;
        }
        let mut seen = BTreeSet::new();
        for guest in plugin.dirs.iter().map(|folder| &folder.guest) {
            require(seen.insert(guest), &["plugin", name, "dirs"], format!("two folders are at {guest:?}"))?;
        }
    }

    for (name, schedule) in &config.schedules {
        if let Err(invalid) = schedule.job(name, Default::default(), None, config.limits.payload) {
            require(false, &["schedule", name, "job"], invalid.to_string())?;
        }
    }

    check_tasks(&config.tasks)?;

    let mut owners = BTreeMap::new();
    for (name, partition) in &config.partitions {
        let key = |key| ["partition", name, key];
        let why = format!("is past the limit of {MAX_CONCURRENCY}");
        require(partition.concurrency.get() <= MAX_CONCURRENCY, &key("concurrency"), why)?;
        require(!partition.timeout.0.is_zero(), &key("timeout"), "must be longer than zero")?;
        require(!partition.exclusive_wait.0.is_zero(), &key("exclusive_wait"), "must be longer than zero")?;
        if let Some(store) = &partition.store {
            check_location(store, &key("store"))?;
        }
        if let Some(Err(why)) = partition.source.as_ref().map(check_source) {
            require(false, &key("source"), why)?;
        }
        for queue in partition.queues_or(name) {
            if let Some(other) = owners.insert(queue.clone(), name) {
                require(false, &key("queues"), format!("queue {queue:?} is in partition {other:?} already"))?;
            }
        }
    }
    Ok(())
}

fn check_tasks(TaskConfigs(tasks): &TaskConfigs) -> Result<(), InvalidKey> {
    for (name, task) in tasks {
        let twin = format!("{name}.main");
        require(!tasks.contains_key(&*twin), &["task", name], format!("{twin:?} is the same task"))?;
        require(task.timeout.is_none_or(|it| !it.0.is_zero()), &["task", name, "timeout"], "must be longer than zero")?;
        let (batch, key) = (task.batch.unwrap_or_default(), |key| ["task", name, "batch", key]);
        require(batch.size.get() <= MAX_BATCH_SIZE, &key("size"), format!("is past the limit of {MAX_BATCH_SIZE}"))?;
        require(batch.wait.0 <= MAX_BATCH_WAIT.0, &key("wait"), format!("is past the limit of {MAX_BATCH_WAIT}"))?;
    }
    Ok(())
}

/// Checks that a source's URL is of a known kind and, for an SQL outbox on a server, that it parses.
pub fn check_source(source: &SourceConfig) -> Result<(), String> {
    match source.kind().map_err(|error| error.to_string())? {
        Kind::Outbox(Dialect::Postgres | Dialect::Mysql) => Database::try_from(Secret(source.url.clone())).map(drop),
        _ => Ok(()),
    }
}
