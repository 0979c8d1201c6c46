//! `thallo:plugin/sql-once`: steps whose result commits in one transaction with their SQL.
//!
//! The transaction first inserts a row for the step. If an earlier attempt has committed that row, the insert finds it,
//! and the step gives the row's result. If such an attempt is still running on a lost node, the insert waits for its end.

use std::sync::atomic::Ordering::Relaxed;

use super::once_table::{self, INSERT, READ_RESULT, SAVE_RESULT};
use super::open_transactions::{Handle, OnceStep};
use super::tokens::Dialect;
use super::{ResultKind, Value, about, check_granted, ended};
use crate::capability::bindings::thallo::plugin::sql::{Host as Sql, HostTransaction};
use crate::capability::bindings::thallo::plugin::sql_once::{Begun, Host};
use crate::capability::bindings::thallo::plugin::{steps, workflow};
use crate::capability::{Capabilities, Error};

impl Host for Capabilities {
    async fn begin(&mut self, database: String, name: String) -> Result<Begun, Error> {
        // A saved result needs no database, so a replay gets it too.
        if let Some(saved) = workflow::Host::begin_step(self, name.clone()).await? {
            return Ok(Begun::Saved(saved));
        }
        check_granted(&self.grants, &database)?;
        if self.grants.sql[&database].dialect() != Dialect::Postgres {
            return Err(Error::Invalid(format!(
                "`once` needs PostgreSQL, and the database {database:?} is of another kind"
            )));
        }
        let (call, grants) = (self.running()?, self.grants.clone());
        let shard = self.shard_name().await?;
        let step = OnceStep { database, token: once_table::token(&shard, &call.id, call.spec.enqueued_at), name };
        let created = once_table::create_if_missing(&grants, &step.database, !self.sql.open.is_empty());
        call.gate.run_while_open(created).await.map_err(about(&step.database))?;
        let handle = Sql::begin(self, step.database.clone()).await?;
        let found = self.insert_row(&handle, &step, [call.id.to_string(), shard]).await;
        if let Ok(None) = found {
            self.sql.once.insert(handle.rep(), step);
            return Ok(Begun::Open(handle));
        }
        self.rollback(handle).await?;
        // The table may have been dropped.
        let saved =
            found.inspect_err(|_| grants.sql[&step.database].has_once_table.store(false, Relaxed))?.unwrap_or_default();
        steps::Host::save(self, step.name, saved.clone()).await.map(|()| Begun::Saved(saved))
    }

    async fn commit(&mut self, handle: Handle, value: Vec<u8>) -> Result<(), Error> {
        let (call, step) = (self.running()?, self.sql.once.get(&handle.rep()).cloned().ok_or_else(ended)?);
        // The limits are checked first, so that nothing commits whose result the job could not keep.
        let value = call.bounded("the step's result", value)?;
        self.count_step(value.len())?;
        let parameters = [key_of(&step), vec![Value::Bytes(value.to_vec())]].concat();
        self.run_in_transaction(&handle, SAVE_RESULT.into(), parameters, ResultKind::Count)?.await?;
        self.sql.once.remove(&handle.rep());
        self.commit_transaction(&handle)?.await?;
        self.write_step(step.name.parse()?, value).await?;
        if let Some(lease) = &call.effects.lease {
            once_table::prune_now_and_then(&self.grants, &step.database, &lease.shard);
        }
        Ok(())
    }
}

impl Capabilities {
    /// Gives the step's result if its row is there already.
    async fn insert_row(
        &mut self,
        handle: &Handle,
        step: &OnceStep,
        job_and_shard: [String; 2],
    ) -> Result<Option<Vec<u8>>, Error> {
        let row = [key_of(step), job_and_shard.map(Value::Text).into()].concat();
        if self.run_in_transaction(handle, INSERT.into(), row, ResultKind::Count)?.await?.changed == 1 {
            return Ok(None);
        }
        let found = self.run_in_transaction(handle, READ_RESULT.into(), key_of(step), ResultKind::Rows)?.await?;
        match found.rows.rows.into_iter().flatten().next() {
            Some(Value::Bytes(result)) => Ok(Some(result)),
            _ => Err(Error::Failed(format!(
                "the row of the step {:?} in the table thallo_once has no result",
                step.name
            ))),
        }
    }

    /// The name of the job's shard. It is empty for a job that no store holds.
    async fn shard_name(&mut self) -> Result<String, Error> {
        let call = self.running()?;
        let Some(lease) = &call.effects.lease else { return Ok(String::new()) };
        lease
            .shard
            .origin
            .get_or_try_init(|| call.ask_store(|store, _| async move { store.origin().await }))
            .await
            .cloned()
    }
}

fn key_of(step: &OnceStep) -> Vec<Value> {
    vec![Value::Text(step.token.clone()), Value::Text(step.name.clone())]
}
