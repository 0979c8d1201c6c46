//! The table in which `once` keeps steps' results: how it is made, and how it is pruned.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use thallo_core::job::JobId;
use thallo_core::store::Store;
use thallo_core::time::Timestamp;

use super::Value;
use super::driver::Reply;
use crate::capability::task::OwnedTask;
use crate::capability::{Error, Grants, ShardHandle};
use crate::clock::uptime;

const PRUNE_PERIOD: Duration = Duration::from_secs(60);
/// Enough for the rows that one statement of a pruning gives.
const MAX_REPLY_BYTES: usize = 1 << 20;

/// One statement, so that the table and its index commit together. docs/guides/workflows.md shows the same.
const CREATE: &str = "DO $$ BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('thallo_once'));
    CREATE TABLE IF NOT EXISTS thallo_once (
        token text, step text, job text NOT NULL, store text NOT NULL, result bytea,
        checked_at timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (token, step)
    );
    CREATE INDEX IF NOT EXISTS thallo_once_by_age ON thallo_once (store, checked_at);
END $$";
const EXISTS: &str = "SELECT 1 WHERE to_regclass('thallo_once') IS NOT NULL";
pub(super) const INSERT: &str =
    "INSERT INTO thallo_once (token, step, job, store) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
pub(super) const READ_RESULT: &str = "SELECT result FROM thallo_once WHERE token = $1 AND step = $2";
pub(super) const SAVE_RESULT: &str = "UPDATE thallo_once SET result = $3 WHERE token = $1 AND step = $2";
/// Takes some of the rows that nobody has looked at for a day, so that other nodes pass over them. A row with no store
/// is from `thallo exec`.
const TAKE_UNCHECKED: &str = "UPDATE thallo_once SET checked_at = now() WHERE (token, step) IN (
    SELECT token, step FROM thallo_once WHERE store IN ($1, '') AND checked_at < now() - interval '1 day'
    LIMIT 500 FOR UPDATE SKIP LOCKED
) RETURNING token, job";
const DELETE: &str = "DELETE FROM thallo_once WHERE token = ANY (string_to_array($1, chr(10)))";

/// Names a job's rows. An id may be used again, but not at the same time. The job has all three parts from its start, so it
/// finds its rows even after its store has been restored from a backup.
pub(super) fn token(shard: &str, id: &JobId, enqueued_at: Timestamp) -> String {
    format!("{shard} {} {id}", enqueued_at.0)
}

pub(super) async fn create_if_missing(
    grants: &Grants,
    database: &str,
    has_open_transaction: bool,
) -> Result<(), Error> {
    let run = |statement| run(grants, database, has_open_transaction, statement, Vec::new());
    let has_table = &grants.sql[database].has_once_table;
    if !has_table.load(Relaxed) && run(EXISTS).await?.is_empty() {
        let advice =
            "cannot create the table thallo_once, which `once` needs. Create it as the guide to workflows shows";
        run(CREATE).await.map_err(|error| error.about(advice))?;
    }
    has_table.store(true, Relaxed);
    Ok(())
}

/// Starts to prune the rows of this shard's jobs in the background, unless this node has just done that.
pub(super) fn prune_now_and_then(grants: &Arc<Grants>, database: &str, shard: &ShardHandle) {
    let (mut prunings, Some(origin)) = (grants.sql[database].prunings.lock(), shard.origin.get()) else { return };
    if prunings.get(origin).is_some_and(|(began, task)| uptime() < *began + PRUNE_PERIOD || !task.is_finished()) {
        return;
    }
    let (grants, database, store, name) = (grants.clone(), database.to_owned(), shard.store.clone(), origin.clone());
    let task = OwnedTask::spawn_on(&shard.runtime, async move {
        if let Err(error) = prune(&grants, &database, &store, name).await {
            let (plugin, error) = (&*grants.plugin, grants.mask.mask(error.into_text()));
            tracing::warn!(plugin, database, "the table thallo_once cannot be pruned: {error}");
        }
    });
    prunings.insert(origin.clone(), (uptime(), task));
}

/// Deletes the rows of the jobs that the store no longer has.
async fn prune(grants: &Grants, database: &str, store: &Store, origin: String) -> Result<(), Error> {
    loop {
        let rows = run(grants, database, false, TAKE_UNCHECKED, vec![Value::Text(origin.clone())]).await?;
        if rows.is_empty() {
            return Ok(());
        }
        let mut unused = Vec::new();
        for row in rows {
            let [Value::Text(token), Value::Text(job)] = &row[..] else { continue };
            let id: JobId = job.parse()?;
            let stored = store.find(&id).await.map_err(|error| Error::Failed(error.to_string()))?;
            // The id may have gone to another job.
            if stored.is_none_or(|stored| self::token(&origin, &id, stored.job.spec.enqueued_at) != *token) {
                unused.push(token.clone());
            }
        }
        run(grants, database, false, DELETE, vec![Value::Text(unused.join("\n"))]).await?;
    }
}

async fn run(
    grants: &Grants,
    database: &str,
    has_open_transaction: bool,
    statement: &str,
    parameters: Vec<Value>,
) -> Result<Vec<Vec<Value>>, Error> {
    let (settings, reply) = (&grants.connection_settings, Reply::rows(MAX_REPLY_BYTES));
    Ok(grants.sql[database].run(settings, has_open_transaction, statement, parameters, reply, &mut 0).await?.rows.rows)
}
